"""The `rng` that users' code draws from. It gives the same numbers compiled and in Python."""

import math
import numbers
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from tdkit.jit.parts import careful

_DIRECT = 30  # up to this mean, counting outcomes one by one is the fastest way


def _size(options: Any) -> int:
    """`options` are a sequence, or a count that stands for the numbers below it."""
    return int(options) if isinstance(options, numbers.Integral) else len(options)


def _nth(options: Any, index: int) -> Any:
    return index if isinstance(options, numbers.Integral) else options[index]


@overload(_size)
def _compiled_size(options):  # type: ignore[no-untyped-def]
    return (
        (lambda options: options)
        if isinstance(options, types.Integer)
        else lambda options: len(options)
    )


@overload(_nth)
def _compiled_nth(options, index):  # type: ignore[no-untyped-def]
    if isinstance(options, types.Integer):
        return lambda options, index: index
    return lambda options, index: options[index]


@careful
class Generator(NamedTuple):
    """Each method gives one draw, as its namesake in `numpy.random.Generator` does."""

    stream: Any

    def random(self) -> Any:
        return self.stream.random()

    def uniform(self, low: float = 0.0, high: float = 1.0) -> Any:
        return low + (high - low) * self.stream.random()

    def integers(self, low: int, high: int | None = None, endpoint: bool = False) -> Any:
        if high is None:
            return self._below(low + endpoint)
        return low + self._below(high - low + endpoint)

    def choice(self, a: Any, p: Any = None) -> Any:
        return _nth(a, self._pick(_size(a), p))

    def shuffle(self, x: Any) -> None:
        for last in range(len(x) - 1, 0, -1):
            other = self._below(last + 1)
            x[last], x[other] = x[other], x[last]

    def permutation(self, x: int) -> np.ndarray:
        order = np.arange(x)
        self.shuffle(order)
        return order

    def standard_normal(self) -> Any:
        return self.stream.standard_normal()

    def normal(self, loc: float = 0.0, scale: float = 1.0) -> Any:
        return loc + scale * self.stream.standard_normal()

    def lognormal(self, mean: float = 0.0, sigma: float = 1.0) -> float:
        return math.exp(self.normal(mean, sigma))

    def exponential(self, scale: float = 1.0) -> float:
        return -scale * math.log(1 - self.stream.random())

    def geometric(self, p: float) -> int:
        if not 0 < p <= 1:
            raise ValueError("rng.geometric needs a p above 0 and at most 1")
        return 1 if p == 1 else 1 + int(self.exponential() / -math.log1p(-p))

    def gamma(self, shape: float, scale: float = 1.0) -> Any:
        """Marsaglia and Tsang's method."""
        if not 0 < shape < math.inf:
            raise ValueError("rng.gamma and rng.beta need positive shapes")
        boost = self.stream.random() ** (1 / shape) if shape < 1 else 1.0
        d = shape + (shape < 1) - 1 / 3
        while True:
            x = self.stream.standard_normal()
            root = 1 + x / math.sqrt(9 * d)
            cube = root * root * root
            if cube > 0 and -self.exponential() < x * x / 2 + d * (1 - cube + math.log(cube)):
                return scale * boost * d * cube

    def beta(self, a: float, b: float) -> Any:
        first = self.gamma(a)
        return first / (first + self.gamma(b))

    def binomial(self, n: int, p: float) -> int:
        if n < 0 or not 0 <= p <= 1:
            raise ValueError("rng.binomial needs an n of at least 0 and a p from 0 to 1")
        count, left, chance = 0, n, 1.0 * p
        while left > _DIRECT:  # the middle one of the uniform draws settles half of them
            half = (left + 1) // 2
            middle = self.beta(half, left + 1 - half)
            if middle < chance:
                count, left, chance = count + half, left - half, (chance - middle) / (1 - middle)
            else:
                left, chance = half - 1, chance / middle
        for _ in range(left):
            count += self.stream.random() < chance
        return count

    def poisson(self, lam: float = 1.0) -> int:
        if not 0 <= lam < 1e15:
            raise ValueError("rng.poisson needs a mean of at least 0")
        count, mean = 0, 1.0 * lam
        while mean > _DIRECT:  # jump ahead to the time of a distant arrival
            arrivals = int(0.875 * mean)
            time = self.gamma(arrivals)
            if time > mean:
                return count + self.binomial(arrivals - 1, mean / time)
            count, mean = count + arrivals, mean - time
        left, term, more = self.stream.random(), math.exp(-mean), 0
        while left >= term > 0:
            left, more = left - term, more + 1
            term *= mean / more
        return count + more

    def _below(self, count: int) -> Any:
        if count <= 0:
            raise ValueError("rng.integers or rng.choice was given nothing to choose from")
        return self.stream.integers(count)

    def _pick(self, count: int, p: Any) -> Any:
        if p is None:
            return self._below(count)
        total = 0.0
        for index in range(len(p)):
            total += p[index] if p[index] >= 0 else math.nan
        if len(p) != count or not abs(total - 1) < 1e-6:
            raise ValueError("rng.choice needs one probability for each choice, and a sum of 1")
        left, last = total * self.stream.random(), 0
        for index in range(count):
            last = index if p[index] > 0 else last
            left -= p[index]
            if left < 0:
                break
        return last
