"""Saved files: an .npz of plain arrays, one of which is a JSON header. Reading runs no code."""

import contextlib
import json
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tdkit.errors import InputError, check_fits
from tdkit.files import PathLike, atomic_writer

Header = dict[str, Any]
Arrays = dict[str, np.ndarray]


class Newer(InputError):
    """A file in a format that this version does not know yet."""


@dataclass(frozen=True)
class Format:
    """One kind of saved file. The nth of `migrations` turns format n into n + 1, in place."""

    noun: str
    entry: str  # the name of the header among the arrays
    remedy: str  # for a damaged file
    migrations: tuple[Callable[[Header, Arrays], None], ...] = ()

    def write(
        self, path: PathLike, header: Header, arrays: Mapping[str, np.ndarray], packed: bool = False
    ) -> None:
        """Atomically, in the latest format. `packed` compresses it."""
        from tdkit import __version__

        text = json.dumps({"format": len(self.migrations) + 1, "tdkit": __version__} | header)
        named: Header = {self.entry: np.frombuffer(text.encode(), np.uint8), **arrays}
        compression = zipfile.ZIP_DEFLATED if packed else zipfile.ZIP_STORED
        with atomic_writer(path) as file, zipfile.ZipFile(file, "w", compression) as archive:
            for name, array in named.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.lib.format.write_array(entry, np.asarray(array), allow_pickle=False)

    @contextlib.contextmanager
    def read(self, path: PathLike) -> Iterator[tuple[Header, Arrays]]:
        """The contents, in the latest format. What the body then trips over counts as damage."""
        arrays = read_arrays(path)
        try:
            header = json.loads(arrays.pop(self.entry).tobytes())
            if header["format"] > len(self.migrations) + 1:
                raise Newer(
                    f"{path} is from a newer tdkit ({header['tdkit']}); upgrade to open it."
                )
            for migrate in self.migrations[header["format"] - 1 :]:
                migrate(header, arrays)
            yield header, arrays
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            cause = f"is damaged, or is not {self.noun} saved by tdkit"
            raise InputError(f"{path} {cause}; {self.remedy}.") from error

    def peek(self, path: PathLike) -> Header | None:
        """The header as it was written, empty if damaged. None if `path` is of another kind."""
        header: Header | None = None
        with (
            contextlib.suppress(Exception),  # damage takes many forms, and `read` will name it
            Path(path).expanduser().open("rb") as file,
            np.lib.npyio.NpzFile(file) as archive,
        ):
            if self.entry in archive:
                header = {}
                header.update(json.loads(archive[self.entry].tobytes()))
        return header


def under(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays of one section, without its prefix."""
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


def read_arrays(path: PathLike) -> Arrays:
    """The arrays in any .npz file. Pickled objects are refused."""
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
