"""Logs of decisions, from small worlds in which every policy's value is known exactly."""

from typing import NamedTuple

import numpy as np
import polars as pl

import tdkit as td
from tdkit.logs.log import END, OPEN, Log, Reading

NOISES = {
    "normal": lambda rng, mean: mean + rng.normal(size=len(mean)),
    "clicks": lambda rng, mean: 1.0 * (rng.random(len(mean)) < mean),
    "skewed": lambda rng, mean: mean * rng.lognormal(-0.5, 1, len(mean)),
    "none": lambda rng, mean: mean,
}


class Task(NamedTuple):
    moves: np.ndarray  # by state, action and next state. What is missing from 1 ends the episode
    means: np.ndarray  # of the rewards, by state and action
    start: np.ndarray
    logging: np.ndarray  # the chance of each action in each state
    noise: str = "normal"

    def values(self, policy, gamma=1.0):
        chain = np.einsum("sa,san->sn", policy, self.moves)
        return np.linalg.solve(np.eye(len(chain)) - gamma * chain, (policy * self.means).sum(1))

    def value(self, policy, gamma=1.0):
        return self.start @ self.values(policy, gamma)

    def best(self, gamma=1.0):
        policy = self.logging
        for _ in range(10):
            q = self.means + gamma * self.moves @ self.values(policy, gamma)
            policy = np.eye(q.shape[1])[q.argmax(axis=1)]
        return policy

    def following(self, named):
        """The chances of a fit's policy, which acts as logged where it names no action."""
        policy = self.logging.copy()
        for state, action in named.items():
            policy[int(state)] = np.arange(policy.shape[1]) == int(action)
        return policy

    def steps(self, count, seed, cut=0.0):
        """Columns, by episode. After each step, the log loses the episode with the chance `cut`."""
        rng, parts, n = np.random.default_rng(seed), [], len(self.start)
        episode, state = np.arange(count), rng.choice(n, count, p=self.start)
        while len(episode):
            action = _draw(rng, self.logging[state])
            after, mean = _draw(rng, self.moves[state, action]), self.means[state, action]
            reward = NOISES[self.noise](rng, mean)
            parts.append((episode, state, action, reward, after, self.logging[state, action]))
            goes_on = (after < n) & (rng.random(len(after)) >= cut)
            episode, state = episode[goes_on], after[goes_on]
        columns = [np.concatenate(part) for part in zip(*parts, strict=True)]
        order = columns[0].argsort(kind="stable")
        return [column[order] for column in columns]

    def rows(self, count, seed, cut=0.0):
        names = "episode", "state", "action", "reward", "next_state", "p"
        frame = pl.DataFrame(self.steps(count, seed, cut), names)
        return frame.with_columns(done=pl.col("next_state") == len(self.start))

    def log(self, count, seed, logged=False, cut=0.0):
        """What `read_log` makes of the `rows`, in a small part of the time."""
        episode, state, action, reward, after, p = self.steps(count, seed, cut)
        n, k = self.means.shape
        ends = np.bincount(episode).cumsum()
        at = ends[after[ends - 1] < n]  # an open row goes here

        def opened(column, filling, kind=float):
            return np.insert(column, at, filling).astype(kind)

        return Log(
            Reading("the log", "steps", len(state)),
            pl.Series(range(n)).cast(str),
            np.append(0, np.bincount(opened(episode, episode[at - 1], int)).cumsum()),
            opened(state, after[at - 1], np.int32),
            opened(np.where(after == n, END, after), OPEN, np.int32),
            opened(reward, 0),
            np.ones(count),
            action=opened(action, 0, np.int32),
            action_names=pl.Series(range(k)).cast(str),
            propensity=opened(p, 1) if logged else None,
        )

    def fit(self, count, seed, logged=False, cut=0.0, **settings):
        return td.fit(self.log(count, seed, logged, cut), "td", **settings)


def _draw(rng, chances):
    return (rng.random(len(chances))[:, None] > chances.cumsum(axis=1)).sum(axis=1)


def bandit(means, noise="normal", seed=None):
    """With a `seed`, the logged chances are uneven."""
    means = np.atleast_2d(means).astype(float)
    n, k = means.shape
    logging = np.full((n, k), 1 / k)
    if seed is not None:
        logging = 0.4 / k + 0.6 * np.random.default_rng(seed).dirichlet(np.ones(k), n)
    return Task(np.zeros((n, k, n)), means, np.full(n, 1 / n), logging, noise)


def wandering(n, k, length, seed, effect=1.0):
    """Any state can follow any other, and episodes last `length` steps on average."""
    rng = np.random.default_rng(seed)
    task = bandit(effect * rng.normal(size=(n, k)), seed=seed)
    return task._replace(moves=(1 - 1 / length) * rng.dirichlet(np.full(n, 0.5), (n, k)))


def staged(stages, width, k, seed, effect=1.0):
    """Every episode passes through one state of each stage."""
    rng, n = np.random.default_rng(seed), stages * width
    task = bandit(effect * rng.normal(size=(n, k)), seed=seed)
    for state in range(n - width):
        first = (state // width + 1) * width
        task.moves[state, :, first : first + width] = rng.dirichlet(np.full(width, 0.5), k)
    return task._replace(start=(np.arange(n) < width) / width)


def named(policy):
    return {state: dict(enumerate(chances)) for state, chances in enumerate(policy)}


def waiting(means, count, seed):
    """Cases open over 40 days and close after an exponential wait, whose mean is the action's."""
    rng, case = np.random.default_rng(seed), np.arange(count)
    action, opened = rng.choice(list(means), count), rng.uniform(0, 40, count)
    closed = opened + rng.exponential([means[each] for each in action])
    first = pl.DataFrame({"case": case, "state": "new", "by": action, "time": opened})
    last = first.with_columns(state=pl.lit("closed"), by=pl.lit(None, str), time=closed)
    frame = pl.concat([first, last]).filter(pl.col("time") < 40)
    return td.read_log(frame, action="by", terminal="closed")
