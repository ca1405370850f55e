"""Live environments on several cores: worker processes, and vector environments.

The slow environment sleeps for 10 ms in each step, so its steps can overlap even where
there are fewer cores than workers. All figures are ratios of wall time.
"""

import time

import gymnasium as gym

import tdkit as td
from benchmarks.timing import rates, show

WIDTH = 4


class Slow(gym.Wrapper):
    def step(self, action):
        time.sleep(0.01)
        return self.env.step(action)


def slow():
    return Slow(gym.make("Taxi-v4"))


def job(source, **options):
    world = td.make(source, live=True)
    return lambda: td.train(world, "q-learning", **options).steps.sum()


def compare(label, ours, theirs, rounds=1):
    found = rates({"ours": ours, "theirs": theirs}, time.perf_counter, rounds)
    show(label, found["ours"] / found["theirs"])


def main():
    several = {"runs": 2 * WIDTH, "steps": 1000}
    compare(
        f"Slow, 8 runs, threads={WIDTH} over 1",
        job(slow, threads=WIDTH, **several),
        job(slow, threads=1, **several),
    )
    compare(
        f"Slow, one run, an async vector of {WIDTH} over one environment",
        job(lambda: gym.vector.AsyncVectorEnv([slow] * WIDTH), steps=2000),
        job(slow, steps=2000),
    )
    short = (job("Blackjack-v1", runs=4, steps=100, threads=n) for n in (2, 1))
    compare("Blackjack, 4 runs of 100 steps, threads=2 over 1", *short, rounds=21)


if __name__ == "__main__":
    main()
