"""Calling Python from compiled code, for what must stay ordinary Python."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tdkit.jit.compiler import inline

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
_FAILED = -(2**63)
_failure = threading.local()


class Callback(int):
    """The address of a function from two integers to one, which this keeps alive."""

    def __new__(cls, function: Callable[[int, int], int]) -> "Callback":
        def guarded(first: int, second: int) -> int:
            try:
                return function(first, second)
            except BaseException as error:
                _failure.error = error
                return _FAILED

        pointer = _SIGNATURE(guarded)
        callback = super().__new__(cls, ctypes.cast(pointer, ctypes.c_void_p).value or 0)
        vars(callback)["pointer"] = pointer
        return callback


def take_failure() -> BaseException | None:
    """What a callback on this thread raised, if that is why compiled code has stopped."""
    return vars(_failure).pop("error", None)


def mailbox(runs: int, dtype: np.dtype[Any]) -> np.ndarray:
    """One record that all of a thread's runs write to, and that a callback reads as `[0, 0]`."""
    return np.lib.stride_tricks.as_strided(np.zeros(1, dtype), (runs, 1), (0, dtype.itemsize))


@intrinsic
def _call(typing_context: Any, address: Any, first: Any, second: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(64)
        function = builder.inttoptr(args[0], ir.FunctionType(word, [word, word]).as_pointer())
        return builder.call(function, args[1:])

    return types.int64(types.int64, types.int64, types.int64), emit


@inline
def call(callback: int, first: int, second: int) -> Any:
    answer = _call(callback, first, second)
    if answer == _FAILED:
        raise RuntimeError("A callback failed.")
    return answer
