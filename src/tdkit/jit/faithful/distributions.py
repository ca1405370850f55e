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
        if cube > 0 and stream.keeps(x * x / 2 + d * (1 - cube + math.log(cube)), d):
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
def binomial(stream: Source, trials: float, p: float) -> int:
    n = int(trials)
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


@jitable
def _open(stream: Source) -> float:
    """Uniform, and never 0 or 1."""
    return max(stream.random(), 2.0**-54)


@jitable
def triangular(stream: Source, left: float, mode: float, right: float) -> float:
    if not (left <= mode <= right and 0 < right - left < math.inf):
        raise ValueError("rng.triangular needs a left, a mode and a right, in that order")
    share, width = stream.random(), right - left
    if share * width < mode - left:
        return left + math.sqrt(share * width * (mode - left))
    return right - math.sqrt((1 - share) * width * (right - mode))


@jitable
def weibull(stream: Source, a: float) -> float:
    if not a >= 0:
        raise ValueError("rng.weibull needs an a of at least 0")
    return exponential(stream, 1.0) ** (1 / a) if a else 0.0


@jitable
def pareto(stream: Source, a: float) -> float:
    if not a > 0:
        raise ValueError("rng.pareto needs an a above 0")
    return math.expm1(exponential(stream, 1 / a))


@jitable
def power(stream: Source, a: float) -> float:
    if not a > 0:
        raise ValueError("rng.power needs an a above 0")
    return stream.random() ** (1 / a)


@jitable
def rayleigh(stream: Source, scale: float) -> float:
    if not scale >= 0:
        raise ValueError("rng.rayleigh needs a scale of at least 0")
    return scale * math.sqrt(exponential(stream, 2.0))


@jitable
def laplace(stream: Source, loc: float, scale: float) -> float:
    if not scale >= 0:
        raise ValueError("rng.laplace needs a scale of at least 0")
    share = _open(stream)
    return loc + scale * (math.log(2 * share) if share < 0.5 else -math.log(2 - 2 * share))


@jitable
def logistic(stream: Source, loc: float, scale: float) -> float:
    if not scale >= 0:
        raise ValueError("rng.logistic needs a scale of at least 0")
    share = _open(stream)
    return loc + scale * math.log(share / (1 - share))


@jitable
def gumbel(stream: Source, loc: float, scale: float) -> float:
    if not scale >= 0:
        raise ValueError("rng.gumbel needs a scale of at least 0")
    return loc - scale * math.log(-math.log(_open(stream)))


@jitable
def cauchy(stream: Source) -> float:
    return math.tan(math.pi * (stream.random() - 0.5))


@jitable
def chisquare(stream: Source, df: float) -> float:
    if not 0 < df < math.inf:
        raise ValueError("rng.chisquare, rng.standard_t and rng.f need a finite df above 0")
    return gamma(stream, df / 2, 2.0)


@jitable
def student(stream: Source, df: float) -> float:
    spread = max(chisquare(stream, df), _TINY)
    return stream.standard_normal() * math.sqrt(df) / math.sqrt(spread)


@jitable
def fisher(stream: Source, dfnum: float, dfden: float) -> float:
    return chisquare(stream, dfnum) * dfden / max(chisquare(stream, dfden) * dfnum, _TINY)


@jitable
def wald(stream: Source, mean: float, scale: float) -> float:
    """Michael, Schucany and Haas's method."""
    if not (mean > 0 and scale > 0):
        raise ValueError("rng.wald needs a mean and a scale above 0")
    half = mean * stream.standard_normal() ** 2 / (2 * scale)
    ratio = 1 + half + math.sqrt(half * (half + 2))
    return mean / ratio if stream.random() * (1 + ratio) < ratio else mean * ratio


@jitable
def negative_binomial(stream: Source, n: float, p: float) -> int:
    if not (0 < n < math.inf and 0 < p <= 1):
        raise ValueError("rng.negative_binomial needs an n above 0, and a p above 0 and at most 1")
    if n >= 1:  # below that it is no `Law`
        count = stream.listed((0.0, math.inf, 1 - p, n, 1.0, 1.0, 0.0, 1.0, 0.0))
        if count >= 0:
            return count
    if max(n, 1.0) * (1 - p) > _DIRECT * p:
        return poisson(stream, gamma(stream, n, (1 - p) / p))
    left, term, count = stream.fraction(), p**n, 0
    while left >= term and term > _TINY:
        left -= term
        term *= (1 - p) * (n + count) / (count + 1)
        count += 1
    return count


