"""Playing networks' policies from the start on the same fresh draws, to see which is the better."""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from tdkit.engine.rounds import Stage
from tdkit.engine.setup import Setup
from tdkit.engine.wide.crowd import Crowd, Team
from tdkit.engine.wide.walkers import GREEDY, LONGEST, MAIN, PER_SHARD, SHARDS, UNBORN, WALKER, Log
from tdkit.jit import kernel
from tdkit.jit.memory import record_dtype
from tdkit.values.network import Perceptron

_FEWEST_EPISODES, _MOST_BATCHES, _LONG_RUN = 32, 64, 4096
_NEGLIGIBLE = 1e-3
_WALKS_AT_ONCE = 16
# `early` and `late` are the rewards of the second and the last quarter of the longest episode, and
# what is `settled` leaves out the first.
_SUMS = "discounted", "reward", "time", "steps", "early", "late", "settled", "settled_time"
_EPISODE = record_dtype(**dict.fromkeys(_SUMS, float), is_over=bool, ended=bool, ran_away=bool)


class Showing(NamedTuple):
    """How one policy did."""

    episodes: np.ndarray
    scores: np.ndarray  # of each episode, by the objective

    @property
    def stage(self) -> Stage:
        return Stage(
            *(float(self.episodes[n].mean()) for n in ("reward", "time", "steps", "ended"))
        )

    @property
    def runaways(self) -> float:
        """The share of its episodes in which the state grew beyond all bounds."""
        return float(self.episodes["ran_away"].mean())

    @property
    def drifts(self) -> bool:
        """Whether its rewards grow about in proportion to time, or faster."""
        early, late = self.episodes["early"], self.episodes["late"]
        return _is_clear(late - early) and abs(late.mean()) > 1.8 * abs(early.mean())

    @property
    def never_settles(self) -> bool:
        """Whether it ends no episode, and goes on gaining or losing."""
        return not self.episodes["ended"].any() and _is_clear(self.episodes["late"])

    @property
    def is_blank(self) -> bool:
        """Whether nothing happened, as before a distant reward has been found."""
        return not (np.ptp(self.scores) or self.episodes["ended"].any())


def mean_and_error(samples: np.ndarray) -> tuple[float, float]:
    return float(samples.mean()), float(samples.std() / math.sqrt(len(samples) - 1))


def _is_clear(samples: np.ndarray) -> bool:
    mean, error = mean_and_error(samples)
    return abs(mean) > 5 * error


class Checker:
    def __init__(self, setup: Setup, team: Team, *networks: Perceptron) -> None:
        self._setup, self._team, shape = setup, team, (SHARDS, PER_SHARD)
        self._crowds = [
            Crowd(
                setup, each, np.zeros(shape, WALKER), np.zeros((*shape, 2), setup.world.state_dtype)
            )
            for each in networks
        ]
        self.steps = 0  # that the latest comparison took

    def length(self, allowance: int, duration: float) -> int:
        """Of the longest episode that is worth playing, if a step has about this duration."""
        objective, limit = self._setup.objective, self._setup.world.time_limit or math.inf
        if objective.is_discounted:
            limit = min(limit, math.log(_NEGLIGIBLE, objective.gamma or _NEGLIGIBLE) / duration)
        elif objective.is_average:
            limit = max(_LONG_RUN, allowance // (2 * SHARDS * PER_SHARD))
        return math.ceil(max(1, min(limit, allowance // (2 * _FEWEST_EPISODES))))

    def compare(
        self, count: int, allowance: int, length: int, rng: np.random.Generator
    ) -> Generator[None, None, list[Showing]]:
        """The first `count` networks, within `allowance` steps. Empty if those are too few."""
        self.steps, played = 0, [list[np.ndarray]() for _ in range(count)]
        for _ in range(_MOST_BATCHES):
            if not (
                walkers := min(PER_SHARD, (allowance - self.steps) // (count * SHARDS * length))
            ):
                break
            seed = int(rng.integers(2**63))
            for crowd, batches in zip(self._crowds, played, strict=False):
                batches.append((yield from self._play(crowd, walkers, length, seed)))
        return [self._showing(np.concatenate(batches)) for batches in played if batches]

    def _showing(self, episodes: np.ndarray) -> Showing:
        if not self._setup.objective.is_average:
            return Showing(episodes, episodes["discounted"])
        # A ratio of means, with each episode's part in its error.
        reward, time = episodes["settled"], episodes["settled_time"]
        rate = reward.mean() / (mean_time := time.mean() or 1.0)
        return Showing(episodes, rate + (reward - rate * time) / mean_time)

    def _play(
        self, crowd: Crowd, walkers: int, length: int, seed: int
    ) -> Generator[None, None, np.ndarray]:
        """One episode for each walker."""
        crowd.walkers["age"], episodes = UNBORN, np.zeros((SHARDS, walkers), _EPISODE)
        rngs, objective = np.random.default_rng(seed).spawn(SHARDS), self._setup.objective
        stride = LONGEST * (_WALKS_AT_ONCE if self._setup.world.compiled else 1)
        for start in range(0, length, stride):

            def play(number: int, start: int = start) -> int:
                steps, shard, own = 0, crowd.shards[number], episodes[number]
                for first in range(start, min(start + stride, length), LONGEST):
                    moves = min(LONGEST, length - first)
                    steps += shard.walk(walkers, range(moves), GREEDY, rngs[number])
                    terms = length, objective.gamma, objective.is_average
                    if not _add_up(shard.log, own, first, moves, *terms):
                        break
                return steps

            self.steps += sum(self._team.map(play))
            yield
            if episodes["is_over"].all():
                break
        return episodes.ravel()


@kernel
def _add_up(
    log: Log, episodes: np.ndarray, first: int, moves: int, length: int, gamma: float, goes_on: bool
) -> int:
    """Add a walk to the episodes, and return how many of them are not over."""
    playing = 0
    for i in range(len(episodes)):
        episode = episodes[i]
        for move in range(moves):
            if episode.is_over:
                break
            visit, quarter = log.visits[i, move, MAIN], (4 * (first + move) + 3) // length
            tried = log.tries[i, move, visit.greedy]
            episode.discounted += tried.reward * (gamma**episode.time if gamma < 1 else 1.0)
            episode.reward += tried.reward
            episode.time += tried.duration
            episode.steps += 1
            episode.early += tried.reward * (quarter == 1)
            episode.late += tried.reward * (quarter == 3)
            episode.settled += tried.reward * (quarter > 0)
            episode.settled_time += tried.duration * (quarter > 0)
            episode.ended, episode.ran_away = tried.terminated, visit.ran_away
            episode.is_over = visit.ran_away or (visit.is_last and not goes_on)
        playing += not episode.is_over
    return playing
