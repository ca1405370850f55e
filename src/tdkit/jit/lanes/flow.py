"""The order in which widened code visits the blocks of a function."""

from collections.abc import Iterator
from typing import TypeAlias

from llvmlite.binding import ValueRef

Block: TypeAlias = ValueRef


class CannotWiden(Exception):
    """The code does something that has no form for many lanes, such as printing."""


class Flow:
    """Every block comes after those that lead to it, and the blocks of a loop stay together."""

    def __init__(self, function: ValueRef, failing: set[Block]) -> None:
        """The `failing` blocks are left out, since no lane goes on once any has reached one."""
        self.failing = failing
        # An operand that names a block cannot list its instructions, but this twin of it can.
        self._blocks = {block: block for block in function.blocks}
        self.entry = next(iter(self._blocks))
        forwards = list(self._finished(self.entry, set()))[::-1]
        rank = {block: index for index, block in enumerate(forwards)}
        self._sources: dict[Block, list[Block]] = {block: [] for block in forwards}
        for block in forwards:
            for target in self._onwards(block):
                self._sources[target].append(block)
        latches = {b: [s for s in self._sources[b] if rank[s] >= rank[b]] for b in forwards}
        self._loops = {head: self._body(head, last) for head, last in latches.items() if last}

        def place(block: Block) -> list[int]:
            heads = [head for head, body in self._loops.items() if block in body]
            return [rank[each] for each in (*heads, block)]

        self.order = sorted(forwards, key=place)
        self.unavoidable = set(self._unavoidable())

    def targets(self, block: Block) -> list[Block]:
        """Where its branch leads: first if the condition is false, and then if it is true."""
        *_, last = block.instructions
        return [self._blocks[each] for each in last.operands if each in self._blocks]

    def loops_ending(self, block: Block) -> list[Block]:
        """The first blocks of the loops whose last this is, the innermost first."""
        loops = reversed(self._loops.items())
        return [head for head, body in loops if max(body, key=self.order.index) == block]

    def _unavoidable(self) -> Iterator[Block]:
        """Those that every lane passes through just once, since no branch leads past them."""
        furthest = 0
        for index, block in enumerate(self.order):
            if furthest <= index and not any(block in body for body in self._loops.values()):
                yield block
            onwards = list(map(self.order.index, self._onwards(block)))
            furthest = max(furthest, *onwards or [len(self.order)])

    def _onwards(self, block: Block) -> list[Block]:
        return [target for target in self.targets(block) if target not in self.failing]

    def _finished(self, block: Block, seen: set[Block]) -> Iterator[Block]:
        seen.add(block)
        for target in self._onwards(block):
            if target not in seen:
                yield from self._finished(target, seen)
        yield block

    def _body(self, head: Block, latches: list[Block]) -> set[Block]:
        body, todo = {head}, list(latches)
        while todo:
            if (block := todo.pop()) == self.entry:
                raise CannotWiden("a loop with two ways in")
            if block not in body:
                body.add(block)
                todo += self._sources[block]
        return body
