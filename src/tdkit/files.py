"""Opening files with clear errors, and writing them so that a failure leaves the old one whole."""

import contextlib
import os
import uuid
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tdkit.errors import InputError, check_fits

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


def read_archive(path: PathLike) -> dict[str, np.ndarray]:
    """The arrays in an .npz file. Pickled objects are refused, so reading runs no code."""
    try:
        with Path(path).expanduser().open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            check_fits(f"Opening {path}", size, "open it on a larger machine")
            return {name: np.asarray(archive[name]) for name in archive.files}
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Could not open {path} ({error.strerror}); check the name.") from None
    except Exception as error:  # damage surfaces as many kinds of error from zipfile and NumPy
        raise InputError(
            f"{path} is damaged or is not an .npz file of plain arrays; save it again."
        ) from error
