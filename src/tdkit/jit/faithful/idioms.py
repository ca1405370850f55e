"""Reading a function's bytecode, so that everyday ways of writing NumPy and Python compile."""

import dis
import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np
from numba.core import interpreter, ir, ir_utils, untyped_passes
from numba.core.compiler import StateDict
from numba.core.compiler_machinery import register_pass

_DTYPES = {"bool": np.bool_, "int": np.int64}
_JOINS = np.concatenate, np.hstack, np.stack, np.vstack


@register_pass(mutates_CFG=True, analysis_only=False)
class Translate(untyped_passes.TranslateByteCode):
    _name = "tdkit_translate"

    def run_pass(self, state: StateDict) -> bool:
        state.func_ir = function = _Interpreter(state.func_id).interpret(state.bc)
        for block in function.blocks.values():
            block.body = [new for old in block.body for new in _rewritten(old, block, function)]
        function._definitions = ir_utils.build_definitions(function.blocks)
        return True


class _Interpreter(interpreter.Interpreter):
    def _var_used_in_binop(self, name: str, value: object) -> bool:
        """Numba drops a temporary that is stored in a variable, though `:=` uses it again."""
        return self._has_walrus or super()._var_used_in_binop(name, value)

    @functools.cached_property
    def _has_walrus(self) -> bool:
        names = [each.opname for each in dis.get_instructions(self.func_id.code)]
        return any(a == "COPY" and "STORE_" in b for a, b in itertools.pairwise(names))


def _rewritten(statement: ir.Stmt, block: ir.Block, function: ir.FunctionIR) -> Iterator[ir.Stmt]:
    call = getattr(statement, "value", None)
    if isinstance(call, ir.Expr) and call.op == "call":
        source = functools.partial(ir_utils.guard, ir_utils.get_definition, function)
        callee = _named(origin := source(call.func), source)
        is_numpys = (getattr(callee, "__module__", None) or "").partition(".")[0] == "numpy"
        takes_dtype = is_numpys or (_is_attribute(origin) and origin.attr == "astype")
        for name, argument in [*enumerate(call.args), *call.kws]:
            found = source(argument)
            if (takes_dtype or name == "dtype") and any(
                _named(found, source) is t for t in (bool, int)
            ):
                found.value = _DTYPES[found.value.__name__]
        if any(callee is join for join in _JOINS) and call.args:
            yield from _as_arrays(call, source(call.args[0]), callee is np.hstack, block)
    yield statement


def _is_attribute(value: ir.Inst | None) -> bool:
    return isinstance(value, ir.Expr) and value.op == "getattr"


def _named(value: ir.Inst, source: Callable[[ir.Var], ir.Inst | None]) -> object:
    """The function or class that a global, or an attribute of a module, holds."""
    if _is_attribute(value):
        owner = source(value.value)
        is_numpy = isinstance(owner, ir.Global | ir.FreeVar) and owner.value is np
        return getattr(np, value.attr, None) if is_numpy else None
    return value.value if isinstance(value, ir.Global) and callable(value.value) else None


def _as_arrays(
    call: ir.Expr, parts: ir.Inst | None, takes_numbers: bool, block: ir.Block
) -> Iterator[ir.Assign]:
    """Numba joins only a tuple of arrays, and not `[queue[1:], [order]]`."""
    if not (isinstance(parts, ir.Expr) and parts.op in ("build_list", "build_tuple")):
        return
    if not call.args[0].is_temp:  # a list with a name may have grown since
        return
    added: list[ir.Assign] = []

    def keep(value: ir.Inst) -> ir.Var:
        added.append(ir.Assign(value, block.scope.make_temp(call.loc), call.loc))
        return added[-1].target

    items = parts.items
    for convert in (np.asarray, np.atleast_1d) if takes_numbers else (np.asarray,):
        callee = keep(ir.Global(convert.__name__, convert, call.loc))
        items = [keep(ir.Expr.call(callee, [item], (), call.loc)) for item in items]
    parts.op = "build_tuple"
    call.args = [keep(ir.Expr.build_tuple(items, call.loc)), *call.args[1:]]
    yield from added
