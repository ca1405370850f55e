"""How often a policy's interval covers, and how often advice is given, on simulated logs.

Each log comes from a world of its own, and every other one has its propensities logged.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tests.logs.decided import Task, bandit, staged, wandering

LOGS, FIRST_SEED = 400, 200_000


def _normal(seed: int, *shape: int) -> np.ndarray:
    return np.random.default_rng([seed, 1]).normal(size=shape)


# How to make a world from a seed and the size of the actions' effects; episodes; the chance that
# the log loses an episode at each step; and gamma.
KINDS: dict[str, tuple[Callable[[int, float], Task], int, float, float]] = {
    "clicks": (lambda s, e: bandit(0.06 * np.exp(e * _normal(s, 12)), "clicks", s), 3000, 0, 1),
    "skewed": (lambda s, e: bandit(np.exp(e * _normal(s, 3, 3)), "skewed", s), 1500, 0, 1),
    "many states": (lambda s, e: bandit(e * _normal(s, 25, 3), seed=s), 3000, 0, 1),
    "stages": (lambda s, e: staged(5, 2, 3, s, e), 600, 0.08, 1),
    "cycles": (lambda s, e: wandering(7, 2, 12, s, e), 250, 0.04, 0.95),
}


def fits(kind: str, effect: float, count: int) -> Iterator[tuple[Task, Any]]:
    make, episodes, cut, gamma = KINDS[kind]
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        task = make(seed, effect)
        yield task, task.fit(episodes, FIRST_SEED + seed, seed % 2, cut, gamma=gamma)


def coverage(kind: str) -> np.ndarray:
    """Of the value and the gain, for a policy with one action in each state and the random one."""
    covered, rng = [], np.random.default_rng(0)
    for task, fit in fits(kind, 0.4, LOGS):
        n, k = task.means.shape
        for policy in np.eye(k)[rng.integers(k, size=n)], np.full((n, k), 1 / k):
            worth, value = fit.evaluate(policy), task.value(policy, fit.gamma)
            gain = value - task.value(task.logging, fit.gamma)
            covered += [_holds(worth.interval, value), _holds(worth.gain_interval, gain)]
    return np.reshape(covered, (LOGS, 4)).mean(axis=0)


def findings(kind: str) -> tuple[float, float, float]:
    """How often a real gain is found, how much of the best is had, and how often it is covered."""
    found = []
    for task, fit in fits(kind, 0.4, LOGS // 2):
        advised, best, logged = (
            task.value(policy, fit.gamma)
            for policy in (task.following(fit.policy), task.best(fit.gamma), task.logging)
        )
        covered = fit.advice.clear and _holds(fit.advice.interval, advised - logged)
        found.append((fit.advice.clear, advised - logged, best - logged, covered))
    clear, gain, most, covered = np.mean(found, axis=0)
    return clear, gain / most, covered / clear


def _holds(interval: tuple[float, float], truth: float) -> bool:
    return interval[0] <= truth <= interval[1]


def main() -> None:
    for kind in KINDS:
        noise = np.mean([fit.advice.clear for _, fit in fits(kind, 0, LOGS)])
        print(
            "{}: value and gain covered {:.1%}, {:.1%}; at random {:.1%}, {:.1%}; advice on noise "
            "{:.1%}; real gains found {:.0%}, with {:.0%} of the best, covered {:.1%}".format(
                kind, *coverage(kind), noise, *findings(kind)
            ),
            flush=True,
        )


if __name__ == "__main__":
    main()
