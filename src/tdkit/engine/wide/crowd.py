"""All of a run's walkers, in fixed shards, so that no result depends on the number of threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from tdkit.engine.setup import Setup
from tdkit.engine.wide.walkers import LONGEST, PER_SHARD, SHARDS, Log, Shard
from tdkit.values.network import Perceptron
from tdkit.worlds.world import World

Answer = TypeVar("Answer")


class Pace(NamedTuple):
    """How much a round walks. A small budget has as many rounds as a larger one, but shorter."""

    walkers: int  # in each shard
    moves: int

    @classmethod
    def within(cls, steps: int, world: World) -> "Pace":
        moves = steps // cls(1, 1).steps(world)
        walkers = min(max(moves // 4, 1), PER_SHARD)
        return cls(walkers, min(max(moves // walkers, 1), LONGEST))

    @property
    def scouts(self) -> int:
        """How many of each shard's walkers start from the frontier."""
        return (self.walkers + 2) // 4

    @property
    def stayers(self) -> slice:
        """Those that stay where a decision is close, to try it on many draws."""
        return slice(self.walkers - self.walkers * 3 // 16, self.walkers)

    @property
    def usual(self) -> slice:
        """Those that just follow the policy from the start."""
        return slice(self.scouts, self.stayers.start)

    def steps(self, world: World) -> int:
        """If every action is legal."""
        return SHARDS * self.walkers * self.moves * (world.n_actions + 1)

    def used(self, array: np.ndarray) -> np.ndarray:
        return array[:, : self.walkers, : self.moves]


FULL_PACE = Pace(PER_SHARD, LONGEST)


class Crowd:
    """Its arrays' first two axes are the shard and the walker."""

    def __init__(
        self, setup: Setup, network: Perceptron, walkers: np.ndarray, places: np.ndarray
    ) -> None:
        self.walkers, self.places, self.n_actions = walkers, places, setup.world.n_actions
        self.log = Log.empty(setup, (SHARDS, PER_SHARD))
        self.shards = [
            Shard(setup, network, walkers[n], places[n], Log(*(each[n] for each in self.log)))
            for n in range(SHARDS)
        ]


class Team:
    """The calling thread, and some others."""

    def __init__(self, threads: int) -> None:
        self._others = min(threads, SHARDS) - 1
        self._pool = ThreadPoolExecutor(max(1, self._others))

    def map(self, job: Callable[[int], Answer]) -> list[Answer]:
        """The answer for each shard's number."""
        waiting, answers = iter(range(SHARDS)), dict[int, Answer]()

        def work() -> None:
            for number in waiting:
                answers[number] = job(number)

        helpers = [self._pool.submit(work) for _ in range(self._others)]
        work()
        for helper in helpers:
            helper.result()
        return [answers[number] for number in range(SHARDS)]

    def close(self) -> None:
        self._pool.shutdown()
