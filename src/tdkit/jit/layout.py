"""How a tree of parts is written as machine words, and read back by compiled code.

- A writable array belongs to the runs: its first axis is the run, and compiled code sees one slice.
- If that slice is a single record, it is copied to the stack, so its fields can live in registers.
- A read-only array is shared by all runs.
- Numbers are read at run time, so changing one compiles nothing.
- Booleans, `Fixed` numbers and short rows' lengths are compiled in, so branches and loops vanish.
"""

import builtins
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from tdkit.jit.intrinsics import WORD, Emitter
from tdkit.jit.parts import part_type

SHORT_ROW = 8


@dataclass
class Reader(Emitter):
    """Emits the instructions that fetch one run's parts."""

    words: ir.Value
    run: ir.Value
    records: dict[int, ir.Value] = field(default_factory=dict)
    kept: set[int] = field(default_factory=set)

    def word(self, at: int, kind: ir.Type = WORD) -> ir.Value:
        address = self.builder.gep(self.words, [WORD(at)])
        return self.builder.load(self.builder.bitcast(address, kind.as_pointer()))

    def pointer(self, at: int, pointer_type: ir.Type) -> ir.Value:
        offset = self.builder.mul(self.run, self.word(at + 1))
        return self.builder.inttoptr(self.builder.add(self.word(at), offset), pointer_type)

    def fetch(self, at: int, dtype: np.dtype, copy: ir.Value) -> None:
        """Copy a record to the stack."""
        cgutils.raw_memcpy(self.builder, copy, self.pointer(at, copy.type), WORD(1), dtype.itemsize)

    def keep(self, at: int, dtype: np.dtype, copy: ir.Value) -> None:
        """Copy it back."""
        cgutils.raw_memcpy(self.builder, self.pointer(at, copy.type), copy, WORD(1), dtype.itemsize)


def words_in(size: int) -> int:
    return -(-size // 8)


class Fixed(int):
    """A whole number that is compiled in."""


@dataclass(frozen=True)
class Constant:
    value: int
    is_bool: bool

    def type(self) -> types.Type:
        return types.boolean if self.is_bool else types.int64

    def load(self, reader: Reader) -> ir.Value:
        return ir.IntType(1 if self.is_bool else 64)(self.value)


class Known(types.Dummy):
    """A value that is there only while compiling. Its `name` must say all that matters of it."""

    def __init__(self, value: Any, name: str | None = None) -> None:
        self.value = value
        super().__init__(f"Known({name or value})")

    def type(self) -> types.Type:
        return self

    def load(self, reader: Reader) -> ir.Value:
        return reader.context.get_dummy_value()


register_model(Known)(models.OpaqueModel)


@dataclass(frozen=True)
class Text:
    value: str

    def type(self) -> types.Type:
        return types.unicode_type

    def load(self, reader: Reader) -> ir.Value:
        return reader.context.get_constant_generic(reader.builder, self.type(), self.value)


@dataclass(frozen=True)
class Number:
    at: int
    dtype: type[np.generic]

    def type(self) -> types.Type:
        return numba.from_dtype(self.dtype)

    def load(self, reader: Reader) -> ir.Value:
        return reader.word(self.at, ir.DoubleType() if self.dtype is np.float64 else WORD)


@dataclass(frozen=True)
class Block:
    at: int
    dtype: np.dtype
    shape: tuple[int | None, ...]  # None where the length is read at run time
    shared: bool

    def type(self) -> types.Type:
        return types.Array(numba.from_dtype(self.dtype), len(self.shape), "C", readonly=self.shared)

    def load(self, reader: Reader) -> ir.Value:
        context, builder = reader.context, reader.builder
        shape = [
            reader.word(self.at + 2 + axis) if length is None else WORD(length)
            for axis, length in enumerate(self.shape)
        ]
        strides = [WORD(self.dtype.itemsize)]
        for length in shape[:0:-1]:
            strides.insert(0, builder.mul(strides[0], length))
        array = context.make_array(self.type())(context, builder)
        data = reader.pointer(self.at, array.data.type)
        context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
        )
        return array._getvalue()


