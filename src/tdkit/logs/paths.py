"""Paths such as "ad > mail > shop", with counts of how they ended, as rows."""

import numpy as np
import polars as pl

from tdkit.errors import InputError
from tdkit.logs.columns import Columns
from tdkit.logs.rows import Rows, read_cells
from tdkit.mdp.process import spans, starts
from tdkit.tables.labels import together
from tdkit.tables.reading import Table
from tdkit.tables.streaming import Names, gather


def read_paths(table: Table, columns: Columns, spelling: str | None) -> Rows:
    """A path with both outcomes is two episodes, each weighted by its count."""
    cells = {role: found[0] for role, found in read_cells(table, columns).items()}
    path = cells.pop("path")
    stops = path.names.str.split(">")
    flat = stops.explode().rename("stop")
    [states] = together(gather(pl.LazyFrame(flat), [Names(pl.col("stop"), len(flat))]), spelling)
    origins = np.arange(len(path.codes))
    for role in cells.keys() & {"conversions", "failures"}:
        if (negative := cells[role] < 0).any():
            raise table.fault(negative.argmax(), columns[role][0], "is negative", "give a count")
    if "conversions" in cells:
        counts = np.column_stack([cells.pop("conversions"), cells.pop("failures")])
        origins, failed = np.nonzero(counts)
        if not len(origins):
            raise InputError(f"Every count in {table.name} is 0; give a path a weight above 0.")
        cells = {role: cell[origins] for role, cell in cells.items()}
        cells |= {
            "reward": 1.0 - failed,
            "weight": counts[origins, failed] * cells.get("weight", 1),
        }
    sizes = stops.list.len().to_numpy().astype(np.int64)
    lengths = sizes[path.codes[origins]]
    cells = {role: np.repeat(cell, lengths) for role, cell in cells.items()}
    cells["state"] = states.codes[spans(starts(sizes)[path.codes[origins]], lengths)]
    rows = Rows(table, columns, cells, states.names, offsets=starts(lengths))
    rows.origins = np.repeat(origins, lengths)
    rows.refuse(cells["state"] < 0, "path", "has a stop with no name", "remove the spare '>'")
    if "reward" in cells:
        final, cells["reward"] = cells["reward"][rows.last], np.zeros(len(rows))
        cells["reward"][rows.last] = final
    return rows
