"""Where a policy leads on a grid whose moves are certain."""

from collections.abc import Callable
from typing import Any

import tdkit as td


def route(world: Any, policy: Callable[[int], int]) -> list[int]:
    """The cells from the start to the goal; none if the policy walks in circles."""
    model = world.model
    cells = [int(model.start.argmax())]
    while len(cells) == len(set(cells)):
        outcome = model.offsets[cells[-1] * model.n_actions + policy(cells[-1])]
        cells.append(int(model.next_state[outcome]))
        if model.terminated[outcome]:
            return cells
    return []


def greedy_routes(result: td.Result, most: int = 1000) -> list[list[int]]:
    """That of each run's greedy policy, for the first `most` runs."""
    return [route(result.world, result.policy(run)) for run in range(min(most, result.runs))]


def commonest(routes: list[list[int]]) -> list[int]:
    """Of those that reach the goal."""
    return max(filter(None, routes), key=routes.count, default=[])
