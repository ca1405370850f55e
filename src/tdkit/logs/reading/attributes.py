"""What else was known about a case at each of its events: numbers and categories."""

import numpy as np
import polars as pl

from tdkit.arrays import Ints
from tdkit.tables.parsing.column import Column
from tdkit.tables.parsing.contents import DATE, FLAG, of_distinct
from tdkit.tables.parsing.labels import Labels, together, without_points
from tdkit.tables.reading import Table

NUMBERS, DATES, CATEGORIES = "numbers", "dates", "categories"
Kinds = dict[str, str]  # of each attribute, by name

_CODE = r"^0\d+$"  # 007 is a name
_SIGN = r"\s*[\p{Sc}%]\s*"  # of a currency, or of a percentage


def read_attributes(
    table: Table, headers: list[str], earlier: Kinds, spelling: str | None
) -> tuple[pl.DataFrame, Kinds, list[str]]:
    """A row for each of the table's, their kinds, and notes. Those read `earlier` keep their kind.

    Dates are counted in days from the start of 1970.
    """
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
        for row in (column.is_given & values.is_null()).arg_true()[:1]:
            remedy = f"it held {kind} before, so correct it or leave it empty"
            raise table.fault(row, column.name, f"has {column.text[row][:60]!r}", remedy)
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
    others = is_given & column.numbers.is_null()
    if not others.any():
        return NUMBERS
    if others.sum() < is_given.sum() / 2:
        example = column.text[others.arg_true()[0]][:60]
        notes.append(f"{column.name!r} is taken as categories, since it has {example!r}.")
        return CATEGORIES
    is_dated = column.typed(DATE).is_not_null() | _matches(column.written, r"\d\D+\d{2}")
    could_be = (is_dated | ~is_given).all()
    return DATES if could_be and column.dates.count() == is_given.sum() else CATEGORIES


def _categories(column: Column, spelling: str | None) -> pl.Series:
    """Unlike states, two spellings of a category do too little harm to stop the reading."""
    is_flag = _matches(column.text, "(?i)^(true|false)$")

    def named(texts: pl.Series) -> pl.Series:
        return without_points(
            texts.str.to_lowercase() if is_flag.sum() == column.text.count() else texts
        )

    text = of_distinct(column.text, named)
    if spelling != "merge":
        return text
    [(codes, names)] = together(
        [Labels(np.arange(len(text), dtype=np.int32), text).renamed(text)], spelling
    )
    return names.extend_constant(None, 1).gather(codes)


def _matches(text: pl.Series, pattern: str) -> pl.Series:
    return text.str.contains(pattern).fill_null(False)
