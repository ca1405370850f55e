"""Running tasks in other processes, with the users' code that they could not import."""

import pickle
import sys
import threading
import uuid
import weakref
from types import ModuleType
from typing import NamedTuple

from tdkit.errors import InputError
from tdkit.jit.identity.origins import is_users
from tdkit.studies.grid import ParameterGrid
from tdkit.studies.identity import ENGINE
from tdkit.studies.pieces import Piece, Span
from tdkit.studies.tasks import Task, run_task

_GRIDS_KEPT = 4
_unpickled: dict[str, ParameterGrid] = {}
# For workers that are threads of the process that pickled it.
_originals: weakref.WeakValueDictionary[str, ParameterGrid] = weakref.WeakValueDictionary()
_lock = threading.Lock()


class PickledGrid(NamedTuple):
    name: str
    engine: str
    content: bytes | None  # left out for a worker that should have it already


def pickle_grid(grid: ParameterGrid) -> PickledGrid:
    import cloudpickle

    with _lock:
        modules = _users_modules(cloudpickle.list_registry_pickle_by_value())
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
    # Always a new name: unpickling rewrites classes in place, which spoils earlier grids.
    _originals[name := uuid.uuid4().hex] = grid
    return PickledGrid(name, ENGINE, content)


def _users_modules(but: set[str]) -> list[ModuleType]:
    loaded = sys.modules.copy().items()
    return [m for name, m in loaded if name not in but and _is_source(m, name) and is_users(m)]


def _is_source(module: object, name: str) -> bool:
    is_file = isinstance(module, ModuleType) and str(vars(module).get("__file__")).endswith(".py")
    return is_file and vars(module).get("__name__") == name


def run_remote_task(pickled: PickledGrid, task: Task) -> list[tuple[Span, Piece]]:
    """Does nothing if this process needs the grid's content and it was left out."""
    if pickled.engine != ENGINE:
        raise InputError("A worker has another version of tdkit; install the same one everywhere.")
    if grid := _originals.get(pickled.name):
        return run_task(grid, task)
    with _lock:
        if pickled.name not in _unpickled:
            if pickled.content is None:
                return []
            _unpickled[pickled.name] = pickle.loads(pickled.content)
        grid = _unpickled[pickled.name]
        for name in list(_unpickled)[:-_GRIDS_KEPT]:
            del _unpickled[name]
    return run_task(grid, task)
