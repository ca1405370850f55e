"""Running tasks in other processes, with the users' code that they could not import."""

import pickle
import threading
import uuid
import weakref
from typing import NamedTuple

from tdkit.errors import InputError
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

    from tdkit.worlds.live.sending import users_code_by_value

    try:
        with _lock, users_code_by_value():
            content = cloudpickle.dumps(grid)
    except Exception as error:
        raise InputError(
            f"The sweep cannot be sent to other processes ({error}); keep open files, "
            "windows and locks out of its worlds and rules, or run it without a cluster."
        ) from error
    # Always a new name: unpickling rewrites classes in place, which spoils earlier grids.
    _originals[name := uuid.uuid4().hex] = grid
    return PickledGrid(name, ENGINE, content)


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
