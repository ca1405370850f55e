"""Functions for compiled code that are written as LLVM's instructions."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import base, cgutils, typing
from numba.extending import intrinsic

WORD = ir.IntType(64)


class Typed(NamedTuple):
    value: ir.Value
    type: types.Type


@dataclass
class Emitter:
    """Adds instructions to the function that Numba is compiling."""

    context: base.BaseContext
    builder: ir.IRBuilder

    def cast(self, given: Typed, to: types.Type) -> Typed:
        return Typed(self.context.cast(self.builder, given.value, given.type, to), to)

    def members(self, given: Typed) -> list[Typed]:
        """Those of a tuple. Anything else is its own one member."""
        if not isinstance(given.type, types.BaseTuple):
            return [given]
        return list(map(Typed, cgutils.unpack_tuple(self.builder, given.value), given.type))

    def data(self, array: Typed) -> ir.Value:
        """The address of an array's first element."""
        return self.context.make_array(array.type)(self.context, self.builder, array.value).data

    def apply(self, function: Callable[..., object], *given: Typed) -> Typed:
        """Call a Python function that Numba can compile."""
        kinds = self.context.typing_context
        callee = kinds.resolve_value_type(function)
        signature = callee.get_call_type(kinds, tuple(each.type for each in given), {})
        return self._invoke(callee, signature, given)

    def call_method(self, part: Typed, name: str) -> Typed:
        """One that takes no arguments."""
        kinds = self.context.typing_context
        callee = kinds.resolve_getattr(part.type, name)
        return self._invoke(callee, callee.get_call_type(kinds, (), {}).as_function(), (part,))

    def _invoke(
        self, callee: types.Type, signature: typing.Signature, given: tuple[Typed, ...]
    ) -> Typed:
        values = [self.cast(*each).value for each in zip(given, signature.args, strict=True)]
        result = self.context.get_function(callee, signature)(self.builder, values)
        return Typed(result, signature.return_type)

    def call(self, name: str, returns: ir.Type, *values: ir.Value) -> ir.Value:
        """Call a function of LLVM's or of C's."""
        kind = ir.FunctionType(returns, [each.type for each in values])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, values)


def emitted(
    signature: Callable[..., typing.Signature], prefer_literal: bool = False
) -> Callable[[Callable[..., object]], Callable[..., Any]]:
    """Make an intrinsic of a function that takes an `Emitter`, then each argument as a `Typed`.

    It returns a value, a list of values for a tuple, or nothing. `signature` is given the types
    of the arguments.
    """

    def decorate(emit: Callable[..., object]) -> Callable[..., Any]:
        def lower(
            context: base.BaseContext,
            builder: ir.IRBuilder,
            chosen: typing.Signature,
            values: list[ir.Value],
        ) -> ir.Value:
            result = emit(Emitter(context, builder), *map(Typed, values, chosen.args))
            if isinstance(result, list):
                return context.make_tuple(builder, chosen.return_type, result)
            return context.get_dummy_value() if result is None else result

        define = functools.wraps(emit)(lambda _, *given: (signature(*given), lower))
        return intrinsic(prefer_literal=prefer_literal)(define)

    return decorate


@emitted(lambda number: types.float64(types.float64))
def real(emit: Emitter, number: Typed) -> ir.Value:
    """Any number as a float, by the cast that Numba makes of an argument."""
    return number.value


@emitted(lambda *_: types.float64(types.boolean, types.float64, types.float64))
def either(emit: Emitter, condition: Typed, yes: Typed, no: Typed) -> ir.Value:
    """`yes if condition else no`, of which LLVM does not make a branch."""
    return emit.builder.select(condition.value, yes.value, no.value)
