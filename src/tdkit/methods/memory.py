"""Declaring what a rule remembers. Each run gets its own, and it is saved with the result."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tdkit.errors import InputError, check_count
from tdkit.methods.actor import Actor
from tdkit.methods.allocator import STATE as STATE
from tdkit.methods.allocator import WEIGHTS, Axis, RuleAllocator
from tdkit.methods.sample_model import SampleModel
from tdkit.methods.traces import Traces

_NUMBERS = "?fdFD" + np.typecodes["AllInteger"]  # that Numba has


def remembered(create: Callable[[RuleAllocator], object], **traits: object) -> Any:
    """A field whose value `create` makes for each run.

    Its traits say whether it is indexed `by_state`, `holds_states`, or even `lists_states`. If it
    is an array, its `axes` say which of them are "states" or "features".
    """
    metadata = {"create": create, **traits}
    return dataclasses.field(default=None, init=False, repr=False, compare=False, metadata=metadata)


def array(*shape: Axis | tuple[Axis, ...], dtype: DTypeLike = float) -> Any:
    """Zeros of any shape.

    Each axis is a length, the name of a setting that gives one, "states", "features" or "actions".
    """
    given = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape
    what = "Each axis of a rule's memory that has no name"
    axes = tuple(axis if isinstance(axis, str) else check_count(what, axis) for axis in given)
    if not axes:
        raise InputError('Give the array a shape, as in array("states", 3), or use scalars.')
    kind = _checked_type(dtype)
    return remembered(
        lambda allocator: allocator.array(axes, kind),
        axes=axes,
        by_state="states" in axes,
        holds_states=kind == STATE,
    )


def table(dtype: DTypeLike = float) -> Any:
    """An array of zeros, indexed by state and action."""
    return array("states", "actions", dtype=dtype)


def by_feature(dtype: DTypeLike = float) -> Any:
    """An array of zeros, indexed by `q.feature(state, index)` and action."""
    return array("features", "actions", dtype=dtype)


def weights() -> Any:
    """A second set of weights over the values' features, with `value`, `add` and `move`."""
    return remembered(RuleAllocator.weights, axes=WEIGHTS)


def actor() -> Any:
    """A stochastic policy, which the rule acts by and which its result gives as the policy."""
    return remembered(Actor.create, axes=WEIGHTS, is_actor=True)


def traces() -> Any:
    """Eligibility traces for the values. The settings `trace` and `cutoff`, if any, shape them."""
    return remembered(Traces.create)


def model() -> Any:
    """Dyna's model, which replays each outcome as often as it has happened."""
    return remembered(SampleModel.create, by_state=True)


def tape(*unnamed: object, **fields: DTypeLike) -> Any:
    """A growing list of records with these fields."""
    _check_fields("tape", unnamed, fields)
    traits = dict.fromkeys(["holds_states", "lists_states"], _may_hold_states(fields))
    return remembered(lambda allocator: allocator.tape("", **fields), **traits)


def scalars(*unnamed: object, **fields: type) -> Any:
    """A record of numbers that start at zero."""
    _check_fields("scalars", unnamed, fields)
    return remembered(
        lambda allocator: allocator.rows.memory.record(allocator.name, None, **fields),
        holds_states=_may_hold_states(fields),
    )


def _check_fields(kind: str, unnamed: tuple, fields: Mapping[str, DTypeLike]) -> None:
    if unnamed or not fields:
        raise InputError(f"Name each number and give its type, as in {kind}(total=float).")
    for dtype in fields.values():
        _checked_type(dtype)


def _checked_type(given: Any) -> np.dtype:
    """A record is one too, if it is made of numbers."""
    with contextlib.suppress(TypeError, ValueError):
        dtype = np.dtype(given)
        parts = [dtype[name].base for name in dtype.names] if dtype.names else [dtype.base]
        if all(part.char in _NUMBERS for part in parts) and not isinstance(given, np.generic):
            return dtype
    raise InputError(
        f"A rule's memory starts at 0, and its type is float, int or bool, not {given!r:.60}; "
        "give one of those. For another shape, use td.memory.array."
    )


def _may_hold_states(fields: Mapping[str, DTypeLike]) -> bool:
    return any(np.dtype(dtype).kind in "iu" for dtype in fields.values())
