"""The curve of a task that does not end: reward per unit of time, in each bin of the budget."""

from typing import NamedTuple

import numpy as np

from tdkit.jit import Memory, Record, u64
from tdkit.jit.memory import record_dtype

BINS = 100
NEVER = 2**62

RATE = record_dtype(reward=float, time=float, errors=float, n_errors=np.int64)


class Rates(NamedTuple):
    """The loop pauses at each bin's last step to fill it in, so no other step pays for it."""

    bins: np.ndarray  # empty where the curve is sure to be one of episodes
    entered: Record  # how much of the episode in progress they hold
    tally: Record
    clock: Record
    total: int
    is_sure: bool  # they count even if episodes end

    @classmethod
    def create(
        cls, memory: Memory, tally: Record, clock: Record, total: int, size: int, is_sure: bool
    ) -> "Rates":
        entered = memory.record("entered", reward=float, time=float)
        memory.upgrade("entered", lambda saved: np.zeros(len(saved["clock"]), entered.dtype))
        memory.upgrade("rates", lambda saved: _from_format_1(saved["bins"][:, :size]))
        return cls(memory.array("rates", (size,), RATE), entered, tally, clock, total, is_sure)

    def are_kept(self) -> bool:
        return len(self.bins) > 0 and (self.is_sure or self.tally.at_limit == self.clock.episodes)

    def next_pause(self) -> int:
        """The last step of the bin that the next step falls in."""
        if not self.are_kept():
            return NEVER
        following = self._bin(self.clock.steps + 1) + u64(1)
        return self.tally.origin + (np.int64(following) * self.total + BINS - 1) // BINS

    def is_bin_full(self) -> bool:
        return self.are_kept() and self._bin(self.clock.steps + 1) > self._bin(self.clock.steps)

    def enter(self, reward: float, time: float) -> None:
        """What the episode in progress has come to."""
        slot = self.bins[self._bin(self.clock.steps)]
        slot.reward += reward - self.entered.reward
        slot.time += time - self.entered.time
        self.entered.reward, self.entered.time = reward, time

    def enter_error(self, error: float) -> None:
        slot = self.bins[self._bin(self.clock.steps)]
        slot.errors += error
        slot.n_errors += 1

    def end_episode(self, reward: float, time: float) -> None:
        if self.are_kept() and self.clock.steps > self.tally.origin:
            self.enter(reward, time)
        self.entered.reward = self.entered.time = 0.0

    def _bin(self, step: int) -> int:
        return u64(step - self.tally.origin - 1) * u64(BINS) // u64(self.total)


def per_time(amounts: np.ndarray, times: np.ndarray, reached: np.ndarray) -> np.ndarray:
    """A bin in which no time passed shows the one before it, or else the first that has any."""
    has_time = times > 0
    nearest = np.where(has_time, np.arange(times.shape[1]), has_time.argmax(axis=1)[:, None])
    nearest = np.maximum.accumulate(nearest, axis=1)
    ratios = np.take_along_axis(amounts / np.where(has_time, times, np.nan), nearest, axis=1)
    return np.where(reached, ratios, np.nan)


def _from_format_1(episodes: np.ndarray) -> np.ndarray:
    """It entered each episode whole, in the bin where it was cut off."""
    rates = np.zeros(episodes.shape, RATE)
    for new, old in zip(
        RATE.names or (), ("returns", "lengths", "errors", "episodes"), strict=True
    ):
        rates[new] = episodes[old]
    return rates
