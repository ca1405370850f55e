"""Writing a file so that a failure leaves the old one whole."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from tdkit.errors import InputError

PathLike = str | os.PathLike[str]


def check_destination(path: PathLike) -> Path:
    """Fail now, before long work, if `path` is no place for a file."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise InputError(f"{target} is a folder; give the name of a file.")
    if not target.parent.is_dir():
        raise InputError(f"The folder {target.parent} does not exist; create it or choose another.")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"The folder {target.parent} is read-only; choose another.")
    return target


@contextlib.contextmanager
def atomic_writer(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    target = check_destination(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"Could not write {path} ({reason}); choose another place.") from error
    finally:
        draft.unlink(missing_ok=True)
