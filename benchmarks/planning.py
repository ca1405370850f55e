"""Times exact planning beside QuantEcon and mdpsolver, on one core and at equal accuracy.

tdkit runs with its defaults. Each rival gets the fastest of its settings, and the loosest of its
tolerances that still comes within `ACCURACY` of the reference. Building a model is not timed.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import mdpsolver
import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse

from tdkit.mdp import MDP, plan

ACCURACY = 1e-9  # tdkit's default tolerance
REPEATS = 5


class Problem(NamedTuple):
    name: str
    transitions: sparse.csr_array  # (S * A, S)
    rewards: np.ndarray  # (S, A)
    gamma: float


Run = Callable[[float], tuple[float, np.ndarray]]  # tolerance -> seconds, values


def random_sparse(n_states=100_000, n_actions=4, n_outcomes=5, gamma=0.99) -> Problem:
    rng, pairs = np.random.default_rng(0), n_states * n_actions
    chances = rng.dirichlet(np.ones(n_outcomes), pairs)
    transitions = _matrix(chances, rng.integers(n_states, size=chances.shape), n_states)
    name = f"random {n_states:,} × {n_actions} × {n_outcomes}"
    return Problem(name, transitions, rng.random((n_states, n_actions)), gamma)


def slippery_grid(side=300, slip=0.2, gamma=0.99) -> Problem:
    """Each step costs 1 until the far corner, which absorbs. A slip moves at a right angle."""
    row, column = np.divmod(np.arange(side * side), side)
    moves = [(-1, 0), (0, 1), (1, 0), (0, -1)]
    lands = [(row + y).clip(0, side - 1) * side + (column + x).clip(0, side - 1) for y, x in moves]
    targets = np.stack(lands, axis=1)[:, (np.arange(4)[:, None] + [-1, 0, 1]) % 4]
    rewards = np.full((side * side, 4), -1.0)
    targets[-1], rewards[-1] = side * side - 1, 0
    chances = np.tile([slip / 2, 1 - slip, slip / 2], (rewards.size, 1))
    name = f"grid {side} × {side}, slip {slip:.2g}"
    return Problem(name, _matrix(chances, targets, side * side), rewards, gamma)


def _matrix(chances: np.ndarray, targets: np.ndarray, n_states: int) -> sparse.csr_array:
    offsets = np.arange(0, chances.size + 1, chances.shape[1], dtype=np.int32)
    entries = chances.ravel(), targets.ravel().astype(np.int32), offsets
    matrix = sparse.csr_array(entries, shape=(len(chances), n_states))
    matrix.sum_duplicates()
    return matrix


def reference(problem: Problem, v: np.ndarray) -> np.ndarray:
    """Plain value iteration from `v` in extended precision, until it is surely within 1e-12."""
    transitions, v = problem.transitions.astype(np.longdouble), v.astype(np.longdouble)
    while True:
        q = problem.rewards + problem.gamma * (transitions @ v).reshape(problem.rewards.shape)
        change = q.max(axis=1) - v
        v, reach = v + change, problem.gamma / (1 - problem.gamma)
        if reach * np.ptp(change) < 1e-12:
            return (v + reach * change.min()).astype(float)


def timed(function: Callable, *arguments, **keywords):
    began = time.perf_counter()
    result = function(*arguments, **keywords)
    return time.perf_counter() - began, result


def quantecon_settings(problem: Problem) -> Iterator[tuple[str, Run]]:
    """Policy iteration is left out: it factorises a matrix at each step, which is far slower."""
    state, action = np.divmod(np.arange(problem.rewards.size), problem.rewards.shape[1])
    model = DiscreteDP(problem.rewards.ravel(), problem.transitions, problem.gamma, state, action)

    def run(tolerance, **settings):
        seconds, result = timed(model.solve, epsilon=tolerance, max_iter=10**6, **settings)
        return seconds, result.v

    for k in 5, 7, 10, 15, 20, 40, 80:
        yield f"mpi, k={k}", partial(run, method="mpi", k=k)
    yield "vi", partial(run, method="vi")


def mdpsolver_settings(problem: Problem) -> Iterator[tuple[str, Run]]:
    matrix, n_actions = problem.transitions, problem.rewards.shape[1]

    def nested(flat):
        rows = [row.tolist() for row in np.split(flat, matrix.indptr[1:-1])]
        return [rows[at : at + n_actions] for at in range(0, len(rows), n_actions)]

    lists = {"tranMatProbs": nested(matrix.data), "tranMatColumns": nested(matrix.indices)}

    def run(tolerance, **settings):
        model = mdpsolver.model()  # a used one would start from its last answer
        model.mdp(discount=problem.gamma, rewards=problem.rewards.tolist(), **lists)
        model.solve(tolerance=tolerance, parallel=False, makeFinalCheck=False, **settings)
        return model.getRuntime() / 1000, np.array(model.getValueVector())  # by its own clock

    for update in "standard", "gs":
        for limit in 5, 20, 100:
            settings = {"algorithm": "mpi", "update": update, "parIterLim": limit}
            yield f"mpi, {update}, {limit}", partial(run, **settings)
        yield f"vi, {update}", partial(run, algorithm="vi", update=update)


def tuned(settings: Iterator[tuple[str, Run]], truth: np.ndarray) -> tuple[str, Callable]:
    def seconds(setting):
        once = setting[1](ACCURACY)[0]
        return once if once > 1 else min(once, *(setting[1](ACCURACY)[0] for _ in range(2)))

    name, run = min(settings, key=seconds)
    for tolerance in ACCURACY * np.array([1000, 100, 30, 10, 3, 1, 0.1]):
        if abs(run(tolerance)[1] - truth).max() <= ACCURACY:
            break
    return f"{name}, tolerance {tolerance:.0e}", partial(run, tolerance)


def compare(problem: Problem) -> None:
    mdp = MDP(problem.transitions, problem.rewards)

    def ours():
        seconds, result = timed(plan, mdp, problem.gamma)
        return seconds, result.v

    truth = reference(problem, ours()[1])
    next(quantecon_settings(problem))[1](1e3)  # compiles
    entrants = {
        "tdkit": ("defaults", ours),
        "QuantEcon": tuned(quantecon_settings(problem), truth),
        "mdpsolver": tuned(mdpsolver_settings(problem), truth),
    }
    rounds = [{name: run() for name, (_, run) in entrants.items()} for _ in range(REPEATS)]
    fastest = {name: min(results[name][0] for results in rounds) for name in entrants}
    print(f"\n{problem.name}, γ {problem.gamma}")
    print(f"  {'':<10}{'seconds':>8}{'error':>9}{'× tdkit':>9}  settings")
    for name, (settings, _) in entrants.items():
        error, ratio = abs(rounds[0][name][1] - truth).max(), fastest[name] / fastest["tdkit"]
        print(f"  {name:<10}{fastest[name]:8.3f}{error:9.0e}{ratio:9.1f}  {settings}", flush=True)


def main() -> None:
    for problem in random_sparse(), slippery_grid():
        compare(problem)


if __name__ == "__main__":
    main()
