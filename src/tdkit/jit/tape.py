"""A list of records that grows, though compiled code cannot allocate.

A tape that is nearly full stops its run's clock. The loop then returns to Python, which builds the
parts again, and the new tape has more room.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tdkit.errors import InputError, check_fits
from tdkit.jit.compiler import Record, u64
from tdkit.jit.memory import Memory, record_dtype

APPENDS_PER_STEP = 64
_ENTRIES, _USED = ".entries", ".used"


class Tape(NamedTuple):
    entries: np.ndarray
    used: Record
    clock: Record

    @classmethod
    def create(cls, memory: Memory, name: str, clock: Record, **fields: DTypeLike) -> "Tape":
        used, dtype = memory.record(name + _USED, size=np.int64), record_dtype(**fields)
        name += _ENTRIES
        length = memory.arrays[name].shape[1] if name in memory.arrays else 0
        memory.array(name, (length,), dtype)
        longest = int(used["size"].max(initial=0))
        if longest > length or used["size"].min(initial=0) < 0:
            raise InputError(f"The saved {name} are damaged; start afresh.")
        if memory.runs and length < (room := 2 * (longest + 2 * APPENDS_PER_STEP)):
            size = memory.runs * room * dtype.itemsize
            check_fits("The method's memory", size, "give the world a time_limit")
            memory.resize(name, room)
        return cls(memory.arrays[name], used, clock)

    def size(self) -> int:
        return self.used.size

    def at(self, index: int) -> Record:
        if u64(index) >= u64(self.used.size):
            raise IndexError("A rule read past the end of a tape.")
        return self.entries[u64(index)]

    def append(self) -> Record:
        """A new last entry, for the caller to fill in."""
        index = self.used.size
        if index + APPENDS_PER_STEP >= len(self.entries):
            self.clock.until = 0
            if index >= len(self.entries):
                raise IndexError("A rule may add at most 64 entries to a tape in one step.")
        self.used.size = index + 1
        return self.entries[u64(index)]

    def drop_first(self) -> None:
        self.keep(self.used.size - 1)
        for index in range(u64(self.used.size)):
            self.entries[index] = self.entries[index + u64(1)]

    def keep(self, count: int) -> None:
        """Drop all but the first `count` entries."""
        if 0 <= count < self.used.size:
            self.used.size = count


def trim_tapes(memory: Memory) -> None:
    """Give back the room that the tapes in `memory` do not use."""
    for name in [name for name in memory.arrays if name.endswith(_ENTRIES)]:
        used = memory.arrays[name.removesuffix(_ENTRIES) + _USED]
        memory.resize(name, int(used["size"].max(initial=0)))


def has_tapes(memory: Memory) -> bool:
    return any(name.endswith(_ENTRIES) for name in memory.arrays)
