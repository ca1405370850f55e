"""A run's budget, and the learning curve that is recorded as it is spent."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from tdkit.archive import Arrays
from tdkit.engine.defaults import schedule_steps
from tdkit.engine.setup import Setup
from tdkit.errors import InputError, check_count, check_fits
from tdkit.features import NTuples
from tdkit.jit import Memory, Record, u64
from tdkit.jit.memory import record_dtype
from tdkit.worlds.world import World

BINS = 100
# A run under an episode budget gives up if its first episodes, this many, all had to be cut off.
PATIENCE = 10

_BIN = record_dtype(returns=float, lengths=np.int64, errors=float, episodes=np.int64)


@dataclass(frozen=True)
class Budget:
    """How much each run does, counted from where its curve begins."""

    unit: Literal["episodes", "steps"]
    total: int
    is_open: bool = False  # it is only a ceiling, for a method that knows when to stop

    @classmethod
    def given(cls, episodes: int | None, steps: int | None) -> "Budget | None":
        if episodes is not None and steps is not None:
            raise InputError("Give episodes or steps, not both.")
        if episodes is not None:
            return cls("episodes", check_count("episodes", episodes))
        return None if steps is None else cls("steps", check_count("steps", steps))

    @classmethod
    def default(cls, setup: Setup) -> "Budget":
        pairs, is_live = setup.world.states.size * setup.world.n_actions, setup.world.is_live
        if setup.features and (is_live or not isinstance(setup.features, NTuples)):
            return cls("steps", schedule_steps(setup.world))
        if is_live:
            return cls("steps", min(max(200_000, 100 * pairs), 2_000_000))
        return cls("steps", min(max(20_000_000, 5_000 * pairs), 1_000_000_000))

    def spent(self, memory: Memory) -> np.ndarray:
        origin = memory.arrays["tally"]["origin"]
        return np.asarray(memory.arrays["clock"][self.unit] - origin)

    def positions(self) -> np.ndarray:
        """The number of each episode, or the last step of each bin."""
        if self.unit == "episodes":
            return np.arange(1, self.total + 1)
        return -(-np.arange(1, BINS + 1) * self.total // BINS)


class Curve(NamedTuple):
    returns: np.ndarray  # these three have an entry per episode, under a budget of episodes
    lengths: np.ndarray
    errors: np.ndarray
    bins: np.ndarray  # and this one is for a budget of steps
    tally: Record
    clock: Record
    total: int
    limit: int
    patience: int
    has_errors: bool

    @classmethod
    def create(
        cls, memory: Memory, clock: Record, budget: Budget, world: World, has_errors: bool
    ) -> "Curve":
        episodes, bins = (budget.total, 0) if budget.unit == "episodes" else (0, BINS)
        whole = np.int64

        def is_within_budget(saved: Arrays) -> bool:
            spent = budget.spent(Memory(0, saved))
            return bool(0 <= spent.min() <= spent.max() <= budget.total)

        memory.require(is_within_budget)
        return cls(
            memory.array("returns", (episodes,), float),
            memory.array("lengths", (episodes,), whole),
            memory.array("errors", (episodes * has_errors,), float),
            memory.array("bins", (bins,), _BIN),
            memory.record(
                "tally", earned=float, began=whole, origin=whole, cut=whole, at_limit=whole
            ),
            clock,
            budget.total,
            world.episode_limit,
            PATIENCE if episodes and not world.time_limit else -1,
            has_errors,
        )

    def is_playing(self) -> bool:
        return self.clock.steps > self.tally.began

    def deadline(self) -> int:
        """The step on which the episode in progress is cut off."""
        return self.tally.began + self.limit

    def steps_left(self) -> int:
        """At most this many."""
        if len(self.bins):
            return self.tally.origin + self.total - self.clock.steps
        stalled = self.tally.at_limit == self.patience and self.clock.episodes == self.patience
        return 0 if stalled or self.clock.episodes >= self.tally.origin + self.total else 2**60

    def record(self, was_cut: bool, error: float) -> None:
        """Enter the episode that the learner has just finished."""
        tally, clock = self.tally, self.clock
        if len(self.bins):
            slot = self.bins[u64(clock.steps - tally.origin - 1) * u64(BINS) // u64(self.total)]
            slot.returns += tally.earned
            slot.lengths += clock.steps - tally.began
            slot.episodes += 1
            if self.has_errors:
                slot.errors += error
        else:
            episode = u64(clock.episodes - tally.origin - 1)
            self.returns[episode], self.lengths[episode] = tally.earned, clock.steps - tally.began
            if self.has_errors:
                self.errors[episode] = error
        tally.cut += was_cut
        tally.at_limit += clock.steps >= self.deadline()
        self.forget()

    def forget(self) -> None:
        self.tally.earned, self.tally.began = 0.0, self.clock.steps


def extend(memory: Memory, old: Budget, more: Budget, has_errors: bool) -> Budget:
    """Make room in the curve for `more`. In another unit, the curve begins again."""
    arrays = memory.arrays
    budget = Budget(more.unit, old.total + more.total) if more.unit == old.unit else more
    if more.unit != old.unit:
        arrays["tally"]["origin"] = arrays["clock"][more.unit]
        for name in "returns", "lengths", "errors", "bins":
            memory.resize(name, 0)
    if more.unit == "episodes":
        check_fits("The curves", 24 * memory.runs * budget.total, "give the budget as steps=")
        for name in ("returns", "lengths", "errors")[: 2 + has_errors]:
            memory.resize(name, budget.total)
    else:
        before, arrays["bins"] = arrays["bins"], np.zeros((memory.runs, BINS), _BIN)
        for index in range(before.shape[1]):  # each old bin joins the one that holds its middle
            merged = (2 * index + 1) * old.total // (2 * budget.total)
            for field in _BIN.names or ():
                arrays["bins"][field][:, merged] += before[field][:, index]
    return budget
