"""Turning a user's typed function into instructions, with checks where Numba would go astray."""

import functools
import math
import operator

import llvmlite.ir
from numba import types
from numba.core import ir

from tdkit.jit.faithful.arithmetic import Arithmetic, Operation
from tdkit.jit.faithful.chance_type import open_form
from tdkit.jit.faithful.promotion import (
    BINARY,
    BITWISE,
    COMPARISONS,
    SHIFTS,
    TO_WHOLE,
    NumpyTypes,
    are_whole,
    is_math,
    is_whole_power,
    number_type,
    operation_of,
    whole_result,
)
from tdkit.jit.faithful.stack import is_too_deep
from tdkit.jit.intrinsics import Typed
from tdkit.jit.lowering import LeanLower


class CheckedLower(LeanLower):
    def lower_inst(self, inst: ir.Stmt) -> None:
        self.loc = inst.loc
        if isinstance(inst, ir.Assign) and isinstance(inst.value, ir.Var):
            self._keep(inst.value, self.typeof(inst.target.name))
        elif isinstance(inst, ir.Return):
            self._keep(inst.value, self.fndesc.restype)
        elif isinstance(inst, ir.SetItem | ir.StaticSetItem | ir.SetAttr):
            self._check_store(inst)
        super().lower_inst(inst)

    def lower_expr(self, resty: types.Type, expr: ir.Expr) -> llvmlite.ir.Value:
        function, operands = operation_of(expr, self.fndesc.typemap)
        if stand_in := open_form(function, [self.typeof(each.name) for each in operands]):
            given = (Typed(self.loadvar(each.name), self.typeof(each.name)) for each in operands)
            return self._arithmetic.cast(self._arithmetic.apply(stand_in, *given), resty).value
        are_numbers = bool(operands) and all(number_type(self.typeof(v.name)) for v in operands)
        if are_numbers and (result := self._instead(function, operands)):
            return self._arithmetic.cast(result, resty).value
        self._check_operands(resty, expr, function, operands)
        value = super().lower_expr(resty, expr)
        if are_numbers and is_math(function) and number_type(resty):
            numbers = [self._number(each) for each in operands]
            self._arithmetic.check_math(function, Typed(value, resty), numbers)
        return value

    @functools.cached_property
    def _numpy(self) -> NumpyTypes:
        return NumpyTypes(self.func_ir, self.fndesc.typemap)

    @property
    def _arithmetic(self) -> Arithmetic:
        # Not the line, which may have moved by the time that this code is read from the cache.
        return Arithmetic(self.context, self.builder, self.func_ir.func_id.func_name)

    def _number(self, variable: ir.Var) -> Typed:
        given = Typed(self.loadvar(variable.name), self.typeof(variable.name))
        return self._arithmetic.cast(given, number_type(given.type) or given.type)

    def _instead(self, function: Operation, operands: list[ir.Var]) -> Typed | None:
        """The result of an operation on numbers, unless Numba's own will do."""
        arithmetic, dtype = self._arithmetic, self._numpy.dtype(*operands)
        kinds = [self.typeof(each.name) for each in operands]
        numbers = map(self._number, operands)  # loaded on use, since one may be None
        if function is round and len(operands) == 2:
            is_numpys = self._numpy.dtype(operands[0]) is not None and not are_whole(kinds)
            return arithmetic.round(next(numbers), next(numbers), is_numpys)
        if function in TO_WHOLE and len(operands) == 1:
            # The floats near the limits are whole, so it is the same to check before rounding.
            whole = arithmetic.fitted(next(numbers), types.int64)
            return whole if function is int or are_whole(kinds) else None
        if result := whole_result(function, kinds):
            return arithmetic.on_integers(function, list(numbers), result, dtype)
        if len(operands) != 2:
            return None
        if function is math.pow:
            return arithmetic.on_floats(operator.pow, next(numbers), next(numbers), None)
        if function in BINARY - BITWISE - SHIFTS:
            return arithmetic.on_floats(function, next(numbers), next(numbers), dtype)
        if function in COMPARISONS and not any(isinstance(k, types.Optional) for k in kinds):
            return arithmetic.compare(function, next(numbers), next(numbers), dtype)
        return None

    def _check_operands(
        self, resty: types.Type, expr: ir.Expr, function: object, operands: list[ir.Var]
    ) -> None:
        kinds = [self.typeof(each.name) for each in operands]
        if expr.op == "cast":
            self._keep(expr.value, resty)
        elif expr.op in ("getitem", "static_getitem"):
            self._check_index(expr.value, expr.index if expr.op == "getitem" else expr.index_var)
        elif expr.op == "build_list":
            for item in expr.items:
                self._keep(item, resty.dtype)
        elif expr.op == "build_tuple":
            for item, kind in zip(expr.items, resty, strict=True):
                self._keep(item, kind)
        elif isinstance(function, types.NumberClass) and len(operands) == 1:
            # NumPy wraps its own integers round, and refuses Python's.
            if self._numpy.dtype(*operands) is None or not are_whole(kinds):
                self._fit(operands[0], function.instance_type)
        elif is_whole_power(function, kinds):
            self._arithmetic.check_exponents(self._number(operands[1]))
        elif function is sum and resty == types.int64 and hasattr(kinds[0], "dtype"):
            self._check_sum(*operands)
        elif function in (min, max) and len(operands) > 1:
            for each in operands:
                self._keep(each, resty)
        elif expr.op == "call":
            if isinstance(function, types.RecursiveCall):
                is_endless = is_too_deep(self._arithmetic)
                self._arithmetic.forbid(is_endless, RecursionError, "too deep a recursion")
            for each, to in zip(expr.args, self.fndesc.calltypes[expr].args, strict=False):
                if are_whole([to]):
                    self._keep(each, to)

    def _check_sum(self, items: ir.Var, start: ir.Var | None = None) -> None:
        kind, zero = self.typeof(items.name).dtype, self.context.get_constant(types.int64, 0)
        is_narrow = isinstance(kind, types.Integer) and kind.bitwidth < 64
        first = self._number(start) if start else Typed(zero, types.int64)
        self._arithmetic.check_sum(self._number(items), first, kind if is_narrow else types.int64)

    def _check_index(self, container: ir.Var, index: ir.Var) -> None:
        """Numba checks all other kinds of container."""
        if isinstance(self.typeof(container.name), types.NumpyFlatType):
            self._arithmetic.check_flat_index(self._number(container), self._number(index))

    def _check_store(self, inst: ir.Stmt) -> None:
        target = self.typeof(inst.target.name)
        if isinstance(target, types.NumpyFlatType):
            self._check_index(inst.target, getattr(inst, "index_var", None) or inst.index)
            self._fit(inst.value, target.array_type.dtype)
        elif isinstance(target, types.Array):
            self._fit(inst.value, target.dtype)
        elif isinstance(target, types.Record):
            field = inst.attr if isinstance(inst, ir.SetAttr) else inst.index
            if field in target.fields:
                self._fit(inst.value, target.typeof(field))
        elif isinstance(target, types.List | types.ListType):
            self._keep(inst.value, target.dtype)
        elif isinstance(target, types.DictType):
            self._keep(inst.value, target.value_type)

    def _fit(self, variable: ir.Var, to: types.Type) -> None:
        if isinstance(to, types.Integer) and number_type(self.typeof(variable.name)):
            self._arithmetic.fitted(self._number(variable), to)

    def _keep(self, variable: ir.Var, to: types.Type) -> None:
        if (kind := self.typeof(variable.name)) != to:
            self._keep_value(Typed(self.loadvar(variable.name), kind), to)

    def _keep_value(self, given: Typed, to: types.Type) -> None:
        kind = given.type
        if isinstance(kind, types.BaseTuple) and isinstance(to, types.BaseTuple):
            for each in zip(self._arithmetic.members(given), to, strict=False):
                self._keep_value(*each)
            return
        source, target = number_type(kind), number_type(to)
        # A constant among floats, such as a huge first value for a minimum, may be rounded.
        is_constant = isinstance(kind, types.Literal) and isinstance(target, types.Float)
        may_change = source and target and source != target and not is_constant
        if may_change and not isinstance(kind, types.Optional):
            self._arithmetic.keep(self._arithmetic.cast(given, source), target)
