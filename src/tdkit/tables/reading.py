"""Typed columns from a table. A cell that cannot be read is an error that names its row."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import polars as pl

from tdkit.errors import InputError, suggestion
from tdkit.tables.filtering.conditions import Condition, Doubt
from tdkit.tables.formats.headers import OF_CASE, simplified
from tdkit.tables.formats.sources import SPARE, open_source, read_errors
from tdkit.tables.parsing import numbers, times
from tdkit.tables.parsing.column import Column, Notation
from tdkit.tables.parsing.contents import DATE, DURATION, ITEMS, NUMBER, TEXT, contents, is_filled
from tdkit.tables.parsing.labels import Labels, tidy
from tdkit.tables.streaming import gather

Kind = Literal["name", "key", "number", "time", "flag"]

_TOTAL = re.compile(r"(grand )?(total|sum)s?:?$", re.IGNORECASE)
_ERRORS = ["#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"]
_WANTED = {"number": "a finite number", "time": "a date or a number", "flag": "true or false"}


class Table:
    """A CSV, TSV, Parquet, JSON Lines, Excel or XES file, a folder of Parquet parts, or a frame.

    Args:
        expected: names of columns that it may have, by which its header is found.
        dates, decimal: settle cells that could be read in two ways.
        has_where: whether the user can leave rows out, so that errors may suggest it.
        spelling: under "merge", a condition takes "Open" for "open".
        unit_seconds: what durations are counted in where numbers are wanted, if they may be.
    """

    def __init__(
        self,
        source: object,
        expected: Collection[str] = (),
        dates: str | None = None,
        decimal: str | None = None,
        has_where: bool = True,
        spelling: str | None = None,
        unit_seconds: float | None = None,
    ) -> None:
        if dates not in (None, *(known := (*times.ORDERS, *times.COUNTS, "numbers"))):
            raise InputError(f"dates must be one of {', '.join(known)}, not {dates!r}.")
        if decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
        self._source = open_source(source, expected)
        is_doubtful = self._source.separator == ";" and not decimal
        self._notation = Notation(dates, decimal, is_doubtful, spelling, unit_seconds)
        self.name, self.headers = self._source.name, self._source.headers
        self.is_xes, self.notes = self._source.lines is not None, self._source.notes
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
        """The header that matches `name`, which the table must have."""
        if (header := self.find(name, OF_CASE + name)) is None:
            hint = suggestion(name, self.headers, "name one of those")
            raise InputError(f"{self.name} has no column {name!r}, only {self.listing()}; {hint}")
        return header

    def listing(self) -> str:
        """The headers, for a message."""
        shown = [repr(header[:40]) for header in self.headers if header]
        return ", ".join(shown[:30]) + (f" and {len(shown) - 30} more" if len(shown) > 30 else "")

    def keep(self, condition: str) -> int:
        """Keep the rows that meet an SQL condition, and count the others."""
        self._drop_blank_rows()
        try:
            test = Condition(condition, self._compared)
            verdicts = test.verdicts()
        except pl.exceptions.PolarsError as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise InputError(
                f"where could not apply {condition!r} ({cause}); "
                "write an SQL condition, such as \"kind = 'bug' AND cost > 0\"."
            ) from None
        if verdicts is not None:
            self._refuse_doubts(test.doubts, verdicts.is_null())
        if verdicts is None or not verdicts.any():
            raise InputError(f"No row of {self.name} meets {condition!r}; loosen the condition.")
        self._narrow(verdicts.fill_null(False))
        return len(verdicts) - int(verdicts.sum())

    def read(
        self,
        wanted: Sequence[tuple[str, Kind]],
        optional: Collection[str] = (),
        ways_out: Mapping[str, str] = {},
        marked: Collection[str] = (),
    ) -> list[Any]:
        """One result for each header and kind, from one pass over the rows if they are clean.

        A name is `Labels`; a key is `Labels` or an array of integers; a number is an array of
        floats; a flag one of booleans; a time one of dates, durations or numbers. Only the
        `optional` headers may have empty cells, which give the code -1, NaN or false.
        `ways_out` are, by header, further remedies for a cell that cannot be read. Under the
        `marked` headers, a mark such as NA counts as an empty cell.
        """
        for header, _ in wanted:
            self._refuse_flaws(header)
        spare = [pl.col(SPARE).is_not_null()] if self._source.separator else []
        columns: list[Any] = self._gather(*(self._plain(*each) for each in wanted), *spare)
        if spare and columns.pop().any():
            self._refuse_surplus()
        has_gaps = any(isinstance(c, pl.Series) and c.has_nulls() for c in columns)
        if has_gaps and self._drop_blank_rows():
            return self.read(wanted, optional, ways_out, marked)
        self.n_rows = len(columns[0].codes if isinstance(columns[0], Labels) else columns[0])
        if not self.n_rows:
            raise InputError(f"{self.name} has no rows below its header; export it again.")
        found = []
        for header, kind in wanted:
            result, unread = self._finish(columns.pop(0), header, kind)
            if len(unread):
                if self._drop_blank_rows():
                    return self.read(wanted, optional, ways_out, marked)
                if header in marked:
                    unread = unread[self._careful(header).is_given.to_numpy()[unread]]
                way_out = ways_out.get(header, "")
                self._refuse_unread(unread, header, kind, header in optional, way_out)
            found.append(result)
        self._refuse_total(wanted, found)
        return found

    def columns(self, headers: Sequence[str]) -> list[Column]:
        """The cells of the rows that `read` returned, for the caller to make sense of."""
        for header in headers:
            self._refuse_flaws(header, "^=")
        cells = self._select(*(self._column(header)[0].alias(header) for header in headers))
        return [Column(each, self._notation) for each in cells]

    def is_empty(self, header: str) -> bool:
        """Whether no cell of a column is filled."""
        return not (tidy(self._sample(header)).count() or self._careful(header).is_filled.any())

    def holds_durations(self, header: str) -> bool:
        """Whether a column's type admits durations."""
        return DURATION in contents(*self._column(header))

    def lists(self, header: str) -> pl.Series | None:
        """The items of each cell that is a list, as text. None if no cell is."""
        items = contents(*self._column(header)).get(ITEMS)
        return None if items is None else self._collect(items)

    def fault(self, row: int, header: str, problem: str, remedy: str) -> InputError:
        """The error for a cell in a row that `read` returned."""
        return InputError(f"Column {header!r} {problem} in row {self._place(row)}; {remedy}.")

    def _plain(self, header: str, kind: Kind) -> pl.Expr:
        """The column as Polars reads it unaided, which leaves null what needs more care."""
        cell, dtype = self._column(header)
        fields = contents(cell, dtype)
        text, is_integer = fields[TEXT], dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128)
        if (kind == "key" and is_integer) or (kind == "flag" and dtype == pl.Boolean):
            return cell
        if kind == "key" and self._sample(header).str.contains(r"^(0|[1-9][0-9]{0,17})$").all():
            padded = (text < "1") & (text != "0")  # 007 and +7 are not the key 7
            is_short = (self._sample(header).str.len_bytes() < 9).all()
            whole = text.cast(pl.Int32 if is_short else pl.Int64, strict=False)
            return pl.when(~padded).then(whole)
        if kind in ("name", "key", "flag"):
            return text
        if kind == "time":
            sample = self._sample(header)
            if typed := [fields[each] for each in (DATE, DURATION) if each in fields]:
                return typed[0]
            if sample.str.contains(r"^\d{16,19}$").all():  # too long for a float
                return (cell if is_integer else text).cast(pl.Int64, strict=False)
            if pattern := times.iso_format(sample):
                stamps = text.str.to_datetime(pattern, strict=False, cache=False)
                return contents(stamps, pl.Datetime("us"))[DATE]
        number = fields.get(NUMBER, text.cast(float, strict=False))
        return pl.when(number.is_finite()).then(number)

    def _finish(
        self, column: Labels | pl.Series | np.ndarray, header: str, kind: Kind
    ) -> tuple[Labels | np.ndarray, np.ndarray]:
        """The result for a column, and the rows that it has nothing for."""
        if kind == "key" and isinstance(column, pl.Series) and column.has_nulls():
            [column] = self._gather(self._text(header))
        if isinstance(column, np.ndarray):
            return column, np.empty(0, int)
        if kind == "key" and isinstance(column, Labels):
            column = self._as_keys(column, header)
        if isinstance(column, Labels):
            if kind != "flag":
                return column, np.flatnonzero(column.codes < 0)
            words = column.names.str.strip_chars("()")  # an array of one flag is that flag
            column = numbers.parse_flags(words).extend_constant(None, 1).gather(column.codes)
        elif kind in ("number", "time") and (column.has_nulls() or self._is_doubtful(header)):
            careful = self._careful(header)
            column = careful.numbers if kind == "number" else careful.times
            if kind == "number" and not column.count():  # such as whether each customer bought
                column = careful.flags.cast(float)
            if column.dtype.is_float():
                column = column.set(column.is_infinite().fill_null(False), None)
        if kind == "time" and column.dtype.is_numeric():
            column = self._as_dates(column)
        unread = column.is_null().arg_true().to_numpy()
        return (column.fill_null(False) if kind == "flag" else column).to_numpy(), unread

    def _as_keys(self, keys: Labels, header: str) -> Labels:
        """Unseen, wide digits would split an episode, and a spreadsheet's errors join several."""
        for code in keys.names.is_in(_ERRORS).arg_true()[:1]:
            row, remedy = int((keys.codes == code).argmax()), f"correct it{self._otherwise}"
            raise self.fault(row, header, f"has the error {keys.names[code]}", remedy)
        if keys.names.str.contains("[\uff10-\uff19]").any():
            return keys.renamed(keys.names.str.normalize("NFKC"))
        return keys

    def _as_dates(self, numbers: pl.Series) -> pl.Series:
        """The numbers themselves, unless they count or spell dates."""
        if (form := self._notation.dates) in times.COUNTS:
            return times.from_count(numbers, form)
        dates = None if form == "numbers" else times.compact_dates(numbers)
        return numbers if dates is None else dates

    def _careful(self, header: str) -> Column:
        return Column(self._collect(self._column(header)[0]).alias(header), self._notation)

    def _compared(self, name: str) -> Column:
        """An error such as #N/A can be compared as text, but a formula has no value to compare."""
        self._refuse_flaws(header := self.require(name), "^=")
        return self._careful(header)

    def _is_doubtful(self, header: str) -> bool:
        """Whether a point might not be the decimal mark, as in a file with semicolons."""
        foreign = self._notation.decimal == "," or self._notation.is_doubtful
        return foreign and not self._column(header)[1].is_numeric()

    def _refuse_doubts(self, doubts: list[Doubt], undecided: pl.Series) -> None:
        for rows, column, wanted in doubts:
            for row in (rows & undecided).arg_true()[:1]:
                text = column.text[row if len(column.text) > 1 else 0][:60]
                remedy = " or set dates" * (wanted == "a date")
                raise InputError(
                    f"where needs {wanted} in place of {text!r} to decide on row "
                    f"{self._place(row)} (column {column.name!r}); "
                    f"correct it{remedy}, or say with = or != what becomes of such rows."
                )

    def _refuse_flaws(self, header: str, pattern: str = "") -> None:
        """Those of a workbook's errors and bare formulas whose text matches."""
        if (rows := self._source.flaws.get(self.headers.index(header))) is None:
            return
        if self._kept is not None:
            rows = (self._kept.cumsum() - 1)[rows[self._kept[rows]]]
        texts = self._collect(self._text(header)).gather(rows)
        for at in texts.str.contains(pattern).arg_true()[:1]:
            if texts[at].startswith("="):
                remedy = "open the workbook in a spreadsheet program, recalculate it and save it"
                raise self.fault(rows[at], header, "has a formula with no stored value", remedy)
            remedy = f"correct it{self._otherwise}"
            raise self.fault(rows[at], header, f"has the error {texts[at]}", remedy)

    def _refuse_unread(
        self, rows: np.ndarray, header: str, kind: Kind, optional: bool, way_out: str
    ) -> None:
        cells = tidy(self._collect(self._text(header)).gather(rows))
        if cells.count():
            at = cells.is_not_null().arg_true()[0]
            remedy = f"make it {_WANTED[kind]}{self._otherwise}{way_out}"
            raise self.fault(rows[at], header, f"has {cells[at][:60]!r}", remedy)
        if not optional:
            raise self.fault(rows[0], header, "is empty", f"fill it in{self._otherwise}{way_out}")

    def _refuse_surplus(self) -> None:
        if len(rows := tidy(self._collect(pl.col(SPARE))).is_not_null().arg_true()):
            raise InputError(
                f"Row {self._place(rows[0])} has more cells than the header; "
                f"put quotes around any cell that holds {self._source.separator!r}."
            )

    def _refuse_total(self, wanted: Sequence[tuple[str, Kind]], found: list[Any]) -> None:
        amounts = [each for (_, kind), each in zip(wanted, found, strict=True) if kind == "number"]
        for (header, _), each in zip(wanted, found, strict=True):
            if not isinstance(each, Labels) or each.codes[-1] < 0:
                continue
            name = each.names[int(each.codes[-1])]
            if _TOTAL.match(name) and any(np.isclose(np.nansum(a[:-1]), a[-1]) for a in amounts):
                remedy = f"that row sums the others, so delete it{self._otherwise}"
                raise self.fault(self.n_rows - 1, header, f"has {name!r}", remedy)

    def _drop_blank_rows(self) -> bool:
        """Whether there were any."""
        if not self._may_have_blank_rows:
            return False
        self._may_have_blank_rows = False
        dtypes = self._source.frame.collect_schema().dtypes()
        filled = [is_filled(pl.nth(place), dtype) for place, dtype in enumerate(dtypes)]
        kept = self._collect(pl.any_horizontal(filled).fill_null(False))
        self._narrow(kept)
        return not kept.all()

    def _narrow(self, kept: pl.Series) -> None:
        if self._kept is None:
            self._kept = np.ones(len(kept), bool)
        self._kept[self._kept.copy()] = kept.to_numpy()

    def _place(self, row: int) -> str:
        """Where the user sees a row that `read` returned."""
        place = row if self._kept is None else np.flatnonzero(self._kept)[row]
        lines = self._source.lines
        event = "" if lines is None else f" (the event at line {lines[place]:,})"
        return f"{self._source.first_row + int(place):,} of {self.name}{event}"

    def _column(self, header: str) -> tuple[pl.Expr, pl.DataType]:
        place = self.headers.index(header)
        return pl.nth(place), self._source.frame.collect_schema().dtypes()[place]

    def _text(self, header: str) -> pl.Expr:
        return contents(*self._column(header))[TEXT]

    def _sample(self, header: str) -> pl.Series:
        return self._source.top.select(self._text(header)).to_series().drop_nulls()

    def _gather(self, *columns: pl.Expr) -> list[Labels | pl.Series | np.ndarray]:
        with read_errors(self.name):
            return gather(self._source.frame, columns, self._source.likely_rows, self._kept)

    def _collect(self, column: pl.Expr) -> pl.Series:
        return self._select(column).to_series()

    def _select(self, *columns: pl.Expr) -> pl.DataFrame:
        with read_errors(self.name):
            cells = self._source.frame.select(columns).collect()
        return cells if self._kept is None else cells.filter(self._kept)
