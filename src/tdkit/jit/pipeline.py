"""Numba pipelines that optimise a kernel once, whole.

Numba would turn each inlined function into machine code of its own, and take 1.5 to 1.9 times as
long. docs/compiler.md has the measurements behind each use of its private interfaces.
"""

import contextlib
import gc
from collections.abc import Callable, Iterator
from types import FunctionType

from llvmlite.binding import Linkage, ModuleRef, create_new_function_pass_manager
from numba.core import codegen, compiler, typed_passes, untyped_passes
from numba.core.compiler_machinery import PassManager

from tdkit.jit.allocation import inline_allocation
from tdkit.jit.faithful.idioms import Translate
from tdkit.jit.lowering import LeanLowering
from tdkit.signals import uninterrupted


class _Compiler(compiler.Compiler):
    def define_pipelines(self) -> list[PassManager]:
        [manager] = super().define_pipelines()
        ours = {
            untyped_passes.TranslateByteCode: Translate,
            typed_passes.NativeLowering: LeanLowering,
        }
        manager.passes = [
            (ours.get(each, each), about)
            for each, about in manager.passes
            if each is not typed_passes.AnnotateTypes  # which keeps a copy of the code for ever
        ]
        manager.finalize()
        return [manager]


class InlineCompiler(_Compiler):
    """Stops at LLVM's intermediate form, for a kernel to link in."""

    def compile_extra(self, function: FunctionType) -> compiler.CompileResult:
        self.state.library = Unoptimised(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class KernelCompiler(_Compiler):
    def compile_extra(self, function: FunctionType) -> compiler.CompileResult:
        self.state.library = _Whole(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        with _without_collecting():
            result = _with_stack_room(super().compile_extra, function)
        # Inlined code reaches Python objects through these. Without them, `print` hangs.
        for environment in result._find_referenced_environments():
            result.library.codegen.set_env(environment.env_name, environment)
        return result


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """Looking for garbage among the compiler's many objects would add 3 to 9% to its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _with_stack_room(
    build: Callable[[FunctionType], compiler.CompileResult], function: FunctionType
) -> compiler.CompileResult:
    """Python maps memory for its frames 16 kB at a time, and unmaps it as soon as they return.

    The compiler's deep calls would have it do so all the time. For a frame as large as this one,
    Python maps 1 MB, and later frames use the half that is left.
    """
    return build(function)


_with_stack_room.__code__ = _with_stack_room.__code__.replace(co_stacksize=2**16)


class _Library(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: ModuleRef) -> None:
        """Only tidies each. The rest of Numba's passes would be done again on the whole kernel."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes = create_new_function_pass_manager()
                passes.add_sroa_pass()
                passes.add_instruction_combine_pass()
                passes.add_simplify_cfg_pass()
                passes.run(function, self._codegen._pass_builder())


class _Whole(_Library):
    def finalize(self) -> None:
        with uninterrupted():  # LLVM calls back into Python here, as when it loads from the cache
            super().finalize()

    def _optimize_final_module(self) -> None:
        """Without Numba's first pass, which makes a large kernel take four times as long."""
        inline_allocation(self._final_module)
        # Whatever NUMBA_OPT says: left as it is, so much inlined code overflows the stack.
        passes, builder = self._codegen._module_pass_manager(opt=3)
        passes.run(self._final_module, builder)


class Unoptimised(_Library):
    @property
    def codegen(self) -> "_NothingLoaded":
        return _NothingLoaded(self._codegen)

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> ModuleRef:
        """Gathered on demand. Copying callees into every function takes up to 36% more memory."""
        ours, numbas = [self], list[codegen.CodeLibrary]()
        for library in ours:  # which grows as it goes
            for callee in library._linking_libraries:
                group = ours if isinstance(callee, Unoptimised) else numbas
                if callee not in group:
                    group.append(callee)
        module = self._final_module.clone()
        for library in ours[1:]:
            module.link_in(library._final_module, preserve=True)
        for library in numbas:  # last, because linking drops those that nothing calls yet
            module.link_in(library._get_module_for_linking(), preserve=True)
        for function in module.functions:
            if not function.is_declaration and function.linkage == Linkage.external:
                function.linkage = "linkonce_odr"
        return module

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _NothingLoaded:
    """Numba would write to a variable of the machine code, which does not exist, and crash."""

    def __init__(self, real: codegen.JITCPUCodegen) -> None:
        self._real = real

    def __getattr__(self, name: str) -> object:
        return getattr(self._real, name)

    def set_env(self, name: str, environment: object) -> None:
        pass
