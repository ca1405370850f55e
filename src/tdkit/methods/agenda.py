"""A priority queue of numbered items, whose priorities can be raised while they wait."""

from typing import NamedTuple

import numpy as np

from tdkit.jit import Tape
from tdkit.methods.allocator import RuleAllocator

ITEM_FIELDS = {"urgency": float, "place": np.int64}  # its place in the heap, from 1; or 0


class Agenda(NamedTuple):
    """A binary heap over records that have the `ITEM_FIELDS`."""

    items: Tape
    heap: Tape

    @classmethod
    def create(cls, allocator: RuleAllocator, items: Tape) -> "Agenda":
        """Its heap has room for all the items, so it never has to stop the clock."""
        memory, name = allocator.rows.memory, f"{allocator.name}.heap"
        used = memory.record(f"{name}.used", size=np.int64)
        room = items.entries.shape[1:]
        entries = memory.elastic(f"{name}.entries", room, np.int64, f"{name}.used")
        return cls(items, Tape(entries, used, allocator.clock, 0))

    def is_empty(self) -> bool:
        return self.heap.size() == 0

    def push(self, number: int) -> None:
        """After an item's urgency has risen, whether or not it is waiting already."""
        item = self.items.at(number)
        if not item.place:
            self.heap.append()
            item.place = self.heap.size()
        place = item.place
        while place > 1 and self._urgency(place // 2) < item.urgency:
            self._put(place, self.heap.at(place // 2 - 1))
            place //= 2
        self._put(place, number)

    def pop(self) -> int:
        """The most urgent item, whose urgency becomes 0."""
        size = self.heap.size() - 1
        first, last, place = self.heap.at(0), self.heap.at(size), 1
        while 2 * place <= size:
            child = 2 * place
            child += child < size and self._urgency(child + 1) > self._urgency(child)
            if self._urgency(child) <= self.items.at(last).urgency:
                break
            self._put(place, self.heap.at(child - 1))
            place = child
        self._put(place, last)
        self.heap.keep(size)
        item = self.items.at(first)
        item.urgency, item.place = 0.0, 0
        return first

    def _urgency(self, place: int) -> float:
        return self.items.at(self.heap.at(place - 1)).urgency

    def _put(self, place: int, number: int) -> None:
        self.heap.at(place - 1)  # which checks the place
        self.heap.entries[place - 1] = number
        self.items.at(number).place = place
