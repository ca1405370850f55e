"""A column read with care: typed cells as they are, and text as people write it."""

from functools import cached_property, partial
from typing import NamedTuple

import polars as pl

from tdkit.tables.parsing import numbers, times
from tdkit.tables.parsing.contents import DATE, DURATION, FLAG, NUMBER, TEXT, contents, of_distinct
from tdkit.tables.parsing.labels import tidy

# What people and programs write in a column of numbers or dates that has nothing to say.
_MISSING = r"(?i)^(#?n/?a|nan|nat|null|none|<na>|unknown|missing|[-–?.])$"
_NO_ROW = pl.repeat(False, pl.len())
_DTYPES = {NUMBER: pl.Float64(), FLAG: pl.Boolean(), DATE: pl.Datetime(), DURATION: pl.Duration()}


class Notation(NamedTuple):
    """How a table writes its values."""

    dates: str | None = None
    decimal: str | None = None
    is_doubtful: bool = False  # whether a point might not be the decimal mark
    spelling: str | None = None
    unit_seconds: float | None = None  # what a duration is counted in, where it serves as a number


class Column:
    """Each reading is null for the cells that cannot be read so."""

    def __init__(self, cells: pl.Series, notation: Notation) -> None:
        self.cells, self.name, self.notation = cells, cells.name, notation
        self._fields = contents(pl.first(), cells.dtype)

    def typed(self, field: str) -> pl.Series:
        """The values of the cells that are stored with this type."""
        if field not in self._fields:
            return pl.Series(dtype=_DTYPES[field]).clear(len(self.cells))
        return self.cells.to_frame().select(self._fields[field]).to_series()

    @cached_property
    def text(self) -> pl.Series:
        return tidy(self.typed(TEXT)).alias(self.name)

    @cached_property
    def is_filled(self) -> pl.Series:
        return self._is_typed | self.written.is_not_null()

    @cached_property
    def is_given(self) -> pl.Series:
        """Filled, and not with a mark such as NA."""
        return self.is_filled & ~self.written.str.contains(_MISSING).fill_null(False)

    @cached_property
    def written(self) -> pl.Series:
        """The text of the cells that have no other type."""
        if self._is_typed.all():
            return pl.Series(self.name, dtype=pl.String).clear(len(self.cells))
        return self.text.set(self._is_typed, None)

    @cached_property
    def numbers(self) -> pl.Series:
        """Durations among them are counted in the unit."""
        if not (seconds := self.notation.unit_seconds) or DURATION not in self._fields:
            return self._numbers
        spans = self.typed(DURATION)
        return self._numbers.fill_null(spans.to_physical() / times.per_second(spans) / seconds)

    @cached_property
    def flags(self) -> pl.Series:
        return of_distinct(self.text, numbers.parse_flags)

    @cached_property
    def dates(self) -> pl.Series:
        order = self.notation.dates
        parsed = of_distinct(self.written, partial(times.parse_times, order=order))
        found = [self.typed(DATE), parsed]
        if order in times.COUNTS:
            found.insert(0, times.from_count(self._numbers, order))
        return pl.select(pl.coalesce([each for each in found if each.count()] or found)).to_series()

    @cached_property
    def times(self) -> pl.Series:
        """Durations, numbers or dates, whichever most cells are."""
        half = self.is_filled.sum() / 2
        if self.typed(DURATION).count() > half:
            return self.typed(DURATION)
        is_counted = self.notation.dates in times.COUNTS
        return self._numbers if self._numbers.count() > half and not is_counted else self.dates

    @cached_property
    def _numbers(self) -> pl.Series:
        decimal, is_doubtful = self.notation.decimal, self.notation.is_doubtful
        parse = partial(numbers.parse_numbers, decimal=decimal, doubtful=is_doubtful)
        return self.typed(NUMBER).fill_null(of_distinct(self.written, parse))

    @cached_property
    def _is_typed(self) -> pl.Series:
        found = [cell.is_not_null() for field, cell in self._fields.items() if field != TEXT]
        return self.cells.to_frame().select(pl.any_horizontal(*found, _NO_ROW)).to_series()
