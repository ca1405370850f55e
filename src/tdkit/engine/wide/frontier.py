"""Where walkers start again.

Most go back to the start now and then. The first few of each shard are scouts, which begin every
walk on the frontier: a sample of states that is spread evenly over all that has been reached. Its
edge is visited far more often than any policy would visit it, and so moves out to distant rewards.
The last few are put where the latest walk met close decisions.
"""

from dataclasses import dataclass

import numpy as np

from tdkit.engine.wide.crowd import Crowd, Pace
from tdkit.engine.wide.walkers import FREE, MAIN, STAY, UNBORN
from tdkit.jit import Memory
from tdkit.stores.network import numbers_in

_SIZE, _NEW, _CELLS = 512, 128, 64
_POOR = 0.02  # the quantile of the usual rewards that the frontier's may not fall far below
_LEAST_RESTARTS = 1 / 800  # at each move
_LOST = 8  # so many times as far below the median value as the lower quartile is


@dataclass(frozen=True, eq=False)
class Frontier:
    states: np.ndarray
    rewards: np.ndarray  # the most that each was seen to pay at once

    @staticmethod
    def arrays(memory: Memory, dtype: np.dtype) -> list[np.ndarray]:
        states = memory.array("frontier.states", (_SIZE,), dtype)
        return [states, memory.array("frontier.rewards", (_SIZE,), float, np.nan)]

    def send_out(self, crowd: Crowd, pace: Pace, fade: float, rng: np.random.Generator) -> None:
        """Restarts are rarer than the `fade` of discounting, or values could grow without end."""
        walkers, scouts = crowd.walkers, np.s_[:, : pace.scouts]
        chance = pace.moves * max(_LEAST_RESTARTS, fade / 2)
        walkers["age"][rng.random(walkers.shape) < chance], walkers["habit"] = UNBORN, FREE
        if not np.isnan(self.rewards[0]):
            shape, n = walkers[scouts].shape, crowd.n_actions
            crowd.places[scouts], walkers["age"][scouts] = rng.choice(self.states, (*shape, 1)), 0
            # Half keep to one action, which takes them further than dithering would.
            walkers["habit"][scouts] = np.maximum(rng.integers(-n, n, shape), FREE)
            walkers[:, pace.stayers] = 0, STAY

    def call_in(
        self,
        crowd: Crowd,
        pace: Pace,
        samples: np.ndarray,
        trust: np.ndarray,
        leniency: float,
        rng: np.random.Generator,
    ) -> None:
        """After a walk, restart the walkers that are lost, and take in some of the states."""
        low, middle = np.quantile(samples["value"][:, pace.usual], [0.25, 0.5])
        is_lost = samples["value"][..., -1] < middle - _LOST * leniency * (middle - low)
        crowd.walkers["age"][:, : pace.walkers][is_lost] = UNBORN

        rivalry = (samples["rivalry"] + 1e-9) * trust
        at = _drawn(rivalry, crowd.places[:, pace.stayers, :1].shape, rng)
        crowd.places[:, pace.stayers] = crowd.log.states[..., MAIN][at]

        poor = np.quantile(samples["reward"][:, pace.usual], _POOR)
        least = poor - abs(poor)
        is_kept, is_fair = self.rewards >= least, samples["reward"] >= least
        odds = 1.0 * is_fair
        odds[:, pace.stayers] = 0
        odds[:, : pace.scouts] *= 10
        at = _drawn(odds, (_SIZE + _NEW - is_kept.sum(),), rng)
        states = np.concatenate([self.states[is_kept], crowd.log.states[..., MAIN][at]])
        rewards = np.concatenate([self.rewards[is_kept], samples["reward"][at]])
        staying = np.argsort(_crowding(numbers_in(states), rng), kind="stable")[:_SIZE]
        self.states[:], self.rewards[:] = states[staying], rewards[staying]


def _drawn(
    odds: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """Indices into `odds`."""
    return np.unravel_index(rng.choice(odds.size, shape, p=odds.ravel() / odds.sum()), odds.shape)


def _crowding(numbers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A fresh grid each time, over a few of the numbers, has no scale or alignment to get wrong."""
    axes = rng.permutation(numbers.shape[1])[: rng.integers(1, 5)]
    numbers, across = numbers[:, axes], _CELLS ** (1 / len(axes))
    shares = (numbers - numbers.min(axis=0)) / np.maximum(np.ptp(numbers, axis=0), 1e-300)
    steps = (shares * across + rng.random(len(axes))).astype(int)
    cells = steps @ (int(across) + 2) ** np.arange(len(axes))
    return np.asarray(np.bincount(cells)[cells] * rng.random(len(cells)))
