"""Ordinary Python that Numba lacks."""

import operator

from numba import types
from numba.extending import overload

from tdkit.jit.compiler import CAREFUL


@overload(float, jit_options=CAREFUL, strict=False)
def _float_of_flag(flag: types.Type) -> object:
    return (lambda flag: 1.0 if flag else 0.0) if isinstance(flag, types.Boolean) else None


@overload(operator.getitem, jit_options=CAREFUL, strict=False)
def _variable_slice(items: types.Type, part: types.Type) -> object:
    """It is a list, since a tuple's length must be known while compiling."""
    if not (isinstance(items, types.UniTuple) and type(part) is types.SliceType):
        return None
    return lambda items, part: list(items)[part]
