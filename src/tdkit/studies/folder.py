"""Keeping finished work: one .npz file for each task, written whole and never changed."""

import contextlib
import functools
import uuid
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tdkit.archive import Arrays, Format, Newer
from tdkit.errors import InputError
from tdkit.files import PathLike
from tdkit.studies.pieces import Piece, Span

OUTPUTS = "table.csv", "table.parquet", "best.csv", "comparisons.csv", "study.json", "report.html"
_WORK = "finished-runs"
_TASK = Format("a part of a sweep", "header", "run the sweep again")


class Folder:
    """Pieces are filed under their cell's key, so those of another sweep are simply not found."""

    def __init__(self, path: Path, keys: list[str]) -> None:
        self.path, self._keys = path, keys
        self.damaged = 0  # files that could not be read; their work is done again
        self._files: dict[str, dict[range, Path]] = defaultdict(dict)
        self._read = functools.lru_cache(8)(_pieces_in)
        for file in sorted((path / _WORK).glob("*.npz")):
            try:
                for key, runs in self._read(file):
                    self._files[key][runs] = file
            except Newer:
                raise InputError(
                    f"{path} is from a newer tdkit; upgrade, or choose another folder."
                ) from None
            except InputError:
                self.damaged += 1

    @property
    def holds_others(self) -> bool:
        return any(self._files[key] for key in self._files.keys() - self._keys)

    def ranges(self, cell: int) -> list[range]:
        """The runs that were here when the folder was opened."""
        return list(self._files[self._keys[cell]])

    def load(self, span: Span) -> Piece:
        key = self._keys[span.cell]
        return self._read(self._files[key][span.runs])[key, span.runs]

    def keep(self, done: list[tuple[Span, Piece]]) -> None:
        entries = []
        arrays: Arrays = {}
        for slot, ((cell, runs), piece) in enumerate(done):
            place = {"key": self._keys[cell], "runs": [runs.start, runs.stop]}
            entries.append(
                place | {"status": piece.status, "steps": piece.steps, "is_rate": piece.is_rate}
            )
            arrays |= {f"scores/{slot}": piece.scores, f"curves/{slot}": piece.curves}
        with writing(self.path):
            _TASK.write(self.path / _WORK / f"{uuid.uuid4().hex}.npz", {"pieces": entries}, arrays)


@contextlib.contextmanager
def opened(place: PathLike, keys: list[str]) -> Iterator[Folder]:
    """For this sweep alone. The system frees the lock if the process dies."""
    import filelock

    path = Path(place).expanduser()
    if path.is_file():
        raise InputError(f"{path} is a file; give the name of a folder.")
    if not (path / _WORK).is_dir() and (taken := [n for n in OUTPUTS if (path / n).exists()]):
        raise InputError(f"{path} has a {taken[0]} that no sweep wrote; choose another folder.")
    lock = filelock.FileLock(path / _WORK / "lock", blocking=False)
    with writing(path):
        (path / _WORK).mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"Another sweep is writing to {path}; wait for it, or choose another folder."
            ) from None
    try:
        for draft in (path / _WORK).glob(".*.part"):  # left by a sweep that was killed
            draft.unlink()
        yield Folder(path, keys)
    finally:
        lock.release()


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, InputError) as error:
        if not isinstance(cause := error.__cause__ or error, OSError):
            raise
        raise InputError(
            f"Could not write in {path} ({cause.strerror or cause}); what it holds is safe, so "
            "put that right and run the sweep again."
        ) from error


def _pieces_in(file: Path) -> dict[tuple[str, range], Piece]:
    """By their cell's key and their runs."""
    with _TASK.read(file) as (header, arrays):
        return {
            (entry["key"], range(*entry["runs"])): Piece(
                entry["status"],
                entry["steps"],
                arrays[f"scores/{slot}"],
                arrays[f"curves/{slot}"],
                bool(entry.get("is_rate")),
            )
            for slot, entry in enumerate(header["pieces"])
        }
