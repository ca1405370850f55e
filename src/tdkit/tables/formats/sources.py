"""Opening a file or a frame, and finding the table in it."""

import contextlib
import csv
import gzip
import io
import os
import re
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TypeGuard

import polars as pl

from tdkit.errors import InputError
from tdkit.files import PathLike
from tdkit.forking import refuse_if_forked
from tdkit.tables.formats import parquet
from tdkit.tables.formats.frames import RawTable, from_memory, read_records
from tdkit.tables.formats.headers import HEAD_ROWS, find_header, simplified
from tdkit.tables.formats.workbooks import read_sheet
from tdkit.tables.formats.xes import read_xes

SPARE = "spare"  # a column after those of a text file, which a cell too many lands in
_HEAD_CHARACTERS = 2**18
_SEPARATORS = ",;\t|"
_JSON = ".jsonl", ".ndjson", ".json"
_WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
_TEXT = ".csv", ".tsv", ".txt"
_UNREADABLE = pl.exceptions.PolarsError, OSError, EOFError, UnicodeError, zlib.error, csv.Error
_OTHER_FORMATS = re.compile(
    r"\.(7z|accdb|arrows?|avro|bz2|db|docx?|dta|duckdb|feather|h5|hdf5?|html?|ipc|lz4|mat|mdb|mxml"
    r"|np[yz]|numbers|orc|pdf|pickle|pkl|rar|rdata|rds|sas7bdat|sav|sqlite3?|tar|tgz|xml|xz"
    r"|ya?ml|zip|zstd?)"
)


def is_text_file(source: object) -> TypeGuard[PathLike]:
    """Whether it names a file that is in none of the other formats."""
    if not isinstance(source, str | os.PathLike) or (path := Path(source).expanduser()).is_dir():
        return False
    others = *parquet.SUFFIXES, *_JSON, *_WORKBOOKS, ".xes"
    return _suffix(path) not in others and not _is_foreign(path)


def open_source(source: object, expected: Collection[str]) -> RawTable:
    """The header is the row with the most `expected` names, so titles above it do no harm."""
    refuse_if_forked()
    if not isinstance(source, str | os.PathLike):
        with read_errors("the frame"):
            return RawTable.of("the frame", *from_memory(source))
    path, suffix = Path(source).expanduser(), _suffix(Path(source))
    name, wanted = path.name or str(path), {simplified(name) for name in expected}
    with read_errors(name):
        if path.is_dir():
            return RawTable.of(name, *from_memory(parquet.scan_folder(path)))
        path.open("rb").close()
        if suffix in parquet.SUFFIXES:
            return RawTable.of(name, *from_memory(parquet.scan_file(path)))
        if suffix in _JSON:
            return RawTable.of(name, *from_memory(read_records(read_text(path), name)))
        if suffix in _WORKBOOKS:
            return read_sheet(path, wanted)
        if suffix == ".xes":
            with _open(path) as file:
                return read_xes(file, name)
        if _is_foreign(path):
            raise InputError(
                f"{name} is in a format that tdkit does not read; save it as CSV or TSV (plain or "
                "gzipped), Parquet, JSON Lines, Excel or XES."
            )
        return _separated(path, wanted)


def read_text(source: PathLike, characters: int = -1) -> str:
    """A UTF-8 file, plain or gzipped; or only its first `characters`."""
    path = Path(source).expanduser()
    with read_errors(path.name), io.TextIOWrapper(_open(path), "utf-8-sig", newline="") as file:
        return file.read(characters)


@contextlib.contextmanager
def read_errors(name: str) -> Iterator[None]:
    """Turn the failures of reading into advice."""
    try:
        yield
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        path = error.filename or name
        raise InputError(f"Could not open {path} ({error.strerror}); check the name.") from None
    except _UNREADABLE as error:
        cause = str(error).partition("\n")[0].rstrip(".")[:200]
        if "utf-8" in cause.lower() or "utf8" in cause.lower():
            raise InputError(f"{name} is not UTF-8 text; save it as CSV UTF-8.") from None
        if "CSV malformed" in cause or "as dtype `str`" in cause:
            raise InputError(
                f"{name} has a stray quotation mark; "
                'put quotes around any cell that holds one, and double it, as in "5"" disk".'
            ) from None
        raise InputError(f"Could not read {name} ({cause}); export it again.") from None


def _suffix(path: Path) -> str:
    return Path(re.sub(r"\.gz(ip)?$", "", path.name.lower())).suffix


def _open(path: Path) -> gzip.GzipFile | io.BufferedReader:
    return gzip.open(path) if path.suffix.lower() in (".gz", ".gzip") else path.open("rb")


def _is_foreign(path: Path) -> bool:
    """By its name, or if that says nothing, by starting as binary data or XML does."""
    if (suffix := _suffix(path)) in _TEXT or not path.is_file():
        return False
    with read_errors(path.name), _open(path) as file:
        return bool(_OTHER_FORMATS.fullmatch(suffix) or re.search(rb"\0|^<\?xml", file.read(256)))


def _separated(path: Path, wanted: set[str]) -> RawTable:
    head = read_text(path, _HEAD_CHARACTERS)
    if not head.strip():
        raise InputError(f"{path.name} is empty; export it again.")
    lines = io.StringIO(head, newline="").readlines()[:HEAD_ROWS]

    def split(separator: str) -> list[list[str]]:
        return [next(csv.reader([line], delimiter=separator)) for line in lines]

    separator = max(_SEPARATORS, key=lambda each: find_header(split(each), wanted)[0])
    at = find_header(split(separator), wanted)[1]
    reader = csv.reader(lines[at:], delimiter=separator, skipinitialspace=True)
    headers = [header.strip() for header in next(reader)]
    schema = dict.fromkeys(map(str, range(len(headers))), pl.String)
    frame = pl.scan_csv(
        path,
        has_header=False,
        skip_lines=at + reader.line_num,
        schema=schema | {SPARE: pl.String},
        separator=separator,
        eol_char="\n" if "\n" in head or "\r" not in head else "\r",
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        raise_if_empty=False,
        glob=False,
    )
    rows = int(1.2 * path.stat().st_size * head.count("\n") / len(head))
    cells = [[cell or None for cell in (row + [""] * len(schema))[: len(schema)]] for row in reader]
    top = pl.DataFrame(cells, schema, orient="row")
    return RawTable(path.name, frame, headers, top, rows, at + 2, separator)
