"""Simulators beside loops in Numba and plain Python and beside a table, and many states."""

import random
import resource
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np

import tdkit as td
from benchmarks.timing import one_core, rates, show

ALPHA, EPSILON, GAMMA = 0.5, 0.1, 0.99
METHOD = td.QLearning(alpha=ALPHA, epsilon=EPSILON)


@td.simulator
class Cliff(NamedTuple):
    n_actions: int = 4

    def reset(self, rng):
        return 3, 0

    def step(self, state, action, rng):
        row = min(3, max(0, state[0] + (action == 2) - (action == 0)))
        column = min(11, max(0, state[1] + (action == 1) - (action == 3)))
        if row == 3 and 0 < column < 11:
            return (3, 0), -100.0, False
        return (row, column), -1.0, row == 3 and column == 11


@td.simulator
class Shop(NamedTuple):
    n_actions: int = 6

    def reset(self, rng):
        return 0, 0

    def step(self, state, order, rng):
        sold = min(state[0], int(6 * rng.random()))
        stock = min(20, state[0] - sold + state[1])
        return (stock, order), 4.0 * sold - 2 * order - 0.1 * stock, False


@td.simulator
class Wanderer(NamedTuple):
    """Every step finds a new state."""

    n_actions: int = 4

    def reset(self, rng):
        return rng.integers(2**40), 0

    def step(self, state, action, rng):
        return (state[0], state[1] + 1), 1.0 * action, False


def ours(world: Any, runs: int = 16) -> int:
    return td.train(world, METHOD, GAMMA, steps=320_000, runs=runs, threads=1).steps.sum()


def plain_python(simulator: Any, steps: int = 320_000) -> int:
    rng, n = random.Random(0), simulator.n_actions
    q, state = defaultdict(lambda: [0.0] * n), simulator.reset(rng)
    for _ in range(steps):
        row = q[state]
        if rng.random() < EPSILON:
            action = int(n * rng.random())
        else:
            best = max(row)
            action = row.index(best)
            if row.count(best) > 1:
                action = rng.choice([a for a in range(n) if row[a] == best])
        state, reward, terminated = simulator.step(state, action, rng)
        row[action] += ALPHA * (reward + (0 if terminated else GAMMA * max(q[state])) - row[action])
        if terminated:
            state = simulator.reset(rng)
    return steps


def in_numba(simulator: Any, steps: int = 16 * 320_000) -> Callable[[], int]:
    """The loop that a user of Numba would write, with a dict from each state to its row."""
    reset, step = numba.njit(type(simulator).reset), numba.njit(type(simulator).step)
    n = simulator.n_actions

    @numba.njit
    def loop(rng: np.random.Generator) -> int:
        state = reset(None, rng)
        q, rows, row = np.zeros((4096, n)), {state: 0}, 0
        for _ in range(steps):
            action, ties = 0, 1
            if rng.random() < EPSILON:
                action = int(n * rng.random())
            else:
                for other in range(1, n):
                    if q[row, other] > q[row, action]:
                        action, ties = other, 1
                    elif q[row, other] == q[row, action]:
                        ties += 1
                        action = other if rng.random() * ties < 1 else action
            state, reward, terminated = step(None, state, action, rng)
            state = reset(None, rng) if terminated else state
            following = rows.get(state, -1) + 0  # the sum tells Numba that it is never None
            if following < 0:
                following = rows[state] = len(rows)
            best = q[following, 0]
            for other in range(1, n):
                best = max(best, q[following, other])
            q[row, action] += ALPHA * (reward + GAMMA * best * (not terminated) - q[row, action])
            row = following
        return steps

    return partial(loop, np.random.default_rng(0))


def many_states(count: int) -> None:
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    result = td.train(Wanderer(), METHOD, steps=count)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    kept = result.training.checkpoint.bytes_per_run() / count
    print(
        f"{count:,} states: {seconds:.1f} s; bytes a state: {kept:.0f} kept, "
        f"{1024 * (peak - before) / count:.0f} at the peak"
    )


def main() -> None:
    with one_core():
        jobs = {"table": partial(ours, td.make("cliff"))}
        for simulator in Cliff(), Shop():
            name = type(simulator).__name__
            jobs |= {
                name: partial(ours, td.make(simulator)),
                (name, "Numba"): in_numba(simulator),
                (name, "plain Python"): partial(plain_python, simulator),
            }
        rate = rates(jobs)
        for name in "Cliff", "Shop":
            for rival, mark in ("Numba", 2), ("plain Python", 50):
                detail = f"{rate[name] / 1e6:.0f} and {rate[name, rival] / 1e6:.3g} M steps/s"
                show(
                    f"{name}: over {rival} with a dict",
                    rate[name] / rate[name, rival],
                    mark,
                    detail,
                )
        show("Cliff: over its table form", rate["Cliff"] / rate["table"], 0.4)
        td.train(Wanderer(), METHOD, steps=1)
        many_states(10_000_000)


if __name__ == "__main__":
    main()
