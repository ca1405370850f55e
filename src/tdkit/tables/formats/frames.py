"""Tables that are held in memory: frames, columns by name, and records."""

import importlib
import io
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tdkit.errors import InputError
from tdkit.tables.formats.headers import HEAD_ROWS
from tdkit.tables.parsing.objects import column_of


class RawTable(NamedTuple):
    """A table that has been found, with its cells as they are stored."""

    name: str
    frame: pl.LazyFrame
    headers: list[str]  # as written; the frame's own names for them are unique
    top: pl.DataFrame  # the first rows, which suggest how to read the others
    likely_rows: int
    first_row: int = 1  # the number under which the user sees the first row of data
    separator: str | None = None
    flaws: Mapping[int, np.ndarray] = {}  # by column, the rows with an error or a bare formula
    lines: np.ndarray | None = None  # where each row starts, in an XES file
    notes: Sequence[str] = ()  # what was assumed in reading it

    @staticmethod
    def of(name: str, headers: list[str], frame: pl.LazyFrame) -> "RawTable":
        top, rows = frame.head(HEAD_ROWS).collect(), frame.select(pl.len()).collect().item()
        return RawTable(name, frame, headers, top, rows)


def from_memory(source: object) -> tuple[list[str], pl.LazyFrame]:
    """The headers, which may repeat, and the cells."""
    try:
        if isinstance(source, pl.DataFrame | pl.LazyFrame):
            schema = source.collect_schema()
            if not any(map(_is_foreign, schema.dtypes())):
                return schema.names(), source.lazy()
            source = {column.name: _native(column) for column in source.lazy().collect()}
        named = _columns(source)
        rows = max((len(cells) for _, cells in named if not _is_single(cells)), default=1)
        columns = [column_of([c] * rows if _is_single(c) else c) for _, c in named]
        frame = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
    except InputError:
        raise
    except ImportError:
        raise InputError("Reading pandas' types needs pandas and pyarrow; install them.") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"Could not read the frame ({error}); give plain columns.") from None
    return [str(header) for header, _ in named], frame.lazy()


def read_records(text: str, name: str) -> pl.DataFrame | list[object]:
    """One JSON object on each line, or an array of them."""
    if not text.strip():
        raise InputError(f"{name} is empty; export it again.")
    is_array = text.lstrip().startswith("[")
    try:
        read: Callable[..., pl.DataFrame] = pl.read_json if is_array else pl.read_ndjson
        frame = read(text.replace("\r", "\n").encode(), infer_schema_length=None)
        if not any(_was_coerced(column, text) for column in frame):
            return frame
    except pl.exceptions.PolarsError:  # as it is for some mixtures of types
        pass
    pieces = [text] if is_array else io.StringIO(text, newline=None)
    records: list[object] = []
    for number, piece in enumerate(pieces, 1):
        try:
            records += json.loads(piece) if is_array else [json.loads(piece.strip() or "{}")]
        except json.JSONDecodeError as error:
            line = piece.split("\n")[error.lineno - 1].strip()
            raise InputError(
                f"Line {number + error.lineno - 1:,} of {name}, {line[:60]!r}, is not JSON; "
                "write one object on each line."
            ) from None
    return records


def _was_coerced(column: pl.Series, text: str) -> bool:
    """Whether Polars, to give a column one type, may have made text or floats of its numbers."""
    if column.dtype.is_float():
        return (column.abs() >= 2**53).any()
    keys = {json.dumps(column.name, ensure_ascii=is_ascii) for is_ascii in (True, False)}
    return column.dtype == pl.String and any(
        re.search(re.escape(key) + r'\s*:\s*[^\s"n]', text) for key in keys
    )


def _columns(source: Any) -> list[tuple[object, Any]]:
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        index = source.index  # pandas', which is data only if it has a name
        levels = [
            (name, index.get_level_values(level).to_series())
            for level, name in enumerate(index.names)
            if name is not None and name not in source.columns
        ]
        return [*levels, *source.items()]
    if isinstance(source, Mapping):
        return list(source.items())
    if isinstance(source, list | tuple) and all(isinstance(each, Mapping) for each in source):
        keys = dict.fromkeys(key for record in source for key in record)
        return [(key, [record.get(key) for record in source]) for key in keys]
    raise InputError(
        f"A {type(source).__name__} like this is not a table; "
        "give a file name, a frame, a dict of columns or a list of dicts."
    )


def _is_single(cells: object) -> bool:
    return isinstance(cells, str | bytes) or not isinstance(cells, Iterable)


def _is_foreign(dtype: pl.DataType) -> bool:
    return dtype == pl.Object or isinstance(dtype, pl.BaseExtension)


def _native(column: pl.Series) -> object:
    """Only pandas knows what its periods and intervals mean."""
    if not isinstance(column.dtype, pl.BaseExtension):
        return column
    if not column.dtype.ext_name().startswith("pandas."):
        return column.ext.storage()
    importlib.import_module("pandas.core.arrays.arrow.extension_types")  # tells pyarrow of them
    return column.to_frame().to_pandas().iloc[:, 0]
