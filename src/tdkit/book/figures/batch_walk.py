"""Batch TD against batch Monte Carlo.

On the random walk, each method goes over all the episodes so far until its values settle. Monte
Carlo counts every visit. A state that has not been visited keeps its first guess of 0.5.
"""

import gymnasium as gym
import numpy as np
import polars as pl

import tdkit as td
from tdkit.book import Measured, Sheet, above

SOURCE, PLACE = "Example 6.3, Figure 6.2", 40

EPISODES = np.array([1, 2, 3, 4, 5, 7, 10, 15, 20, 25, 30, 40, 50, 60, 70, 80, 90, 100])


def walks(runs: int, seed: int) -> pl.DataFrame:
    """Each run has five states of its own, so that one fit serves all runs."""
    env, rows = gym.make("tdkit/RandomWalk-v0"), []
    env.reset(seed=seed)
    for run, episode in np.ndindex(runs, EPISODES[-1]):
        state, done = env.reset()[0], False
        while not done:
            next_state, reward, done, *_ = env.step(0)
            rows.append((run, episode, 5 * run + int(state), float(reward)))
            state = next_state
    return pl.DataFrame(rows, ["run", "walk", "state", "reward"], orient="row")


def draw(sheet: Sheet) -> None:
    runs, truth = sheet.runs(400, quick=20), td.solve("random-walk").v
    rows = walks(runs, sheet.seed)
    errors = np.zeros((2, runs, len(EPISODES)))
    for point, episodes in enumerate(sheet.each(EPISODES)):
        so_far = rows.filter(pl.col("walk") < episodes)
        log = td.read_log(so_far, episode=["run", "walk"], state="state", reward="reward")
        for error, estimator in zip(errors, ["td", "mc-every"], strict=True):
            values = np.full((runs, 5), 0.5)
            values.flat[np.array(log.states, int)] = td.fit(log, estimator).v
            error[:, point] = np.sqrt(((values - truth) ** 2).mean(axis=1))

    [axes] = sheet.panels(width=6.4)
    sheet.curve(axes, "Batch TD", EPISODES, Measured.over_runs(errors[0]))
    sheet.curve(axes, "Batch Monte Carlo", EPISODES, Measured.over_runs(errors[1]))
    axes.set(title="Batch updating", xlabel="Episodes", ylabel="RMS error", ylim=(0, None))

    sheet.claim(
        "Batch TD is consistently closer to the true values than batch Monte Carlo.",
        "Monte Carlo's RMS error less TD's: the least from 5 to 100 episodes",
        Measured.over_runs(errors[1] - errors[0])[EPISODES >= 5].min(),
        above(0),
        note="After a single episode the two agree, since every state in it has the same outcome.",
    )
