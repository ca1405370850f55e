"""What is asked of a policy in a rollout, and what comes back, however the world is stepped."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from tdkit.jit.memory import record_dtype
from tdkit.jit.random import stream_keys
from tdkit.mdp import Objective
from tdkit.worlds.world import World

NEGLIGIBLE = 1e-12  # a discount
FEWEST_EPISODES = 10
QUARTERS = 4  # of a replication. The first is its warm-up

# A stretch is an episode or, under "average", a quarter of a replication. It is played until its
# `limit` of steps, or until the discount falls below `faint`.
_ORDERS = {"key": np.uint64, "limit": np.int64, "faint": float, "opens": bool, "closes": bool}
# The `late` sums are over the second half of the limit; `squares` is that of the squared rewards.
_SUMS = dict.fromkeys(["discounted", "undiscounted", "time", "late", "late_time", "squares"], float)
STRETCH = record_dtype(**_ORDERS, **_SUMS, steps=np.int64, terminated=bool)


@dataclass(frozen=True)
class Task:
    """What a policy's value means."""

    world: World
    objective: Objective
    horizon: int | None = None

    @property
    def limit(self) -> int:
        """The steps that count in an episode, or 0 for all."""
        return min((n for n in (self.horizon, self.world.time_limit) if n), default=0)


@dataclass(frozen=True, eq=False)
class Draws:
    """The luck of some episodes or replications. Policies that play the same ones are paired."""

    keys: np.ndarray
    length: int = 0  # of each replication, in steps. It is 0 for episodes
    is_paired: bool = True  # if not, the world's stream just runs on
    # The discount is held at this, and the episode stopped at random instead, which keeps the mean.
    least_discount: float = 0.0

    @classmethod
    def of(cls, seed: int, name: str, count: int, length: int = 0) -> "Draws":
        return cls(stream_keys(seed, name, np.arange(count)), length)

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, which: slice | np.ndarray) -> "Draws":
        return replace(self, keys=self.keys[which])

    def stretches(self, limit: int, faint: float) -> np.ndarray:
        """Yet to be played. `limit` and `faint` are for episodes."""
        rows = np.zeros((len(self), QUARTERS if self.length else 1), STRETCH)
        rows["key"], rows["opens"][:, 0], rows["closes"][:, -1] = self.keys[:, None], True, True
        shares = np.ascontiguousarray(self.keys).view(np.uint16).reshape(-1, QUARTERS) + 0.5
        shares /= 2**16
        if self.length:  # uneven, so that a cycle is not always cut at the same place
            rows["limit"] = np.ceil(self.length / QUARTERS * (0.9 + 0.2 * shares))
        else:
            rows["limit"] = limit
            rows["faint"] = np.maximum(faint, self.least_discount * shares[:, :1])
        return rows.ravel()


@dataclass(frozen=True, eq=False)
class Played:
    """What a policy earned on some draws."""

    draws: Draws
    rows: np.ndarray  # of stretches
    work: float  # in steps of a compiled simulator
    largest_reward: float  # in size, of all that were met or imagined

    def joined(self, more: "Played") -> "Played":
        draws = replace(self.draws, keys=np.concatenate([self.draws.keys, more.draws.keys]))
        rows = np.concatenate([self.rows, more.rows])
        largest = max(self.largest_reward, more.largest_reward)
        return Played(draws, rows, self.work + more.work, largest)

    @cached_property
    def samples(self) -> np.ndarray:
        """Each episode's discounted return, or each replication's reward per unit of time."""
        return self.rates(1, QUARTERS) if self.draws.length else self.rows["discounted"]

    @property
    def ended(self) -> np.ndarray:
        """Whether each episode, or any in each replication, terminated."""
        return np.asarray(self.rows["terminated"].reshape(len(self.draws), -1).any(axis=1))

    @property
    def exposure(self) -> float:
        """What total reward is divided by to give the mean of the samples."""
        return float(self._quarters["time"][:, 1:].sum()) if self.draws.length else len(self.rows)

    def rates(self, first: int, last: int) -> np.ndarray:
        """Each replication's reward per unit of time, in these quarters."""
        rows = self._quarters[:, first:last]
        with np.errstate(all="ignore"):
            return np.asarray(rows["undiscounted"].sum(axis=1) / rows["time"].sum(axis=1))

    def drift(self, quarter: int = 1) -> np.ndarray:
        """How far each replication's second half is above this quarter. Episodes have none."""
        if not self.draws.length:
            return np.zeros(0)
        later, earlier = self.rates(2, QUARTERS), self.rates(quarter, quarter + 1)
        with np.errstate(invalid="ignore"):
            return np.where(np.isclose(later, earlier, rtol=1e-9, atol=0), 0, later - earlier)

    @property
    def _quarters(self) -> np.ndarray:
        return self.rows.reshape(-1, QUARTERS)


class TooMuchWork(Exception):
    """Play was given up."""


class Player(Protocol):
    """One policy at one task."""

    def play(self, draws: Draws, most: float = math.inf) -> Played:
        """Raises `TooMuchWork` if they take more work than `most`."""


def continued(episodes: np.ndarray, gamma: float) -> np.ndarray:
    """Episodes that were cut off only to stop them are taken to go on as they were going."""
    late, squares, fade = episodes["late"], episodes["squares"], gamma ** episodes["late_time"]
    is_steady = np.square(late) > 9 * squares
    endless = np.where(is_steady, np.copysign(np.inf, late), np.where(squares, np.nan, 0.0))
    rest = np.divide(late * fade, 1 - fade, out=endless, where=fade < 1)
    was_cut = ~episodes["terminated"] & (episodes["steps"] == episodes["limit"])
    episodes["discounted"] += np.where(was_cut, rest, 0)
    return episodes
