"""Compiled code on disk.

Numba's own cache watches one source file, so it runs old code after an edit to another. This one
keys on all the code compiled in, and keeps one file per key so that processes cannot race.
"""

import contextlib
import functools
import hashlib
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, environment, serialize
from numba.core.runtime import rtsys

from tdkit.errors import InputError
from tdkit.files import atomic_writer
from tdkit.jit.fingerprint import PLUMBING, fingerprint

_CHECKSUM_BYTES = 32


def cache_folder() -> Path:
    return Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir()) / "tdkit"


class DiskCache(caching.NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            content = self._path(sig, target_context).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != hashlib.sha256(payload).digest():
            return None
        # Numba would set up all that it can compile, which takes half a second.
        if b"hashsecret" in payload:
            target_context.refresh()
        elif b"NRT_" in payload:
            rtsys.initialize(target_context)
        *fields, constants = pickle.loads(payload)
        # Numba would import the module of each function compiled in, which only costs time.
        inlined = [environment._rebuild_env("builtins", *each) for each in constants]
        return compiler.CompileResult._rebuild(target_context, *fields, inlined)

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # addresses that hold in this process only
            return
        *fields, inlined = cres._reduce()
        payload = serialize.dumps((*fields, [(each.consts, each.env_name) for each in inlined]))
        path = self._path(sig, cres.target_context)
        with contextlib.suppress(OSError, InputError):  # without a cache, the next start compiles
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with atomic_writer(path) as file:
                file.write(hashlib.sha256(payload).digest() + payload)

    def _path(self, sig: Any, target_context: Any) -> Path:
        versions = sys.version, numba.__version__, np.__version__
        machine = target_context.codegen().magic_tuple()
        options = numba.config.BOUNDSCHECK, int(numba.config.OPT)
        key = fingerprint(self._function, str(sig), versions, machine, _plumbing(), options)
        return cache_folder() / f"{self._function.__name__}-{key}.bin"


@functools.cache
def _plumbing() -> bytes:
    files = sorted(Path(PLUMBING).glob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()
