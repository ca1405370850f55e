"""Where the runs in the lanes keep their numbers.

A frame has a row for each word of a bundle, and a column for each lane, in groups as wide as a
vector. A run is seated by copying its numbers, addresses and records to a column, so the lanes need
not come from the same bundle.
"""

import functools
from dataclasses import dataclass

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from tdkit.jit.bundle import Bundle, layout_of
from tdkit.jit.compiler import inline
from tdkit.jit.intrinsics import WORD, Emitter, Typed, emitted
from tdkit.jit.layout import Reader, words_in
from tdkit.jit.memory import aligned_zeros, record_dtype


@functools.cache
def native_width() -> int:
    """How many words one of this processor's vectors holds."""
    *_, features = cpu_target.target_context.codegen().magic_tuple()
    return 8 if "+avx512dq" in features else 4 if "+avx2" in features else 2


def new_frame(bundle: Bundle, lanes: int, width: int) -> np.ndarray:
    """For at most 64 lanes. The width is part of its type, so that kernels are compiled for it."""
    row = record_dtype(words=f"({width},)i8")
    return aligned_zeros((-(-lanes // width), len(bundle.words)), row)


def width_of(frame: types.Array) -> int:
    return frame.dtype.size // 8


def column_of(emit: Emitter, frame: Typed, lane: ir.Value) -> ir.Value:
    """The address of a lane's first word."""
    builder, width = emit.builder, WORD(width_of(frame.type))
    array = emit.context.make_array(frame.type)(emit.context, builder, frame.value)
    at = [builder.udiv(lane, width), WORD(0)]
    group = cgutils.get_item_pointer(emit.context, builder, frame.type, array, at)
    return builder.gep(builder.bitcast(group, WORD.as_pointer()), [builder.urem(lane, width)])


@dataclass
class LaneReader(Reader):
    """`words` is the top of a column."""

    width: int = 1

    @classmethod
    def of(cls, emit: Emitter, frame: Typed, lane: Typed) -> "LaneReader":
        column = column_of(emit, frame, lane.value)
        return cls(emit.context, emit.builder, column, None, width=width_of(frame.type))

    def word(self, at: int, kind: ir.Type = WORD) -> ir.Value:
        return super().word(at * self.width, kind)

    def set(self, at: int, word: ir.Value) -> None:
        address = self.builder.gep(self.words, [WORD(at * self.width)])
        self.builder.store(word, self.builder.bitcast(address, word.type.as_pointer()))

    def pointer(self, at: int, pointer_type: ir.Type) -> ir.Value:
        return self.builder.inttoptr(self.word(at), pointer_type)

    def fetch(self, at: int, dtype: np.dtype, copy: ir.Value) -> None:
        for row, place in self._places(at, dtype, copy):
            self.builder.store(self.word(row, place.type.pointee), place)

    def keep(self, at: int, dtype: np.dtype, copy: ir.Value) -> None:
        for row, place in self._places(at, dtype, copy):
            self.set(row, self.builder.load(place))

    def _places(self, at: int, dtype: np.dtype, copy: ir.Value) -> list[tuple[int, ir.Value]]:
        """The row of each word of a record, and its address in the copy."""
        floats = {
            offset for kind, offset, *_ in (dtype.fields or {}).values() if kind.str[1:] == "f8"
        }
        places = []
        for index in range(words_in(dtype.itemsize)):
            kind = ir.DoubleType() if 8 * index in floats else WORD
            address = self.builder.gep(copy, [WORD(index)])
            places.append((at + 2 + index, self.builder.bitcast(address, kind.as_pointer())))
        return places


class _Seating(Reader):
    """Writes to a lane whatever it reads of a run."""

    lane: LaneReader

    def word(self, at: int, kind: ir.Type = WORD) -> ir.Value:
        self.lane.set(at, word := super().word(at, kind))
        return word

    def pointer(self, at: int, pointer_type: ir.Type) -> ir.Value:
        pointer = super().pointer(at, pointer_type)
        self.lane.set(at, self.builder.ptrtoint(pointer, WORD))
        return pointer

    def fetch(self, at: int, dtype: np.dtype, copy: ir.Value) -> None:
        super().fetch(at, dtype, copy)
        self.lane.keep(at, dtype, copy)


class _Unseating(LaneReader):
    """Writes each record that it reads of a lane back to its run."""

    def fetch(self, at: int, dtype: np.dtype, copy: ir.Value) -> None:
        super().fetch(at, dtype, copy)
        Reader.keep(self, at, dtype, copy)


@emitted(lambda like, address: like(like, types.int64))
def bundle_at(emit: Emitter, like: Typed, address: Typed) -> ir.Value:
    """The bundle whose words are there, which must be of the type of `like`."""
    return emit.builder.inttoptr(address.value, WORD.as_pointer())


@emitted(lambda bundle, run, frame, lane: types.none(bundle, types.int64, frame, types.int64))
def seat(emit: Emitter, bundle: Typed, run: Typed, frame: Typed, lane: Typed) -> None:
    """Put a run in a lane."""
    reader = _Seating(emit.context, emit.builder, bundle.value, run.value)
    reader.lane = LaneReader.of(emit, frame, lane)
    layout_of(bundle.type).load(reader)


@emitted(lambda like, frame, lane: types.none(like, frame, types.int64))
def unseat(emit: Emitter, like: Typed, frame: Typed, lane: Typed) -> None:
    """Write a lane's records back to its run."""
    layout_of(like.type).load(_Unseating.of(emit, frame, lane))


@inline
def move_lane(frame: np.ndarray, source: int, target: int) -> None:
    width = len(frame[0, 0].words)
    for row in range(frame.shape[1]):
        word = frame[source // width, row].words[source % width]
        frame[target // width, row].words[target % width] = word
