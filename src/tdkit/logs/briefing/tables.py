"""A fit's tables as text, with each number rounded to what it supports."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from tdkit.logs.briefing.terms import Terms
from tdkit.logs.estimation.quantiles import column_name
from tdkit.logs.summary import most_visited
from tdkit.tables.rounding import Rounding, rounded, share, short

if TYPE_CHECKING:
    from tdkit.logs.fitted import Fit

_CHANCES = "chance_within", "chance_low", "chance_high"
_SHARES = "removal_effect", "logged_share", "share", "level"


def states(fit: "Fit", count: int) -> pl.DataFrame:
    """The most visited rows of `fit.table`."""
    table, percent = most_visited(fit.table, count), Terms(fit).is_chance
    alike = ["best_value", *map(column_name, fit.settings.quantiles)]
    shown = without_intervals(table, percent=percent).to_dicts()
    for row, texts in zip(table.iter_rows(named=True), shown, strict=True):
        if row["low"] is not None and row["low"] < row["high"]:
            interval = row["low"], row["high"]
            texts |= _together(row, ("value", "low", "high"), percent)
            for name in (name for name in alike if row.get(name) is not None):
                texts[name] = rounded(row[name], interval, percent)
        if row.get("chance_within") is not None:
            texts |= _together(row, _CHANCES, True)
    return _as_logged(pl.DataFrame(shown, dict.fromkeys(table.columns, pl.String)))


def exact_states(fit: "Fit", count: int) -> pl.DataFrame:
    """The same with six digits, for comparing one estimator's arithmetic with another's."""
    return _as_logged(without_intervals(most_visited(fit.table, count), 6))


def scores(table: pl.DataFrame) -> pl.DataFrame:
    """Errors, with three digits of the largest in each column."""
    columns = table.select(pl.col(pl.Float64))
    return table.with_columns(texts(c, Rounding.significant(_largest(c))) for c in columns)


def without_intervals(table: pl.DataFrame, digits: int = 3, percent: bool = False) -> pl.DataFrame:
    """Numbers that come without intervals. `percent` says that the values are chances."""
    others = "visits", *_SHARES, *_CHANCES
    values = table.select(pl.col(pl.Float64).exclude(others))
    write = partial(short, digits=digits, beside=max(map(_largest, values), default=0))
    writers: dict[str, Callable[[Any], str]] = dict.fromkeys(
        values.columns, share if percent else write
    )
    writers |= dict.fromkeys(others, share if digits < 6 else partial(write, beside=1))
    writers["visits"] = lambda count: short(count, 12, 10**12)
    return table.with_columns(texts(c, writers[c.name]) for c in table if c.name in writers)


def texts(entries: pl.Series, write: Callable[[Any], str]) -> pl.Series:
    """Each entry as written, with the gaps kept."""
    written = [None if entry is None else write(entry) for entry in entries]
    return pl.Series(entries.name, written, pl.String)


def _together(row: dict[str, Any], names: tuple[str, str, str], percent: bool) -> dict[str, str]:
    """An estimate and the ends of its interval, to the same place."""
    number, low, high = (row[name] for name in names)
    write = Rounding.supported(number, (low, high), percent)
    return {name: write(row[name]) for name in names}


def _as_logged(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(pl.col("^best_action$").fill_null("as logged"))


def _largest(column: pl.Series) -> float:
    return float(abs(column.drop_nulls().drop_nans().to_numpy()).max(initial=0))
