"""Users' NamedTuples in compiled code.

Numba's own types for them have no methods and no `_replace`, and a variable could not hold both
`Shelf(0, 0)` and `Shelf(1, 0.5)`.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import TypingError, types
from numba.core import boxing, typing
from numba.core.typing import templates
from numba.extending import (
    box,
    lower_builtin,
    lower_cast,
    models,
    overload_attribute,
    overload_method,
    register_model,
    typeof_impl,
)

from tdkit.jit.compiler import CAREFUL
from tdkit.jit.intrinsics import Emitter, Typed
from tdkit.jit.parts import always


class _Named(types.BaseNamedTuple):
    def unify(self, context: typing.Context, other: types.Type) -> types.Type | None:
        if not isinstance(other, _Named) or other.instance_class is not self.instance_class:
            return None
        members = list(map(context.unify_pairs, self, other))
        return None if None in members else self.instance_class.numba_type(members)


class Twin(type):
    """The class of a subclass that stands for a user's NamedTuple."""

    _fields: tuple[str, ...]
    _make: Callable[..., Any]

    def numba_type(cls, members: Sequence[types.Type]) -> types.Type:
        members = [types.unliteral(each) for each in members]
        _, uniform, mixed = _families(cls)
        if len(set(members)) == 1:  # which lets code loop over it
            return uniform(members[0], len(members), cls)
        return mixed(members, cls)

    def offer(cls, name: str, function: FunctionType, is_property: bool) -> None:
        """Let compiled code use one of its methods or properties."""
        register = overload_attribute if is_property else overload_method
        register(_families(cls)[0], name, jit_options=CAREFUL, strict=False)(always(function))


@functools.cache
def _families(cls: Twin) -> tuple[Any, Any, Any]:
    """Numba finds methods by the class of a type."""
    family = type("Named", (_Named,), {})
    uniform = type("Uniform", (family, types.NamedUniTuple), {})
    mixed = type("Mixed", (family, types.NamedTuple), {})
    for kind, model in (uniform, models.UniTupleModel), (mixed, models.TupleModel):
        register_model(kind)(model)
        box(kind)(boxing.box_namedtuple)
    typeof_impl.register(cls)(lambda item, c: cls.numba_type([typeof_impl(x, c) for x in item]))
    return family, uniform, mixed


class _Constructor(types.Callable, types.Opaque):
    def __init__(self, cls: Twin) -> None:
        self.instance_class = cls
        super().__init__(f"class({cls.__name__})")

    @property
    def key(self) -> Twin:
        return self.instance_class

    def get_call_signatures(self) -> tuple[tuple[()], bool]:
        return (), True

    def get_call_type(
        self, context: typing.Context, args: tuple[types.Type, ...], keywords: dict[str, types.Type]
    ) -> typing.Signature:
        parameters = _parameters(self.instance_class, inspect.Parameter.empty)
        members = list(_bound(parameters, args, keywords).values())
        return self.instance_class.numba_type(members)(*members).replace(pysig=parameters)

    def get_impl_key(self, signature: typing.Signature) -> type:
        return types.NamedTupleClass


register_model(_Constructor)(models.OpaqueModel)
typeof_impl.register(Twin)(lambda cls, _: _Constructor(cls))


def _parameters(cls: Twin, default: object) -> inspect.Signature:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature([inspect.Parameter(n, kind, default=default) for n in cls._fields])


def _bound(
    parameters: inspect.Signature, args: tuple[types.Type, ...], keywords: dict[str, types.Type]
) -> dict[str, types.Type]:
    try:
        return {
            n: types.unliteral(t) for n, t in parameters.bind(*args, **keywords).arguments.items()
        }
    except TypeError as error:
        raise TypingError(str(error)) from None


@templates.infer_getattr
class _Replace(templates.AttributeTemplate):
    key = _Named

    @templates.bound_function("named._replace")
    def resolve__replace(
        self, own: _Named, args: tuple[types.Type, ...], keywords: dict[str, types.Type]
    ) -> typing.Signature:
        parameters = _parameters(own.instance_class, None)
        changed = _bound(parameters, args, keywords)
        members = (dict(zip(own.fields, own, strict=True)) | changed).values()
        given = (changed.get(name, types.none) for name in own.fields)
        return own.instance_class.numba_type(members)(*given).replace(pysig=parameters)


@lower_builtin("named._replace", _Named, types.VarArg(types.Any))
def _replace(
    context: Any, builder: ir.IRBuilder, signature: typing.Signature, values: list[ir.Value]
) -> ir.Value:
    own, *given = map(Typed, values, signature.args)
    pairs = zip(Emitter(context, builder).members(own), given, strict=True)
    items = [(old if new.type == types.none else new).value for old, new in pairs]
    result = context.make_tuple(builder, signature.return_type, items)
    context.nrt.incref(builder, signature.return_type, result)
    return result


@lower_cast(_Named, _Named)
def _cast(context: Any, builder: ir.IRBuilder, given: _Named, to: _Named, value: ir.Value) -> Any:
    emit = Emitter(context, builder)
    items = map(emit.cast, emit.members(Typed(value, given)), to)
    return context.make_tuple(builder, to, [item.value for item in items])
