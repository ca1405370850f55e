"""States and their values as Polars columns and frames."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tdkit import lazy_polars as pl
from tdkit.errors import InputError
from tdkit.features import FeatureSet
from tdkit.features.base import flatten
from tdkit.features.ranges import Ranged
from tdkit.jit.forms import Form
from tdkit.worlds.key_numbering import Keys
from tdkit.worlds.numbering import Numbering, Observation
from tdkit.worlds.world import World

if TYPE_CHECKING:
    from tdkit.stores.value_function import ValueFunction

States = Iterable[Observation] | None
_GRID_POINTS = 4096
_TAKEN = {"action", "value", "visits", "seen", "low", "high", "exact", "t"}


def labels(numbering: Numbering) -> "pl.Series":
    """What a table shows for each number."""
    if isinstance(numbering, Keys) and numbering.has_one_type():
        column = pl.Series(numbering.column())
        return column.arr.to_list() if column.dtype == pl.Array else column
    names = [numbering.label(index) for index in range(numbering.size)]
    if set(map(type, names)) == {int, float}:
        return pl.Series(names, dtype=pl.Float64)
    kinds = {type(x) for name in names for x in (name if type(name) is tuple else [name])}
    uniform = (
        len(kinds) == 1 and kinds <= {int, float, str, bool} and len(set(map(type, names))) == 1
    )
    return pl.Series(names if uniform else [str(name) for name in names])


def headers(names: Sequence[str]) -> list[str]:
    """The columns for the named parts of a state. One that a table needs itself gets a prefix."""
    return [f"state_{name}" if name.casefold() in _TAKEN else name for name in names]


def state_columns(numbering: Numbering) -> dict[str, "pl.Series"]:
    """A column for each named part of the states, or else the one column `state`."""
    if not (isinstance(numbering, Keys) and numbering.names):
        return {"state": labels(numbering)}
    fields = [numbering.keys[name] for name in numbering.keys.dtype.names or ()]
    return _named(numbering.names, numbering.form, fields)


def chance_headers(actions: Numbering) -> list[str]:
    """The column of each action's probability."""
    return [f"p({actions.label(number)})" for number in range(actions.size)]


def chance_columns(actions: Numbering, chances: np.ndarray) -> dict[str, "pl.Series"]:
    """Of a stochastic policy's (states, actions) probabilities."""
    return dict(zip(chance_headers(actions), map(pl.Series, chances.T), strict=True))


def mean_under(chances: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Along the last axis. What has no chance may be -inf."""
    return np.asarray((chances * np.where(chances > 0, q, 0)).sum(axis=-1))


def listed_columns(world: World, column: "pl.Series") -> dict[str, "pl.Series"]:
    """The same for a column that `listed` has given."""
    if not (names := world.part_names()) or not (form := world.form()):
        return {"state": column}
    return _named(names, form, list(np.array(column.to_list()).reshape(len(column), -1).T))


def _named(names: Sequence[str], form: Form, fields: list[np.ndarray]) -> dict[str, "pl.Series"]:
    columns = zip(headers(names), fields, form.elements, strict=True)
    return {header: pl.Series(field.astype(element)) for header, field, element in columns}


def rows_for(frame: "pl.DataFrame", numbering: Numbering, states: States) -> "pl.DataFrame":
    """The rows of `states`, out of one for each number."""
    return frame if states is None else frame[[numbering.checked_index(s, "state") for s in states]]


def listed(states: States, features: FeatureSet) -> tuple[list[Observation], "pl.Series"]:
    """`states`, or else an even grid over the features' ranges; and the same as a column."""
    if not (states := _features_grid(features) if states is None else list(states)):
        raise InputError("The list of states is empty; give at least one.")
    if np.isscalar(states[0]):
        return states, pl.Series(np.array(states))
    return states, pl.Series([flatten(state).tolist() for state in states])


def frame_of(values: "ValueFunction", states: States, features: FeatureSet) -> "pl.DataFrame":
    """The greedy action, its value and whether it was seen, found one state at a time."""
    states, column = listed(states, features)
    q = np.array([values.action_values(state) for state in states], float, ndmin=2)
    seen, actions = [values.seen(state) for state in states], q.argmax(axis=1)
    for row in np.flatnonzero(np.logical_not(seen)):  # where a fallback may choose
        actions[row] = values.best(states[row], q[row] > -np.inf)
    v, more = q.max(axis=1), {}
    if values.is_stochastic:
        chances = np.array([values.shares(state, None, False) for state in states])
        actions, v = chances.argmax(axis=1), mean_under(chances, q)
        more = chance_columns(values.world.actions, chances)
    return pl.DataFrame(
        {
            **listed_columns(values.world, column),
            "action": labels(values.world.actions).gather(actions),
            "value": v,
            "seen": seen,
            **more,
        }
    )


def even_grid(count: int, grid: Callable[[int, int], np.ndarray]) -> list[Observation]:
    """Over states of `count` numbers. `grid` gives up to so many points along one of them."""
    if 2**count > _GRID_POINTS:
        raise _too_many()
    points = int(_GRID_POINTS ** (1 / max(2, count)) + 1e-9)
    axes = [grid(axis, points) for axis in range(count)]
    return list(np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, count))


def _features_grid(features: FeatureSet) -> list[Observation]:
    if not isinstance(features, Ranged):
        raise _too_many()
    return even_grid(features.n_numbers, features.grid)


def _too_many() -> InputError:
    return InputError(
        "There are too many states to list; give some as states=, or save the result as .npz."
    )
