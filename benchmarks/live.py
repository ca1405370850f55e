"""The default for live environments against Q-learning: the steps it needs, and what they cost."""

import itertools
import statistics

import gymnasium as gym
import numpy as np

import tdkit as td
from benchmarks.timing import one_core, rates, show

TASKS = "Taxi-v4", "FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalkingSlippery-v1"
SEEDS, MOST_STEPS, TIMED_STEPS = 10, 2_000_000, 30_000


def steps_needed(name: str, method: str | None, seed: int) -> int:
    """The first budget, of 500 × 1.25ⁿ steps, at which the exact value is within 1%."""
    model, result = td.make(name), td.train(td.make(name, live=True), method, steps=500, seed=seed)
    best = td.solve(model).start_value
    while (steps := int(result.steps[0])) < MOST_STEPS:
        if td.evaluate(model, result.policy()).start_value >= best - 0.01 * abs(best):
            break
        result = result.resume(steps=steps // 4)
    return steps


def bare(name: str) -> int:
    env = gym.make(name)
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(env.action_space.n, size=TIMED_STEPS)
    for action in actions.tolist():
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return TIMED_STEPS


def main() -> None:
    gains = []
    for name in TASKS:
        ours, theirs = (
            statistics.median(steps_needed(name, method, seed) for seed in range(SEEDS))
            for method in (None, "q-learning")
        )
        gains.append(theirs / ours)
        show(f"{name}: fewer steps than Q-learning", gains[-1], 1, f"{ours:,.0f} to {theirs:,.0f}")
    show("The geometric mean", statistics.geometric_mean(gains), 4)
    for name in itertools.chain(TASKS, ["Blackjack-v1"]):
        world = td.make(name, live=True)
        jobs = {
            "bare": lambda name=name: bare(name),
            "ours": lambda world=world: td.train(world, steps=TIMED_STEPS).steps[0],
        }
        with one_core():
            found = rates(jobs, rounds=3)
        detail = f"{found['ours']:,.0f} steps a second"
        show(f"{name}: of the bare step rate", found["ours"] / found["bare"], 0.5, detail)


if __name__ == "__main__":
    main()
