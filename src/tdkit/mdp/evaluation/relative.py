"""A chain's gain and relative values by sweeps, for chains whose states all share one gain.

Whatever v is, the mean reward of a step in any recurrent class is a mean of r + Pv − v. So it lies
between the least and the greatest of those, and sweeps draw the two together.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tdkit.arrays import Floats, magnitude
from tdkit.mdp.evaluation.chains import Chain
from tdkit.mdp.process import EPSILON, Process

_LEVEL_ACCURACY = 1e-12  # of the constant that makes relative values the bias, as a part of them
_MANY_OUTCOMES = 100_000
_BLOCK = 8  # sweeps between two looks at the residuals
_REMEMBERED = 8  # blocks that are extrapolated from
_STILL = 1e-7  # residuals that move by this part of their range in a block will never meet


def patience(process: Process) -> int:
    """The sweeps of a policy that take about as long as solving equations would."""
    return min(max(process.n_states, 400), 8000)


class _Range(NamedTuple):
    """Of the mean reward of a step."""

    low: float
    high: float
    likely: float
    is_settled: bool


@dataclass
class Estimate:
    """A gain and relative values. Each `relax` improves them in place, for the chain at hand."""

    v: Floats
    sweeps_left: int
    gain: float = 0.0
    lag: Floats | None = None  # the relative values of time itself
    is_split: bool = False  # the last chain's states seemed to have different gains

    def relax(self, chain: Process, enough: float, most: float = np.inf) -> tuple[float, float]:
        """Sweep until the residuals are within `enough` of one another, or `most` times.

        Returns bounds on every state's gain, which are infinite if the residuals did not settle.
        """
        gain, pace = self.gain, _Range(1.0, 1.0, 1.0, True)
        self.is_split = False
        net = self._settle(chain.net_of(gain), self.v, enough, most, abs(gain) * chain.longest)
        if chain.duration is not None:
            self.lag = chain.zeros() if self.lag is None else self.lag
            # A mistake in the time matters only as far as the gain has yet to move.
            part = min(0.1, enough / abs(net.likely)) if net.likely else 0.1
            pace = self._settle(chain.clock(), self.lag, part * chain.duration.mean(), most, 0.0)
            if not pace.likely > 1e-9 * chain.longest:
                self.sweeps_left = 0
                return -np.inf, np.inf
            self.v -= net.likely / pace.likely * self.lag
        self.gain += net.likely / pace.likely
        if not (net.is_settled and pace.is_settled and pace.low > 0):
            return -np.inf, np.inf
        rates = np.divide.outer([net.low, net.high], [pace.low, pace.high])
        rounding = 2 * EPSILON * (abs(gain) + magnitude(rates))
        return gain + rates.min() - rounding, gain + rates.max() + rounding

    def bias(self, chain: Process) -> Floats | None:
        """`v` less its own long-run mean; None if that seems to differ from state to state."""
        weighted = replace(chain, reward=self.v[:-1] * chain.times, reward_error=0.0)
        if len(chain.target) > _MANY_OUTCOMES:  # of which a good policy often keeps to a few
            recurrent = Chain(chain).endless[:-1]
            weighted, _ = weighted.among(recurrent, np.flatnonzero(recurrent))
        level = Estimate(weighted.zeros(), patience(chain))
        low, high = level.relax(weighted, _LEVEL_ACCURACY * magnitude(weighted.reward))
        return np.append(self.v[:-1] - level.gain, 0.0) if high - low < np.inf else None

    def _settle(self, chain: Process, v: Floats, enough: float, most: float, paid: float) -> _Range:
        """`paid` is the size of what has been taken out of the rewards."""
        here, later, earlier = v[:-1], chain.zeros(), np.array(np.inf)
        last, trail = max(self.sweeps_left - most, 0), _Trail(len(here))
        while True:
            residual = chain.backup(v, out=later)[:-1] - here
            low, high, likely = float(residual.min()), float(residual.max()), float(residual.mean())
            size = 3 * magnitude(v) + max(high, -low) + paid
            rounding = chain.precision * size + chain.reward_error
            is_settled = high - low <= max(enough, rounding / 2)
            is_still = not is_settled and magnitude(residual - earlier) <= _STILL * (high - low)
            self.is_split |= is_still
            if is_settled or is_still or self.sweeps_left <= last:
                return _Range(low - rounding, high + rounding, likely, is_settled)
            count = int(min(_BLOCK, most))
            for _ in range(count // 2 - 1):
                chain.backup(chain.backup(later, out=v), out=later)
            if count > 1:
                chain.backup(later, out=v)
            v += later  # half a step, without which a periodic chain would go round for ever
            here -= here.mean()
            v /= 2
            self.sweeps_left, earlier = self.sweeps_left - count, residual
            trail.follow(here)


class _Trail:
    """The moves between successive iterates."""

    def __init__(self, size: int) -> None:
        self._moves, self._count = np.empty((_REMEMBERED + 1, size)), 0

    def follow(self, v: Floats) -> None:
        """Once it is full, move `v` to the mix that moves least: reduced rank extrapolation."""
        moves, count = self._moves, self._count
        moves[count], self._count = v, (count + 1) % len(moves)
        if count:
            np.subtract(v, moves[count - 1], out=moves[count - 1])
        if self._count:
            return
        others, latest = moves[:-2], moves[-2]
        others -= latest
        products = np.einsum("ik,jk->ij", moves[:-1], moves[:-1])  # BLAS would wake its threads
        among, with_last, last = products[:-1, :-1], products[:-1, -1], products[-1, -1]
        weights = np.linalg.lstsq(among + 1e-14 * last * np.eye(len(among)), -with_last, 1e-14)[0]
        if last + weights @ with_last < 0.8 * last:
            # Each iterate but the first and last is `v` less all the moves that came after it.
            shares = weights.cumsum()
            v -= np.einsum("i,ik->k", shares[:-1], others[1:]) + shares.sum() * latest
