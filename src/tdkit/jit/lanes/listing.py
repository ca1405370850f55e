"""Vector instructions, written out as LLVM's text."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from tdkit.jit.lanes.flow import CannotWiden

_NUMBER = re.compile(r"i(1|8|16|32|64)|float|double")


class Value(NamedTuple):
    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def element(scalar: str) -> str:
    """What stands for this type in a lane. An address is a number there."""
    if scalar != "ptr" and not _NUMBER.fullmatch(scalar):
        raise CannotWiden(f"a value of type {scalar}")
    return "i64" if scalar == "ptr" else scalar


class Listing:
    """The body of a function, each of whose values has `width` lanes."""

    def __init__(self, width: int) -> None:
        self.width, self.lines, self.declarations = width, list[str](), set[str]()
        self.words, self.masks = self.vector("i64"), self.vector("i1")
        self.nobody, self.everybody = self.constant("i1", "false"), self.constant("i1", "true")
        self._numbers, self._variables = itertools.count(), list[str]()

    def vector(self, scalar: str) -> str:
        """The type with a `scalar` in each lane, or a record of such."""
        if scalar.startswith("{"):
            return "{" + ", ".join(map(self.vector, scalar.strip("{ }").split(", "))) + "}"
        return f"<{self.width} x {element(scalar)}>"

    def constant(self, scalar: str, value: object) -> Value:
        return Value(self.vector(scalar), f"splat ({scalar} {value})")

    def function(self, signature: str) -> str:
        body = [*self._variables, *self.lines]
        return "\n".join([*sorted(self.declarations), f"define {signature} {{", *body, "}"])

    def variable(self, kind: str, first: str = "poison") -> Value:
        """A place to `set` and `get`, which LLVM keeps in a register."""
        name = self.name()
        self._variables += [f"{name} = alloca {kind}", f"store {kind} {first}, ptr {name}"]
        return Value(kind, name)

    def get(self, variable: Value) -> Value:
        return self.load(variable.type, Value("ptr", variable.name))

    def set(self, variable: Value, value: Value) -> None:
        self.store(value, Value("ptr", variable.name))

    def name(self) -> str:
        return f"%v{next(self._numbers)}"

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def put(self, kind: str, instruction: str) -> Value:
        value = Value(kind, self.name())
        self.do(f"{value.name} = {instruction}")
        return value

    def label(self, name: str) -> None:
        self.do(f"{name[1:]}:")

    def go_on_at(self, label: str) -> None:
        self.do(f"br label {label}")
        self.label(label)

    def branch_if_any(self, mask: Value, yes: str, no: str) -> None:
        is_any = self.put("i1", f"icmp ne {self.bits(mask)}, 0")
        self.do(f"br {is_any}, label {yes}, label {no}")

    def bits(self, mask: Value) -> Value:
        """A word with a bit for each lane."""
        return self.cast("zext", self.cast("bitcast", mask, f"i{self.width}"), "i64")

    def call(self, returns: str, function: str, arguments: Sequence[Value]) -> Value:
        return self.put(returns, f"call {returns} @{function}({', '.join(map(str, arguments))})")

    def intrinsic(self, returns: str, name: str, arguments: Sequence[Value]) -> Value:
        """Call one of LLVM's own functions."""
        kinds = ", ".join(each.type for each in arguments)
        self.declarations.add(f"declare {returns} @llvm.{name}({kinds})")
        return self.call(returns, f"llvm.{name}", arguments)

    def binary(self, operation: str, left: Value, right: Value) -> Value:
        return self.put(left.type, f"{operation} {left}, {right.name}")

    def cast(self, operation: str, value: Value, kind: str) -> Value:
        return self.put(kind, f"{operation} {value} to {kind}")

    def select(self, mask: Value, yes: Value, no: Value) -> Value:
        return self.put(yes.type, f"select {mask}, {yes}, {no}")

    def load(self, kind: str, pointer: Value) -> Value:
        return self.put(kind, f"load {kind}, {pointer}, align 1")

    def store(self, value: Value, pointer: Value) -> None:
        self.do(f"store {value}, {pointer}, align 1")

    def offset(self, pointer: Value, distance: object) -> Value:
        """So many bytes further on."""
        return self.put("ptr", f"getelementptr i8, {pointer}, i64 {distance}")

    def scalars(self, lanes: Value) -> list[Value]:
        """What each lane holds."""
        kind = lanes.type.partition(" x ")[2][:-1]
        return [self.put(kind, f"extractelement {lanes}, i32 {lane}") for lane in range(self.width)]

    def gathered(self, scalars: Sequence[Value]) -> Value:
        """The vector with one of these in each lane."""
        lanes = Value(self.vector(scalars[0].type), "poison")
        for lane, scalar in enumerate(scalars):
            lanes = self.put(lanes.type, f"insertelement {lanes}, {scalar}, i32 {lane}")
        return lanes

    def shuffled(self, left: Value, right: Value, picks: Sequence[int]) -> Value:
        """These elements of two vectors that are laid end to end."""
        order = ", ".join(f"i32 {pick}" for pick in picks)
        kind = f"<{len(picks)} x {left.type.partition(' x ')[2]}"
        return self.put(kind, f"shufflevector {left}, {right}, <{len(picks)} x i32> <{order}>")
