"""The `rng` that users' code draws from. It gives the same numbers compiled and in Python."""

import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import ArrayLike

from tdkit.jit.compiler import CAREFUL
from tdkit.jit.faithful import distributions as draw
from tdkit.jit.faithful.distributions import Chances, Source, jitable
from tdkit.jit.faithful.sampling import Size, drawn, reals, rows, sized
from tdkit.jit.parts import careful


def _of_options(count: Callable[..., Any], sequence: Callable[..., Any]) -> Callable[..., Any]:
    """A function of options, which are a sequence or a count that stands for those below it."""

    def either(options: ArrayLike, *rest: object) -> object:
        return (count if isinstance(options, numbers.Integral) else sequence)(options, *rest)

    @overload(either, jit_options=CAREFUL, strict=False)
    def choose(options: types.Type, *rest: types.Type) -> object:
        return count if isinstance(options, types.Integer) else sequence

    return either


_count = _of_options(lambda count: int(count), lambda items: len(items))
_nth = _of_options(lambda count, index: index, lambda items, index: items[index])
_nths = _of_options(lambda count, picks: picks, lambda items, picks: np.asarray(items)[picks])
_pool = _of_options(lambda count: np.arange(int(count)), lambda items: np.asarray(items).copy())


def _whole(number: float) -> int:
    return int(number)


@overload(_whole, jit_options=CAREFUL, strict=False)
def _compiled_whole(number: types.Type) -> object:
    is_unsigned = types.unliteral(number) == types.uint64  # as 2**63 is
    return (lambda number: number) if is_unsigned else lambda number: int(number)


def _swap(items: list[object] | np.ndarray, one: int, other: int) -> None:
    held = items[one].copy() if isinstance(items, np.ndarray) else items[one]  # a row is a view
    items[one], items[other] = items[other], held


@overload(_swap, jit_options=CAREFUL, strict=False)
def _compiled_swap(items: types.Type, one: types.Type, other: types.Type) -> object:
    def swap_rows(items: np.ndarray, one: int, other: int) -> None:
        held = items[one : one + 1].copy()
        items[one], items[other] = items[other], held[0]

    def swap_items(items: list[object], one: int, other: int) -> None:
        items[one], items[other] = items[other], items[one]

    is_array = isinstance(items, types.Array)
    gives_views = is_array and (items.ndim > 1 or isinstance(items.dtype, types.Record))
    return swap_rows if gives_views else swap_items


@jitable
def _integer(stream: Source, low: int, high: int, endpoint: bool) -> int:
    return int(low) + draw.below(stream, _whole(high) - int(low) + int(endpoint))


