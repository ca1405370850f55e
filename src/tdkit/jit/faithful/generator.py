"""The `rng` that users' code draws from. It gives the same numbers compiled and in Python."""

import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import ArrayLike, DTypeLike

from tdkit.jit.compiler import CAREFUL
from tdkit.jit.faithful import distributions as draw
from tdkit.jit.faithful.distributions import Chances, Source, jitable
from tdkit.jit.parts import careful

Size = int | tuple[int, ...] | None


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
def _sized(size: Size, dtype: DTypeLike, one: Callable[..., float], arguments: tuple) -> Any:
    """One draw, or an array of them."""
    if size is None:
        return one(*arguments)
    draws = np.empty(size, dtype)
    for index in range(draws.size):
        draws.flat[index] = one(*arguments)
    return draws


@jitable
def _integer(stream: Source, low: int, count: int) -> int:
    return low + draw.below(stream, count)


@careful
class Generator(NamedTuple):
    """Each method is as its namesake in `numpy.random.Generator`, with numbers as parameters."""

    stream: Any  # a Stream in compiled code, and a PythonStream in Python

    def random(self, size: Size = None) -> Any:
        if size is None:
            return self.stream.fraction()
        return self.uniform(0.0, 1.0, size)

    def uniform(self, low: float = 0.0, high: float = 1.0, size: Size = None) -> Any:
        return _sized(size, np.float64, draw.uniform, (self.stream, float(low), float(high)))

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Size = None,
        dtype: type | None = None,
        endpoint: bool = False,
    ) -> Any:
        first = 0 if high is None else int(low)
        arguments = self.stream, first, _whole(low if high is None else high) - first + endpoint
        if dtype is None:
            return _sized(size, np.int64, _integer, arguments)
        if size is None:
            return dtype(_integer(*arguments))
        return _sized(size, dtype, _integer, arguments)

    def choice(
        self, a: ArrayLike, size: Size = None, replace: bool = True, p: Chances | None = None
    ) -> Any:
        if size is None:
            return _nth(a, draw.pick(self.stream, _count(a), p))
        frame = np.empty(size, np.bool_)
        if replace:
            chosen = _nths(a, _sized(frame.size, np.int64, draw.pick, (self.stream, _count(a), p)))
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

    def normal(self, loc: float = 0.0, scale: float = 1.0, size: Size = None) -> Any:
        return _sized(size, np.float64, draw.normal, (self.stream, float(loc), float(scale)))

    def lognormal(self, mean: float = 0.0, sigma: float = 1.0, size: Size = None) -> Any:
        return _sized(size, np.float64, draw.lognormal, (self.stream, float(mean), float(sigma)))

    def exponential(self, scale: float = 1.0, size: Size = None) -> Any:
        return _sized(size, np.float64, draw.exponential, (self.stream, float(scale)))

    def geometric(self, p: float, size: Size = None) -> Any:
        return _sized(size, np.int64, draw.geometric, (self.stream, float(p)))

    def gamma(self, shape: float, scale: float = 1.0, size: Size = None) -> Any:
        return _sized(size, np.float64, draw.gamma, (self.stream, float(shape), float(scale)))

    def beta(self, a: float, b: float, size: Size = None) -> Any:
        return _sized(size, np.float64, draw.beta, (self.stream, float(a), float(b)))

    def binomial(self, n: int, p: float, size: Size = None) -> Any:
        return _sized(size, np.int64, draw.binomial, (self.stream, int(n), float(p)))

    def poisson(self, lam: float = 1.0, size: Size = None) -> Any:
        return _sized(size, np.int64, draw.poisson, (self.stream, float(lam)))
