"""Handing a whole tree of parts to a kernel as one pointer.

Numba takes 2.4 microseconds to unpack a dozen arrays on every call, which a live environment would
pay at every step. A bundle is packed once, and a call takes 0.1.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import NativeValue, models, register_model, unbox

from tdkit.jit.faithful.user_errors import explained
from tdkit.jit.identity.fingerprint import fingerprint
from tdkit.jit.intrinsics import WORD, Emitter, Typed, emitted
from tdkit.jit.layout import Part, Reader, lay_out


class Bundle:
    """Parts that are laid out once, for kernels to read with `open_run`."""

    def __init__(self, parts: tuple[object, ...]) -> None:
        words: list[int] = []
        self.type = _bundle_type(lay_out(parts, words, {}))
        self._parts, self.words = parts, np.array(words, np.int64)

    def bind(self, kernel: Any, *examples: object) -> Callable[..., Any]:
        """`kernel` with this bundle as its first argument and others typed like `examples`."""
        with explained():
            entry = kernel.compile((self.type, *map(_type_of, examples)))
        bound = functools.partial(entry, self.words.ctypes.data)
        vars(bound)["bundle"] = self  # keeps the arrays alive
        return bound

    def is_compiled_for(self, kernel: Any) -> bool:
        """Whether this process already has `kernel` for bundles of this type."""
        return any(first == self.type for first, *_ in kernel.signatures)


def _type_of(example: object) -> types.Type:
    return numba.typeof(example) if isinstance(example, np.ndarray) else _type_of_number(example)


_type_of_number = functools.lru_cache(typed=True)(numba.typeof)


class BundleType(types.Type):
    """Only its name is pickled into the disk cache, so the name covers the parts' code too."""


register_model(BundleType)(functools.partial(models.PrimitiveModel, be_type=WORD.as_pointer()))
_LAYOUTS: dict[BundleType, Part] = {}


@functools.cache
def _bundle_type(layout: Part) -> BundleType:
    bundle_type = BundleType("Bundle" + fingerprint(repr(layout), layout.classes()))
    _LAYOUTS[bundle_type] = layout
    return bundle_type


def layout_of(bundle_type: BundleType) -> Part:
    return _LAYOUTS[bundle_type]


@unbox(BundleType)
def _unbox(bundle_type: BundleType, address: ir.Value, c: Any) -> NativeValue:
    return NativeValue(c.builder.bitcast(c.pyapi.long_as_voidptr(address), WORD.as_pointer()))


@emitted(lambda bundle, run: _LAYOUTS[bundle].type()(bundle, types.int64))
def open_run(emit: Emitter, bundle: Typed, run: Typed) -> ir.Value:
    """The parts as one run sees them. Its records are copies until `close_run`."""
    return _LAYOUTS[bundle.type].load(Reader(emit.context, emit.builder, bundle.value, run.value))


@emitted(lambda bundle, run, parts: types.none(bundle, types.int64, parts))
def close_run(emit: Emitter, bundle: Typed, run: Typed, parts: Typed) -> None:
    """Write the run's records back."""
    reader = Reader(emit.context, emit.builder, bundle.value, run.value)
    _LAYOUTS[bundle.type].store(reader, parts.value)
