"""A log's clock: how long its steps took, and what it held at an earlier time."""

from dataclasses import replace

import numpy as np

from tdkit.arrays import Floats, Ints, Mask, spans, starts
from tdkit.logs.estimation.censoring import silences
from tdkit.logs.log import EPISODE_ARRAYS, OPEN, Log

ROUNDING = 1e-6  # of a time, as a share of it: waits are held in single precision


def is_timed(log: Log) -> bool:
    """Whether it has times that are more than the numbers of its steps."""
    reading = log.reading
    if log.time is None or log.lasted is None:
        return False
    if reading.measure == "time" or reading.unit is not None:
        return True
    return reading.measure == "chance" and not np.isin(log.lasted, (-1, 1)).all()


def is_time_to_go(log: Log, gamma: float) -> bool:
    """Whether a return is the time until the episode ends."""
    return log.reading.measure == "time" and gamma == 1


def has_calendar(log: Log) -> bool:
    """Whether its episodes share a clock, rather than each counting time from its own start."""
    if not is_timed(log) or log.end_time is None:
        return False
    begin_apart = np.ptp(times(log)[log.offsets[:-1]]) > 0
    return bool(log.reading.dated or begin_apart or silences(log).any())


def marks_endings(log: Log) -> bool:
    """Whether an episode that has ended can be told from one that is silent."""
    options = log.reading.options
    return bool(options.get("terminal") or options.get("done") or log.unfinished.any())


def may_yet_succeed(log: Log) -> Mask:
    """The episodes that only fell silent short of the goal, and could reach it after the log."""
    return failures(log) & (not marks_endings(log) and has_calendar(log))


def times(log: Log) -> Floats:
    """Each row's time, or else its place in the log."""
    return np.arange(len(log.state), dtype=float) if log.time is None else log.time


def ages(log: Log, timed: bool) -> Floats:
    """How long each row's episode had been under way, in time or else in steps."""
    clock = times(log) if timed else np.arange(len(log.state), dtype=float)
    return clock - np.repeat(clock[log.offsets[:-1]], log.lengths)


def durations(log: Log) -> Floats:
    """How long each row's step took: 1 in a log without times, and 0 for an open row."""
    if log.time is None or not (is_timed(log) or log.reading.dated):
        return (log.next_state != OPEN).astype(float)
    taken = np.diff(log.time, append=0)
    taken[log.last_rows] = 0 if log.lasted is None else log.lasted[log.last_rows].clip(0)
    return taken


def failures(log: Log) -> Mask:
    """The episodes that ended without reaching the goal, if the log has one."""
    return ~log.unfinished & (log.reward[log.last_rows] == 0) & (log.reading.measure == "chance")


def times_to_goal(log: Log) -> Floats:
    """The durations, but a step that ends its episode short of the goal takes for ever."""
    taken = durations(log)
    taken[log.last_rows[failures(log)]] = np.inf
    return taken


def time_left(log: Log, rows: Ints) -> Floats:
    """How long the log went on after each of `rows`."""
    assert log.end_time is not None
    return log.end_time - times(log)[rows]


def watched(log: Log, rows: Ints, episodes: Ints) -> Floats:
    """For how long after each of `rows` the log followed its episode, which `episodes` gives."""
    taken = durations(log)
    last = taken[log.last_rows]
    if is_timed(log):
        last[log.unfinished] = silences(log)
    clock = times(log) if is_timed(log) or log.reading.dated else np.arange(len(taken))
    return clock[log.last_rows[episodes]] - clock[rows] + last[episodes]


def until(log: Log, time: float) -> Log:
    """The log as it stood at `time`. It has no episodes if none had begun."""
    clock = times(log)
    lengths = np.add.reduceat(clock <= time, log.offsets[:-1], dtype=np.int64)
    is_cut = lengths < log.lengths
    if log.lasted is not None:  # the step into a goal ends after its episode's last row
        last = log.lasted[log.last_rows].clip(0) * (1 - ROUNDING)
        is_cut |= clock[log.last_rows] + last > time
    if not is_cut.any():
        return replace(log, end_time=time)
    begun = np.flatnonzero(lengths)
    rows, offsets = spans(log.offsets[begun], lengths[begun]), starts(lengths[begun])
    arrays = {n: a[begun if n in EPISODE_ARRAYS else rows] for n, a in log.arrays.items()}
    arrays["last_time"], cut = clock[rows[offsets[1:] - 1]], offsets[1:][is_cut[begun]] - 1
    for name, blank in ("next_state", OPEN), ("reward", 0), ("lasted", -1):
        if name in arrays:
            arrays[name][cut] = blank
    keys = None if log.keys is None else log.keys.gather(begun)
    attributes = None if log.attributes is None else log.attributes[rows]
    return replace(log, offsets=offsets, keys=keys, attributes=attributes, end_time=time, **arrays)
