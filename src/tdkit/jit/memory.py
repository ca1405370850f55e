"""Everything that a group of runs remembers, as named arrays whose first axis is the run.

Parts ask for their arrays by name. They get fresh ones the first time and the same ones later,
which is all that pausing, saving and resuming need.
"""

import functools
import math
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tdkit.archive import Arrays

# A first value for all runs, or a function that gives one for each numbered run.
Fill = ArrayLike | Callable[[np.ndarray], ArrayLike] | None
Kind = type | str | np.dtype  # of a record's field
_LINE = 64


@functools.cache
def record_dtype(**fields: Kind) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


def shared(array: ArrayLike) -> np.ndarray:
    """A read-only view, which is how a part marks an array that all runs share."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Zeros that begin on a cache line, so that no short row lies across two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + _LINE, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % _LINE)


class Memory:
    def __init__(
        self, runs: int, arrays: dict[str, np.ndarray] | None = None, first: int = 0
    ) -> None:
        self.runs, self.first = runs, first  # how many, and the number of the first
        self.arrays = {} if arrays is None else arrays
        self.scratch_bytes = 0  # per run
        self.in_lanes = False
        self._fills: dict[str, Fill] = {}
        self._elastic: dict[str, tuple[str, int, tuple[int, ...]]] = {}
        self._upgrades: dict[str, Callable[[Arrays], np.ndarray]] = {}
        self._conditions: list[Callable[[Arrays], object]] = []

    def array(
        self, name: str, shape: tuple[int, ...], dtype: DTypeLike, fill: Fill = None
    ) -> np.ndarray:
        if name not in self.arrays:
            self._fills[name] = fill
            self.arrays[name] = _allocate(
                range(self.first, self.first + self.runs), shape, dtype, fill
            )
        return self.arrays[name]

    def elastic(
        self,
        name: str,
        shape: tuple[int, ...],
        dtype: DTypeLike,
        counter: str,
        per_entry: int = 1,
        axes: tuple[int, ...] = (0,),
    ) -> np.ndarray:
        """Zeros whose `axes` grow. `per_entry` times the `size` of `counter` are in use on each."""
        self._elastic[name] = counter, per_entry, axes
        if name in self.arrays and any(self.arrays[name].shape[a + 1] != shape[a] for a in axes):
            self._reshape(name, shape)
        return self.array(name, shape, dtype)

    def used(self, counter: str) -> int:
        """The largest `size` of any run."""
        return int(self.arrays[counter]["size"].max(initial=0)) if counter in self.arrays else 0

    def trim(self) -> None:
        """Let go of the room that elastic arrays do not use."""
        for name, (counter, per_entry, axes) in self._elastic.items():
            array, length = self.arrays[name], per_entry * self.used(counter)
            used = array[_corner(length if a in axes else None for a in range(array.ndim - 1))]
            is_compact = used[:1].flags.c_contiguous and 2 * used.size > array.size
            self.arrays[name] = used if is_compact else used.copy()

    @property
    def can_grow(self) -> bool:
        return any(name.endswith(".used") for name in self.arrays)

    def record(self, name: str, fill: Fill = None, **fields: Kind) -> np.ndarray:
        """A few named numbers per run."""
        return self.array(name, (), record_dtype(**fields), fill)

    def clock(self) -> np.ndarray:
        """The counts so far, and the step to stop at, which a part that is short of room zeroes."""
        return self.record("clock", steps=np.int64, episodes=np.int64, until=np.int64)

    def scratch(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """Zeros that are not kept, for what a part can work out again."""
        self.scratch_bytes += math.prod(shape) * np.dtype(dtype).itemsize
        return aligned_zeros((self.runs, *shape), dtype)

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

    # A part says here what a saved memory must be like, since compiled code trusts its indices.

    def require(self, holds: Callable[[Arrays], object]) -> None:
        if not self.runs:  # only a plan adopts, and a memory in use must stay picklable
            self._conditions.append(holds)

    def bound(self, name: str, end: int | Callable[[Arrays], int], *fields: str) -> None:
        """Each number in an array, or in these of its fields, must lie from 0 to below `end`."""

        def holds(saved: Arrays) -> bool:
            arrays = [saved[name][field] for field in fields] or [saved[name]]
            limit = end(saved) if callable(end) else end
            return all(not a.size or 0 <= int(a.min()) <= int(a.max()) < limit for a in arrays)

        self.require(holds)

    def upgrade(self, name: str, make: Callable[[Arrays], np.ndarray]) -> None:
        """How to get an array for a file from before there was one. New fields just start at 0."""
        if not self.runs:  # as for `require`
            self._upgrades[name] = make

    def adopt(self, saved: "Memory") -> "Memory":
        """`saved` as the parts that planned this memory need it. ValueError if it is unsound."""
        arrays = dict(saved.arrays)
        for name in self._upgrades.keys() - arrays.keys():
            arrays[name] = self._upgrades[name](arrays)
        if arrays.keys() != self.arrays.keys():
            raise ValueError("other arrays")
        for name, ours in self.arrays.items():
            theirs = arrays[name] = _with_fields(arrays[name], ours.dtype)
            shape = [saved.runs, *ours.shape[1:]]
            if name in self._elastic:
                counter, per_entry, axes = self._elastic[name]
                sizes = per_entry * arrays[counter]["size"]
                for axis in axes if theirs.ndim == ours.ndim else ():
                    shape[axis + 1] = theirs.shape[axis + 1]
                    if sizes.min() < 0 or sizes.max() > shape[axis + 1]:
                        raise ValueError(counter)
            if (theirs.shape, theirs.dtype) != (tuple(shape), ours.dtype):
                raise ValueError(name)
        if not all(holds(arrays) for holds in self._conditions):
            raise ValueError("an index is out of range")
        return Memory(saved.runs, arrays)

    def view(self, first: int, last: int) -> "Memory":
        arrays = {name: array[first:last] for name, array in self.arrays.items()}
        return Memory(last - first, arrays, self.first + first)

    def for_lanes(self) -> "Memory":
        """The same arrays, for parts that are to advance side by side."""
        memory = Memory(self.runs, self.arrays, self.first)
        memory.in_lanes = True
        return memory

    def copy(self) -> "Memory":
        return Memory(self.runs, {name: _copy(a) for name, a in self.arrays.items()}, self.first)

    def resize(self, name: str, length: int) -> None:
        """Cut or pad with zeros each run's slice of an array."""
        self._reshape(name, (length, *self.arrays[name].shape[2:]))

    def _reshape(self, name: str, shape: tuple[int, ...]) -> None:
        old = self.arrays[name][_corner(shape)]
        self.arrays[name] = aligned_zeros((self.runs, *shape), old.dtype)
        self.arrays[name][_corner(old.shape[1:])] = old

    def absorb(self, views: dict[int, "Memory"]) -> None:
        """Take back the arrays that views, keyed by their first run, have resized."""
        for name, array in self.arrays.items():
            moved = {
                first: view.arrays[name]
                for first, view in views.items()
                if view.arrays[name].size and not np.may_share_memory(view.arrays[name], array)
            }
            if len(moved.get(0, ())) == self.runs:
                self.arrays[name] = moved[0]
            elif moved:
                shapes = [a.shape[1:] for a in (array, *moved.values())]
                self._reshape(name, tuple(np.max(shapes, axis=0).tolist()))
                for first, piece in moved.items():
                    self.arrays[name][first : first + len(piece)][_corner(piece.shape[1:])] = piece


def _corner(lengths: Iterable[int | None]) -> tuple[slice, ...]:
    """The index of so many entries along each axis, for every run."""
    return slice(None), *map(slice, lengths)


def _allocate(runs: range, shape: tuple[int, ...], dtype: DTypeLike, fill: Fill) -> np.ndarray:
    array = aligned_zeros((len(runs), *shape), dtype)
    if fill is not None and runs:
        array[...] = fill(np.arange(runs.start, runs.stop)) if callable(fill) else fill
    return array


def _with_fields(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A record array with the fields of `dtype` that it lacks. Any other array is left alone."""
    old = array.dtype.names or ()
    if not old or not {*old} < {*(dtype.names or ())}:
        return array
    wider = np.zeros(array.shape, dtype)
    for field in old:
        wider[field] = array[field]
    return wider


def _copy(array: np.ndarray) -> np.ndarray:
    copy = aligned_zeros(array.shape, array.dtype)
    copy[...] = array
    return copy
