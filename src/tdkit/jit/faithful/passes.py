"""The pipeline for users' code, which gives the answer that Python would, or raises."""

import operator
from collections.abc import Iterator

import numba
from numba import types
from numba.core import analysis, ir, ir_utils, typed_passes, untyped_passes
from numba.core.compiler import StateDict
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass

from tdkit.jit.faithful.arithmetic import Arithmetic
from tdkit.jit.faithful.chance_type import has_chance
from tdkit.jit.faithful.lowering import CheckedLower
from tdkit.jit.faithful.promotion import Promoting, are_whole, is_whole_power, operation_of
from tdkit.jit.intrinsics import Emitter, Typed, emitted
from tdkit.jit.lowering import LeanLowering
from tdkit.jit.pipeline import InlineCompiler


class FaithfulCompiler(InlineCompiler):
    def define_pipelines(self) -> list[PassManager]:
        [manager] = super().define_pipelines()
        ours = {
            typed_passes.NopythonTypeInference: _Infer,
            typed_passes.NopythonRewrites: _Fuse,
            LeanLowering: _Lower,
        }
        manager.passes = [(ours.get(each, each), about) for each, about in manager.passes]
        manager.add_pass_after(_Prepare, untyped_passes.MakeFunctionToJitFunction)
        manager.finalize()
        return [manager]


@register_pass(mutates_CFG=True, analysis_only=False)
class _Infer(typed_passes.NopythonTypeInference):
    """Numba would keep the sum of a signed and an unsigned integer in a float, and so round it."""

    _name = "tdkit_infer"

    def run_pass(self, state: StateDict) -> bool:
        real, state.typingctx = state.typingctx, Promoting(state.typingctx)
        try:
            return super().run_pass(state)
        finally:
            state.typingctx = real


@register_pass(mutates_CFG=True, analysis_only=False)
class _Fuse(typed_passes.NopythonRewrites):
    """Merges operations on arrays into one loop, unless that would hide exponents or draws."""

    _name = "tdkit_fuse"

    def run_pass(self, state: StateDict) -> bool:
        if any(map(has_chance, state.typemap.values())):
            return False
        for block in state.func_ir.blocks.values():
            for expression in block.find_exprs():
                function, operands = operation_of(expression, state.typemap)
                kinds = [state.typemap[each.name] for each in operands]
                if is_whole_power(function, kinds) and not (
                    function is operator.pow and are_whole(kinds)
                ):
                    return False
        return super().run_pass(state)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lower(typed_passes.NativeLowering):
    _name = "tdkit_lower"
    lowering_class = CheckedLower


@register_pass(mutates_CFG=False, analysis_only=False)
class _Prepare(FunctionPass):
    """Rewrites what Numba would refuse, and checks what it would read unset."""

    _name = "tdkit_prepare"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: StateDict) -> bool:
        function = state.func_ir
        unset = _maybe_unset(function)
        for label, block in function.blocks.items():
            body = [] if label != min(function.blocks) else list(_mark(block, unset, False))
            for statement in block.body:
                body += _require_set(block, statement, unset, function.func_id.func_name)
                body += _fill_defaults(block, statement, function)
                body.append(statement)
                if isinstance(statement, ir.Assign):
                    body += _mark(block, unset & {statement.target.name}, True)
                    _adopt_inner_function(statement.value, function)
                    _settle_test_for_none(statement, function, state.args)
            block.body = body
        # Later passes look variables up here, and would miss those that were added.
        function._definitions = ir_utils.build_definitions(function.blocks)
        return True


def _adopt_inner_function(value: ir.Inst, function: ir.FunctionIR) -> None:
    """Numba has just made a function of each lambda that is passed on, for its own pipeline."""
    if isinstance(value, ir.Global) and numba.extending.is_jitted(value.value):
        inner, scope = value.value.py_func, function.func_id.func.__globals__
        if inner.__globals__ is scope and value.name not in scope:
            value.value = numba.njit(inner, boundscheck=True, pipeline_class=FaithfulCompiler)


