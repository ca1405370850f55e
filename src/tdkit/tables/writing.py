"""Writing a frame in the format that its file name asks for."""

import importlib.util
from functools import partial
from pathlib import Path
from typing import BinaryIO

from tdkit import lazy_polars as pl
from tdkit.errors import InputError
from tdkit.files import PathLike, write_file
from tdkit.forking import refuse_if_forked

TABLES = ".csv", ".tsv", ".parquet", ".xlsx"
_SHEET_ROWS = 2**20
# A spreadsheet runs text that starts like this as a formula, unless it is a plain number.
_FORMULA, _NUMBER = r"^[=+\-@\t\r]", r"^[+-]?\d+(\.\d+)?$"


def write_table(frame: "pl.DataFrame", path: PathLike) -> None:
    """As Parquet, Excel or tab-separated text if the name ends so, and otherwise as CSV."""
    refuse_if_forked()
    check_table(path)
    suffix = Path(path).suffix.lower()
    if suffix == ".parquet":
        write_file(path, frame.write_parquet)
    elif suffix == ".xlsx":
        write_file(path, partial(_write_workbook, without_lists(frame)))
    else:
        separator = "\t" if suffix == ".tsv" else ","
        write_file(path, partial(_defused(without_lists(frame)).write_csv, separator=separator))


def check_table(path: PathLike) -> None:
    """Fail now, before long work, if `path` asks for what cannot be written."""
    if Path(path).suffix.lower() == ".xlsx" and not importlib.util.find_spec("xlsxwriter"):
        raise InputError(f"Writing {path} needs xlsxwriter; install the excel extra, or use .csv.")


def _write_workbook(frame: "pl.DataFrame", file: BinaryIO) -> None:
    import xlsxwriter

    if len(frame) >= _SHEET_ROWS:
        raise InputError(f"A sheet cannot hold {len(frame):,} rows; use .csv or .parquet.")
    with xlsxwriter.Workbook(file, {"nan_inf_to_errors": True, "in_memory": True}) as book:
        sheet = book.add_worksheet()
        # Left to itself, it would take some text for formulas and links.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        for number, row in enumerate([frame.columns, *frame.cast({pl.Datetime: str}).iter_rows()]):
            sheet.write_row(number, 0, row)


def without_lists(frame: "pl.DataFrame") -> "pl.DataFrame":
    """With each list as text, such as (1, 2)."""
    lists = [name for name, dtype in frame.schema.items() if dtype == pl.List]
    parts = {name: frame[name].cast(pl.List(pl.String)).list.join(", ") for name in lists}
    return frame.with_columns(**{name: "(" + part + ")" for name, part in parts.items()})


def _defused(frame: "pl.DataFrame") -> "pl.DataFrame":
    def defused(text: pl.Expr) -> pl.Expr:
        risky = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
        return pl.when(risky).then("'" + text).otherwise(text)

    kinds = pl.String | pl.Categorical | pl.Enum
    texts = [name for name, dtype in frame.schema.items() if isinstance(dtype, kinds)]
    columns = {name: defused(pl.col(name).cast(pl.String)) for name in texts}
    headers = pl.DataFrame({"name": frame.columns}).select(defused(pl.col("name"))).to_series()
    return frame.with_columns(**columns).rename(dict(zip(frame.columns, headers, strict=True)))
