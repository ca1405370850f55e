"""A rule's memory as its user reads it."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tdkit.archive import under
from tdkit.errors import InputError, check_fits, suggestion
from tdkit.jit import Memory
from tdkit.jit.memory import shared
from tdkit.methods import Method
from tdkit.methods.allocator import ROWS
from tdkit.results.description import memory_axes
from tdkit.stores.base import Learned


class NoSuchMemory(InputError, KeyError):
    __str__ = InputError.__str__


class Remembered(Mapping[str, Any]):
    """Arrays and scalars have the run as their first axis, and a tape is a list of record arrays.

    A part that is made of several of those is a dict of them.
    """

    def __init__(
        self, method: Method, learned: Learned, memory: Memory, run: int | None = None
    ) -> None:
        """With a `run`, it gives copies of that run's alone."""
        self._name, self._axes = method.name, memory_axes(method)
        self._learned, self._memory, self._run = learned, memory, run
        self._read: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in (known := list(self)):
            has = f"it has {', '.join(known)}" if known else "it has none"
            hint = suggestion(str(name), known, has)
            raise NoSuchMemory(f"{self._name} has no memory called {name!r}; {hint}")
        if self._run is not None or name not in self._read:
            self._read[name] = self._under(f"rule.{name}")
        return self._read[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts("rule"))

    def __len__(self) -> int:
        return len(self._parts("rule"))

    def __repr__(self) -> str:
        return f"<Memory of {self._name}: {', '.join(self) or 'nothing'}>"

    def _parts(self, path: str) -> list[str]:
        return sorted({name.partition(".")[0] for name in under(f"{path}.", self._memory.arrays)})

    def _under(self, path: str) -> Any:
        arrays = self._memory.arrays
        found: Any
        if path in arrays:
            axes = self._axes.get(path.partition(".")[2], ())
            found = self._by_state(arrays[path], axes)
            if "weights" in axes:
                found = self._learned.store.unscaled(found, self._memory)
            found = shared(found)
        elif f"{path}.entries" in arrays:
            tapes = zip(arrays[f"{path}.entries"], arrays[f"{path}.used"]["size"], strict=True)
            found = [shared(entries[:size]) for entries, size in tapes]
        else:
            return {part: self._under(f"{path}.{part}") for part in self._parts(path)}
        return found if self._run is None else found[self._run].copy()

    def _by_state(self, array: np.ndarray, axes: list[object]) -> np.ndarray:
        """Arranged as the values are. A state that a run never met has zeros."""
        learned, store = self._learned, self._learned.store
        array = array[
            (slice(None), *(slice(None, None, store.layers if a in ROWS else 1) for a in axes))
        ]
        if store.n_rows is not None or not any(axis in ROWS for axis in axes):
            return array
        own = np.arange(learned.arrays["values"].shape[1])[:, None]
        rows = learned.aligned(np.broadcast_to(own, (learned.runs, *own.shape)), -1)[..., 0]
        shape = [
            rows.shape[1] if a in ROWS else n for a, n in zip(axes, array.shape[1:], strict=True)
        ]
        size = learned.runs * math.prod(shape) * array.itemsize
        check_fits("The memory of all the runs", size, "train fewer at a time")
        whole = np.zeros((learned.runs, *shape), array.dtype)
        for run, found in enumerate(rows):
            met = np.flatnonzero(found >= 0)
            places, sources = (
                np.ix_(
                    *(picks if a in ROWS else range(n) for a, n in zip(axes, shape, strict=True))
                )
                for picks in (met, found[met])
            )
            whole[run][places] = array[run][sources]
        return whole
