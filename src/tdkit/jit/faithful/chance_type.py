"""The type of a uniform draw that has not been given a value, and what it can do without one."""

from collections.abc import Callable, Sequence

from numba import types
from numba.core import typing
from numba.core.typeconv import Conversion

# What stands in for a function when it is given a draw, by the letters of its arguments.
# chance.py fills it in, once there can be such draws.
OPEN_OPERATIONS: dict[tuple[object, str], Callable[..., object]] = {}


class ChanceType(types.Type):
    """`offset + slope * u`. Used in any other way, it turns into a float, and `u` is sampled."""

    def __init__(self, stream: types.Type) -> None:
        self.stream = stream
        super().__init__(f"Chance({stream})")

    def can_convert_to(self, context: typing.Context, other: types.Type) -> Conversion | None:
        return Conversion.safe if other == types.float64 else None

    def unify(self, context: typing.Context, other: types.Type) -> types.Type | None:
        return context.unify_pairs(types.float64, other)


def open_form(function: object, given: Sequence[types.Type]) -> Callable[..., object] | None:
    """Its stand-in, if it needs to know no more of a draw than which stretch it lies in."""
    return OPEN_OPERATIONS.get((function, "".join(map(_letter, given))))


def as_floats(given: types.Type) -> types.Type:
    """With a float in place of each draw."""
    if isinstance(given, types.Tuple | types.UniTuple) and has_chance(given):
        return types.BaseTuple.from_types([as_floats(each) for each in given])
    return types.float64 if isinstance(given, ChanceType) else given


def has_chance(given: types.Type) -> bool:
    if isinstance(given, types.Tuple | types.UniTuple):
        return any(map(has_chance, given))
    return isinstance(given, ChanceType)


def _letter(given: types.Type) -> str:
    if isinstance(given, types.Array) and isinstance(given.dtype, types.Integer | types.Float):
        return "a"
    if isinstance(given, types.Boolean | types.Integer | types.Float):
        return "n"
    return "c" if isinstance(given, ChanceType) else "?"
