"""Reading back a policy that was exported, and perhaps edited, as a table."""

import contextlib
import warnings
from typing import Any

import numpy as np

from tdkit import lazy_polars as pl
from tdkit.errors import InputError, UnseenStateWarning
from tdkit.files import PathLike
from tdkit.jit.forms import Form
from tdkit.policies.given import allowed
from tdkit.policies.policy import Policy
from tdkit.stores import ValueFunction
from tdkit.stores.frames import chance_headers, headers, labels
from tdkit.stores.value_function import draw_from
from tdkit.tables.writing import without_lists
from tdkit.worlds.encoding import Encoding
from tdkit.worlds.key_numbering import Keys
from tdkit.worlds.numbering import Found, Numbering, Observation
from tdkit.worlds.observed import Observed
from tdkit.worlds.world import Mask, World

_ROUNDING = 0.011  # of probabilities that were edited by hand


def read_policy(path: PathLike, world: World) -> np.ndarray | Policy:
    """From the column `action`, and `state` or a column for each named part of a state.

    With a column `p(...)` for each action, it is stochastic.
    """
    from tdkit.tables.reading import Table

    table = Table(path, ["state", "action"], has_where=False)
    if form := world.form():
        return Policy(world, _Filed(world, table, Keys(_keys(table, world, form))))
    if world.encoding and not world.continuous:
        return Policy(world, _Filed(world, table, _observations(table, world.encoding)))
    if not world.n_states:
        raise InputError("A table cannot cover the states of a Box; give the saved result.")
    names = table.require("state"), table.require("action")
    columns = table.read([(header, "name") for header in names])
    states, actions = (
        _numbers(table, *each)
        for each in zip(names, columns, (world.states, world.actions), strict=True)
    )
    if (odd := np.flatnonzero(np.bincount(states, minlength=world.states.size) != 1)).size:
        state = world.states.label(int(odd[0]))
        raise InputError(
            f"{table.name} needs exactly one row for state {state!r}; add or remove one."
        )
    chances = _chances(table, world, actions)
    return np.asarray((actions if chances is None else chances)[states.argsort()])


def _chances(table: Any, world: World, actions: np.ndarray) -> np.ndarray | None:
    """Each row's probabilities, if the table has any."""
    wanted = chance_headers(world.actions)
    if not set(wanted) & set(table.headers):
        return None
    found = [name if name in table.headers else table.require(name) for name in wanted]
    chances = np.column_stack(table.read([(header, "number") for header in found]))
    totals = np.where(chances >= 0, chances, np.nan).sum(axis=1, keepdims=True)
    for row in np.flatnonzero(~(abs(totals - 1) <= _ROUNDING))[:1]:
        remedy = "make them at least 0, with a sum of 1"
        raise table.fault(row, found[0], "and the other probabilities will not do", remedy)
    for row in np.flatnonzero(chances[range(len(actions)), actions] < chances.max(axis=1))[:1]:
        remedy = "change the probabilities to agree, or remove their columns"
        raise table.fault(row, table.require("action"), "is not the likeliest action", remedy)
    return np.asarray(chances / totals)


class _Filed(ValueFunction):
    """Of states with no numbers. In one that the file lacks it takes the first legal action."""

    def __init__(self, world: World, table: Any, states: Found) -> None:
        super().__init__(world)
        header = table.require("action")
        [column] = table.read([(header, "name")])
        self._states, self._file = states, table.name
        if (twice := np.flatnonzero(np.bincount(self._states.numbers) > 1)).size:
            state = self._states.value(int(twice[0]))
            raise InputError(f"{table.name} has two rows for state {state!r}; remove one.")
        actions, order = _numbers(table, header, column, world.actions), states.numbers.argsort()
        chances = _chances(table, world, actions)
        self._actions, self._chances = actions[order], None if chances is None else chances[order]
        self.is_stochastic = chances is not None
        self._has_warned = False

    def best(self, state: Observation, mask: Mask = None, t: int = 0) -> int:
        key = self.world.state(state)
        with contextlib.suppress(KeyError):
            return allowed(self.world, int(self._actions[self._states.index(key)]), key, mask)
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"{self._file} has no row for state {key!r}, so the first legal action is taken "
                "there and in any other state that it lacks; add rows for them.",
                UnseenStateWarning,
                stacklevel=2,
            )
        return super().best(state, mask)

    def shares(self, state: Observation, mask: Mask, splits_ties: bool) -> np.ndarray:
        if self._chances is not None:
            with contextlib.suppress(KeyError):
                row = self._chances[self._states.index(key := self.world.state(state))]
                for action in np.flatnonzero(row).tolist():
                    allowed(self.world, action, key, mask)
                return np.asarray(row)
        return super().shares(state, mask, False)

    def draw(
        self, state: Observation, mask: Mask, splits_ties: bool, rng: np.random.Generator, t: int
    ) -> int:
        if self.is_stochastic:
            return draw_from(self.shares(state, mask, False), rng)
        return super().draw(state, mask, splits_ties, rng, t)


