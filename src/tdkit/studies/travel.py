"""Taking a grid to other processes, with the users' code that they could not import."""

import pickle
import sys
import threading
from collections.abc import Sequence
from typing import NamedTuple

from tdkit.errors import InputError
from tdkit.jit.fingerprint import fingerprint
from tdkit.studies.grid import Grid
from tdkit.studies.identity import ENGINE, is_users
from tdkit.studies.pieces import Piece, Span, work

_GRIDS_KEPT = 4
_unpacked: dict[str, Grid] = {}
_lock = threading.Lock()


class Parcel(NamedTuple):
    name: str
    engine: str
    content: bytes | None  # left out for a worker that should have it already


def pack(grid: Grid) -> Parcel:
    import cloudpickle

    with _lock:
        names = sys.modules.copy().keys() - cloudpickle.list_registry_pickle_by_value()
        modules = {sys.modules[name] for name in names if is_users(name) and name in sys.modules}
        modules = {module for module in modules if module.__name__ in names}
        try:
            for module in modules:
                cloudpickle.register_pickle_by_value(module)
            content = cloudpickle.dumps(grid)
        except Exception as error:
            raise InputError(
                f"The sweep cannot be sent to other processes ({error}); keep open files, "
                "windows and locks out of its worlds and rules, or run it without a cluster."
            ) from error
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)
    return Parcel(fingerprint(content), ENGINE, content)


def work_abroad(parcel: Parcel, spans: Sequence[Span]) -> list[tuple[Span, Piece]]:
    """Does nothing if this process needs the parcel's content and it was left out."""
    if parcel.engine != ENGINE:
        raise InputError("A worker has another version of tdkit; install the same one everywhere.")
    with _lock:
        if parcel.name not in _unpacked:
            if parcel.content is None:
                return []
            _unpacked[parcel.name] = pickle.loads(parcel.content)
        grid = _unpacked[parcel.name]
        for name in list(_unpacked)[:-_GRIDS_KEPT]:
            del _unpacked[name]
    return work(grid, spans)
