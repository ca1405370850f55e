"""Numba pipelines that optimise a kernel once, whole.

By default each inlined function is optimised and turned into machine code on its own. That is a
third of the compile time, and it fixes the shape of loops before their short lengths are known.
"""

import contextlib
import gc
from collections.abc import Iterator
from typing import Any

from llvmlite.binding import Linkage
from numba.core import codegen, compiler


class InlineCompiler(compiler.Compiler):
    """Stops at LLVM's intermediate form, for a kernel to link in."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Unoptimised(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class KernelCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Whole(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        with _without_collecting():
            result = super().compile_extra(function)
        # Inlined code reaches Python objects (to print, say) through these.
        for environment in result._find_referenced_environments():
            result.library.codegen.set_env(environment.env_name, environment)
        return result


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """Looking for garbage among the compiler's many objects would take a tenth of its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class _Whole(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """Without Numba's first pass, which inlines before it simplifies, at twice the cost."""
        # Whatever NUMBA_OPT says: left as it is, so much inlined code overflows the stack.
        passes, builder = self._codegen._module_pass_manager(opt=3)
        passes.run(self._final_module, builder)


class _Unoptimised(codegen.JITCodeLibrary):
    @property
    def codegen(self) -> Any:
        return _NothingLoaded(self._codegen)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """Gathered on demand. A copy of its callees in every function would take much memory."""
        libraries = [self]
        for library in libraries:  # which grows as it goes
            if isinstance(library, _Unoptimised):
                libraries += [
                    each
                    for each in dict.fromkeys(library._linking_libraries)
                    if each not in libraries
                ]
        module = self._final_module.clone()
        # Numba's own come last, because linking drops those of them that nothing calls yet.
        for library in sorted(libraries[1:], key=lambda each: not isinstance(each, _Unoptimised)):
            is_ours = isinstance(library, _Unoptimised)
            piece = library._final_module if is_ours else library._get_module_for_linking()
            module.link_in(piece, preserve=True)
        for function in module.functions:
            if not function.is_declaration and function.linkage == Linkage.external:
                function.linkage = "linkonce_odr"
        return module

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _NothingLoaded:
    def __init__(self, real: Any) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def set_env(self, name: str, environment: Any) -> None:
        pass
