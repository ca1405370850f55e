"""Live environments on several cores: worker processes, and vector environments.

The slow environment sleeps for a millisecond in each step, so its steps can overlap even where
there are fewer cores than workers. All figures are ratios of wall time.
"""

import time

import gymnasium as gym

import tdkit as td
from benchmarks.timing import rates, show

WIDTH = 4


class Slow(gym.Wrapper):
    def step(self, action):
        time.sleep(0.001)
        return self.env.step(action)


def slow():
    return Slow(gym.make("Taxi-v4"))


def job(source, **options):
    world = td.make(source, live=True)
    return lambda: td.train(world, "q-learning", **options).steps.sum()


def compare(label, ours, theirs, rounds=1):
    found = rates({"ours": ours, "theirs": theirs}, time.perf_counter, rounds)
    show(label, found["ours"] / found["theirs"], detail=f"{found['ours']:,.0f} steps a second")


def main():
    several = {"runs": 2 * WIDTH, "steps": 4000}
    compare(
        f"Slow, 8 runs, threads={WIDTH} over 1",
        job(slow, threads=WIDTH, **several),
        job(slow, threads=1, **several),
    )
    compare(
        f"Slow, one run, an async vector of {WIDTH} over one environment",
        job(lambda: gym.vector.AsyncVectorEnv([slow] * WIDTH), steps=8000),
        job(slow, steps=8000),
    )
    compare(
        "A native vector of 64 cart-poles over one, on tiles",
        job(gym.make_vec("CartPole-v1", 64), steps=50_000),
        job("CartPole-v1", steps=50_000),
        rounds=3,
    )
    for label, runs, steps, rounds in ("A short job", 4, 500, 21), ("A long job", 8, 100_000, 1):
        jobs = (job("Blackjack-v1", runs=runs, steps=steps, threads=n) for n in (2, 1))
        compare(f"{label} of Blackjack, threads=2 over 1", *jobs, rounds)


if __name__ == "__main__":
    main()
