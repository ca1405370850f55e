"""Array types and helpers, chiefly for runs of different lengths that are laid end to end."""

import numpy as np
from numpy.typing import NDArray

from tdkit.jit import kernel
from tdkit.jit.memory import shared

Floats = NDArray[np.float64]
Ints = NDArray[np.integer]
Mask = NDArray[np.bool_]


def first(mask: Mask | np.bool_) -> int:
    """The flat index of the first True."""
    return int(mask.argmax())


def flagged(indices: Ints | int, size: int) -> Mask:
    """A mask that is True only at `indices`."""
    mask = np.zeros(size, bool)
    mask[indices] = True
    return mask


def magnitude(values: Floats) -> float:
    """The largest absolute value, found without making a copy."""
    return float(max(values.max(), -values.min()))


def starts(counts: Ints | Mask) -> Ints:
    """Where runs of these lengths start when laid end to end, and where the last one ends."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def owners(offsets: Ints) -> Ints:
    """The run that each position belongs to."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def spans(first: Ints, counts: Ints) -> Ints:
    """The ranges `first[i]:first[i] + counts[i]`, end to end."""
    offsets = starts(counts)
    return np.arange(offsets[-1]) + np.repeat(first - offsets[:-1], counts)


def leaders(keys: Ints, scores: Floats) -> Ints:
    """For each of the keys 0, 1, 2 and so on, the first position of its highest score."""
    order = np.lexsort((-scores, keys))
    return order[starts(np.bincount(keys))[:-1]]


def gathered(values: np.ndarray, first: Ints, offsets: Ints) -> np.ndarray:
    """The runs of `values` that start at `first`, laid end to end at `offsets`. It is read-only."""
    runs = np.empty(offsets[-1], values.dtype)
    _gather(shared(values), shared(first), shared(offsets), runs)
    return shared(runs)


def group(keys: Ints, n_keys: int) -> tuple[Ints, Ints]:
    """A counting sort: key k is at the positions `order[offsets[k]:offsets[k + 1]]`."""
    keys = keys.astype(np.int64)
    offsets, order = starts(np.bincount(keys, minlength=n_keys)), np.empty(len(keys), np.int64)
    _place_by_key(keys, offsets.copy(), order)
    return offsets, order


@kernel
def _gather(values: np.ndarray, first: Ints, offsets: Ints, runs: np.ndarray) -> None:
    for run in range(len(first)):
        old, new, end = np.uint64(first[run]), np.uint64(offsets[run]), np.uint64(offsets[run + 1])
        while new < end:
            runs[new] = values[old]
            old, new = old + np.uint64(1), new + np.uint64(1)


@kernel
def _place_by_key(keys: Ints, cursor: Ints, order: Ints) -> None:
    for position in range(len(keys)):
        order[cursor[keys[position]]] = position
        cursor[keys[position]] += 1
