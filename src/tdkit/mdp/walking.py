"""Playing a policy on a model, to see where it goes and what it earns."""

from typing import Any, NamedTuple

import numpy as np

from tdkit.arrays import Floats, Ints, Mask
from tdkit.jit import kernel
from tdkit.mdp.model import MDP
from tdkit.mdp.policies import rows_of


class Walk(NamedTuple):
    """Totals over all of its episodes."""

    visits: Ints  # of each state
    reward: float
    time: float
    episodes: int
    terminated: int


def walk(mdp: MDP, actions: Ints, steps: int, limit: int) -> Walk:
    """Whole episodes of at most `limit` steps, until there are `steps`. Always the same ones."""
    (offsets, patterns), columns, chosen = mdp.rows(), mdp.columns, rows_of(mdp, actions)
    pattern = (offsets if patterns is None else patterns)[chosen]
    first, end, pattern = np.array([offsets[chosen], offsets[chosen + 1], pattern], np.int64)
    rows = first, end, pattern
    shares = [columns.get(name, np.zeros(0)) for name in ("probability", "reward", "duration")]
    outcomes: Any = mdp.next_state, *shares, np.ascontiguousarray(columns["terminated"])
    for array in outcomes:  # so that one compiled form serves all models
        array.flags.writeable = False
    draws, visits = np.random.default_rng(0).random((2, steps + limit)), np.zeros_like(first)
    starts = mdp.start.cumsum().searchsorted(draws[0] * mdp.start.sum() * (1 - 1e-12), "right")
    return Walk(visits, *_walk(rows, outcomes, starts, draws[1], steps, limit, visits))


@kernel
def _walk(
    rows: tuple[Ints, Ints, Ints],
    outcomes: tuple[Ints, Floats, Floats, Floats, Mask],
    starts: Ints,
    draws: Floats,
    steps: int,
    limit: int,
    visits: Ints,
) -> tuple[float, float, int, int]:
    (first, end, pattern), (target, probability, reward, duration, terminated) = rows, outcomes
    earned, time, taken, episodes, ended = 0.0, 0.0, 0, 0, 0
    while taken < steps:
        state = starts[episodes]
        episodes += 1
        for _ in range(limit):
            at, share = first[state], pattern[state]
            left = draws[taken] - probability[share]
            while left >= 0 and at + 1 < end[state]:
                at, share = at + 1, share + 1
                left -= probability[share]
            visits[state] += 1
            earned, time = earned + reward[share], time + (duration[share] if len(duration) else 1)
            state, taken = target[at], taken + 1
            if terminated[share]:
                ended += 1
                break
    return earned, time, episodes, ended
