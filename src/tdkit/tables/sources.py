"""Opening a file or a frame, and finding the table in it."""

import contextlib
import csv
import gzip
import io
import json
import logging
import os
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from tdkit.errors import InputError

SPARE = "spare"  # a column after those of a text file, which a cell too many lands in
_HEAD_CHARACTERS, _HEAD_ROWS = 2**18, 60
_SEPARATORS = ",;\t|"
_JSON = ".jsonl", ".ndjson", ".json"
_WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"


class Source(NamedTuple):
    name: str
    frame: pl.LazyFrame
    headers: list[str]  # as written; the frame's own names for them are unique
    top: pl.DataFrame  # the first rows, which suggest how to read the others
    likely_rows: int
    first_row: int = 1  # the number under which the user sees the first row of data
    separator: str | None = None


def simplified(header: str) -> str:
    """The same for "Next State", "next_state" and "NextState"."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", header).casefold())


def is_text_file(source: Any) -> bool:
    structured = ".parquet", *_JSON, *_WORKBOOKS
    return isinstance(source, str | os.PathLike) and _suffix(Path(source)) not in structured


def open_source(source: Any, expected: Collection[str]) -> Source:
    """The header is the row with the most `expected` names, so titles above it do no harm."""
    if not isinstance(source, str | os.PathLike):
        with reading("the frame"):
            return _whole("the frame", _frame(source))
    path, suffix = Path(source).expanduser(), _suffix(Path(source))
    wanted = {simplified(name) for name in expected}
    with reading(path.name):
        path.open("rb").close()
        if suffix == ".parquet":
            return _whole(path.name, pl.scan_parquet(path, glob=False))
        if suffix in _JSON:
            return _whole(path.name, _records(path))
        return _workbook(path, wanted) if suffix in _WORKBOOKS else _separated(path, wanted)


def read_text(source: str | os.PathLike[str], characters: int = -1) -> str:
    path = Path(source).expanduser()
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with reading(path.name), opener(path, "rt", encoding="utf-8-sig", newline="") as file:
        return file.read(characters)


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn the failures of reading into advice."""
    try:
        yield
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        path = error.filename or name
        raise InputError(f"Could not open {path} ({error.strerror}); check the name.") from None
    except (
        pl.exceptions.PolarsError,
        OSError,
        EOFError,
        UnicodeError,
        zlib.error,
        csv.Error,
    ) as error:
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
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _whole(name: str, frame: pl.DataFrame | pl.LazyFrame) -> Source:
    lazy = frame.lazy()
    top, rows = lazy.head(_HEAD_ROWS).collect(), lazy.select(pl.len()).collect().item()
    return Source(name, lazy, top.columns, top, rows)


def _frame(source: Any) -> pl.DataFrame | pl.LazyFrame:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source
    try:
        if hasattr(source, "iloc"):  # pandas, whose index is data only if it has a name
            source = source.reset_index(drop=not any(source.index.names)).rename(columns=str)
            mixed = source.select_dtypes("object", exclude="string").columns
            return pl.from_pandas(source.astype(dict.fromkeys(mixed, "string")))
        if isinstance(source, dict | list):
            return pl.DataFrame(source, strict=False, infer_schema_length=None)
    except ImportError:
        raise InputError("Reading a pandas frame needs pyarrow; install it.") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"Could not read the frame ({error}); give plain columns.") from None
    raise InputError(f"A {type(source).__name__} is not a table; give a file name or a frame.")


def _header(rows: Sequence[Sequence[Any]], wanted: set[str]) -> tuple[tuple[int, int], int]:
    """How likely these rows are to start the table, and which of them is its header."""
    cells = [[simplified(str(c)).strip('"') for c in row if str(c or "").strip()] for row in rows]
    widths = Counter(len(row) for row in cells if len(row) > 1)
    usual = max(widths, key=widths.__getitem__, default=1)
    ranks = [(len(wanted.intersection(row)), len(row) >= usual) for row in cells] or [(0, False)]
    return (max(ranks)[0], widths[usual]), ranks.index(max(ranks))


def _separated(path: Path, wanted: set[str]) -> Source:
    head = read_text(path, _HEAD_CHARACTERS)
    if not head.strip():
        raise InputError(f"{path.name} is empty; export it again.")
    lines = io.StringIO(head, newline="").readlines()[:_HEAD_ROWS]

    def split(separator: str) -> list[list[str]]:
        return [next(csv.reader([line], delimiter=separator)) for line in lines]

    separator = max(_SEPARATORS, key=lambda each: _header(split(each), wanted)[0])
    at = _header(split(separator), wanted)[1]
    reader = csv.reader(lines[at:], delimiter=separator, skipinitialspace=True)
    headers = [header.strip() for header in next(reader)]
    frame = pl.scan_csv(
        path,
        has_header=False,
        skip_lines=at + reader.line_num,
        schema=dict.fromkeys([*map(str, range(len(headers))), SPARE], pl.String),
        separator=separator,
        eol_char="\n" if "\n" in head or "\r" not in head else "\r",
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        raise_if_empty=False,
        glob=False,
    )
    rows = int(1.2 * path.stat().st_size * head.count("\n") / len(head))
    cells = [
        [cell or None for cell in [*row, *[""] * len(headers)][: len(headers)]] for row in reader
    ]
    top = pl.DataFrame(cells, dict.fromkeys(map(str, range(len(headers))), pl.String), orient="row")
    return Source(path.name, frame, headers, top, rows, at + 2, separator)


def _records(path: Path) -> pl.DataFrame:
    """One JSON object on each line, or an array of them."""
    if not (text := read_text(path)).strip():
        raise InputError(f"{path.name} is empty; export it again.")
    if text.lstrip().startswith("["):
        return pl.read_json(text.encode(), infer_schema_length=None)
    try:
        return pl.read_ndjson(text.replace("\r", "\n").encode(), infer_schema_length=None)
    except pl.exceptions.PolarsError:
        for number, line in enumerate(io.StringIO(text, newline=None), 1):
            try:
                json.loads(line.strip() or "{}")
            except ValueError:
                raise InputError(
                    f"Line {number:,} of {path.name}, {line.strip()[:60]!r}, is not JSON; "
                    "write one object on each line."
                ) from None
        raise


def _workbook(path: Path, wanted: set[str]) -> Source:
    try:
        import fastexcel
    except ImportError:
        raise InputError(f"Reading {path.name} needs fastexcel; install the excel extra.") from None
    logging.getLogger("fastexcel").setLevel(logging.ERROR)  # it warns of every empty column
    try:
        book = fastexcel.read_excel(path.read_bytes())
        top: Any = {"header_row": None, "skip_rows": 0, "n_rows": _HEAD_ROWS, "dtypes": "string"}
        found = {
            sheet: _header(book.load_sheet(sheet, **top).to_polars().rows(), wanted)
            for sheet in book.sheet_names
        }
        sheet = max(found, key=lambda each: found[each][0][0])
        at = found[sheet][1]
        frame = book.load_sheet(sheet, header_row=at, schema_sample_rows=None).to_polars()
    except fastexcel.FastExcelError as error:
        raise OSError(error) from None
    name = path.name if len(found) == 1 else f"{path.name} (sheet {sheet})"
    headers = [header.strip() for header in frame.columns]
    return Source(name, frame.lazy(), headers, frame.head(_HEAD_ROWS), len(frame), at + 2)
