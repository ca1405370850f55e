"""Turning a typed function into fewer instructions than Numba would write.

Numba copies most variables to the stack, and overwrites them with zeros after their last use. A
part has hundreds of words, and LLVM is slow to undo all that.
"""

from collections import Counter

from numba.core import ir, lowering, typed_passes
from numba.core.compiler_machinery import register_pass


class LeanLower(lowering.Lower):
    def init(self) -> None:
        super().init()
        self._plain: set[str] = set()
        if self.func_ir.func_id.is_generator:  # which keeps its variables between calls
            return
        typemap = self.fndesc.typemap
        counted = set(filter(self._is_counted, set(typemap.values())))
        self._plain = {name for name, kind in typemap.items() if kind not in counted}
        first, *later = (_assigned_in(self.blocks[label]) for label in sorted(self.blocks))
        once = {name for name, times in Counter(first).items() if times == 1}.difference(*later)
        self._singly_assigned_vars |= once & self._plain  # these never go on the stack

    def delvar(self, name: str) -> None:
        if name not in self._plain:
            super().delvar(name)

    def _is_counted(self, kind: object) -> bool:
        """Whether a value of this type holds a reference that must be given up."""
        return self.context.enable_nrt and (
            self.context.data_model_manager[kind].contains_nrt_meminfo()
        )


def _assigned_in(block: ir.Block) -> list[str]:
    return [each.target.name for each in block.find_insts(ir.Assign)]


@register_pass(mutates_CFG=True, analysis_only=False)
class LeanLowering(typed_passes.NativeLowering):
    _name = "tdkit_lean_lowering"
    lowering_class = LeanLower