def _observations(table: Any, encoding: Encoding) -> Observed:
    [column] = table.read([(header := table.require("state"), "name")])
    found, keys = {}, []
    for code, text in enumerate(column.names):
        try:
            keys.append(encoding.key(observation := encoding.from_text(text)))
        except (SyntaxError, TypeError, ValueError, StopIteration):
            row, remedy = (
                int(np.argmax(column.codes == code)),
                "write it as an exported policy does",
            )
            raise table.fault(row, header, f"has {text!r:.80}", remedy) from None
        found[keys[-1]] = observation
    return Observed(encoding, [keys[code] for code in column.codes], found.__getitem__)


def _keys(table: Any, world: World, form: Form) -> np.ndarray:
    names = headers(world.part_names())
    if names and (all(map(table.find, names)) or not table.find("state")):
        found = [table.require(name) for name in names]
        columns = table.read([(header, "name") for header in found])
        cells = [(column.names, column.codes) for column in columns]
    else:
        found = [table.require("state")] * len(form.elements)
        [column] = table.read([(found[0], "name")])
        items = column.names.str.extract_all(r"[^\s,()\[\]]+")
        for row in np.flatnonzero((items.list.len() != len(found)).to_numpy()[column.codes])[:1]:
            remedy = f"give {len(found)} number{'s' * (len(found) > 1)}"
            raise table.fault(
                row, found[0], f"has {column.names[int(column.codes[row])]!r}", remedy
            )
        cells = [(items.list.get(index), column.codes) for index in range(len(found))]
    keys = np.zeros(table.n_rows, form.dtype)
    for field, header, (texts, codes) in zip(form.dtype.names or (), found, cells, strict=True):
        kind = form.dtype[field].kind
        plain = (
            texts.str.to_lowercase().replace({"true": "1", "false": "0"}).str.replace(r"\.0$", "")
        )
        numbers = plain.cast({"i": pl.Int64, "u": pl.UInt64, "f": pl.Float64}[kind], strict=False)
        for row in np.flatnonzero(numbers.is_null().to_numpy()[codes])[:1]:
            remedy = "make it a number" if kind == "f" else "make it a whole number"
            raise table.fault(row, header, f"has {texts[int(codes[row])]!r}", remedy)
        keys[field] = numbers.fill_null(0).to_numpy()[codes]
    return keys


def _numbers(table: Any, header: str, column: Any, numbering: Numbering) -> np.ndarray:
    exported = without_lists(labels(numbering).to_frame("name"))["name"].cast(pl.String)
    spellings = [
        (str(name), n)
        for n in range(numbering.size)
        for name in (exported[n], numbering.value(n), numbering.label(n))
    ]
    known = {name.casefold(): n for name, n in spellings} | dict(spellings)
    # An apostrophe is how an export keeps a name from being read as a formula.
    tries = ([name, name.removeprefix("'"), name.casefold()] for name in column.names)
    found = np.array([next((known[name] for name in each if name in known), -1) for each in tries])
    for row in np.flatnonzero(found[column.codes] < 0)[:1].tolist():
        name, example = column.names[int(column.codes[row])], numbering.label(0)
        raise table.fault(
            row, header, f"has the unknown {name!r}", f"use names such as {example!r}"
        )
    return np.asarray(found[column.codes])
