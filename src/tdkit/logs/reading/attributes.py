"""What else was known about a case at each of its events: numbers and categories."""

import re

import numpy as np
import polars as pl

from tdkit.arrays import Ints
from tdkit.errors import InputError
from tdkit.tables.parsing.column import Column
from tdkit.tables.parsing.contents import DATE, FLAG, of_distinct
from tdkit.tables.parsing.labels import loosely, refuse_slips, without_points
from tdkit.tables.reading import Table

NUMBERS, DATES, CATEGORIES = "numbers", "dates", "categories"
Kinds = dict[str, str]  # of each attribute, by name

_STRAYS = 0.05  # the share of other cells that a column of numbers or dates may have
_CODE = r"^0\d+$"  # 007 is a name
_SIGN = r"\s*[\p{Sc}%]\s*"  # of a currency, or of a percentage


def read_attributes(
    table: Table, headers: list[str], earlier: Kinds, spelling: str | None
) -> tuple[pl.DataFrame, Kinds, list[str]]:
    """A row for each of the table's, their kinds, and notes. Those read `earlier` keep their kind.

    Dates are counted in days from the start of 1970.
    """
    for header in (each for each in headers if re.fullmatch(r"\*|\^.*\$", each)):
        raise InputError(f"Polars takes the header {header!r} for a pattern; rename the column.")
    names = {table.find(name): name for name in earlier}
    found, kinds = {}, {}
    notes: list[str] = []
    for column in table.columns(headers):
        name = names.get(column.name, column.name)
        amounts = _without_sign(column)
        kind = kinds[name] = earlier.get(name) or _kind_of(amounts, notes)
        if kind == CATEGORIES:
            found[name] = _categories(column, spelling)
            continue
        values = amounts.numbers if kind == NUMBERS else column.dates.dt.epoch("ms") / 86_400_000
        if len(strays := (column.is_given & values.is_null()).arg_true()):
            example = column.text[strays[0]][:60]
            if len(strays) > column.is_given.sum() / 2:
                remedy = f"it held {kind} before, so correct it or leave it empty"
                raise table.fault(strays[0], column.name, f"has {example!r}", remedy)
            notes.append(
                f"{column.name!r} holds {kind}, so cells such as {example!r} count as empty "
                f"({len(strays):,} in all)."
            )
        found[name] = values.set(values.is_infinite().fill_null(False), None)
    return pl.DataFrame(found), kinds, notes


def carried_forward(attributes: pl.DataFrame, offsets: Ints) -> pl.DataFrame:
    """An empty cell takes the latest value in its episode so far, and never a later one."""

    def filled(column: pl.Series) -> pl.Series:
        if not column.has_nulls():
            return column
        stands = column.is_not_null().to_numpy(writable=True)
        stands[offsets[:-1]] = True
        return column.gather(np.maximum.accumulate(np.arange(len(stands)) * stands))

    return pl.DataFrame([filled(column) for column in attributes])


def _without_sign(column: Column) -> Column:
    """$30 and 5% are numbers, if the whole column has the same sign."""
    if column.cells.dtype != pl.String:
        return column
    signs = column.written.unique().str.extract(f"({_SIGN})").str.strip_chars().drop_nulls()
    if signs.n_unique() != 1:
        return column
    bare = Column(column.written.str.replace(_SIGN, ""), column.notation)
    return bare if bare.numbers.count() else column  # $ and $$ are categories


def _kind_of(column: Column, notes: list[str]) -> str:
    is_given = column.is_given
    is_named = column.cells.dtype in (pl.Categorical, pl.Enum) or column.typed(FLAG).count()
    if is_named or _matches(column.written, _CODE).any():
        return CATEGORIES
    others, allowed = is_given & column.numbers.is_null(), _STRAYS * int(is_given.sum())
    if others.sum() <= allowed:
        return NUMBERS
    if others.sum() < is_given.sum() / 2:
        example = column.text[others.arg_true()[0]][:60]
        notes.append(f"{column.name!r} is taken as categories, since it has {example!r}.")
        return CATEGORIES
    is_dated = column.typed(DATE).is_not_null() | _matches(column.written, r"\d\D+\d{2}")
    could_be = (is_given & ~is_dated).sum() <= allowed
    return DATES if could_be and is_given.sum() - column.dates.count() <= allowed else CATEGORIES


def _categories(column: Column, spelling: str | None) -> pl.Series:
    """Merged spellings take one plain form, so that later files agree with the first."""

    def named(texts: pl.Series) -> pl.Series:
        if spelling == "merge" or texts.str.contains("(?i)^(true|false)$").all():
            texts = loosely(texts)
        elif spelling is None:
            refuse_slips(texts)
        return without_points(texts)

    return of_distinct(column.text, named)


def _matches(text: pl.Series, pattern: str) -> pl.Series:
    return text.str.contains(pattern).fill_null(False)
