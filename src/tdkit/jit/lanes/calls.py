"""How a kernel calls a method of the parts that are seated in a frame."""

import re

from llvmlite import binding, ir
from numba import types
from numba.core import callconv, cgutils, codegen

from tdkit.jit.allocation import inline_allocation
from tdkit.jit.bundle import layout_of
from tdkit.jit.intrinsics import WORD, Emitter, Typed, emitted
from tdkit.jit.lanes.code import FAIL, GET, SET, Code
from tdkit.jit.lanes.flow import CannotWiden
from tdkit.jit.lanes.frame import LaneReader, column_of, width_of
from tdkit.jit.lanes.widening import widened
from tdkit.jit.layout import Part
from tdkit.jit.pipeline import Unoptimised
from tdkit.jit.random import PRODUCT

# Not LLVM's usual pipeline, which copies blocks: lanes would pay for both copies.
_TIDY = "sroa", "instruction_combine", "simplify_cfg"
_PASSES = (
    *("always_inliner", "global_dead_code_eliminate", "sroa"),
    *("jump_threading", "instruction_combine") * 3,  # so that an error goes straight to `FAIL`
    *(*_TIDY, "sccp", *_TIDY),
    *("loop_rotate", "instruction_combine", "loop_unroll", *_TIDY) * 2,
    *("new_gvn", *_TIDY, "dead_store_elimination", "aggressive_dce", "simplify_cfg"),
    *("lower_switch", "lcssa", "global_dead_code_eliminate"),
)
_KINDS = "i64", "double"
_DECLARED = """
declare {kind} @{GET}.{kind}(ptr, i64) nounwind willreturn memory(inaccessiblemem: read)
declare void @{SET}.{kind}(ptr, i64, {kind}) nounwind willreturn memory(inaccessiblemem: write)
"""
_DEFINED = """
define {kind} @{GET}.{kind}(ptr %column, i64 %row) {{
  %at = getelementptr [{width} x i64], ptr %column, i64 %row
  %word = load {kind}, ptr %at
  ret {kind} %word
}}
define void @{SET}.{kind}(ptr %column, i64 %row, {kind} %word) {{
  %at = getelementptr [{width} x i64], ptr %column, i64 %row
  store {kind} %word, ptr %at
  ret void
}}
"""
_FAIL = f"define void @{FAIL}(ptr %at, i64 %error) {{\n store i64 %error, ptr %at\n ret void\n}}"


class _Opaque(LaneReader):
    """By calls, which LLVM cannot confuse with other loads and stores."""

    def word(self, at: int, kind: ir.Type = WORD) -> ir.Value:
        return self.call(f"{GET}.{kind}", kind, self.words, WORD(at))

    def set(self, at: int, word: ir.Value) -> None:
        self.call(f"{SET}.{word.type}", ir.VoidType(), self.words, WORD(at), word)


def _signature(like: types.Type, frame: types.Type, method: types.Type, _: types.Type) -> object:
    return types.uint64(like, frame, method, types.int64)


@emitted(lambda lanes: types.int64(types.uint64))
def last_of(emit: Emitter, lanes: Typed) -> ir.Value:
    """The highest of a set of lanes."""
    return emit.builder.xor(emit.builder.ctlz(lanes.value, cgutils.true_bit), WORD(63))


@emitted(_signature, prefer_literal=True)
def in_lane(emit: Emitter, like: Typed, frame: Typed, method: Typed, lane: Typed) -> ir.Value:
    """Call the named method of the parts in one lane, which must return True or False."""
    name, module = _compiled(emit, like, frame, method)
    _link(emit, name, module, frame)
    return _call(emit, name, column_of(emit, frame, lane.value))


@emitted(_signature, prefer_literal=True)
def across(emit: Emitter, like: Typed, frame: Typed, method: Typed, count: Typed) -> ir.Value:
    """The same in the first `count` lanes at once. Returns the set of those that gave True."""
    builder, width = emit.builder, width_of(frame.type)
    name, module = _compiled(emit, like, frame, method)
    try:
        text = widened(module.get_function(name), f"{name}.wide", width)
        module, whole = (
            binding.parse_assembly(f"{module}\n{text}"),
            builder.and_(count.value, WORD(-width)),
        )
        spans = [(f"{name}.wide", WORD(0), whole, WORD(width))]
    except CannotWiden:
        spans, whole = [], WORD(0)
    _link(emit, name, module, frame)
    found = cgutils.alloca_once_value(builder, WORD(0))
    # Lanes that do not fill a group take turns, so that no group has an idle lane to allow for.
    for function, *span in *spans, (name, whole, count.value, WORD(1)):
        with cgutils.for_range_slice(builder, *span) as (lane, _):
            bits = _call(emit, function, column_of(emit, frame, lane))
            builder.store(builder.or_(builder.load(found), builder.shl(bits, lane)), found)
    return builder.load(found)


