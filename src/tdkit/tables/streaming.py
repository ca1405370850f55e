"""Gathering a table's columns batch by batch, straight into the arrays that will hold them."""

import os
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from tdkit.arrays import Ints, Mask
from tdkit.jit import i64, inline, kernel, u64
from tdkit.jit.memory import record_dtype, shared
from tdkit.jit.prefetch import prefetch
from tdkit.tables.parsing.labels import Labels, tidy, without_points

_SLOT = record_dtype(high=np.uint64, low=np.uint64, count=np.int64)
_AHEAD = 16

# Polars reads dozens of chunks ahead, which at its own size of chunk hold 300 MB.
os.environ.setdefault("POLARS_CSV_CHUNK_SIZE", str(2**21))


class _Growing:
    """An array that is filled from the front. Room that is never written takes no memory."""

    def __init__(self, dtype: DTypeLike, expected: int) -> None:
        self._array, self.size = np.empty(expected, dtype), 0

    def more(self, count: int) -> np.ndarray:
        """The next `count` places, for the caller to fill."""
        if self.size + count > len(self._array):
            filled, self._array = self.filled, np.empty(2 * (self.size + count), self._array.dtype)
            self._array[: self.size] = filled
        self.size += count
        return self._array[self.size - count : self.size]

    @property
    def filled(self) -> np.ndarray:
        return self._array[: self.size]


class _ValueBuffer:
    """A column of numbers, flags or times."""

    def __init__(self, cell: pl.Expr, dtype: pl.DataType, expected: int) -> None:
        self.needs, self._dtype = [cell.to_physical()], dtype
        self._values = _Growing(pl.Series(dtype=dtype).to_physical().to_numpy().dtype, expected)
        self._empty = _Growing(np.int64, 0)

    def add(self, cells: pl.Series) -> None:
        if cells.has_nulls():
            rows = cells.is_null().arg_true().to_numpy().astype(np.int64)
            self._empty.more(len(rows))[:] = self._values.size + rows
            cells = cells.fill_null(strategy="zero")
        self._values.more(len(cells))[:] = cells.to_numpy()

    def result(self) -> pl.Series | np.ndarray:
        column = pl.Series(self._values.filled).cast(self._dtype)
        if self._dtype.is_temporal() and not self._empty.size:
            return self._values.filled.view(column.clear().to_numpy().dtype)
        return column.scatter(self._empty.filled, None) if self._empty.size else column


class _LabelBuffer:
    """A column of text, numbered by 128 bits of hash, which is faster than a categorical column.

    Among a billion names, the chance that any two agree in those bits is 1e-21.
    """

    def __init__(self, text: pl.Expr, expected: int) -> None:
        self.needs = [text, text.hash(1), text.hash(2)]
        self._codes, self._slots = _Growing(np.int32, expected), np.zeros(2**12, _SLOT)
        self._names, self._count = [pl.Series(dtype=pl.String)], 0

    def add(self, text: pl.Series, *hashes: pl.Series) -> None:
        high, low = (shared(each.to_numpy()) for each in hashes)
        codes, is_new, done = self._codes.more(len(text)), np.zeros(len(text), bool), 0
        while True:
            done, self._count = _number(high, low, self._slots, self._count, done, codes, is_new)
            if done == len(text):
                break
            old, self._slots = self._slots, np.zeros(4 * len(self._slots), _SLOT)
            _rehash(old, self._slots)
        if is_new.any():  # adding "" copies them, which frees the batch that they point into
            self._names.append(text.gather(np.flatnonzero(is_new)) + "")

    def result(self) -> Labels:
        names = without_points(tidy(pl.concat(self._names, rechunk=True)))
        return Labels(self._codes.filled, names).renamed(names, in_place=True)


def gather(
    frame: pl.LazyFrame, cells: Sequence[pl.Expr], expected: int, kept: np.ndarray | None = None
) -> list[Labels | pl.Series | np.ndarray]:
    """`Labels` for each column of text, and a series for each other; of the `kept` rows, or all.

    Times with no gaps need no more care, so they come as an array that the caller may overwrite.
    """
    dtypes = [frame.select(cell).collect_schema().dtypes()[0] for cell in cells]
    columns = [
        _LabelBuffer(cell, expected) if dtype == pl.String else _ValueBuffer(cell, dtype, expected)
        for cell, dtype in zip(cells, dtypes, strict=True)
    ]
    needs = [need for column in columns for need in column.needs]
    done = 0
    for batch in frame.select(**{f"#{n}": need for n, need in enumerate(needs)}).collect_batches():
        rows = batch if kept is None else batch.filter(kept[done : done + len(batch)])
        parts, done = iter(rows.get_columns()), done + len(batch)
        for column in columns:
            column.add(*(next(parts) for _ in column.needs))
    return [column.result() for column in columns]


@kernel
def _number(
    high: Ints, low: Ints, slots: np.ndarray, count: int, start: int, codes: Ints, is_new: Mask
) -> tuple[int, int]:
    """Number names in order of arrival. A slot's count is its name's number plus 1.

    Returns the row at which they end or the slots are a quarter full, and how many there are.
    """
    for row in range(u64(start), u64(len(codes))):
        if row + u64(_AHEAD) < len(codes):
            prefetch(slots, high[row + u64(_AHEAD)] & u64(len(slots) - 1))
        slot = slots[_find(slots, high[row], low[row])]
        if not slot.count:
            if 4 * count > len(slots):
                return i64(row), count
            count += 1
            slot.high, slot.low, slot.count, is_new[row] = high[row], low[row], count, True
        codes[row] = slot.count - 1
    return len(codes), count


@kernel
def _rehash(old: np.ndarray, slots: np.ndarray) -> None:
    for index in range(len(old)):
        if old[index].count:
            slots[_find(slots, old[index].high, old[index].low)] = old[index]


@inline
def _find(slots: np.ndarray, high: int, low: int) -> int:
    at = high & u64(len(slots) - 1)
    while (slots[at].high != high or slots[at].low != low) and slots[at].count:
        at = (at + u64(1)) & u64(len(slots) - 1)
    return at
