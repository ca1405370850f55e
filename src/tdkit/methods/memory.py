"""Declaring what a rule remembers. Each run gets its own, and it is saved with the result."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tdkit.jit import Memory, Record, Tape

STATE = np.uint64  # the type of a state's handle


class Room(NamedTuple):
    """Where a rule's memory is made, and the shape of the table that it learns."""

    memory: Memory
    name: str
    clock: Record
    shape: tuple[int, int]
    settings: dict[str, Any]


def remembered(create: Callable[[Room], Any]) -> Any:
    return dataclasses.field(
        default=None, init=False, repr=False, compare=False, metadata={"create": create}
    )


def tape(**fields: DTypeLike) -> Any:
    """A growing list of records with these fields."""
    return remembered(lambda room: Tape.create(room.memory, room.name, room.clock, **fields))


def table(dtype: DTypeLike = float) -> Any:
    """An array of zeros, indexed by state and action."""
    return remembered(lambda room: room.memory.array(room.name, room.shape, dtype))


def scalars(**fields: DTypeLike) -> Any:
    """A record of numbers that start at zero."""
    return remembered(lambda room: room.memory.record(room.name, None, **fields))
