"""`td.train` beside hand-written C and tuned JAX, and beside bare environments."""

import itertools
import os
import platform
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np

import tdkit as td
from benchmarks.baselines.q_learning_c import EPSILON, GAMMA, RUNS, STEPS, TASKS, c_q_learning
from benchmarks.survey import arrays
from benchmarks.timing import one_core, rates, show
from tdkit.engine import queues

JAX_STEPS = 2**16
LIVE_STEPS = 30_000
SHORT_JOBS = [  # the world, episodes and runs
    ("cliff", 100, 1000),
    ("windy", 170, 1000),
    ("CliffWalkingSlippery-v1", 50, 500),
    ("Taxi-v4", 200, 200),
    ("FrozenLake-v1", 1000, 1000),
]


def ours(world: Any, method: Any, runs: int = RUNS, steps: int = STEPS, threads: int = 1) -> int:
    result = td.train(world, method, GAMMA, steps=steps, runs=runs, threads=threads)
    assert result.returns.shape == (runs, 100)
    return result.steps.sum()


def in_c(task: str, runs: int = RUNS, steps: int = STEPS, source: str = "q_learning.c") -> int:
    c_q_learning(task, runs, steps, source)
    return runs * steps


def in_jax(task: str, update: str) -> Callable[[], int]:
    os.environ["XLA_FLAGS"] = "--xla_cpu_prefer_vector_width=512"
    from benchmarks.baselines.q_learning_jax import build

    train = build(gym.make(task), TASKS[task], RUNS, JAX_STEPS, update)
    return lambda: len(train(np.uint32(0)).block_until_ready()) * JAX_STEPS


def against_baselines(task: str) -> tuple[float, float]:
    """Our rate over the faster of C and JAX, and over C with vectors."""
    world, settings = td.make(task, masks=False), {"alpha": TASKS[task], "epsilon": EPSILON}
    q_learning = td.QLearning(**settings)
    others = {
        rule.name: rule(**settings) for rule in (td.Sarsa, td.ExpectedSarsa, td.DoubleQLearning)
    }
    others["default schedules"] = td.QLearning()
    has_vectors = platform.machine() in ("x86_64", "AMD64")
    vectors = {"vectors": partial(in_c, task, source="q_learning_lanes.c")} if has_vectors else {}
    rate = rates(
        {
            "ours": partial(ours, world, q_learning),
            "C": partial(in_c, task),
            "lean": in_jax(task, "lean"),
            "flat": in_jax(task, "flat"),
            "ours alone": partial(ours, world, q_learning, 1, RUNS * STEPS),
            "C alone": partial(in_c, task, 1, RUNS * STEPS),
        }
        | vectors
        | {name: partial(ours, world, method) for name, method in others.items()}
    )
    ours_, c, jax = (r / 1e6 for r in (rate["ours"], rate["C"], max(rate["lean"], rate["flat"])))
    detail = f"ours {ours_:.0f}, C {c:.0f}, JAX {jax:.0f} M steps/s"
    show(f"{task}: over the faster of C and JAX", ours_ / max(c, jax), 1.5, detail)
    limit = rate.get("vectors", np.nan) / 1e6
    show("  over C with vectors, which keeps no curve", ours_ / limit, None, f"{limit:.0f}")
    show("  one run, over C", rate["ours alone"] / rate["C alone"], 1)
    for name in others:
        show(
            f"  {name}, over Q-learning", rate[name] / rate["ours"], 0.6, f"{rate[name] / 1e6:.0f}"
        )
    return ours_ / max(c, jax), ours_ / limit


def beside_plain_loop(label: str, job: Callable[[], int], mark: float | None = None) -> None:
    """As tdkit chooses to do it, beside one run after another."""

    def in_turn() -> int:
        with mock.patch.object(queues, "gains_in_lanes", return_value=False):
            return job()

    rate = rates({"chosen": job, "plain": in_turn}, rounds=3)
    detail = f"{rate['chosen'] / 1e6:.3g} and {rate['plain'] / 1e6:.3g} M steps/s"
    show(f"{label}, over the plain loop", rate["chosen"] / rate["plain"], mark, detail)


def short_runs(world: Any, episodes: int, runs: int) -> int:
    """On the cliff, this is the interim half of the textbook's figure 6.3."""
    rules, steps = (td.Sarsa, td.QLearning, td.ExpectedSarsa), 0
    for rule, alpha in itertools.product(rules, (0.1, 0.5, 0.9)):
        method = rule(alpha=alpha, epsilon=EPSILON)
        steps += td.train(world, method, episodes=episodes, runs=runs, threads=1).steps.sum()
    return steps


def lanes() -> None:
    for name, episodes, runs in SHORT_JOBS:
        job = partial(short_runs, td.make(name), episodes, runs)
        beside_plain_loop(f"{name}, {episodes} episodes", job, 2)
    for states in 3000, 10**6:
        model = td.MDP.from_outcomes(states, 4, **arrays(states, 4, 3, states), time_limit=100)
        job = partial(ours, td.make(model), td.QLearning(alpha=0.1, epsilon=EPSILON), 8, 2_500_000)
        beside_plain_loop(f"8 runs on {states:,} states", job, 2 if states == 10**6 else None)


def two_threads(task: str) -> None:
    job = partial(
        ours, td.make(task, masks=False), td.QLearning(alpha=TASKS[task], epsilon=EPSILON)
    )
    rate = rates({n: partial(job, threads=n) for n in (1, 2)}, time.perf_counter, rounds=9)
    show(f"{task}: two threads over one", rate[2] / rate[1], 1.8)


def live(task: str) -> None:
    env = gym.make(task)
    world, method = td.make(env, live=True), td.QLearning(alpha=0.1, epsilon=1)
    actions = np.random.default_rng(0).integers(world.n_actions, size=LIVE_STEPS).tolist()

    def bare() -> int:
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return LIVE_STEPS

    rate = rates({"ours": partial(ours, world, method, 1, LIVE_STEPS), "bare": bare})
    detail = f"bare {rate['bare'] / 1e3:.0f} k steps/s"
    show(f"{task}: live, over the bare environment", rate["ours"] / rate["bare"], 0.7, detail)


def main() -> None:
    for task in TASKS:
        two_threads(task)
    with one_core():
        found = zip(*map(against_baselines, TASKS), strict=True)
        plain, vectors = map(statistics.geometric_mean, found)
        show("Q-learning over the faster of C and JAX, geometric mean", plain, 3)
        show("Q-learning over C with vectors, geometric mean", vectors, 0.7)
        lanes()
        for task in *TASKS, "Blackjack-v1":
            live(task)


if __name__ == "__main__":
    main()
