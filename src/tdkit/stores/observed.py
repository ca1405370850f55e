"""The table of a live world whose declared space is too large: a row for each observation seen.

The hashed table of the simulators does the work, on a digest of each observation. The observations
themselves are kept beside it, compressed, so that results can list them.
"""

import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO

import numpy as np

from tdkit.archive import Arrays
from tdkit.errors import InputError, check_fits
from tdkit.jit import Memory, Record
from tdkit.jit.directory import OutOfRoom
from tdkit.jit.keys import key_dtype
from tdkit.jit.rows import RowAllocator
from tdkit.stores.base import Learned
from tdkit.stores.keyed import KeyedStore
from tdkit.values import StorePart
from tdkit.values.hashed import NoMasks
from tdkit.worlds.encoding import Encoding, key_of
from tdkit.worlds.numbering import Observation
from tdkit.worlds.observed import Observed
from tdkit.worlds.simulated.rules import Rules

_BYTES, _USED = "observations.bytes", "observations.used"
_HEAD = struct.Struct("<qI")  # an observation's key, and the length of what follows
_MOST_BYTES = 2**26  # of one observation
# With so many states, and again at each doubling, more than this share must have come twice.
_PATIENCE, _FEWEST_REPEATS = 20_000, 0.05
_REMEDY = (
    "wrap the environment so that it shows only what matters, rounded, or learn with features "
    "such as Tiles()"
)


class ObservedStore(KeyedStore):
    """States are listed in the order in which they were first seen."""

    @property
    def encoding(self) -> Encoding:
        assert self.world.encoding
        return self.world.encoding

    def positions(self, memory: Memory) -> Callable[[Observation], int]:
        return _Recorder(self.encoding, memory).key

    def choice(self, learned: Learned, state: Observation) -> tuple[np.ndarray, int]:
        rows = np.flatnonzero(_keys(learned.arrays, 0) == self.encoding.key(state))
        if not len(rows):
            return np.full(self.columns, float(self.initial)), 0
        return learned.q((0, int(rows[0]))), int(learned.actions((0, int(rows[0]))))

    def states(self, arrays: Arrays) -> Observed:
        keys = [key for run in range(len(arrays["keys"])) for key in _keys(arrays, run).tolist()]
        return Observed(self.encoding, keys, _Recorded(self.encoding, arrays).recall)

    def _part(
        self, memory: Memory, clock: Record, rules: Rules | None
    ) -> tuple[StorePart, RowAllocator]:
        memory.record(_USED, size=np.int64)
        length = memory.arrays[_BYTES].shape[1] if _BYTES in memory.arrays else 0
        memory.elastic(_BYTES, (length,), np.uint8, _USED)
        return self._hashed(memory, clock, key_dtype("i", False), NoMasks(), masked=True)

    def _more_learned(self, memory: Memory) -> Arrays:
        own = {"observations": memory.arrays[_BYTES], "n_bytes": memory.arrays[_USED]["size"]}
        return super()._more_learned(memory) | own


@dataclass(frozen=True, eq=False)
class _Recorded:
    """The observations that some runs have kept."""

    encoding: Encoding
    arrays: Arrays

    def recall(self, key: int) -> Observation:
        try:
            encoded = zlib.decompressobj().decompress(self._packed[key], _MOST_BYTES)
            return self.encoding.read(BytesIO(encoded))
        except (KeyError, ValueError, zlib.error):
            raise InputError(
                "The saved observations are damaged; use another copy or train again."
            ) from None

    @cached_property
    def _packed(self) -> dict[int, bytes]:
        runs = zip(self.arrays["observations"], self.arrays["n_bytes"].tolist(), strict=True)
        return {key: v for stored, size in runs for key, v in _entries(stored[:size]).items()}


class _Recorder:
    """Adds each new observation to the memory of one run."""

    def __init__(self, encoding: Encoding, memory: Memory) -> None:
        self._encode, self._memory = encoding.checked, memory
        stored = memory.arrays[_BYTES][:, : memory.used(_USED)]
        self._known = set(_entries(stored.ravel()))

    def key(self, observation: Observation) -> int:
        if (key := key_of(encoded := self._encode(observation))) not in self._known:
            self._add(key, encoded)
            self._check_repeats()
        return key

    def _add(self, key: int, encoded: bytes) -> None:
        memory, count = self._memory, len(self._known)
        if len(encoded) > _MOST_BYTES:
            raise InputError(f"An observation takes over {_MOST_BYTES >> 20} MB; {_REMEDY}.")
        packed = zlib.compress(encoded, 1)
        entry, start = _HEAD.pack(key, len(packed)) + packed, memory.used(_USED)
        if (end := start + len(entry)) > memory.arrays[_BYTES].shape[1]:
            check_fits(f"Room for more than {count:,} observations", 3 * end, _REMEDY)
            memory.resize(_BYTES, 2 * end)
        memory.arrays[_BYTES][0, start:end] = np.frombuffer(entry, np.uint8)
        memory.arrays[_USED]["size"] = end
        self._known.add(key)

    def _check_repeats(self) -> None:
        count = len(self._known)
        if count % _PATIENCE or (count // _PATIENCE).bit_count() != 1:
            return
        [clock] = self._memory.arrays["clock"]
        if count > (1 - _FEWEST_REPEATS) * (steps := int(clock["steps"])):
            raise OutOfRoom(
                f"The observations hardly ever repeat: {steps:,} steps have shown {count:,} "
                f"different ones, so a table cannot learn; {_REMEDY}."
            )


def _keys(arrays: Arrays, run: int) -> np.ndarray:
    return np.asarray(arrays["keys"][run, : arrays["n_keys"][run]]["value"])


def _entries(stored: np.ndarray) -> dict[int, bytes]:
    """Each compressed observation, by its key."""
    view, entries, end = stored.tobytes(), {}, 0
    while end + _HEAD.size <= len(view):
        key, length = _HEAD.unpack_from(view, end)
        start, end = end + _HEAD.size, end + _HEAD.size + length
        entries[key] = view[start:end]
    return entries
