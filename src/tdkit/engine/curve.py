"""A run's budget, and the learning curve that is recorded as it is spent."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np

from tdkit.archive import Arrays
from tdkit.engine.defaults import schedule_steps
from tdkit.engine.rates import BINS, Rates
from tdkit.engine.setup import Setup
from tdkit.errors import InputError, check_count, check_fits
from tdkit.features import NTuples
from tdkit.jit import Memory, Record, u64
from tdkit.jit.memory import record_dtype
from tdkit.worlds.world import World

# A run under an episode budget gives up if its first episodes, this many, all had to be cut off.
PATIENCE = 10

_READINGS = 16  # of the error in a bin, at least, if so many episodes end there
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
        pairs, is_live = (setup.world.n_states or 0) * setup.world.n_actions, setup.world.is_live
        if setup.features and (is_live or not isinstance(setup.features, NTuples)):
            return cls("steps", schedule_steps(setup.world))
        if is_live:
            return cls("steps", min(max(200_000, 100 * pairs), 2_000_000))
        return cls("steps", min(max(20_000_000, 5_000 * pairs), 1_000_000_000))

    def guessed_steps(self, world: World) -> int:
        """Of one run, with no look at it."""
        length = world.n_states + 10 if world.n_states else world.time_limit or 100
        return self.total * (1 if self.unit == "steps" else min(length, world.episode_limit))

    def spent(self, memory: Memory) -> np.ndarray:
        origin = memory.arrays["tally"]["origin"]
        return np.asarray(memory.arrays["clock"][self.unit] - origin)

    def is_spent(self, memory: Memory) -> bool:
        return bool((self.spent(memory) >= self.total).all())

    def positions(self) -> np.ndarray:
        """The number of each episode, or the last step of each bin."""
        if self.unit == "episodes":
            return np.arange(1, self.total + 1)
        return -(-np.arange(1, BINS + 1) * self.total // BINS)


class Gauged(Protocol):
    def rms_error(self) -> float:
        """The distance from the true values."""


class Curve(NamedTuple):
    returns: np.ndarray  # these three have an entry per episode, under a budget of episodes
    lengths: np.ndarray
    errors: np.ndarray
    times: np.ndarray  # so has this, if the curve shows each episode's reward per unit of time
    bins: np.ndarray  # these two are for a budget of steps
    rates: Rates
    tally: Record
    clock: Record
    total: int
    limit: int
    patience: int
    spacing: int  # under a budget of steps, the fewest between two readings of the error
    is_costly: bool  # to read
    has_errors: bool
    timed: bool
    is_average: bool

    @classmethod
    def create(cls, memory: Memory, clock: Record, budget: Budget, setup: Setup) -> "Curve":
        episodes, bins = (budget.total, 0) if budget.unit == "episodes" else (0, BINS)
        world, is_average, has_errors = (
            setup.world,
            setup.objective.is_average,
            setup.truth is not None,
        )

        def is_within_budget(saved: Arrays) -> bool:
            spent = budget.spent(Memory(0, saved))
            return bool(0 <= spent.min() <= spent.max() <= budget.total)

        memory.require(is_within_budget)
        memory.upgrade("times", lambda saved: np.zeros((len(saved["clock"]), 0)))
        tally = tally_of(memory)
        return cls(
            memory.array("returns", (episodes,), float),
            memory.array("lengths", (episodes,), np.int64),
            memory.array("errors", (episodes * has_errors,), float),
            memory.array("times", (episodes * is_average,), float),
            memory.array("bins", (bins,), _BIN),
            Rates.create(memory, tally, clock, budget.total, bins * may_be_rate(setup), is_average),
            tally,
            clock,
            budget.total,
            world.episode_limit,
            PATIENCE if episodes and not world.time_limit else -1,
            min(setup.store.reading_steps, bins and budget.total // (bins * _READINGS)),
            setup.store.distance is not None,
            has_errors,
            world.timed,
            is_average,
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

    def earn(self, reward: float, duration: float) -> None:
        self.tally.earned += reward
        if self.timed:
            self.tally.lasted += duration

    def pause(self, learner: Gauged) -> None:
        """Between two steps, which must include the last of each bin."""
        if self.rates.is_bin_full():
            self.rates.enter(self.tally.earned, self._lasted())
            if self.has_errors:
                self.rates.enter_error(learner.rms_error())

    def record(self, was_cut: bool, learner: Gauged) -> None:
        """Enter the episode that the learner has just finished."""
        tally, clock = self.tally, self.clock
        is_shown = not (self.is_average and len(self.bins))
        error = self._error(learner) if self.has_errors and is_shown else 0.0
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
            if self.is_average:
                self.times[episode] = self._lasted()
        tally.cut += was_cut
        tally.at_limit += clock.steps >= self.deadline()
        self._forget(was_cut or self.is_average)

    def drop(self) -> None:
        """Leave the episode in progress unfinished."""
        self.tally.dropped += self.tally.earned
        self._forget(True)

    def _error(self, learner: Gauged) -> float:
        tally = self.tally
        if self.is_costly and self.spacing and self.clock.steps < tally.due:
            return tally.error
        error = learner.rms_error()
        if self.is_costly:
            tally.error, tally.due = error, self.clock.steps + self.spacing
        return error

    def _lasted(self) -> float:
        return self.tally.lasted if self.timed else float(self.clock.steps - self.tally.began)

    def _forget(self, may_be_kept: bool) -> None:
        tally = self.tally
        if may_be_kept:  # an ending is the end of the rates, so it need not pay for them
            self.rates.end_episode(tally.earned, self._lasted())
        if self.timed:
            tally.time, tally.lasted = tally.time + tally.lasted, 0.0
        tally.earned, tally.began = 0.0, self.clock.steps


def tally_of(memory: Memory) -> Record:
    counts = dict.fromkeys(["began", "origin", "cut", "at_limit"], np.int64)
    # `earned` and `lasted` are of the episode in progress, and `time` of those before it.
    # `dropped` is the reward of those that were left unfinished.
    amounts = dict.fromkeys(["earned", "lasted", "time", "dropped"], float)
    # `error` is the latest reading, and `due` the step from which there is to be another.
    return memory.record("tally", None, **counts, **amounts, error=float, due=np.int64)


def may_be_rate(setup: Setup) -> bool:
    """Whether the curve shows reward per unit of time, at least until an episode ends."""
    return setup.objective.is_average or not setup.world.time_limit


def extend(memory: Memory, old: Budget, more: Budget, setup: Setup) -> Budget:
    """Make room in the curve for `more`. In another unit, the curve begins again."""
    arrays = memory.arrays
    budget = Budget(more.unit, old.total + more.total) if more.unit == old.unit else more
    if more.unit != old.unit:
        arrays["tally"]["origin"] = arrays["clock"][more.unit]
        arrays["tally"]["time"] = arrays["tally"]["dropped"] = 0
        arrays["entered"]["reward"], arrays["entered"]["time"] = in_progress(arrays, setup.world)
        for name in "returns", "lengths", "errors", "times", "bins", "rates":
            memory.resize(name, 0)
    if more.unit == "episodes":
        check_fits("The curves", 24 * memory.runs * budget.total, "give the budget as steps=")
        optional = {"errors": setup.truth is not None, "times": setup.objective.is_average}
        for name in "returns", "lengths", *filter(optional.get, optional):
            memory.resize(name, budget.total)
    else:
        for name in ("bins", "rates")[: 1 + may_be_rate(setup)]:
            arrays[name] = _merged(arrays[name], old.total, budget.total)
    return budget


def in_progress(arrays: Arrays, world: World) -> tuple[np.ndarray, np.ndarray]:
    """The reward and the time of each run's unfinished episode."""
    tally = arrays["tally"]
    return tally["earned"], tally["lasted"] if world.timed else arrays["clock"]["steps"] - tally[
        "began"
    ]


def _merged(bins: np.ndarray, old_total: int, total: int) -> np.ndarray:
    """Each old bin joins the one that holds its middle."""
    merged = np.zeros((len(bins), BINS), bins.dtype)
    for index in range(bins.shape[1]):
        for field in bins.dtype.names or ():
            merged[field][:, (2 * index + 1) * old_total // (2 * total)] += bins[field][:, index]
    return merged
