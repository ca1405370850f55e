"""The types that Python and NumPy give to the results of arithmetic, where Numba's differ."""

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numba import types
from numba.core import ir, typing

from tdkit.jit.faithful.chance_type import as_floats, has_chance, open_form

COMPARISONS = {operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt}
BITWISE = {operator.and_, operator.or_, operator.xor}
DIVISIONS = {operator.truediv, operator.floordiv, operator.mod, divmod}
SHIFTS = {operator.lshift, operator.rshift}
SUMS = {operator.add, operator.sub, operator.mul}
BINARY = {operator.pow} | SUMS | DIVISIONS | SHIFTS | BITWISE
UNARY = {operator.neg, operator.pos, operator.invert, abs}
TO_WHOLE = {int, round, math.floor, math.ceil, math.trunc}

_SYNONYMS = {pow: operator.pow, operator.abs: abs} | {
    getattr(operator, f"i{each.__name__.rstrip('_')}"): each for each in BINARY - {divmod}
}


def function_of(callee: object) -> object:
    """The Python function behind an operator or a callee's type, under one of its names."""
    function = callee.typing_key if isinstance(callee, types.Function) else callee
    return _SYNONYMS.get(function, function)


def is_math(function: object) -> bool:
    return getattr(function, "__module__", None) == "math"


def number_type(given: types.Type) -> types.Type | None:
    """The type of number that a value is or holds, or None."""
    given = as_floats(given.type if isinstance(given, types.Optional) else given)
    given = given.dtype if isinstance(given, types.IntEnumMember) else types.unliteral(given)
    return given if isinstance(given, types.Boolean | types.Integer | types.Float) else None


def are_whole(given: Iterable[types.Type]) -> bool:
    return all(isinstance(number_type(each), types.Boolean | types.Integer) for each in given)


def whole_result(function: object, given: Sequence[types.Type]) -> types.Type | None:
    """The type of `function` of whole numbers, or None if it is no arithmetic or gives a float."""
    kinds = [number_type(each) for each in given]
    if not are_whole(given) or function is operator.truediv:
        return None
    if function in TO_WHOLE and (len(given) == 1 or function is round):
        return types.int64
    if function not in (BINARY if len(given) == 2 else UNARY if len(given) == 1 else ()):
        return None
    if function is operator.pow and _is_negative(given[1]):
        return None
    if function in {operator.invert, *BITWISE} and set(kinds) == {types.boolean}:
        return types.boolean
    return types.uint64 if types.uint64 in kinds else types.int64


def is_whole_power(function: object, given: Sequence[types.Type]) -> bool:
    """Whether it raises integers, or arrays of them, to a power that may be negative."""
    if function not in (operator.pow, np.power) or len(given) < 2:
        return False
    is_natural = isinstance(given[1], types.IntegerLiteral) and not _is_negative(given[1])
    return not is_natural and are_whole(getattr(each, "dtype", each) for each in given[:2])


def _is_negative(given: types.Type) -> bool:
    return isinstance(given, types.IntegerLiteral) and given.literal_value < 0


def _takes_draws(callee: types.Type) -> bool:
    """Whether it is a user's function or method, or ours, and so is compiled in this same way."""
    return (
        isinstance(callee, types.Dispatcher | types.RecursiveCall)
        or isinstance(getattr(callee, "this", None), types.BaseNamedTuple)
        or (getattr(function_of(callee), "__module__", None) or "").startswith("tdkit.")
    )


class Promoting:
    """Stands in for Numba's typing context while the types of a user's function are inferred."""

    def __init__(self, real: typing.Context) -> None:
        self._real = real

    def __getattr__(self, name: str) -> object:
        return getattr(self._real, name)

    def resolve_function_type(
        self, callee: types.Type, args: tuple[types.Type, ...], keywords: dict[str, types.Type]
    ) -> typing.Signature | None:
        function = function_of(callee)
        if any(map(has_chance, given := (*args, *dict(keywords).values()))):
            if stand_in := open_form(function, given):
                return self._real.resolve_value_type(stand_in).get_call_type(self._real, given, {})
            if _takes_draws(callee):
                return self._real.resolve_function_type(callee, args, keywords)
            keywords = {name: as_floats(each) for name, each in dict(keywords).items()}
            args = tuple(map(as_floats, args))
        if function is round and "ndigits" in keywords:
            args, keywords = (*args, keywords["ndigits"]), {}
        if args and not keywords and all(map(number_type, args)):
            if result := whole_result(function, args):
                pair = types.UniTuple(result, 2)
                return (pair if function is divmod else result)(*args)
            if function is operator.pow and are_whole(args):
                args = types.float64, types.float64
            elif function in (min, max) and are_whole(args):
                args = (self.unify_types(*args),) * len(args)
            elif is_math(function):
                args = tuple(types.float64 if each == types.float32 else each for each in args)
        return self._real.resolve_function_type(callee, args, keywords)

    def unify_types(self, *given: types.Type) -> types.Type | None:
        if not given or not are_whole(given):
            return self._real.unify_types(*given)
        return functools.reduce(self.unify_pairs, given)

    def unify_pairs(self, first: types.Type, second: types.Type) -> types.Type | None:
        """Numba would keep a signed and an unsigned integer in a float."""
        unified = self._real.unify_pairs(first, second)
        if not isinstance(unified, types.Float) or not are_whole((first, second)):
            return unified
        signed = second if number_type(first) == types.uint64 else first
        is_natural = isinstance(signed, types.IntegerLiteral) and not _is_negative(signed)
        return types.uint64 if is_natural else types.int64


