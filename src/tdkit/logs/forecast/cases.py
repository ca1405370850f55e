"""The cases to forecast, as they stood at the time of the forecast."""

from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from tdkit.arrays import Floats
from tdkit.errors import InputError
from tdkit.forking import refuse_if_forked
from tdkit.logs.estimation import timeline
from tdkit.logs.log import Log, Options
from tdkit.logs.reading.dates import to_dates, to_time
from tdkit.logs.reading.shapes import read_cases
from tdkit.tables.parsing.labels import positions


class Cases(NamedTuple):
    log: Log
    waited: Floats  # since each one's last row
    date: datetime | float | None  # of the forecast; None if each case is taken at its last row

    @staticmethod
    def of(fitted: Log, source: object, as_of: object, options: Options) -> "Cases":
        """Without a `source`, those of the fitted log that are open."""
        refuse_if_forked()
        log = with_keys(_read(fitted, fitted if source is None else source, options))
        if as_of is None:
            now = _latest(fitted, log)
        elif log.time is None or fitted.time is None:
            timeless = log if log.time is None else fitted
            raise InputError(
                f"as_of needs times, and {timeless.reading.source} has none; leave it out, or "
                "name the time column."
            )
        else:
            now = to_time(fitted.reading, as_of, "as_of")
            if now < log.time.min():
                raise InputError(f"No case had begun by {as_of}; give a later as_of.")
            log = timeline.until(log, now)
        log = log.take(np.flatnonzero(log.unfinished)) if source is None else log
        if now is None or log.last_time is None:
            return Cases(log, np.zeros(len(log)), None)
        return Cases(log, now - log.last_time, to_dates(fitted.reading, np.array([now]))[0])


def with_keys(log: Log) -> Log:
    """Episodes that have no keys are numbered from 1."""
    return replace(log, keys=pl.Series(np.arange(1, len(log) + 1))) if log.keys is None else log


def _read(fitted: Log, source: object, options: Options) -> Log:
    known, ours = fitted.state_names, fitted.reading
    log = read_cases(source, ours, options, known)
    theirs = log.reading
    is_alike = theirs.dated == ours.dated and (theirs.unit == ours.unit or not ours.dated)
    if log.time is not None and timeline.is_timed(fitted) and not is_alike:
        form = f"dates, counted in {ours.unit}" if ours.dated else "plain numbers"
        raise InputError(
            f"The times of {theirs.source} are unlike those of {ours.source}, which are {form}; "
            "give them in the same form."
        )
    names, pointed = log.state_names, log.state_names + ".0"
    lost_point = (positions(names, known) < 0) & (positions(pointed, known) >= 0)
    return replace(log, state_names=pointed.zip_with(pl.Series(lost_point), names))


def _latest(fitted: Log, cases: Log) -> float | None:
    """The latest time in either, unless times count from each episode's own start."""
    if not timeline.is_timed(fitted) or fitted.end_time is None or cases.end_time is None:
        return None
    if not (timeline.has_calendar(fitted) or np.ptp(timeline.times(cases)[cases.offsets[:-1]])):
        return None
    return max(fitted.end_time, cases.end_time)
