"""The best actions in a store that keeps no ranks. Stores take these functions as methods."""

from typing import Any

import numpy as np

from tdkit.jit import Stream
from tdkit.values.dense import State


def best(q: Any, state: State) -> Any:
    best = -np.inf
    for index in range(q.n_legal(state)):
        value = q.value(state, q.nth_legal(state, index))
        best = value if value > best else best
    return best


def ties(q: Any, state: State) -> Any:
    best, ties = q.best(state), 0
    for index in range(q.n_legal(state)):
        ties += q.value(state, q.nth_legal(state, index)) == best
    return ties


def greedy(q: Any, state: State, rng: Stream) -> Any:
    """It draws just as a table does, so that the two can be compared run for run."""
    best, leader, ties = -np.inf, 0, 0
    for index in range(q.n_legal(state)):
        value = q.value(state, q.nth_legal(state, index))
        leader, ties = (index, 1) if value > best else (leader, ties + (value == best))
        best = value if value > best else best
    if ties > 1:
        for _ in range(rng.integers(ties)):
            leader += 1
            while q.value(state, q.nth_legal(state, leader)) != best:
                leader += 1
    return q.nth_legal(state, leader)
