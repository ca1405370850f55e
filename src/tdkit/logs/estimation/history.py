"""States that remember the states before them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from tdkit.arrays import Floats, Ints, Mask
from tdkit.forking import refuse_if_forked
from tdkit.logs.log import Log
from tdkit.tables.parsing.labels import join_names

FEWEST_VISITS = 10  # a forecast falls back from a history with fewer to a shorter one
_START, _THEN = "(start)", " > "


class Level(NamedTuple):
    """A log whose states remember a given number of earlier ones."""

    log: Log
    shorter: Ints  # each state's number once it forgets its oldest part; 0 if it has only one


def levels(log: Log, history: int) -> list[Level]:
    """The log with 0, 1, ... `history` earlier states in each state."""
    found = [Level(log, np.zeros(log.n_states, int))]
    if not history:
        return found
    refuse_if_forked()
    parts = join_names([log.state_names], _THEN, reserved=_START)
    for depth in range(history):
        last = found[-1].log
        before = np.roll(last.state, 1).astype(np.int64) + 1
        before[log.offsets[:-1]] = 0
        pairs = before * log.n_states + log.state
        _, rows, state = np.unique(pairs, return_index=True, return_inverse=True)
        earlier = pl.concat([pl.Series([_START]), last.state_names if depth else parts])
        names = earlier.gather(before[rows]) + _THEN + parts.gather(log.state[rows])
        state = state.astype(np.int32)
        next_state = np.where(log.next_state < 0, log.next_state, np.roll(state, -1))
        longer = replace(log, state=state, next_state=next_state, state_names=names)
        found.append(Level(longer, last.state[rows]))
    return found


def current_states(remembering: Log, plain: Log) -> Ints:
    """For each state that has a history, the state of the `plain` log that it ends in."""
    now = np.zeros(remembering.n_states, np.int64)
    now[remembering.state] = plain.state
    return now


def is_trusted(values: Floats, visits: Floats, depth: int) -> Mask:
    """The states whose own estimates serve as forecasts."""
    return ~np.isnan(values) & ((visits >= FEWEST_VISITS) | (depth == 0))
