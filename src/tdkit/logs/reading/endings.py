"""The states that `terminal` and `goal` name, and stopping episodes where they first reach one."""

from functools import cached_property

import numpy as np
import polars as pl

from tdkit.arrays import Ints, Mask
from tdkit.errors import InputError, suggestion
from tdkit.logs.log import following
from tdkit.logs.reading.columns import listed, names_of
from tdkit.logs.reading.rows import TableRows
from tdkit.tables.parsing import labels


class StateFinder:
    """A state of several columns also answers to one of its parts, as `value` or `column=value`."""

    def __init__(self, rows: TableRows, spelling: str | None) -> None:
        self._rows, self._is_loose = rows, spelling == "merge"
        self._headers = rows.columns.get("state", [])

    def listed(self, given: object) -> list[str]:
        """A tuple lists several states, unless it is one itself."""
        if isinstance(given, tuple):
            parts = [pl.Series([name]) for name in names_of(given)]
            for name in *names_of([given]), *(labels.join_names(parts) if parts else ()):
                if name in self._rows.names:
                    return [name]
        return listed(given)

    def checked(self, role: str, given: object) -> list[str]:
        """The names of states that the rows must have. Several may also be written as "a,b"."""
        wanted = []
        for name in self.listed(given):
            pieces = [piece.strip() for piece in name.split(",")]
            is_several = not self._matches(name) and any(map(self._matches, pieces))
            wanted += pieces if is_several else [name]
        for name in wanted:
            if not (matches := self._matches(name)):
                raise self._absent(role, name)
            if len(matches) > 1:
                first, second, *_ = matches
                raise InputError(
                    f"The {role} state {name!r} is in both columns {first!r} and {second!r}; "
                    f"say which is meant, as in '{first}={name}'."
                )
        return wanted

    def mask(self, wanted: list[str]) -> Mask:
        """Which states are `wanted`. It has two more entries, for the codes below 0."""
        found = np.zeros(len(self._rows.names) + 2, bool)
        for name in wanted:
            for states in self._matches(name).values():
                found[states] = True
        return found

    def _matches(self, name: str) -> dict[str, Ints]:
        """The states with this name, or else those with this part, by the column that it is in."""
        if len(whole := self._among(self._names, name)):
            return {"": whole}
        column, _, value = name.partition("=")
        header = self._rows.table.find(column) if value else None
        sought = {header: value} if header in self._parts else dict.fromkeys(self._parts, name)
        found = {h: self._among(self._parts[h], v) for h, v in sought.items()}
        return {h: states for h, states in found.items() if len(states)}

    def _among(self, names: pl.Series, name: str) -> Ints:
        return (names == self._spelt(labels.tidy(pl.Series([name])))).arg_true().to_numpy()

    def _spelt(self, names: pl.Series) -> pl.Series:
        return labels.loosely(names) if self._is_loose else names

    @cached_property
    def _names(self) -> pl.Series:
        return self._spelt(self._rows.names)

    @cached_property
    def _parts(self) -> dict[str, pl.Series]:
        if len(self._headers) < 2:
            return {}
        parts = labels.split_names(self._rows.names, len(self._headers))
        return dict(zip(self._headers, map(self._spelt, parts), strict=True))

    def _absent(self, role: str, name: str) -> InputError:
        names = self._rows.names
        near = pl.concat([each.head(10_000) for each in (names, *self._parts.values())]).unique()
        hint = suggestion(name, near, f"it has {', '.join(map(repr, names.head(10)))}")
        return InputError(f"The {role} state {name!r} is not in {self._rows.table.name}; {hint}")


def stop_at_terminal(rows: TableRows, terminal: Mask, goal: Mask) -> int:
    """Drop the rows that follow each episode's first terminal state, and count them."""
    cells = rows.cells
    if "time" in cells and "next_state" not in cells:
        _settle_ties(rows, terminal, goal)
    outcome = cells["reward"][rows.last] if "path" in rows.columns and "reward" in cells else None
    dropped, _ = _stop_at(rows, terminal[cells.get("next_state", cells["state"])])
    if outcome is not None:  # a path earns it at its last stop
        cells["reward"][rows.last] = outcome
    return dropped


def stop_at_goal(rows: TableRows, goal: Mask) -> tuple[int, Ints]:
    """The step into the goal earns 1, and ends its episode.

    Returns how many rows are dropped, and the episodes that reach the goal.
    """
    cells = rows.cells
    after = cells.get("next_state")
    after = following(cells["state"], rows.offsets, False) if after is None else after
    hits = goal[after] | goal[cells["state"]]
    cells["reward"] = hits.astype(float)
    if "next_state" not in cells:
        cells["goes_on"] = after >= 0
        if "time" in cells:
            cells["next_time"] = np.roll(cells["time"], -1)
    return _stop_at(rows, hits)


def _stop_at(rows: TableRows, hits: Mask) -> tuple[int, Ints]:
    found = np.flatnonzero(hits)
    episodes = rows.episode_of(found)
    is_first = np.diff(episodes, prepend=-1) > 0
    reaching, lengths = episodes[is_first], np.diff(rows.offsets)
    lengths[reaching] = found[is_first] + 1 - rows.offsets[reaching]
    if dropped := len(rows) - int(lengths.sum()):
        rows.shorten(lengths)
    return dropped, reaching


def _settle_ties(rows: TableRows, terminal: Mask, goal: Mask) -> None:
    """Put an ending last among the rows of its instant, where their order should not decide.

    That is so if the file is not in order of time, if the episode would end before it had begun,
    or if it reaches the goal at that instant.
    """
    state, time = rows.cells["state"], rows.cells["time"]
    is_ending = (terminal & ~goal)[state]
    is_tied = np.append(time[1:] == time[:-1], False)  # with the next row
    is_tied[rows.last] = False
    if not (is_ending & is_tied).any():
        return
    instant = np.append(0, (~is_tied[:-1]).cumsum())
    firsts = rows.offsets[:-1]
    is_doubtful = np.full(instant[-1] + 1, rows.is_jumbled)
    is_doubtful[instant[firsts[is_ending[firsts]]]] = True
    is_doubtful[instant[goal[state]]] = True
    if (is_late := is_ending & is_doubtful[instant]).any():
        rows.take((2 * instant + is_late).argsort(kind="stable"))