@jitable
def hypergeometric(stream: Source, ngood: float, nbad: float, nsample: float) -> int:
    good, bad, taken = int(ngood), int(nbad), int(nsample)
    if min(good, bad, taken) < 0 or taken > good + bad:
        raise ValueError("rng.hypergeometric needs counts of at least 0, and enough to sample from")
    least, most, spare = 1.0 * max(0, taken - bad), 1.0 * min(good, taken), bad - taken + 1.0
    count = stream.listed((least, most, 1.0, 1.0 * good, -1.0, 1.0 * taken, -1.0, spare, 1.0))
    if count >= 0:
        return count
    count, marked = 0, max(good, taken)  # the two are interchangeable
    for gone in range(min(good, taken)):
        count += stream.integers(good + bad - gone) < marked - count
    return count


@jitable
def zipf(stream: Source, a: float) -> int:
    """Devroye's method of rejection."""
    if not a > 1:
        raise ValueError("rng.zipf needs an a above 1")
    exponent = min(a - 1, 1000.0)
    while True:
        size = exponential(stream, 1 / exponent)
        if size < 43:  # or it outgrows 64 bits
            count = int(math.exp(size))
            odds = math.expm1(exponent * math.log1p(1 / count))
            if stream.random() * count * (odds / (1 + odds)) <= 1 - 2.0**-exponent:
                return count


# Each of these fills a row.


@jitable
def multinomial(stream: Source, row: np.ndarray, n: int, pvals: Chances) -> None:
    left, rest = int(n), 1.0
    for index in range(len(row) - 1):
        chance = float(pvals[index])
        if not 0 <= chance <= rest + 1e-6:
            raise ValueError("rng.multinomial needs pvals of at least 0, whose sum is at most 1")
        count = binomial(stream, left, 1.0 if chance >= rest else chance / rest)
        row[index], left, rest = count, left - count, rest - chance
    row[len(row) - 1] = left


@jitable
def dirichlet(stream: Source, row: np.ndarray, alpha: Chances) -> None:
    """By breaking a stick, since small gamma draws would all be 0."""
    left, rest = 1.0, 0.0
    for index in range(len(row)):
        if not 0 <= alpha[index] < math.inf:
            raise ValueError("rng.dirichlet needs finite alphas of at least 0")
    for index in range(len(row) - 1, -1, -1):
        row[index], rest = rest, rest + float(alpha[index])
    for index in range(len(row)):
        own, later = float(alpha[index]), float(row[index])
        row[index] = left * (beta(stream, own, later) if own > 0 and later > 0 else 1.0 * (own > 0))
        left -= row[index]


@jitable
def correlated(stream: Source, row: np.ndarray, mean: Chances, root: np.ndarray) -> None:
    for index in range(len(row)):
        row[index] = mean[index]
    for column in range(len(row)):
        draw = stream.standard_normal()
        for index in range(column, len(row)):
            row[index] += root[index, column] * draw


@jitable
def cholesky(cov: np.ndarray, count: int) -> np.ndarray:
    """Unlike LAPACK's, it allows a covariance that is singular."""
    if cov.shape != (count, count):
        raise ValueError("rng.multivariate_normal needs a row and a column of cov for each mean")
    root = np.zeros((count, count))
    for i in range(count):
        for j in range(i + 1):
            rest, slack = float(cov[i, j]), 1e-8 * math.sqrt(abs(float(cov[i, i]) * cov[j, j]))
            for k in range(j):
                rest -= root[i, k] * root[j, k]
            if i == j and rest > 1e-6 * slack:
                root[i, j], rest = math.sqrt(rest), 0.0
            elif root[j, j] > 0:
                root[i, j], rest = rest / root[j, j], 0.0
            if not (abs(rest) <= 100 * slack and abs(cov[i, j] - cov[j, i]) <= slack):
                raise ValueError("rng.multivariate_normal needs a cov that is a covariance")
    return root
