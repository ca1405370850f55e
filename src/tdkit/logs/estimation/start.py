"""The start of an episode as a state of its own, whose value is that of a whole episode."""

from dataclasses import replace

import numpy as np
import polars as pl

from tdkit.logs.log import Log


def with_start(log: Log) -> Log:
    """Every episode's first row is in one new state, which comes last. It has no actions."""
    if not len(log.open_rows):  # the other states serve only to complete unfinished episodes
        log = log.renumbered(np.zeros(log.n_states, np.int32), pl.Series(["later"]))
    state, names = log.state.copy(), pl.concat([log.state_names, pl.Series(["start"])])
    state[log.offsets[:-1]] = log.n_states
    reading = replace(log.reading, shape="steps")
    return replace(log, reading=reading, state=state, state_names=names, action=None)
