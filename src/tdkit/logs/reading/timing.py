"""Counting the times of rows in a log's unit."""

from dataclasses import replace

import numpy as np

from tdkit.arrays import Floats
from tdkit.errors import InputError
from tdkit.logs.log import Reading
from tdkit.logs.reading.columns import SECONDS, unit_of
from tdkit.logs.reading.rows import TableRows
from tdkit.tables.parsing.times import likely_count

_NATURAL_UNIT = {"spreadsheet": "days", "unix": "seconds"}
_BLOCK = 2**15


def measure_time(rows: TableRows, reading: Reading, latest: np.ndarray) -> tuple[Reading, float]:
    """Put each row's "time", and the "duration" until its next, in the unit.

    Returns the reading with that unit, and the one time in `latest` counted likewise.
    """
    cells, unit = rows.cells, reading.options.get("unit")
    time, tick, fineness = cells.pop("time"), 1.0, 1
    later, kind = cells.pop("next_time", time[1:]), time.dtype.kind
    if kind in "mM":  # dates or durations, in microseconds or nanoseconds
        unit = unit_of(reading.options)
        fineness = 1000 if np.datetime_data(time.dtype)[0] == "ns" else 1
        time, later, latest = (each.view(np.int64) for each in (time, later, latest))
        tick = SECONDS[unit] * 1e6
    elif unit and "dates" not in reading.options:
        count = likely_count(time)
        if count and _NATURAL_UNIT.get(count) != unit:
            raise InputError(
                f"The numbers in column {rows.columns['time'][0]!r} could be {unit} or {count} "
                f"dates; set dates to numbers or {count}."
            )
    duration = cells["duration"] = np.zeros(len(time))
    # A block at a time and over the times themselves, since fresh memory costs more than the sums.
    counted = cells["time"] = time.view(float) if time.flags.writeable else np.empty(len(time))
    for start in range(0, len(time), _BLOCK):
        now, then = time[start : start + _BLOCK], later[start : start + _BLOCK]
        duration[start : start + len(then)] = (then - now[: len(then)]) / (tick * fineness)
        counted[start : start + _BLOCK] = _counted(now, tick, fineness)
    [end_time] = _counted(latest, tick, fineness).tolist()
    return replace(reading, unit=unit, dated=kind == "M"), end_time


def _counted(time: np.ndarray, tick: float, fineness: int) -> Floats:
    """An instant gives the same number however finely it is held."""
    return (time if fineness == 1 else time // fineness + time % fineness / fineness) / tick
