"""Compiled code on disk.

Numba's own cache watches one source file, so it runs old code after an edit to another. This one
keys on all the code compiled in, and keeps one file per key so that processes cannot race. When the
files outgrow `MOST_BYTES`, those that were used longest ago are deleted.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable
from pathlib import Path

import numba
import numpy as np
import platformdirs
from llvmlite.binding import add_symbol
from numba import types
from numba.core import caching, compiler, cpu, environment, serialize
from numba.core.runtime import _nrt_python, rtsys

from tdkit.errors import InputError
from tdkit.files import atomic_writer
from tdkit.jit.identity.fingerprint import TRANSIENT, fingerprint
from tdkit.jit.identity.origins import PLUMBING
from tdkit.signals import uninterrupted

MOST_BYTES = 500_000_000
_CHECKSUM_BYTES = 32
_COMPILED_RUNTIME = re.compile(rb"NRT_(incref|decref|MemInfo_data_fast|adapt|meminfo)|nrt_")


def cache_folder() -> Path:
    """Where entries are kept. It may not exist yet."""
    return Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir()) / "tdkit"


def read(path: Path) -> bytes | None:
    """None if the entry is missing or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):  # a read-only cache still serves
        os.utime(path)
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return payload if checksum == hashlib.sha256(payload).digest() else None


def write(path: Path, payload: bytes) -> None:
    """Keep an entry if that is possible, and make room for it."""
    with contextlib.suppress(OSError, InputError):  # without a cache, the next start compiles
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic_writer(path) as file:
            file.write(hashlib.sha256(payload).digest() + payload)
        _evict(path.parent)


def _evict(folder: Path) -> None:
    entries = []
    for file in folder.glob("*.bin"):
        with contextlib.suppress(FileNotFoundError):  # another process has evicted it
            entries.append((file.stat(), file))
    total = 0
    for status, file in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        if (total := total + status.st_size) > MOST_BYTES:
            file.unlink(missing_ok=True)


class DiskCache(caching.NullCache):
    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function

    def load_overload(
        self, sig: tuple[types.Type, ...], target_context: cpu.CPUContext
    ) -> compiler.CompileResult | None:
        if (payload := read(self._path(sig, target_context))) is None:
            return None
        # Only what the code calls. Setting up all that Numba can compile takes 0.26 s.
        if b"hashsecret" in payload:
            target_context.refresh()
        elif _COMPILED_RUNTIME.search(payload):
            rtsys.initialize(target_context)
        elif b"NRT_" in payload:  # compiling the rest of the runtime would take 27 MB
            for name, address in _nrt_python.c_helpers.items():
                add_symbol(name if name.startswith("_") else f"NRT_{name}", address)
        *fields, constants = pickle.loads(payload)
        # Numba would import the module of each function compiled in, which takes up to 0.1 s.
        inlined = [environment._rebuild_env("builtins", *each) for each in constants]
        with uninterrupted():  # Ctrl-C inside one of LLVM's callbacks is a segmentation fault
            return compiler.CompileResult._rebuild(target_context, *fields, inlined)

    def save_overload(self, sig: tuple[types.Type, ...], cres: compiler.CompileResult) -> None:
        path = self._path(sig, cres.target_context)
        # Either holds in this process only.
        if cres.library.has_dynamic_globals or TRANSIENT in f"{sig}{path.name}":
            return
        *fields, inlined = cres._reduce()
        payload = serialize.dumps((*fields, [(each.consts, each.env_name) for each in inlined]))
        write(path, payload)

    def _path(self, sig: tuple[types.Type, ...], target_context: cpu.CPUContext) -> Path:
        versions = sys.version, numba.__version__, np.__version__
        machine = target_context.codegen().magic_tuple()
        options = numba.config.BOUNDSCHECK, int(numba.config.OPT)
        code = self._function, self._function.__module__  # which loading the entry imports
        key = fingerprint(*code, str(sig), versions, machine, _plumbing(), options)
        return cache_folder() / f"{self._function.__name__}-{key}.bin"


@functools.cache
def _plumbing() -> bytes:
    files = sorted(Path(PLUMBING).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()
