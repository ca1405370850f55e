"""A function of one lane, as LLVM has compiled it, and the patterns in it that lanes can use.

It takes the top of its lane's column of the frame, and a place for an error. It reads the frame
with `GET`, writes it with `SET` just before it returns, and raises an error with `FAIL`.
"""

import itertools
from collections import Counter

from llvmlite.binding import ValueKind, ValueRef

from tdkit.jit.lanes import operations
from tdkit.jit.lanes.flow import Block
from tdkit.jit.lanes.operations import BYTES

GET, SET, FAIL = "lane.get", "lane.set", "lane.fail"
WORD_BYTES = 8
REACH = 128  # the most bytes past a base that an offset may be

_HINTS = "llvm.assume", "llvm.lifetime", "llvm.experimental.noalias"
_ADDRESSING = {"inttoptr", "getelementptr", "add", "sub", "mul", "shl"}


class Code:
    def __init__(self, function: ValueRef) -> None:
        self.blocks = {block: list(block.instructions) for block in function.blocks}
        every = list(itertools.chain(*self.blocks.values()))
        self.instructions = {each: each for each in every}  # as for the blocks of a `Flow`
        self.operands = {each: list(each.operands) for each in every}
        self._uses = Counter(operand for each in every for operand in self.operands[each])

    def failing(self) -> set[Block]:
        return {block for block, code in self.blocks.items() if FAIL in map(self.callee, code)}

    def idle_sets(self) -> list[ValueRef]:
        """Those that put a word of the frame back as it was."""
        calls = [(each, self.callee(each), found) for each, found in self.operands.items()]
        rows = {each: found[1] for each, callee, found in calls if callee.startswith(GET)}
        sets = ((each, found) for each, callee, found in calls if callee.startswith(SET))
        return [each for each, (_, row, value, _) in sets if rows.get(value) == row]

    def callee(self, instruction: ValueRef) -> str:
        return self.operands[instruction][-1].name if instruction.opcode == "call" else ""

    def is_free(self, instruction: ValueRef) -> bool:
        return self.callee(instruction).startswith((*_HINTS, GET, SET))

    def is_costly(self, instruction: ValueRef) -> bool:
        opcode, callee = instruction.opcode, self.callee(instruction)
        return operations.is_lane_by_lane(opcode, callee) and not self.is_free(instruction)

    def split(self, pointer: ValueRef) -> tuple[ValueRef, int]:
        """As another pointer and a constant number of bytes."""
        step = self.instructions.get(pointer)
        if step is not None and step.opcode == "getelementptr":
            base, index, *more = self.operands[step]
            if not more and index.value_kind is ValueKind.constant_int:
                offset = index.get_constant_value(signed_int=True) * operations.stride(step)
                if 0 <= offset <= REACH:
                    return base, offset
        return pointer, 0

    def is_seated(self, value: ValueRef) -> bool:
        """Whether a little arithmetic on words of the frame gives it."""
        if (source := self.instructions.get(value)) is None:
            return value.value_kind is ValueKind.constant_int
        if source.opcode in _ADDRESSING and str(source.type) in ("i64", "ptr"):
            return all(map(self.is_seated, self.operands[source]))
        return self.callee(source).startswith(GET)

    def counting(self, load: ValueRef, later: list[ValueRef]) -> list[ValueRef]:
        """The sum and the store, if all that this load is for is to add a constant in memory."""
        if [each.opcode for each in later[:2]] != ["add", "store"]:
            return []
        (total, store), [pointer] = later[:2], self.operands[load]
        (count, amount), is_kept = self.operands[total], self.operands[store] == [total, pointer]
        is_alone = self._uses[load] == self._uses[total] == 1 and count == load
        return [total, store] if is_kept and is_alone and amount.is_constant else []

    def pair(self, load: ValueRef, later: list[ValueRef]) -> list[ValueRef]:
        """The loads of two neighbouring words, among them this, with no store between."""
        base, offset = self.split(self.operands[load][0])
        words = {
            self.split(self.operands[each][0]): each
            for each in itertools.takewhile(lambda each: each.opcode != "store", [load, *later])
            if each.opcode == "load" and BYTES.get(str(each.type)) == WORD_BYTES
        }
        first = offset - offset % (2 * WORD_BYTES)
        pair = [words.get((base, at)) for at in (first, first + WORD_BYTES)]
        return pair if None not in pair and load in pair else []
