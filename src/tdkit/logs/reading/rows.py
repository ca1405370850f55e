"""The rows of a table, sorted into episodes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from tdkit.arrays import Ints, Mask, spans, starts
from tdkit.logs.log import NO_ACTION, Options
from tdkit.logs.reading.clocks import NOT_A_TIME, check_clock
from tdkit.logs.reading.columns import ROLES, Columns
from tdkit.tables.parsing import labels
from tdkit.tables.parsing.labels import Labels
from tdkit.tables.reading import Table

_NO_STATE = "all"
_WAYS_OUT = {
    "time": NOT_A_TIME,
    "reward": ". If it is a mark such as NA that means no reward, set blank_reward to 0",
}
_JUMBLED = 0.1  # the share of steps back in time beyond which a file's order means nothing


@dataclass
class TableRows:
    """The cells that a log needs, and enough of their table to name a row that is at fault."""

    table: Table
    columns: Columns
    cells: dict[str, np.ndarray]  # an array for each part that a column plays
    names: pl.Series
    action_names: pl.Series | None = None
    offsets: Ints = field(default_factory=lambda: np.zeros(1, np.int64))
    keys: pl.Series | None = None
    origins: Ints | None = None  # each row's place in the table, if it has moved
    is_jumbled: bool = False  # whether the table was far from being in order of time

    @property
    def last(self) -> Ints:
        return self.offsets[1:] - 1

    def __len__(self) -> int:
        return len(self.cells["state"])

    def episode_of(self, rows: Ints) -> Ints:
        return self.offsets.searchsorted(rows, "right") - 1

    def latest_time(self) -> np.ndarray | None:
        """As an array of one. The rows are in order of time, so only last ones need be seen."""
        if (time := self.cells.get("time")) is None:
            return None
        return time[self.last if len(self.offsets) > 1 else [-1]].max(keepdims=True)

    def take(self, rows: Ints) -> None:
        for role in self.cells:
            self.cells[role] = self.cells[role][rows]
        self.origins = rows if self.origins is None else self.origins[rows]

    def repeat(self, rows: Ints) -> None:
        """Follow each of these rows with a copy of itself."""
        self.take(np.insert(np.arange(len(self)), rows, rows))
        self.offsets = self.offsets + rows.searchsorted(self.offsets)

    def shorten(self, lengths: Ints) -> None:
        self.take(spans(self.offsets[:-1], lengths))
        self.offsets = starts(lengths)

    def split_after(self, last: Mask) -> None:
        self.offsets = np.concatenate([[0], np.flatnonzero(last[: len(self) - 1]) + 1, [len(self)]])

    def varies(self, role: str) -> Mask:
        """The rows whose cell differs from the next one of the same episode."""
        differs = np.append(self.cells[role][:-1] != self.cells[role][1:], False)
        differs[self.last] = False
        return differs

    def refuse(self, faulty: Mask, role: str, problem: str, remedy: str) -> None:
        if faulty.any():
            row = faulty.argmax() if self.origins is None else self.origins[faulty].min()
            raise self.table.fault(int(row), self.columns[role][0], problem, remedy)


def read_cells(table: Table, columns: Columns, options: Options) -> dict[str, list[Any]]:
    """Of every part but the attributes."""
    columns = {role: headers for role, headers in columns.items() if role != "attributes"}
    wanted = [(header, ROLES[role][0]) for role, headers in columns.items() for header in headers]
    lenient = ("next_state", "action", "done", "truncated", "reward", "propensity")
    optional = {header for role in lenient for header in columns.get(role, [])}
    optional -= {header for role in columns.keys() - lenient for header in columns[role]}
    if not wanted:  # cases with no state, which have only to be counted
        wanted, optional = [(table.headers[0], "name")], {table.headers[0]}
    ways_out = {header: way for role, way in _WAYS_OUT.items() for header in columns.get(role, [])}
    marked = columns.get("reward", []) if "blank_reward" in options else []
    found = iter(table.read(wanted, optional, ways_out, marked))
    return {role: [next(found) for _ in headers] for role, headers in columns.items()}


def read_rows(table: Table, columns: Columns, options: Options) -> TableRows:
    """Without an episode column, they are not yet split."""
    read, spelling = read_cells(table, columns, options), options.get("spelling")
    key, actions = read.pop("episode", None), read.pop("action", None)
    if "state" not in read:
        read["state"] = [Labels(np.zeros(table.n_rows, np.int32), pl.Series([_NO_STATE]))]
    roles = [role for role in ("state", "next_state") if role in read]
    parts = [labels.written_alike(each) for each in zip(*map(read.pop, roles), strict=True)]
    states = dict(zip(roles, map(Labels.joined, zip(*parts, strict=True)), strict=True))
    del parts
    numbered = labels.together(list(states.values()), spelling)
    cells = {role: each.codes for role, each in zip(states, numbered, strict=True)}
    cells |= {role: read.pop(role)[0] for role in list(read)}
    rows = TableRows(table, columns, cells, numbered[0].names)
    if actions:
        [(codes, names)] = labels.together([Labels.joined(actions)], spelling)
        if "propensity" in cells:
            chance = cells["propensity"] = np.where(codes < 0, 1, cells["propensity"])
            remedy = "give the chance that the logged action had, above 0 and at most 1"
            rows.refuse(np.isnan(chance), "propensity", "is empty", remedy)
            rows.refuse((chance <= 0) | (chance > 1), "propensity", "is out of range", remedy)
        if codes.min() < 0:
            names = pl.concat([names, pl.Series([NO_ACTION])])
        rows.cells["action"], rows.action_names = codes % len(names), names
    if key:
        _sort_into_episodes(rows, key, options)
    elif "time" in rows.cells:
        rows.take(rows.cells["time"].argsort(kind="stable"))
    return rows


def _sort_into_episodes(rows: TableRows, parts: list[Labels | Ints], options: Options) -> None:
    """By key and then by time. Ties keep the order of the file."""
    codes = [part.codes if isinstance(part, Labels) else part for part in parts]
    key = codes[0] if len(codes) == 1 else labels.combinations(codes)[0]

    def sort(*by: np.ndarray) -> np.ndarray:
        columns = pl.DataFrame({str(place): column for place, column in enumerate(by)})
        by_all = pl.arg_sort_by(columns.columns, maintain_order=True)
        order = columns.select(by_all).to_series().to_numpy()
        rows.take(order)
        return by[0][order]

    if (key[1:] < key[:-1]).any():
        key = sort(key)
    ends = key[1:] != key[:-1]
    rows.split_after(ends)
    if (time := rows.cells.get("time")) is not None:
        early = (time[1:] < time[:-1]) & ~ends
        if early.any():
            rows.is_jumbled = early.sum() > _JUMBLED * rows.varies("time").sum()
        check_clock(rows, early, options)
        if early.any():
            sort(key, time)
    firsts = rows.offsets[:-1] if rows.origins is None else rows.origins[rows.offsets[:-1]]
    keys = [
        part.names.gather(part.codes[firsts])
        if isinstance(part, Labels)
        else pl.Series(part[firsts], dtype=pl.Int64 if part.itemsize < 8 else None)
        for part in parts
    ]
    rows.keys = keys[0] if len(keys) == 1 else labels.join_names([each.cast(str) for each in keys])