@careful
class Generator(NamedTuple):
    """Each method is as its namesake in `numpy.random.Generator`."""

    stream: Any  # a Stream in compiled code, and a PythonStream in Python

    def random(self, size: Size = None) -> Any:
        if size is None:
            return self.stream.fraction()
        return self.uniform(0.0, 1.0, size)

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Size = None) -> Any:
        return drawn(draw.uniform, np.float64, size, self.stream, reals((low, high)))

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: Size = None,
        dtype: type | None = None,
        endpoint: bool = False,
    ) -> Any:
        bounds = 0 if high is None else low, low if high is None else high, endpoint
        if dtype is None:
            return drawn(_integer, np.int64, size, self.stream, bounds)
        if size is None:
            return dtype(drawn(_integer, dtype, size, self.stream, bounds))
        return drawn(_integer, dtype, size, self.stream, bounds)

    def choice(
        self, a: ArrayLike, size: Size = None, replace: bool = True, p: Chances | None = None
    ) -> Any:
        if size is None:
            return _nth(a, draw.pick(self.stream, _count(a), p))
        frame = np.empty(size, np.bool_)
        if replace:
            chosen = _nths(a, sized(draw.pick, np.int64, frame.size, self.stream, (_count(a), p)))
        else:
            chosen = _nths(a, draw.distinct(self.stream, _count(a), p, frame.size))
        return chosen.reshape(frame.shape + chosen.shape[1:])

    def shuffle(self, x: list[object] | np.ndarray) -> None:
        for last in range(len(x) - 1, 0, -1):
            _swap(x, last, draw.below(self.stream, last + 1))

    def permutation(self, x: ArrayLike) -> np.ndarray:
        order = _pool(x)
        self.shuffle(order)
        return order

    def standard_normal(self, size: Size = None) -> Any:
        if size is None:
            return self.stream.standard_normal()
        return self.normal(0.0, 1.0, size)

    def normal(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return drawn(draw.normal, np.float64, size, self.stream, reals((loc, scale)))

    def lognormal(self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Size = None) -> Any:
        return drawn(draw.lognormal, np.float64, size, self.stream, reals((mean, sigma)))

    def exponential(self, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return drawn(draw.exponential, np.float64, size, self.stream, reals((scale,)))

    def standard_exponential(self, size: Size = None) -> Any:
        return self.exponential(1.0, size)

    def gamma(self, shape: ArrayLike, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return drawn(draw.gamma, np.float64, size, self.stream, reals((shape, scale)))

    def standard_gamma(self, shape: ArrayLike, size: Size = None) -> Any:
        return self.gamma(shape, 1.0, size)

    def beta(self, a: ArrayLike, b: ArrayLike, size: Size = None) -> Any:
        return drawn(draw.beta, np.float64, size, self.stream, reals((a, b)))

    def triangular(
        self, left: ArrayLike, mode: ArrayLike, right: ArrayLike, size: Size = None
    ) -> Any:
        return drawn(draw.triangular, np.float64, size, self.stream, reals((left, mode, right)))

    def weibull(self, a: ArrayLike, size: Size = None) -> Any:
        return drawn(draw.weibull, np.float64, size, self.stream, reals((a,)))

    def pareto(self, a: ArrayLike, size: Size = None) -> Any:
        return drawn(draw.pareto, np.float64, size, self.stream, reals((a,)))

    def power(self, a: ArrayLike, size: Size = None) -> Any:
        return drawn(draw.power, np.float64, size, self.stream, reals((a,)))

    def rayleigh(self, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return drawn(draw.rayleigh, np.float64, size, self.stream, reals((scale,)))

    def laplace(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return drawn(draw.laplace, np.float64, size, self.stream, reals((loc, scale)))

    def logistic(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return drawn(draw.logistic, np.float64, size, self.stream, reals((loc, scale)))

    def gumbel(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None) -> Any:
        return drawn(draw.gumbel, np.float64, size, self.stream, reals((loc, scale)))

    def standard_cauchy(self, size: Size = None) -> Any:
        return drawn(draw.cauchy, np.float64, size, self.stream, ())

    def chisquare(self, df: ArrayLike, size: Size = None) -> Any:
        return drawn(draw.chisquare, np.float64, size, self.stream, reals((df,)))

    def standard_t(self, df: ArrayLike, size: Size = None) -> Any:
        return drawn(draw.student, np.float64, size, self.stream, reals((df,)))

    def f(self, dfnum: ArrayLike, dfden: ArrayLike, size: Size = None) -> Any:
        return drawn(draw.fisher, np.float64, size, self.stream, reals((dfnum, dfden)))

    def wald(self, mean: ArrayLike, scale: ArrayLike, size: Size = None) -> Any:
        return drawn(draw.wald, np.float64, size, self.stream, reals((mean, scale)))

    def geometric(self, p: ArrayLike, size: Size = None) -> Any:
        return drawn(draw.geometric, np.int64, size, self.stream, reals((p,)))

    def binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Any:
        return drawn(draw.binomial, np.int64, size, self.stream, (n, reals((p,))[0]))

    def poisson(self, lam: ArrayLike = 1.0, size: Size = None) -> Any:
        return drawn(draw.poisson, np.int64, size, self.stream, reals((lam,)))

    def negative_binomial(self, n: ArrayLike, p: ArrayLike, size: Size = None) -> Any:
        return drawn(draw.negative_binomial, np.int64, size, self.stream, reals((n, p)))

    def hypergeometric(
        self, ngood: ArrayLike, nbad: ArrayLike, nsample: ArrayLike, size: Size = None
    ) -> Any:
        return drawn(
            draw.hypergeometric, np.int64, size, self.stream, reals((ngood, nbad, nsample))
        )

    def zipf(self, a: ArrayLike, size: Size = None) -> Any:
        return drawn(draw.zipf, np.int64, size, self.stream, reals((a,)))

    def multinomial(self, n: int, pvals: Chances, size: Size = None) -> np.ndarray:
        return rows(draw.multinomial, np.int64, size, self.stream, (n, pvals), len(pvals))

    def dirichlet(self, alpha: Chances, size: Size = None) -> np.ndarray:
        return rows(draw.dirichlet, np.float64, size, self.stream, (alpha,), len(alpha))

    def multivariate_normal(self, mean: Chances, cov: ArrayLike, size: Size = None) -> np.ndarray:
        root = draw.cholesky(np.asarray(cov), len(mean))
        return rows(draw.correlated, np.float64, size, self.stream, (mean, root), len(mean))