def _settle_test_for_none(
    assignment: ir.Assign, function: ir.FunctionIR, arguments: tuple[types.Type, ...]
) -> None:
    """An argument's type shows whether it is None, so each branch may return its own type."""
    test = assignment.value
    if getattr(test, "op", None) != "binop" or test.fn not in (operator.is_, operator.is_not):
        return
    left = ir_utils.guard(ir_utils.get_definition, function, test.lhs)
    right = ir_utils.guard(ir_utils.get_definition, function, test.rhs)
    if isinstance(left, ir.Arg) and isinstance(right, ir.Const) and right.value is None:
        given = arguments[left.index]
        if not isinstance(given, types.Optional | types.Omitted | types.NoneType):
            assignment.value = ir.Const(test.fn is operator.is_not, test.loc)


def _fill_defaults(
    block: ir.Block, statement: ir.Stmt, function: ir.FunctionIR
) -> Iterator[ir.Assign]:
    """Numba cannot make a NamedTuple unless every field is given."""
    call = getattr(statement, "value", None)
    if not isinstance(call, ir.Expr) or call.op != "call" or call.vararg:
        return
    cls = ir_utils.guard(_global_in, call.func, function)
    for name, default in getattr(cls, "_field_defaults", {}).items():
        if name not in {*cls._fields[: len(call.args)], *dict(call.kws)}:
            yield (assignment := _constant(block, default))
            call.kws = [*call.kws, (name, assignment.target)]


def _global_in(variable: ir.Var, function: ir.FunctionIR) -> object:
    found = ir_utils.get_definition(function, variable)
    if isinstance(found, ir.Expr) and found.op == "getattr":
        return getattr(_global_in(found.value, function), found.attr, None)
    return found.value if isinstance(found, ir.Global | ir.FreeVar) else None


def _maybe_unset(function: ir.FunctionIR) -> set[str]:
    """The variables that some path reads before it sets them. Numba would read them as zero."""
    blocks = function.blocks
    reads, sets = analysis.compute_use_defs(blocks)
    before = None
    while reads != before:
        before = dict(reads)
        for label in sorted(blocks, reverse=True):
            for later in blocks[label].terminator.get_targets():
                reads[label] = reads[label] | (reads[later] - sets[label])
    return {name for name in reads[min(blocks)] if not name.startswith("$")}


def _flag(block: ir.Block, name: str) -> ir.Var:
    return block.scope.get_or_define(f"{name}_is_set$", block.loc)


def _mark(block: ir.Block, names: set[str], is_set: bool) -> Iterator[ir.Assign]:
    for name in sorted(names):
        yield ir.Assign(ir.Const(is_set, block.loc), _flag(block, name), block.loc)


def _require_set(
    block: ir.Block, statement: ir.Stmt, unset: set[str], place: str
) -> Iterator[ir.Assign]:
    reader = statement.value if isinstance(statement, ir.Assign) else statement
    is_compound = isinstance(reader, ir.Inst)
    read = [reader] if isinstance(reader, ir.Var) else reader.list_vars() if is_compound else []
    for name in sorted(unset & {each.name for each in read}):
        given = [_constant(block, each) for each in (_require, name, place)]
        require, *texts = (each.target for each in given)
        call = ir.Expr.call(require, [_flag(block, name), *texts], (), block.loc)
        yield from given
        yield ir.Assign(call, block.scope.make_temp(block.loc), block.loc)


def _constant(block: ir.Block, value: object) -> ir.Assign:
    variable = block.scope.make_temp(block.loc)
    return ir.Assign(ir.Global("given", value, block.loc), variable, block.loc)


@emitted(lambda is_set, name, place: types.none(types.boolean, name, place), prefer_literal=True)
def _require(emit: Emitter, is_set: Typed, name: Typed, place: Typed) -> None:
    problem = f"{name.type.literal_value} was read before it was set"
    arithmetic = Arithmetic(emit.context, emit.builder, place.type.literal_value)
    arithmetic.forbid(emit.builder.not_(is_set.value), UnboundLocalError, problem)
