"""Which actions each state allows."""

from typing import NamedTuple

import numpy as np

from tdkit.jit import Memory, u64
from tdkit.jit.layout import SHORT_ROW
from tdkit.jit.memory import shared
from tdkit.jit.rows import RowAllocator


class Legal(NamedTuple):
    """Each row lists its legal actions first, in order, and ends with how many they are."""

    lists: np.ndarray
    masked: bool
    bits: np.ndarray = shared(np.zeros(0, np.int64))  # the same as a word, if short and fixed

    @classmethod
    def fixed(cls, mask: np.ndarray, layers: int) -> "Legal":
        if mask.all():
            return cls(shared(np.zeros((0, mask.shape[1] + 1), np.int32)), False)
        short = mask if mask.shape[1] <= SHORT_ROW else mask[:0]
        bits = short @ (1 << np.arange(mask.shape[1]))
        lists, bits = (shared(np.repeat(each, layers, axis=0)) for each in (lists_of(mask), bits))
        return cls(lists, True, bits)

    @classmethod
    def learned(cls, rows: RowAllocator, n_actions: int) -> "Legal":
        """For a world whose masks arrive with its states."""
        lists = rows.array("legal", n_actions + 1, np.int32, lambda _: np.arange(n_actions + 1))
        memory = rows.memory
        memory.bound("legal", n_actions + 1)
        memory.require(lambda saved: (saved["legal"][..., :-1] < n_actions).all())
        return cls(lists, True)

    @classmethod
    def all(cls, memory: Memory, n_actions: int) -> "Legal":
        return cls(memory.scratch((0, n_actions + 1), np.int32), False)

    def number(self, row: int) -> int:
        n_actions = self.lists.shape[1] - 1
        return u64(self.lists[row, n_actions]) if self.masked else u64(n_actions)

    def nth(self, row: int, index: int) -> int:
        return u64(self.lists[row, u64(index)]) if self.masked else u64(index)

    def allows(self, row: int, action: int) -> bool:
        """Only where there are `bits`."""
        return not self.masked or self.bits[row] >> action & 1 != 0

    def set(self, row: int, mask: np.ndarray) -> bool:
        """Returns whether anything changed."""
        count, changed = 0, False
        for action in range(len(mask)):
            if mask[action]:
                changed |= self.lists[row, count] != action
                self.lists[row, count] = action
                count += 1
        changed |= self.lists[row, len(mask)] != count
        self.lists[row, len(mask)] = count
        return changed


def lists_of(mask: np.ndarray) -> np.ndarray:
    """A (states, actions) mask in the form of `Legal.lists`."""
    first = np.argsort(~mask, axis=1, kind="stable")
    return np.column_stack([first, mask.sum(axis=1)]).astype(np.int32)


def mask_of(lists: np.ndarray) -> np.ndarray:
    """The boolean form of `Legal.lists`, with any leading axes."""
    n_actions = lists.shape[-1] - 1
    listed = np.where(np.arange(n_actions) < lists[..., -1:], lists[..., :-1], n_actions)
    mask = np.zeros(lists.shape, bool)
    np.put_along_axis(mask, listed, True, axis=-1)
    return mask[..., :-1]