class NumpyTypes:
    """Which of a function's numbers would be NumPy's in Python, as far as the function shows.

    Compiled code has one boolean and one 64-bit integer, where Python has its own and NumPy's, and
    the two do not always give the same answer.
    """

    def __init__(self, function_ir: ir.FunctionIR, typemap: dict[str, types.Type]) -> None:
        self._typemap, self._dtypes = typemap, dict[str, np.dtype]()
        assignments = [
            assignment
            for _, block in sorted(function_ir.blocks.items())
            for assignment in block.find_insts(ir.Assign)
        ]
        self._elements = {  # what each turn of a loop over an array gives
            each.target.name
            for each in assignments
            if getattr(each.value, "op", None) == "iternext"
            and isinstance(typemap[each.value.value.name], types.ArrayIterator)
        }
        while sum(map(self._learn, assignments)):
            pass

    def dtype(self, *variables: ir.Var) -> np.dtype | None:
        """The type in which NumPy would combine these, or None if they are all Python's own."""
        if not any(each.name in self._dtypes for each in variables):
            return None
        return np.result_type(*(self._dtypes.get(v.name, self._python(v)) for v in variables))

    def _python(self, variable: ir.Var) -> float:
        kind = number_type(self._typemap[variable.name])
        return True if kind == types.boolean else 1.0 if isinstance(kind, types.Float) else 1

    def _learn(self, assignment: ir.Assign) -> bool:
        name = assignment.target.name
        kind = number_type(self._typemap[name])
        if not kind or (found := self._dtype_of(assignment.value, np.dtype(kind.name))) is None:
            return False
        before = self._dtypes.get(name)
        self._dtypes[name] = found if before is None else np.result_type(before, found)
        return before is None or before != self._dtypes[name]

    def _dtype_of(self, value: ir.Inst, own: np.dtype) -> np.dtype | None:
        if isinstance(value, ir.Var):
            return self.dtype(value)
        if isinstance(value, ir.Const | ir.Global | ir.FreeVar):
            return own if isinstance(value.value, np.generic) else None
        function, operands = operation_of(value, self._typemap)
        if function in {min, max} | COMPARISONS | BINARY | UNARY and all(
            number_type(self._typemap[each.name]) for each in operands
        ):
            dtype = self.dtype(*operands)
            changes_kind = dtype is not None and own.kind in "bf" and dtype.kind != own.kind
            return own if changes_kind else dtype
        only_numpy_has = own not in (bool, np.int64, float)
        return own if only_numpy_has or self._is_from_numpy(value) else None

    def _is_from_numpy(self, value: ir.Inst) -> bool:
        operation = getattr(value, "op", None)
        if operation in ("getitem", "static_getitem"):
            return isinstance(self._typemap[value.value.name], types.Array)
        if operation == "pair_first":
            return value.value.name in self._elements
        if operation != "call":
            return False
        callee = self._typemap[value.func.name]
        module = getattr(function_of(callee), "__module__", None) or ""
        return (
            isinstance(callee, types.NumberClass)
            or isinstance(getattr(callee, "this", None), types.Array)
            or isinstance(function_of(callee), np.ufunc)
            or module.partition(".")[0] == "numpy"
        )


def operation_of(value: ir.Inst, typemap: dict[str, types.Type]) -> tuple[Any, list[ir.Var]]:
    """The function that an expression applies, and its operands; or None and nothing."""
    operation = getattr(value, "op", None)
    if operation in ("binop", "inplace_binop"):
        return function_of(value.fn), [value.lhs, value.rhs]
    if operation == "unary":
        return value.fn, [value.value]
    if operation == "call" and not value.vararg:
        return function_of(typemap[value.func.name]), [*value.args, *dict(value.kws).values()]
    return None, []
