"""Paths such as "ad > mail > shop", with counts of how they ended, as rows."""

import numpy as np
import polars as pl

from tdkit.arrays import spans, starts
from tdkit.errors import InputError
from tdkit.logs.log import Options
from tdkit.logs.reading.columns import Columns
from tdkit.logs.reading.rows import TableRows, read_cells
from tdkit.tables.parsing.labels import Labels, together
from tdkit.tables.reading import Table
from tdkit.tables.streaming import gather

_PRINTED_LIST = r"^\[[^\[\]]*\]$"
_PRINTED_ITEM = r"""'[^']*'|"[^"]*"|[^\s,\[\]][^,\]]*"""


def read_paths(table: Table, columns: Columns, options: Options) -> TableRows:
    """A path with both outcomes is two episodes, each weighted by its count.

    Beside such counts, a reward is the total that the path's conversions earned.
    """
    cells = {role: found[0] for role, found in read_cells(table, columns, options).items()}
    path = cells.pop("path")
    stops = _stops(path, table.lists(columns["path"][0]))
    flat = stops.explode().rename("stop")
    [stop] = gather(pl.LazyFrame(flat), [pl.col("stop")], len(flat))
    assert isinstance(stop, Labels)
    [states] = together([stop], options.get("spelling"))
    origins = np.arange(len(path.codes))
    for role in cells.keys() & {"conversions", "failures"}:
        if (negative := cells[role] < 0).any():
            raise table.fault(negative.argmax(), columns[role][0], "is negative", "give a count")
    if "conversions" in cells:
        counts = np.column_stack([cells.pop("conversions"), cells.pop("failures")])
        origins, failed = np.nonzero(counts)
        if not len(origins):
            raise InputError(f"Every count in {table.name} is 0; give a path a weight above 0.")
        total = cells.pop("reward", counts[:, 0])
        if (stray := (np.nan_to_num(total) != 0) & (counts[:, 0] == 0)).any():
            remedy = "give the total that the path's conversions earned"
            raise table.fault(stray.argmax(), columns["reward"][0], "has no conversion", remedy)
        cells = {role: cell[origins] for role, cell in cells.items()}
        cells |= {
            "reward": np.where(failed, 0, total[origins] / counts[origins, failed]),
            "weight": counts[origins, failed] * cells.get("weight", 1),
        }
    sizes = stops.list.len().to_numpy().astype(np.int64)
    lengths = sizes[path.codes[origins]]
    cells = {role: np.repeat(cell, lengths) for role, cell in cells.items()}
    cells["state"] = states.codes[spans(starts(sizes)[path.codes[origins]], lengths)]
    rows = TableRows(table, columns, cells, states.names, offsets=starts(lengths))
    rows.origins = np.repeat(origins, lengths)
    rows.refuse(cells["state"] < 0, "path", "has a stop with no name", "remove the spare '>'")
    if "reward" in cells:
        final, cells["reward"] = cells["reward"][rows.last], np.zeros(len(rows))
        cells["reward"][rows.last] = final
    return rows


def _stops(path: Labels, lists: pl.Series | None) -> pl.Series:
    """The stops of each distinct path. An empty list has one, with no name."""
    text = path.names
    if text.str.contains(_PRINTED_LIST).all():  # lists that have been saved as text
        bare = pl.element().str.replace(r"""^'(.*)'$|^"(.*)"$""", "$1$2")
        stops = text.str.extract_all(_PRINTED_ITEM).list.eval(bare)
    else:
        is_arrow = text.str.contains("->|=>|→").any() and not text.str.contains("[^-=]>").any()
        stops = (text.str.replace_all("-+>|=+>|→", ">") if is_arrow else text).str.split(">")
    if lists is not None:
        stops = lists.gather(np.unique(path.codes, return_index=True)[1]).fill_null(stops)
    return pl.select(pl.when(stops.list.len() > 0).then(stops).otherwise([""])).to_series()
