"""Sums over groups of rows. The compiled ones spare NumPy's copies of the rows."""

import numpy as np

from tdkit.arrays import Floats, Ints, Mask
from tdkit.jit import kernel


def divided(top: Floats | float, bottom: Floats) -> Floats:
    """0 where there is nothing to divide by."""
    return np.divide(top, bottom, out=np.zeros(len(bottom)), where=bottom > 0)


def numbered(keys: Ints, used: Mask, size: int) -> tuple[Ints, Ints]:
    """The distinct keys in use, and each one's place among them. Others come after the last."""
    if size <= len(keys):  # counting is quicker than sorting
        seen = np.bincount(keys[used], minlength=size) > 0
        distinct, place = np.flatnonzero(seen), (seen.cumsum() - 1)[keys]
    else:
        distinct, place = np.unique(keys[used], return_inverse=True)
        place, found = np.empty(len(keys), np.int64), place
        place[used] = found
    place[~used] = len(distinct)
    return distinct, place


def totals(group: Ints, size: int, values: Floats, factors: Floats | None = None) -> Floats:
    """The sum of `values`, times any `factors`, in each of `size` groups."""
    sums = np.zeros(size)
    _add_by_group(sums, group, values, factors)
    return sums


@kernel
def _add_by_group(sums: Floats, group: Ints, values: Floats, factors: Floats | None) -> None:
    for row in range(len(group)):
        sums[group[row]] += values[row] if factors is None else values[row] * factors[row]


@kernel
def add_at_rows(rows: Floats, table: Floats, index: Ints, factors: Floats | None) -> None:
    """`rows += table[index]`, times any `factors`."""
    for row in range(len(rows)):
        rows[row] += table[index[row]] if factors is None else table[index[row]] * factors[row]
