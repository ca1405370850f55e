"""Features that lay each of a state's numbers out over a range."""

import math
from typing import Any

import numpy as np

from tdkit.errors import InputError
from tdkit.features.base import Domain, FeatureSet
from tdkit.jit import Record, inline
from tdkit.jit.memory import record_dtype

MOST_NUMBERS = 32
_ENDLESS = 1e8  # a bound this large is how some environments say that there is none

PerAxis = Any  # one number for all of a state's numbers, or one for each


class Ranged(FeatureSet):
    """An `open` number has no bounds: half of its range lies from `low` to `high`."""

    low: PerAxis
    high: PerAxis
    open: PerAxis

    @property
    def n_numbers(self) -> int:
        return len(self.low)

    def grid(self, axis: int, points: int) -> np.ndarray:
        """Evenly spaced values of one of the state's numbers, over most of its range."""
        low, high = self.low[axis], self.high[axis]
        beyond = (high - low) / 2 * self.open[axis]
        edges = np.linspace(low - beyond, high + beyond, points + 1)
        return (edges[1:] + edges[:-1]) / 2

    def __repr__(self) -> str:
        given = [f"{n}={v!r}" for n, v in vars(self).items() if v != getattr(type(self), n)]
        return f"{type(self).__name__}({', '.join(given)})"

    def _ranges(self, domain: Domain, margin: np.ndarray) -> tuple[np.ndarray, ...]:
        """`low`, `high` and `open`. The world's own bounds are widened by `margin`."""
        if not 0 < len(domain.low) <= MOST_NUMBERS:
            raise InputError(
                f"{type(self).__name__} features need a state of 1 to {MOST_NUMBERS} numbers, and "
                f"this one has {len(domain.low):,}; list features of your own with Features, or "
                "reduce the state."
            )
        low = each("low", self.low, domain.low - margin)
        high = each("high", self.high, domain.high + margin)
        unknown = ~(np.maximum(abs(low), abs(high)) < _ENDLESS)
        if self.low is not None and self.high is not None:
            unknown = ~np.isfinite(high - low)
        is_open = (each("open", self.open, unknown) != 0) | unknown
        if unknown.any():
            low, high = np.where(unknown, _usual_range(domain.sample(), low, high), [low, high])
        if not (low < high).all():
            raise InputError(f"low must be below high, not {low.tolist()} and {high.tolist()}.")
        return low, high, is_open

    def _axes(self, **more: type) -> np.ndarray:
        """A record for each number, for `share_of_range`."""
        axes = np.zeros(
            self.n_numbers, record_dtype(middle=float, reach=float, **more, is_open=bool)
        )
        low, high, axes["is_open"] = self.low, np.array(self.high), self.open
        axes["middle"], axes["reach"] = (high + low) / 2, (high - low) / 2
        return axes

    def _spans(self) -> str | None:
        """The ranges in words, if there is one for each number."""
        if not all(type(given) is tuple for given in (self.low, self.high, self.open)):
            return None
        ranges = zip(self.low, self.high, self.open, strict=True)
        return "; ".join(f"{'mostly ' * bool(o)}{low:.3g} to {high:.3g}" for low, high, o in ranges)


@inline
def share_of_range(axis: Record, number: float, most: float) -> float:
    """From 0 to `most`."""
    x = (number - axis.middle) / axis.reach
    if not math.isfinite(x):
        raise ValueError("a state holds NaN or infinity")
    x = x / (1 + abs(x)) if axis.is_open else x
    return min(max((x + 1) / 2, 0.0), most)


def plain(name: str, given: PerAxis) -> PerAxis:
    """None, a number or a tuple of numbers."""
    try:
        array = np.array(given)
        if given is None or (array.dtype.kind in "biuf" and not np.isnan(array).any()):
            return tuple(array.ravel().tolist()) if array.ndim else array.item()
    except ValueError:
        pass
    raise InputError(f"{name} must be a number, or one for each in the state, not {given!r}.")


def each(name: str, given: PerAxis, otherwise: np.ndarray) -> np.ndarray:
    if np.ndim(given) and len(given) != len(otherwise):
        raise InputError(
            f"{name} has {np.size(given)} numbers, and a state has {len(otherwise)}; "
            "give one for each, or one for all."
        )
    return np.broadcast_to(otherwise if given is None else given, len(otherwise)).astype(float)


def _usual_range(sample: np.ndarray | None, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """A standard deviation or two each way. With no sample, 1 each way from a bound or from 0."""
    if sample is None:
        middle, reach = np.clip(0, low + 1, high - 1), np.ones(len(low))
    else:
        middle, reach = sample.mean(axis=0), 2 * sample.std(axis=0)
        reach = np.where(reach > 1e-9 * abs(middle), reach, np.maximum(1, abs(middle)))
    unit = 10 ** (np.floor(np.log10(reach)) - 1)
    middle = np.where(abs(middle) < reach / 4, 0, np.round(middle / unit))
    return np.array([middle - np.round(reach / unit), middle + np.round(reach / unit)]) * unit
