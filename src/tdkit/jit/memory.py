"""Everything that a group of runs remembers, as named arrays whose first axis is the run.

Parts ask for their arrays by name. They get fresh ones the first time and the same ones later,
which is all that pausing, saving and resuming need.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tdkit.errors import InputError

# A first value for all runs, or a function that gives one for each numbered run.
Fill = ArrayLike | Callable[[np.ndarray], ArrayLike] | None


def record_dtype(**fields: DTypeLike) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


def shared(array: ArrayLike) -> np.ndarray:
    """A read-only view, which is how a part marks an array that all runs share."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


class Memory:
    def __init__(
        self, runs: int, arrays: dict[str, np.ndarray] | None = None, first: int = 0
    ) -> None:
        self.runs, self.first = runs, first  # how many, and the number of the first
        self.arrays = {} if arrays is None else arrays
        self.scratch_bytes = 0  # per run
        self._fills: dict[str, Fill] = {}

    def array(
        self, name: str, shape: tuple[int, ...], dtype: DTypeLike, fill: Fill = None
    ) -> np.ndarray:
        if name not in self.arrays:
            self._fills[name] = fill
            self.arrays[name] = _allocate(
                range(self.first, self.first + self.runs), shape, dtype, fill
            )
        array = self.arrays[name]
        if array.shape != (self.runs, *shape) or array.dtype != dtype:
            raise InputError(f"The saved {name} does not fit this world and method; start afresh.")
        return array

    def record(self, name: str, fill: Fill = None, **fields: DTypeLike) -> np.ndarray:
        """A few named numbers per run."""
        return self.array(name, (), record_dtype(**fields), fill)

    def scratch(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """Zeros that are not kept, for what a part can work out again."""
        self.scratch_bytes += math.prod(shape) * np.dtype(dtype).itemsize
        return np.zeros((self.runs, *shape), dtype)

    def bytes_per_run(self) -> int:
        return sum(math.prod(array.shape[1:]) * array.itemsize for array in self.arrays.values())

    def scaled_to(self, runs: int, first: int) -> "Memory":
        """Fresh memory of the same shape. Asking a memory of no runs first allocates nothing."""
        arrays = {
            name: _allocate(
                range(first, first + runs), array.shape[1:], array.dtype, self._fills[name]
            )
            for name, array in self.arrays.items()
        }
        return Memory(runs, arrays, first)

    def view(self, first: int, last: int) -> "Memory":
        arrays = {name: array[first:last] for name, array in self.arrays.items()}
        return Memory(last - first, arrays, self.first + first)

    def copy(self) -> "Memory":
        return Memory(self.runs, {name: a.copy() for name, a in self.arrays.items()}, self.first)

    def resize(self, name: str, length: int) -> None:
        """Cut or pad with zeros each run's slice of an array."""
        old = self.arrays[name][:, :length]
        self.arrays[name] = np.zeros((self.runs, length, *old.shape[2:]), old.dtype)
        self.arrays[name][:, : old.shape[1]] = old

    def absorb(self, views: dict[int, "Memory"]) -> None:
        """Take back the arrays that views, keyed by their first run, have resized."""
        for name, array in self.arrays.items():
            moved = {
                first: view.arrays[name]
                for first, view in views.items()
                if not np.may_share_memory(view.arrays[name], array)
            }
            if moved:
                self.resize(name, max(a.shape[1] for a in (array, *moved.values())))
            for first, piece in moved.items():
                self.arrays[name][first : first + len(piece), : piece.shape[1]] = piece


def _allocate(runs: range, shape: tuple[int, ...], dtype: DTypeLike, fill: Fill) -> np.ndarray:
    array = np.zeros((len(runs), *shape), dtype)
    if fill is not None and runs:
        array[...] = fill(np.arange(runs.start, runs.stop)) if callable(fill) else fill
    return array