def _call(emit: Emitter, name: str, column: ir.Value) -> ir.Value:
    builder = emit.builder
    error = cgutils.alloca_once_value(builder, WORD(0))
    result = emit.call(name, WORD, column, error)
    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, builder.load(error))):
        report = emit.context.call_conv._get_excinfo_argument(builder.function)
        builder.store(builder.inttoptr(builder.load(error), report.type.pointee), report)
        builder.ret(callconv.RETCODE_USEREXC)
    return result


def _link(emit: Emitter, name: str, module: binding.ModuleRef, frame: Typed) -> None:
    accessors = _for_each_kind(_DEFINED, width=width_of(frame.type))
    module.link_in(binding.parse_assembly(accessors + _FAIL))
    for function in module.functions:
        if not function.is_declaration:
            function.add_function_attribute("alwaysinline")
    library = Unoptimised(emit.context.codegen(), name)
    library._final_module.link_in(module)
    emit.context.add_linking_libs([library])


def _for_each_kind(template: str, **more: object) -> str:
    return "".join(template.format(kind=kind, GET=GET, SET=SET, **more) for kind in _KINDS)


def _compiled(
    emit: Emitter, like: Typed, frame: Typed, method: Typed
) -> tuple[str, binding.ModuleRef]:
    """The method as a function of one lane, with all that it calls inlined."""
    name = f"lane.{like.type.name}.{width_of(frame.type)}.{method.type.literal_value}"
    module = _for_one_lane(emit, layout_of(like.type), method.type.literal_value, name)
    module = _flattened(module, name, emit.context.codegen())
    return name, module


def _for_one_lane(emit: Emitter, layout: Part, method: str, name: str) -> binding.ModuleRef:
    context, convention = emit.context, emit.context.call_conv
    library = Unoptimised(context.codegen(), name)
    module, top = library.create_ir_module(name), types.CPointer(types.int64)
    inner = ir.Function(module, convention.get_function_type(types.boolean, [top]), f"{name}.inner")
    builder = ir.IRBuilder(inner.append_basic_block())
    with context.push_code_library(library):
        reader = _Opaque(context, builder, convention.get_arguments(inner)[0], None)
        parts = layout.load(reader)
        result = reader.call_method(Typed(parts, layout.type()), method)
        layout.store(reader, parts)
    convention.return_value(builder, context.get_return_value(builder, types.boolean, result.value))

    outer = ir.Function(module, ir.FunctionType(WORD, [WORD.as_pointer()] * 2), name)
    column, error = outer.args
    column.add_attribute("noalias")
    builder = ir.IRBuilder(outer.append_basic_block())
    status, answer = convention.call_function(builder, inner, types.boolean, [top], [column])
    with builder.if_then(status.is_error):
        raised = builder.ptrtoint(status.excinfoptr, WORD)
        Emitter(context, builder).call(FAIL, ir.VoidType(), error, raised)
        builder.ret(WORD(0))
    builder.ret(builder.zext(answer, WORD))
    text = re.sub(rf'declare \w+ @"({GET}|{SET}).*', "", str(module))
    library._final_module.link_in(binding.parse_assembly(text + _for_each_kind(_DECLARED)))
    return library._get_module_for_linking()


def _flattened(module: binding.ModuleRef, name: str, target: codegen.Codegen) -> binding.ModuleRef:
    inline_allocation(module)
    for function in module.functions:
        if not function.is_declaration:
            function.linkage = "external" if function.name in (name, PRODUCT) else "internal"
            if function.name not in (name, PRODUCT):
                function.add_function_attribute("alwaysinline")
    passes = binding.create_new_module_pass_manager()
    for step in _PASSES:
        options = [2] if step == "jump_threading" else []  # the most instructions that it may copy
        getattr(passes, f"add_{step}_pass")(*options)
    passes.run(module, target._pass_builder(opt=3))
    text = str(module)
    for store in Code(module.get_function(name)).idle_sets():
        text = text.replace(f"{store}\n", "")
    return binding.parse_assembly(text)