@dataclass(frozen=True)
class Registers:
    at: int
    dtype: np.dtype

    def type(self) -> types.Type:
        return numba.from_dtype(self.dtype)

    def load(self, reader: Reader) -> ir.Value:
        builder, size = reader.builder, self.dtype.itemsize
        if self.at not in reader.records:  # parts that share a record share its copy
            reader.records[self.at] = cgutils.alloca_once(builder, WORD, words_in(size))
            reader.fetch(self.at, self.dtype, reader.records[self.at])
        return builder.bitcast(reader.records[self.at], reader.context.get_value_type(self.type()))

    def store(self, reader: Reader, copy: ir.Value) -> None:
        if self.at not in reader.kept:
            reader.kept.add(self.at)
            reader.keep(self.at, self.dtype, reader.builder.bitcast(copy, WORD.as_pointer()))


@dataclass(frozen=True)
class Part:
    cls: builtins.type
    members: tuple["Layout", ...]

    def type(self) -> types.Type:
        return self._type

    @cached_property
    def _type(self) -> types.Type:
        members = [member.type() for member in self.members]
        return types.Tuple(members) if self.cls is tuple else part_type(self.cls, members)

    def load(self, reader: Reader) -> ir.Value:
        members = [member.load(reader) for member in self.members]
        return reader.context.make_tuple(reader.builder, self.type(), members)

    def store(self, reader: Reader, value: ir.Value) -> None:
        for index, member in enumerate(self.members):
            if isinstance(member, Part | Registers):
                member.store(reader, reader.builder.extract_value(value, index))

    def classes(self) -> list[builtins.type]:
        inner = [cls for part in self.members if isinstance(part, Part) for cls in part.classes()]
        return [self.cls, *inner]


Layout = Constant | Known | Text | Number | Block | Registers | Part


def is_number(value: object) -> bool:
    """Whether it is one that a word can hold."""
    if isinstance(value, int):
        return -(2**63) <= value < 2**64
    return isinstance(value, float | np.integer | np.floating | np.bool_)


def lay_out(value: Any, words: list[int], done: dict[int, Layout]) -> Layout:
    """Append `value` to `words` and say how to read it back."""
    if isinstance(value, bool | np.bool_ | Fixed):
        return Constant(int(value), not isinstance(value, Fixed))
    if isinstance(value, Known):
        return value
    if isinstance(value, str):
        return Text(value)
    if isinstance(value, float | int | np.number):
        is_float = isinstance(value, float | np.floating)
        is_unsigned = isinstance(value, np.uint64) or value >= 2**63
        number = np.float64(value) if is_float else (np.uint64 if is_unsigned else np.int64)(value)
        words.append(int(number.view(np.int64)))
        return Number(len(words) - 1, type(number))
    if id(value) not in done:
        if isinstance(value, np.ndarray):
            done[id(value)] = _lay_out_array(value, words)
        else:
            done[id(value)] = Part(type(value), tuple(lay_out(v, words, done) for v in value))
    return done[id(value)]


def _lay_out_array(array: np.ndarray, words: list[int]) -> Layout:
    at, shared = len(words), not array.flags.writeable
    shape = array.shape if shared else array.shape[1:]
    if not (array if shared else array[:1]).flags.c_contiguous:
        raise TypeError("Compiled code needs contiguous arrays.")
    words += [array.ctypes.data, 0 if shared else array.strides[0], *shape]
    if not shape:
        words += [0] * words_in(array.itemsize)  # for the record itself, in a lane
        return Registers(at, array.dtype)
    rows = (length if length <= SHORT_ROW else None for length in shape[1:])
    return Block(at, array.dtype, (None, *rows), shared)
