"""Private copies of a live world."""

import io
import pickle
from types import ModuleType
from typing import Any

from tdkit.worlds.world import LiveWorld


def clone(world: LiveWorld) -> LiveWorld | None:
    """None if it cannot be copied.

    `copy.deepcopy` shares functions, so a wrapper's `lambda r: r + env.bonus` would go on reading
    the original environment. Cloudpickle copies them, but would also rewrite users' classes.
    """
    import cloudpickle

    shared: dict[int, Any] = {}

    class Writer(cloudpickle.Pickler):
        def persistent_id(self, thing: Any) -> int | None:
            if not isinstance(thing, type | ModuleType):
                return None
            shared[id(thing)] = thing
            return id(thing)

    class Reader(pickle.Unpickler):
        def persistent_load(self, key: int) -> Any:
            return shared[key]

    try:
        Writer(buffer := io.BytesIO()).dump(world)
        return Reader(io.BytesIO(buffer.getvalue())).load()
    except Exception:  # it holds a window, a lock or the like
        return None
