"""Everyday operations on numbers, tuples and arrays that Numba lacks."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import extending, types

from tdkit.jit.compiler import CAREFUL
from tdkit.jit.faithful.lists import SEQUENCE_TYPES

_overload = functools.partial(extending.overload, jit_options=CAREFUL, strict=False)


@_overload(float)
def _float_of_flag(flag: types.Type) -> object:
    return (lambda flag: 1.0 if flag else 0.0) if isinstance(flag, types.Boolean) else None


@_overload(operator.getitem)
def _variable_slice(items: types.Type, part: types.Type) -> object:
    """It is a list, since a tuple's length must be known while compiling."""
    if not (isinstance(items, types.UniTuple) and type(part) is types.SliceType):
        return None
    return lambda items, part: list(items)[part]


@extending.overload_method(types.Array, "tolist", jit_options=CAREFUL, strict=False)
def _to_list(row: types.Array) -> object:
    return (lambda row: list(row)) if row.ndim == 1 else None


@_overload(np.array)
def _copy(given: types.Type, dtype: object = None) -> object:
    if not isinstance(given, types.Array):
        return None
    return lambda given, dtype=None: np.asarray(given, dtype).copy()


@_overload(np.clip)
def _clip_number(number: types.Type, low: types.Type, high: types.Type) -> object:
    if not all(isinstance(each, types.Number) for each in (number, low, high)):
        return None
    return lambda number, low, high: np.minimum(np.maximum(number, low), high)


@_overload(np.dot)
@_overload(operator.matmul)
def _dot_without_blas(left: types.Type, right: types.Type) -> object:
    """BLAS takes only two arrays of the same floats."""
    kinds = [getattr(each, "dtype", None) for each in (left, right)]
    are_arrays = isinstance(left, types.Array) and isinstance(right, types.Array)
    if are_arrays and kinds[0] == kinds[1] and isinstance(kinds[0], types.Float):
        return None
    if not all(isinstance(e, SEQUENCE_TYPES) or getattr(e, "ndim", 0) == 1 for e in (left, right)):
        return None
    if kinds == [types.boolean] * 2:  # for which NumPy's sum is an `or`
        return None

    def dot(left: Any, right: Any) -> Any:
        if len(left) != len(right):
            raise ValueError("a dot product needs two rows of one length")
        return (np.asarray(left) * np.asarray(right)).sum()

    return dot


def _take_lists(function: Callable[..., Any]) -> None:
    @_overload(function)
    def of_list(items: types.Type) -> object:
        return (
            (lambda items: function(np.asarray(items)))
            if isinstance(items, SEQUENCE_TYPES)
            else None
        )


for _function in np.sum, np.prod, np.mean, np.cumsum, np.argmin, np.argmax:
    _take_lists(_function)
