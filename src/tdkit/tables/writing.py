"""Writing a frame in the format that its file name asks for."""

from pathlib import Path
from typing import TYPE_CHECKING

from tdkit.files import PathLike, atomic_writer

if TYPE_CHECKING:
    import polars as pl

# A spreadsheet runs text that starts like this as a formula, unless it is a plain number.
_FORMULA, _NUMBER = r"^[=+\-@\t\r]", r"^[+-]?\d+(\.\d+)?$"


def write_table(frame: "pl.DataFrame", path: PathLike) -> None:
    """Parquet for .parquet, tab-separated text for .tsv, and otherwise CSV."""
    suffix = Path(path).suffix.lower()
    with atomic_writer(path) as file:
        if suffix == ".parquet":
            frame.write_parquet(file)
        else:
            _as_plain_text(frame).write_csv(file, separator="\t" if suffix == ".tsv" else ",")


def _as_plain_text(frame: "pl.DataFrame") -> "pl.DataFrame":
    import polars as pl

    def defused(text: pl.Expr) -> pl.Expr:
        risky = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
        return pl.when(risky).then("'" + text).otherwise(text)

    columns = {}
    for name, dtype in frame.schema.items():
        if dtype == pl.List:
            parts = pl.col(name).cast(pl.List(pl.String)).list.join(", ")
            columns[name] = "(" + parts + ")"
        elif isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
            columns[name] = defused(pl.col(name).cast(pl.String))
    headers = pl.DataFrame({"name": frame.columns}).select(defused(pl.col("name"))).to_series()
    return frame.with_columns(**columns).rename(dict(zip(frame.columns, headers, strict=True)))
