"""Typed columns from a table. A cell that cannot be read is an error that names its row."""

import itertools
import re
from collections.abc import Collection, Sequence
from typing import Any, Literal

import numpy as np
import polars as pl

from tdkit.errors import InputError, suggestion
from tdkit.tables import numbers, times
from tdkit.tables.labels import Labels, tidy
from tdkit.tables.sources import SPARE, open_source, reading, simplified
from tdkit.tables.streaming import Names, Values, gather

Kind = Literal["name", "key", "number", "time", "flag"]

_TOTAL = re.compile(r"(grand )?(total|sum)s?:?$", re.IGNORECASE)
_WANTED = {"number": "a finite number", "time": "a date or a number", "flag": "true or false"}


class Table:
    """A CSV, TSV, Parquet, JSON Lines or Excel file, or a Polars or pandas frame.

    Args:
        expected: names of columns that it may have, by which its header is found.
        dates, decimal: settle cells that could be read in two ways.
        has_where: whether the user can leave rows out, so that errors may suggest it.
    """

    def __init__(
        self,
        source: Any,
        expected: Collection[str] = (),
        dates: str | None = None,
        decimal: str | None = None,
        has_where: bool = True,
    ) -> None:
        if dates not in (None, *(known := (*times.ORDERS, *times.COUNTS, "numbers"))):
            raise InputError(f"dates must be one of {', '.join(known)}, not {dates!r}.")
        if decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
        self._source, self._dates, self._decimal = open_source(source, expected), dates, decimal
        self.name, self.headers = self._source.name, self._source.headers
        self._otherwise = ", or leave the row out with where" * has_where
        self.n_rows = 0  # that `read` returned
        self._kept: np.ndarray | None = None  # a mask of the rows, once some have been left out
        self._may_have_blank_rows = True

    def find(self, *names: str) -> str | None:
        """The header that matches the earliest of `names`, whatever its letter case and spacing."""
        for name in names:
            alike = [header for header in self.headers if simplified(header) == simplified(name)]
            found = [header for header in alike if header == name] or alike
            if len(found) > 1:
                raise InputError(f"{self.name} has two columns called {name!r}; rename one.")
            if found:
                return found[0]
        return None

    def require(self, name: str) -> str:
        if (header := self.find(name)) is None:
            hint = suggestion(name, self.headers, "name one of those")
            raise InputError(f"{self.name} has no column {name!r}, only {self.listing()}; {hint}")
        return header

    def listing(self) -> str:
        shown = [repr(header[:40]) for header in self.headers if header]
        return ", ".join(shown[:30]) + (f" and {len(shown) - 30} more" if len(shown) > 30 else "")

    def row_number(self, row: int) -> int:
        """The number under which the user sees a row that `read` returned."""
        place = row if self._kept is None else np.flatnonzero(self._kept)[row]
        return self._source.first_row + int(place)

    def keep(self, condition: str) -> int:
        """Keep the rows that meet an SQL condition, and count the others."""
        self._drop_blank_rows()
        try:
            test = pl.sql_expr(condition)
            columns = {name: self._guess(self.require(name)) for name in test.meta.root_names()}
            kept = _meets(test, columns)
        except pl.exceptions.PolarsError as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise InputError(
                f"where could not apply {condition!r} ({cause}); "
                "write an SQL condition, such as \"kind = 'bug' AND cost > 0\"."
            ) from None
        if not columns or not kept.any():
            raise InputError(f"No row of {self.name} meets {condition!r}; loosen the condition.")
        self._narrow(kept)
        return len(kept) - int(kept.sum())

    def read(self, wanted: Sequence[tuple[str, Kind]], optional: Collection[str] = ()) -> list[Any]:
        """One result for each header and kind, from one pass over the rows if they are clean.

        A name is `Labels`; a key is `Labels` or an array of integers; a number is an array of
        floats; a flag one of booleans; a time one of datetime64[us] or of floats. Only the
        `optional` headers may have empty cells, which give the code -1, NaN or false.
        """
        spare = [pl.col(SPARE).is_not_null()] if self._source.separator else []
        columns = self._gather(*(self._plain(*each) for each in wanted), *spare)
        if spare and columns.pop().any():
            self._refuse_surplus()
        has_gaps = any(isinstance(c, pl.Series) and c.has_nulls() for c in columns)
        if has_gaps and self._drop_blank_rows():
            return self.read(wanted, optional)
        self.n_rows = len(columns[0].codes if isinstance(columns[0], Labels) else columns[0])
        if not self.n_rows:
            raise InputError(f"{self.name} has no rows below its header; export it again.")
        found = []
        for header, kind in wanted:
            result, unread = self._finish(columns.pop(0), header, kind)
            if len(unread) and self._drop_blank_rows():
                return self.read(wanted, optional)
            if len(unread):
                self._refuse_unread(unread, header, kind, header in optional)
            found.append(result)
        self._refuse_total(wanted, found)
        return found

    def fault(self, row: int, header: str, problem: str, remedy: str) -> InputError:
        return InputError(
            f"Column {header!r} {problem} in row {self.row_number(row):,} of {self.name}; {remedy}."
        )

    def _plain(self, header: str, kind: Kind) -> pl.Expr:
        """The column as Polars reads it unaided, which leaves null what needs more care."""
        (cell, dtype), text = self._column(header), self._text(header)
        if (kind == "key" and dtype.is_integer()) or (kind == "flag" and dtype == pl.Boolean):
            return cell
        if kind == "key" and self._sample(header).str.contains(r"^(0|[1-9][0-9]{0,17})$").all():
            padded = (text < "1") & (text != "0")  # 007 and +7 are not the key 7
            is_short = (self._sample(header).str.len_bytes() < 9).all()
            whole = text.cast(pl.Int32 if is_short else pl.Int64, strict=False)
            return pl.when(~padded).then(whole)
        if kind in ("name", "key", "flag"):
            return text
        if kind == "time" and dtype in (pl.Date, pl.Datetime):
            return _in_utc(cell)
        if kind == "time" and (pattern := times.iso_format(self._sample(header))):
            return _in_utc(text.str.to_datetime(pattern, strict=False, cache=False))
        number = (cell if dtype.is_numeric() or dtype == pl.Boolean else text).cast(
            float, strict=False
        )
        return pl.when(number.is_finite()).then(number)

    def _finish(self, column: Any, header: str, kind: Kind) -> tuple[Any, np.ndarray]:
        """The result for a column, and the rows that it has nothing for."""
        if kind == "key" and isinstance(column, pl.Series) and column.has_nulls():
            [column] = self._gather(self._text(header))
        if isinstance(column, Labels):
            if kind != "flag":
                return column, np.flatnonzero(column.codes < 0)
            column = numbers.parse_flags(column.names).extend_constant(None, 1).gather(column.codes)
        elif kind in ("number", "time") and (column.has_nulls() or self._is_doubtful(header)):
            column = self._parse(tidy(self._collect(self._text(header))[0]), header, kind)
        if kind == "time" and self._dates in times.COUNTS and column.dtype == pl.Float64:
            column = times.from_count(column, self._dates)
        unread = column.is_null().arg_true().to_numpy()
        return (column.fill_null(False) if kind == "flag" else column).to_numpy(), unread

    def _is_doubtful(self, header: str) -> bool:
        """Whether a point might not be the decimal mark, as in a file with semicolons."""
        foreign = self._decimal == "," or (self._source.separator == ";" and not self._decimal)
        return foreign and self._column(header)[1] == pl.String

    def _parse(self, text: pl.Series, header: str, kind: Kind) -> pl.Series:
        decimal = self._decimal if self._column(header)[1] == pl.String else "."
        parsed = numbers.parse_numbers(text.alias(header), decimal, self._is_doubtful(header))
        if kind == "time" and parsed.count() * 2 <= text.count():
            return times.parse_times(text.alias(header), self._dates)
        return parsed

    def _refuse_unread(self, rows: np.ndarray, header: str, kind: Kind, optional: bool) -> None:
        cells = tidy(self._collect(self._text(header))[0].gather(rows))
        if cells.count():
            at = cells.is_not_null().arg_true()[0]
            remedy = f"make it {_WANTED[kind]}{self._otherwise}"
            raise self.fault(rows[at], header, f"has {cells[at][:60]!r}", remedy)
        if not optional:
            raise self.fault(rows[0], header, "is empty", f"fill it in{self._otherwise}")

    def _refuse_surplus(self) -> None:
        [cells] = self._collect(pl.col(SPARE))
        if len(rows := tidy(cells).is_not_null().arg_true()):
            raise InputError(
                f"Row {self.row_number(rows[0]):,} of {self.name} has more cells than the header; "
                f"put quotes around any cell that holds {self._source.separator!r}."
            )

    def _refuse_total(self, wanted: Sequence[tuple[str, Kind]], found: list[Any]) -> None:
        amounts = [each for (_, kind), each in zip(wanted, found, strict=True) if kind == "number"]
        for (header, _), each in zip(wanted, found, strict=True):
            name = (
                isinstance(each, Labels) and each.codes[-1] >= 0 and each.names[int(each.codes[-1])]
            )
            if (
                name
                and _TOTAL.match(name)
                and any(np.isclose(a[:-1].sum(), a[-1]) for a in amounts)
            ):
                remedy = f"that row sums the others, so delete it{self._otherwise}"
                raise self.fault(self.n_rows - 1, header, f"has {name!r}", remedy)

    def _guess(self, header: str) -> list[pl.Series]:
        """A column as numbers, dates or flags if its cells are; and as text."""
        cell, dtype = self._column(header)
        typed, text = self._collect(cell, self._text(header))
        text = tidy(text)
        if isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
            distinct = text.unique()
            parsed = self._parse(distinct, header, "time"), numbers.parse_flags(distinct)
            readings = (text.replace_strict(distinct, each) for each in parsed)
            typed = next((each for each in readings if each.count() * 2 > text.count()), text)
        if typed.dtype == pl.Datetime:  # so that text compares as the dates do
            text = typed.dt.strftime("%Y-%m-%d %H:%M:%S").str.strip_suffix(" 00:00:00")
        return [typed, text]

    def _drop_blank_rows(self) -> bool:
        """Whether there were any. The fence that closes a pasted table counts as one."""
        if not self._may_have_blank_rows:
            return False
        self._may_have_blank_rows = False
        filled = [
            pl.nth(place).str.contains(r"[^\s`]")
            if dtype == pl.String
            else pl.nth(place).is_not_null()
            for place, dtype in enumerate(self._source.frame.collect_schema().dtypes())
        ]
        [kept] = self._collect(pl.any_horizontal(filled).fill_null(False))
        self._narrow(kept)
        return not kept.all()

    def _narrow(self, kept: pl.Series) -> None:
        if self._kept is None:
            self._kept = np.ones(len(kept), bool)
        self._kept[self._kept.copy()] = kept.to_numpy()

    def _column(self, header: str) -> tuple[pl.Expr, pl.DataType]:
        place = self.headers.index(header)
        return pl.nth(place), self._source.frame.collect_schema().dtypes()[place]

    def _text(self, header: str) -> pl.Expr:
        cell, dtype = self._column(header)
        if dtype.is_float():  # whole numbers become floats in a spreadsheet, or beside a gap
            return cell.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        if dtype == pl.List or dtype == pl.Array:
            return cell.cast(pl.List(pl.String)).list.join(", ", ignore_nulls=False)
        return cell.cast(pl.String)

    def _sample(self, header: str) -> pl.Series:
        return self._source.top.select(self._text(header)).to_series().drop_nulls()

    def _gather(self, *columns: pl.Expr) -> list[Any]:
        """`Labels` for each column of text, and a series for each of the others."""
        frame, rows = self._source.frame, self._source.likely_rows
        with reading(self.name):
            dtypes = [frame.select(column).collect_schema().dtypes()[0] for column in columns]
            gathered = [
                Names(column, rows) if dtype == pl.String else Values(column, dtype, rows)
                for column, dtype in zip(columns, dtypes, strict=True)
            ]
            return gather(frame, gathered, self._kept)

    def _collect(self, *columns: pl.Expr) -> list[pl.Series]:
        named = {f"#{place}": column for place, column in enumerate(columns)}
        with reading(self.name):
            frame = self._source.frame.select(**named).collect()
        return (frame if self._kept is None else frame.filter(self._kept)).get_columns()


def _meets(test: pl.Expr, columns: dict[str, list[pl.Series]]) -> pl.Series:
    """A column that the condition cannot take as typed is given to it as text."""
    for choice in itertools.islice(itertools.product(*columns.values()), 256):
        frame = pl.DataFrame(dict(zip(columns, choice, strict=True)))
        try:
            return frame.select(pl.when(test).then(True).otherwise(False)).to_series()
        except pl.exceptions.PolarsError as error:
            failure = error
    raise failure


def _in_utc(stamps: pl.Expr) -> pl.Expr:
    return stamps.dt.epoch("us").cast(pl.Datetime("us"))
