"""What a walk says that the network should have answered."""

import math
from typing import NamedTuple

import numpy as np

from tdkit.engine.wide.walkers import MAIN, NOBODY, TWIN, Log
from tdkit.jit import Record, inline, kernel
from tdkit.jit.memory import record_dtype

LAMBDA = 0.9
_ILLEGAL_WEIGHT = 0.01

# For a walker at one move. Values are counted from the network's offset, in units of reward.
SAMPLE = record_dtype(
    value=float,  # the network's own
    error=float,  # of that, by the λ-return
    twin_value=float,
    twin_error=float,
    surprise=float,  # the error by one step alone
    reward=float,  # the largest that any try earned
    duration=float,
    terminated=float,
    margin=float,  # by which the network prefers the greedy action to the next best
    gap_square=float,  # the mean square of the gaps
    gap_error=float,  # the weighted sum of the squares of the errors in them
    rivalry=float,  # the weight of the actions other than the greedy one
    anchor=np.int64,  # the action from which the gaps are measured
)
# If it `is_bound`, any gap below the target will do.
GAP = record_dtype(target=float, weight=np.float32, is_bound=bool)


class Targets(NamedTuple):
    """The axes are the walker, the move, and for gaps the action."""

    samples: np.ndarray
    gaps: np.ndarray


class Terms(NamedTuple):
    """How to read the network's outputs, and how to discount them."""

    offset: float
    value: float
    gap: float
    rate: float  # the logarithm of the discount for one unit of time, negated
    temperature: float  # a gap that makes an action matter much less


@inline
def _fade(tried: Record, terms: Terms, per_unit: float) -> float:
    """One minus the try's discount."""
    if tried.terminated:
        return 1.0
    return per_unit if tried.duration == 1 else -math.expm1(-terms.rate * tried.duration)


@inline
def _worth(tried: Record, terms: Terms, fade: float) -> float:
    """r + γ V(s'), counted from the offset."""
    return tried.reward - fade * terms.offset + (1 - fade) * terms.value * tried.ahead


@inline
def _set_gaps(
    tries: np.ndarray, terms: Terms, unit: float, sample: Record, gaps: np.ndarray
) -> None:
    best = tries[sample.anchor]
    level = _worth(best, terms, _fade(best, terms, unit))
    total = errors = squares = gap_squares = 0.0
    sample.margin, sample.reward = math.inf, best.reward
    for action in range(len(gaps)):
        tried, gap = tries[action], gaps[action]
        gap.is_bound = not tried.is_legal
        if gap.is_bound:  # so that the policy is loath to take it, even when it has no mask
            gap.target, gap.weight = -terms.temperature, _ILLEGAL_WEIGHT
            continue
        gap.target, gap.weight = (
            _worth(tried, terms, _fade(tried, terms, unit)) - level,
            tried.weight,
        )
        sample.reward = max(sample.reward, tried.reward)
        believed = terms.gap * (tried.preference - best.preference)
        if action != sample.anchor:
            sample.margin = min(sample.margin, -believed)
        error = gap.target - believed
        total, errors = total + gap.weight, errors + gap.weight * error
        squares, gap_squares = squares + gap.weight * error * error, gap_squares + gap.target**2
    sample.rivalry = 1 - 1 / total
    sample.gap_error, sample.gap_square = squares - errors * errors / total, gap_squares / len(gaps)


@kernel
def back_up(log: Log, walkers: int, moves: int, terms: Terms, out: Targets) -> None:
    """λ-returns along the paths of the walkers and their twins, and one-step gaps beside them."""
    unit = -math.expm1(-terms.rate)
    for i in range(walkers):
        later = 0.0, 0.0
        for move in range(moves - 1, -1, -1):
            visits, tries, sample = log.visits[i, move], log.tries[i, move], out.samples[i, move]
            for side in (TWIN, MAIN):
                visit = visits[side]
                tried = tries[visit.greedy if side == MAIN else -1]
                value, fade = terms.value * visit.value, _fade(tried, terms, unit)
                error = sample.surprise = _worth(tried, terms, fade) - value
                if visit.heir != NOBODY:
                    error += LAMBDA * (1 - fade) * later[visit.heir]
                sample.twin_value, sample.twin_error = sample.value, sample.error
                sample.value, sample.error = value, error
            sample.duration = tried.duration
            sample.terminated, sample.anchor = tried.terminated, visit.greedy
            _set_gaps(tries, terms, unit, sample, out.gaps[i, move])
            later = sample.error, sample.twin_error
