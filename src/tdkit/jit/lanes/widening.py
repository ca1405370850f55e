"""From a function of one lane to the same function of a group of them.

The function returns 0 or 1, and the widened one returns such a bit for each lane.
"""

from collections import defaultdict

from llvmlite.binding import ValueRef

from tdkit.jit.lanes import access, operations
from tdkit.jit.lanes.access import Pointers
from tdkit.jit.lanes.code import FAIL, GET, REACH, SET, WORD_BYTES, Code
from tdkit.jit.lanes.flow import Block, CannotWiden, Flow
from tdkit.jit.lanes.listing import Listing, Value, element
from tdkit.jit.lanes.operations import BYTES, literal

_FRAME, _ERROR = Value("ptr", "%frame"), Value("ptr", "%error")


def widened(function: ValueRef, name: str, width: int) -> str:
    """The text of the new function, to go in the same module. It must be in loop-closed form."""
    return _Widening(function, width).text(name)


class _Widening:
    def __init__(self, function: ValueRef, width: int) -> None:
        self._out = out = Listing(width)
        self._code = Code(function)
        self._flow = Flow(function, self._code.failing())
        self._waiting = {b: out.variable(out.masks, out.nobody.name) for b in self._code.blocks}
        self._labels: dict[Block, str] = defaultdict(out.name)
        self._variables: dict[tuple[ValueRef, bool], Value] = {}
        self._result = out.variable(out.words, "zeroinitializer")
        self._spare = out.variable(f"[{2 * REACH} x i8]")
        self._done: set[ValueRef] = set()

    def text(self, name: str) -> str:
        out = self._out
        for block in self._flow.order:
            self._block(block)
            for head in self._flow.loops_ending(block):
                again = out.get(self._waiting[head])
                out.branch_if_any(again, self._labels[head], on := out.name())
                out.label(on)
        out.do(f"ret {out.bits(out.cast('trunc', out.get(self._result), out.masks))}")
        return out.function(f"i64 @{name}(ptr noalias {_FRAME.name}, ptr noalias {_ERROR.name})")

    # Control flow: a branch adds lanes to those that wait at its target.

    def _block(self, block: Block) -> None:
        out, (*body, last), after = self._out, self._code.blocks[block], self._out.name()
        out.go_on_at(self._labels[block])
        is_everyones = block in self._flow.unavoidable
        self._mask = out.everybody if is_everyones else out.get(self._waiting[block])
        out.set(self._waiting[block], out.nobody)
        # Going through a cheap block for nobody costs less than guessing whether to.
        if not is_everyones and any(map(self._code.is_costly, body)):
            out.branch_if_any(self._mask, start := out.name(), after)
            out.label(start)
        for index, instruction in enumerate(body):
            if not (instruction in self._done or self._code.is_free(instruction)):
                self._instruction(instruction, body[index + 1 :])
        self._set_words(
            [self._code.operands[e] for e in body if self._code.callee(e).startswith(SET)]
        )
        self._leave(block, last)
        out.go_on_at(after)

    def _leave(self, block: Block, last: ValueRef) -> None:
        out, masks, operands = self._out, [self._mask], self._code.operands[last]
        if last.opcode == "ret":
            self._merge(self._result, self._mask, self._value(operands[0]))
        elif last.opcode not in ("br", "unreachable"):
            raise CannotWiden(last.opcode)
        if len(targets := self._flow.targets(block)) == 2:
            condition = self._value(operands[0])
            opposite = out.binary("xor", condition, out.everybody)
            # Not `and`, since an idle lane's condition may be poison.
            masks = [out.select(self._mask, each, out.nobody) for each in (opposite, condition)]
        for target, going in zip(targets, masks, strict=False):
            out.set(self._waiting[target], out.binary("or", out.get(self._waiting[target]), going))
            for phi in (each for each in self._code.blocks[target] if each.opcode == "phi"):
                source = self._code.operands[phi][list(phi.incoming_blocks).index(block)]
                self._merge(self._variable(phi, is_arriving=True), going, self._value(source))
            if target in self._flow.failing:
                self._fail(target, going)

    def _merge(self, variable: Value, mask: Value, value: Value) -> None:
        if value.type.startswith("{"):
            raise CannotWiden("a choice between records")
        self._out.set(variable, self._out.select(mask, value, self._out.get(variable)))

    def _fail(self, block: Block, mask: Value) -> None:
        """At once, before those lanes can do what the test was there to prevent."""
        out, after = self._out, self._out.name()
        out.branch_if_any(mask, start := out.name(), after)
        out.label(start)
        self._mask = mask
        for instruction in self._code.blocks[block]:
            if self._code.callee(instruction) == FAIL:
                break
            if not self._code.is_free(instruction):
                self._instruction(instruction, [])
        errors = self._value(self._code.operands[instruction][1])
        errors = out.select(mask, errors, out.constant("i64", 0))
        out.store(out.intrinsic("i64", f"vector.reduce.umax.v{out.width}i64", [errors]), _ERROR)
        out.do("ret i64 0")
        out.label(after)

    # Values.

    def _variable(self, instruction: ValueRef, is_arriving: bool = False) -> Value:
        if (key := (instruction, is_arriving)) not in self._variables:
            self._variables[key] = self._out.variable(self._out.vector(str(instruction.type)))
        return self._variables[key]

    def _define(self, instruction: ValueRef, value: Value) -> None:
        self._done.add(instruction)
        self._out.set(self._variable(instruction), value)

    def _value(self, operand: ValueRef) -> Value:
        out = self._out
        if (source := self._code.instructions.get(operand)) is None:
            if not operand.is_constant:
                raise CannotWiden("the frame's own address")
            return out.constant(*literal(operand))
        if self._code.callee(source).startswith(GET):  # read where it is needed, and never carried
            return out.load(
                out.vector(str(source.type)), self._word(self._code.operands[source][1])
            )
        return out.get(self._variable(source))

    def _computed(self, instruction: ValueRef) -> Value:
        values = map(self._value, self._code.operands[instruction])
        return operations.computed(self._out, self._mask, instruction, *values)

    def _instruction(self, instruction: ValueRef, later: list[ValueRef]) -> None:
        opcode, operands = instruction.opcode, self._code.operands[instruction]
        if opcode == "load":
            self._load(instruction, later)
        elif opcode == "store":
            _stored(operands[0])
            access.store(self._out, self._value(operands[0]), self._pointers(operands[1]))
        elif opcode == "phi":
            self._define(instruction, self._out.get(self._variable(instruction, is_arriving=True)))
        elif self._code.callee(instruction).startswith("llvm.prefetch"):
            access.prefetch(self._out, self._pointers(operands[0]))
        elif opcode == "call":
            values = list(map(self._value, operands[:-1]))
            self._define(instruction, operations.called(self._out, instruction, values))
        else:
            self._define(instruction, self._computed(instruction))

    # The frame.

    def _word(self, row: ValueRef) -> Value:
        return self._out.offset(_FRAME, row.get_constant_value() * self._out.width * WORD_BYTES)

    def _set_words(self, calls: list[list[ValueRef]]) -> None:
        out, values = self._out, [self._value(value) for _, _, value, _ in calls]
        for (_, row, _, _), value in zip(calls, values, strict=True):
            word = self._word(row)
            # Volatile, or LLVM would make a masked store of it, which some processors do slowly.
            merged = out.select(self._mask, value, out.load(value.type, word))
            out.do(f"store volatile {merged}, {word}")

    # Memory.

    def _pointers(self, pointer: ValueRef) -> Pointers:
        out, (base, offset) = self._out, self._code.split(pointer)
        spare = out.cast("ptrtoint", Value("ptr", self._spare.name), "i64")
        if self._code.is_seated(base):
            bits, bases = out.bits(self._mask), []
            for lane in range(out.width):
                is_busy = out.cast("trunc", out.binary("lshr", bits, Value("i64", str(lane))), "i1")
                bases.append(out.select(is_busy, self._in_lane(base, lane), spare))
        else:
            spares = out.gathered([spare] * out.width)
            bases = out.scalars(out.select(self._mask, self._value(base), spares))
        return [out.offset(out.cast("inttoptr", each, "ptr"), offset) for each in bases]

    def _in_lane(self, value: ValueRef, lane: int) -> Value:
        """Outside the vectors, where a load need not queue behind their work for its address."""
        out = self._out
        if (source := self._code.instructions.get(value)) is None:
            return literal(value)
        if source.opcode == "call":
            row = self._word(self._code.operands[source][1])
            return out.load("i64", out.offset(row, lane * WORD_BYTES))
        first, *rest = (self._in_lane(each, lane) for each in self._code.operands[source])
        if source.opcode == "getelementptr":
            return operations.stepped(out, source, first, *rest)
        return out.binary(source.opcode, first, *rest) if rest else first

    def _load(self, load: ValueRef, later: list[ValueRef]) -> None:
        out, scalar, [pointer] = self._out, _stored(load), self._code.operands[load]
        if counting := self._code.counting(load, later):
            access.add(out, literal(self._code.operands[counting[0]][1]), self._pointers(pointer))
            self._done.update(counting)
        elif pair := self._code.pair(load, [each for each in later if each not in self._done]):
            words = access.load_pair(out, self._pointers(self._code.operands[pair[0]][0]))
            for each, word in zip(pair, words, strict=True):
                self._define(each, out.cast("bitcast", word, out.vector(str(each.type))))
        else:
            self._define(load, access.load(out, scalar, self._pointers(pointer)))


def _stored(value: ValueRef) -> str:
    """Its type in a lane, if memory can hold it."""
    if (scalar := str(value.type)) not in BYTES:
        raise CannotWiden(f"memory that holds {scalar}")
    return element(scalar)
