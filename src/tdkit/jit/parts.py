"""Parts: NamedTuples whose methods compiled code can call.

A method is chosen by the part's type while compiling and then inlined, so composing a run from
parts costs nothing.
"""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import TypeVar

from llvmlite import ir
from numba import types
from numba.extending import models, overload_attribute, overload_method, register_model

from tdkit.jit.compiler import CAREFUL, INLINED
from tdkit.jit.identity.fingerprint import fingerprint

Class = TypeVar("Class", bound=type)
_CAREFUL: set[type] = set()


def careful(cls: Class) -> Class:
    """Let a part's methods allocate, and check their indices and arithmetic."""
    _CAREFUL.add(cls)
    return cls


def part_type(cls: type, members: list[types.Type]) -> types.NamedTuple:
    """The Numba type of a `cls` whose fields have the types `members`, unless it has its own."""
    return (getattr(cls, "numba_type", None) or _family(cls))(members)


class _PartModel(models.TupleModel):
    """Numba would take a part to pieces for each call, and count references to each array in it."""

    def get_argument_type(self) -> ir.Type:
        return self.get_value_type()

    def as_argument(self, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        return value

    from_argument = as_argument

    def traverse(self, builder: ir.IRBuilder | None = None) -> list[object]:
        """Nothing in it is counted, since its bundle owns its arrays."""
        return []

    inner_models = traverse


@functools.cache
def _family(cls: type) -> type[types.NamedTuple]:
    """Numba finds methods by the class of a type, so each class of part needs one of its own."""

    def init(self: types.NamedTuple, members: list[types.Type]) -> None:
        types.NamedTuple.__init__(self, members, cls)
        # The name goes into symbols, which must differ when the code does.
        self.name = cls.__name__ + fingerprint(cls, self.name)[:12]

    # Numba tests a receiver's truth, and would drop `self` for a part with no fields.
    scope: dict[str, object] = {"__init__": init, "__bool__": lambda self: True}
    scope["__hash__"] = lambda self: hash(self.name)  # Numba's would visit every field each time
    family = type(f"{cls.__name__}Type", (types.NamedTuple,), scope)
    register_model(family)(_PartModel)
    options = CAREFUL if cls in _CAREFUL else INLINED
    for name, method in vars(cls).items():
        if isinstance(method, FunctionType) and not name.startswith("__"):
            overload_method(family, name, jit_options=options, strict=False)(always(method))
        elif isinstance(method, property) and method.fget:
            overload_attribute(family, name, jit_options=INLINED, strict=False)(always(method.fget))
    return family


def always(method: Callable[..., object]) -> Callable[..., object]:
    """An overload that chooses `method` whatever the types."""
    return functools.wraps(method)(lambda *args, **kwargs: method)
