"""`td.train` beside hand-written C and tuned JAX, and beside bare environments."""

import itertools
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

import tdkit as td
from benchmarks.baselines.q_learning_c import EPSILON, GAMMA, RUNS, STEPS, TASKS, c_q_learning
from benchmarks.timing import one_core, rates, show

JAX_STEPS = 2**16
LIVE_STEPS = 30_000


def ours(world: Any, method: Any, runs: int = RUNS, steps: int = STEPS, threads: int = 1) -> int:
    result = td.train(world, method, GAMMA, steps=steps, runs=runs, threads=threads)
    assert result.returns.shape == (runs, 100)
    return result.steps.sum()


def in_c(task: str, runs: int = RUNS, steps: int = STEPS) -> int:
    c_q_learning(task, runs, steps)
    return runs * steps


def in_jax(task: str, update: str) -> Callable[[], int]:
    os.environ["XLA_FLAGS"] = "--xla_cpu_prefer_vector_width=512"
    from benchmarks.baselines.q_learning_jax import build

    train = build(gym.make(task), TASKS[task], RUNS, JAX_STEPS, update)
    return lambda: len(train(np.uint32(0)).block_until_ready()) * JAX_STEPS


def against_baselines(task: str) -> tuple[float, float]:
    """Our rate, and its ratio to C's."""
    world, settings = td.make(task, masks=False), {"alpha": TASKS[task], "epsilon": EPSILON}
    q_learning = td.QLearning(**settings)
    others = {
        rule.name: rule(**settings) for rule in (td.Sarsa, td.ExpectedSarsa, td.DoubleQLearning)
    }
    others["default schedules"] = td.QLearning()
    rate = rates(
        {
            "ours": partial(ours, world, q_learning),
            "C": partial(in_c, task),
            "lean": in_jax(task, "lean"),
            "flat": in_jax(task, "flat"),
            "ours alone": partial(ours, world, q_learning, 1, RUNS * STEPS),
            "C alone": partial(in_c, task, 1, RUNS * STEPS),
        }
        | {name: partial(ours, world, method) for name, method in others.items()}
    )
    ours_, c, jax = (r / 1e6 for r in (rate["ours"], rate["C"], max(rate["lean"], rate["flat"])))
    detail = f"ours {ours_:.0f}, C {c:.0f}, JAX {jax:.0f} M steps/s"
    show(f"{task}: over the faster of C and JAX", ours_ / max(c, jax), 1.5, detail)
    show("  one run, over C", rate["ours alone"] / rate["C alone"], 1)
    for name in others:
        show(
            f"  {name}, over Q-learning", rate[name] / rate["ours"], 0.6, f"{rate[name] / 1e6:.0f}"
        )
    return ours_, ours_ / c


def short_runs(headline: float) -> None:
    """The interim half of the textbook's figure 6.3, with fewer runs."""

    def job() -> int:
        rules, steps = (td.Sarsa, td.QLearning, td.ExpectedSarsa), 0
        for rule, alpha in itertools.product(rules, np.arange(1, 11) / 10):
            method = rule(alpha=alpha, epsilon=EPSILON)
            steps += td.train(cliff, method, episodes=100, runs=1000, threads=1).steps.sum()
        return steps

    cliff = td.make("cliff")
    rate = rates({"short": job}, rounds=3)["short"] / 1e6
    detail = f"{rate:.0f} and {headline:.0f} M steps/s"
    show("Runs of 100 episodes, over that mean rate", rate / headline, 0.5, detail)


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
        headline, ratio = map(statistics.geometric_mean, found)
        show("Q-learning over C, geometric mean", ratio, 2)
        short_runs(headline)
        for task in *TASKS, "Blackjack-v1":
            live(task)


if __name__ == "__main__":
    main()
