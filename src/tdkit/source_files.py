"""Finding a user's class by the name `file.py:Class`."""

import hashlib
import importlib.util
import sys
import traceback
from pathlib import Path
from typing import Any

from tdkit.errors import InputError, suggestion


def names_a_class(text: str) -> bool:
    return ".py:" in text or text.endswith(".py")


def load_class(text: str) -> Any:
    file, _, name = text.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(f"Name the class as well, as in {text}:MyClass.")
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"There is no file {file}; check the name.")
    scope = _run(path)
    if name not in scope:
        classes = [key for key, value in scope.items() if isinstance(value, type)]
        hint = suggestion(name, classes, f"it has {', '.join(classes) or 'none'}")
        raise InputError(f"{file} has no class {name!r}; {hint}")
    return scope[name]


def _run(path: Path) -> dict[str, Any]:
    """From its source, because Python's bytecode cache can miss two edits within one second."""
    # Its own name could be that of a library, such as queue.py.
    name = f"_file_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for the files beside it
    try:
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    except InputError:
        raise
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        line = frames[-1].lineno if frames else getattr(error, "lineno", "?")
        raise InputError(
            f"{path.name} fails at line {line} ({type(error).__name__}: {error}); fix that first."
        ) from error
    return vars(module)
