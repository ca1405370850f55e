"""Single draws from a stream, in compiled code or in Python. Each checks its parameters."""

import math
import sys
from collections.abc import Sequence

import numpy as np
from numba.extending import register_jitable

from tdkit.jit.compiler import CAREFUL, Function
from tdkit.jit.random import PythonStream, Stream

Source = Stream | PythonStream
Chances = Sequence[float] | np.ndarray

_DIRECT = 30  # up to this mean, counting outcomes one by one is the fastest way
_TINY = sys.float_info.min  # smaller floats have lost digits


def jitable(function: Function) -> Function:
    """Stays a plain function, which compiled code can call too."""
    return register_jitable(**CAREFUL)(function)


@jitable
def uniform(stream: Source, low: float, high: float) -> float:
    if not 0 <= high - low < math.inf:
        raise ValueError("rng.uniform needs a finite low and high, in that order")
    return low + (high - low) * stream.fraction()


@jitable
def below(stream: Source, count: int) -> int:
    if count <= 0:
        raise ValueError("rng.integers or rng.choice was given nothing to choose from")
    return stream.integers(count)


@jitable
def normal(stream: Source, loc: float, scale: float) -> float:
    if scale < 0:
        raise ValueError("rng.normal and rng.lognormal need a scale or sigma of at least 0")
    return loc + scale * stream.standard_normal()


@jitable
def lognormal(stream: Source, mean: float, sigma: float) -> float:
    return math.exp(normal(stream, mean, sigma))


@jitable
def exponential(stream: Source, scale: float) -> float:
    if scale < 0:
        raise ValueError("rng.exponential needs a scale of at least 0")
    return -scale * math.log(1 - stream.random())


@jitable
def geometric(stream: Source, p: float) -> int:
    if not 0 < p <= 1:
        raise ValueError("rng.geometric needs a p above 0 and at most 1")
    count = stream.listed((0.0, math.inf, 1 - p, 1.0, 1.0, 1.0, 0.0, 1.0, 0.0))
    if count >= 0:
        return 1 + count
    return 1 if p == 1 else 1 + int(exponential(stream, 1.0) / -math.log1p(-p))


@jitable
def _gamma(stream: Source, shape: float, scale: float) -> tuple[float, float, float]:
    """Marsaglia and Tsang's method. The draw is also `scale * root ** (1 / shape) * rest`."""
    root = stream.random() if shape < 1 else 1.0
    boost = root ** (1 / shape) if shape < 1 else 1.0
    d = shape + (shape < 1) - 1 / 3
    while True:
        x = stream.standard_normal()
        side = 1 + x / math.sqrt(9 * d)
        cube = side * side * side
        if cube > 0 and -exponential(stream, 1.0) < x * x / 2 + d * (1 - cube + math.log(cube)):
            return scale * boost * d * cube, root, d * cube


@jitable
def gamma(stream: Source, shape: float, scale: float) -> float:
    if not 0 <= shape < math.inf or scale < 0:
        raise ValueError("rng.gamma needs a finite shape and a scale, each of at least 0")
    return _gamma(stream, shape, scale)[0] if shape else 0.0


@jitable
def beta(stream: Source, a: float, b: float) -> float:
    if not (0 < a < math.inf and 0 < b < math.inf):
        raise ValueError("rng.beta needs a finite a and b above 0")
    first, root, rest = _gamma(stream, a, 1.0)
    second, other_root, other_rest = _gamma(stream, b, 1.0)
    if first >= _TINY and second >= _TINY:
        return first / (first + second)
    log_odds = math.log(root + _TINY) / a - math.log(other_root + _TINY) / b
    log_odds += math.log(rest / other_rest)
    odds = math.exp(-abs(log_odds))  # of the less likely side
    return (odds if log_odds < 0 else 1.0) / (1 + odds)


@jitable
def binomial(stream: Source, n: int, p: float) -> int:
    if n < 0 or not 0 <= p <= 1:
        raise ValueError("rng.binomial needs an n of at least 0 and a p from 0 to 1")
    count = stream.listed((0.0, 1.0 * n, p, 1.0 * n, -1.0, 1.0, 0.0, 1 - p, 0.0))
    if count >= 0:
        return count
    count = 0
    while n > _DIRECT:  # the middle one of the uniform draws settles half of them
        half = (n + 1) // 2
        middle = beta(stream, float(half), float(n + 1 - half))
        if middle < p:
            count, n, p = count + half, n - half, (p - middle) / (1 - middle)
        else:
            n, p = half - 1, p / middle
    for _ in range(n):
        count += stream.random() < p
    return count


@jitable
def poisson(stream: Source, mean: float) -> int:
    if not 0 <= mean < 1e15:
        raise ValueError("rng.poisson needs a mean of at least 0 and below 1e15")
    count = stream.listed((0.0, math.inf, mean, 1.0, 0.0, 1.0, 0.0, 1.0, 0.0))
    if count >= 0:
        return count
    count = 0
    while mean > _DIRECT:  # jump ahead to the time of a distant arrival
        arrivals = int(0.875 * mean)
        time = _gamma(stream, float(arrivals), 1.0)[0]
        if time > mean:
            return count + binomial(stream, arrivals - 1, mean / time)
        count, mean = count + arrivals, mean - time
    left, term, more = stream.random(), math.exp(-mean), 0
    while left >= term > 0:
        left, more = left - term, more + 1
        term *= mean / more
    return count + more


@jitable
def pick(stream: Source, count: int, p: Chances | None) -> int:
    """A number below `count`, with the chances `p`, or with equal ones if that is None."""
    if p is None:
        return below(stream, count)
    return _weighted(stream, p, _total(count, p))


@jitable
def distinct(stream: Source, count: int, p: Chances | None, wanted: int) -> np.ndarray:
    """As many picks as are `wanted`, without replacement."""
    left = np.ones(count) if p is None else np.asarray(p) / _total(count, p)
    if wanted > np.count_nonzero(left):
        raise ValueError("rng.choice was asked for more than it can give without replacement")
    picks = np.arange(count)
    for index in range(wanted):
        if p is None:
            other = index + below(stream, count - index)
            picks[index], picks[other] = picks[other], picks[index]
        else:
            picks[index] = _weighted(stream, left, left.cumsum()[-1])
            left[picks[index]] = 0
    return picks[:wanted]


@jitable
def _total(count: int, p: Chances) -> float:
    total = 0.0
    for index in range(len(p)):
        total += float(p[index]) if p[index] >= 0 else math.nan
    if len(p) != count or not abs(total - 1) < 1e-6:
        raise ValueError("rng.choice needs one probability for each choice, and a sum of 1")
    return total


@jitable
def _weighted(stream: Source, weights: Chances, total: float) -> int:
    left, last = total * stream.fraction(), 0
    for index in range(len(weights)):
        last = index if weights[index] > 0 else last
        left -= float(weights[index])
        if left < 0:
            break
    return last
