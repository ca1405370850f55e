"""Between dates and a log's own times, which count its unit from the start of 1970 in UTC."""

import numpy as np
import polars as pl

from tdkit.arrays import Floats
from tdkit.errors import InputError
from tdkit.logs.log import Reading
from tdkit.logs.reading.columns import SECONDS
from tdkit.tables.reading import Table


def to_dates(reading: Reading, times: Floats) -> pl.Series:
    """Dates in UTC, or the numbers themselves if the log had no dates. NaN becomes null."""
    series = pl.Series(np.asarray(times, float), nan_to_null=True)
    if not reading.dated:
        return series
    microseconds = (series * (SECONDS[str(reading.unit)] * 1e6)).round()
    return microseconds.cast(pl.Int64, strict=False).cast(pl.Datetime("us"))


def to_time(reading: Reading, when: object, name: str) -> float:
    """A date or a number, written as the log's own may be. `name` is the option that gave it."""
    form = reading.options.get("dates") if reading.dated else "numbers"
    try:
        [cells] = Table({name: [when]}, dates=form).read([(name, "time")])
    except InputError:
        cells = None
    if cells is not None and (cells.dtype.kind == "M") == reading.dated:
        if cells.dtype.kind not in "mM":
            return float(cells[0])
        if seconds := SECONDS.get(str(reading.unit)):
            return float(
                cells[0].astype(f"{cells.dtype.kind}8[us]").view(np.int64) / (seconds * 1e6)
            )
    wanted = "a date such as 2024-03-31" if reading.dated else "a number"
    raise InputError(f"{name} must be {wanted}, like the times of {reading.source}, not {when!r}.")
