"""What a log says, in a few plain sentences."""

from typing import TYPE_CHECKING, Any

import polars as pl

from tdkit.logs.briefing.terms import Terms, capitalised, portion
from tdkit.logs.estimation.quantiles import column_name
from tdkit.logs.forecast.notes import span
from tdkit.logs.summary import ENOUGH_VISITS
from tdkit.tables.rounding import estimate, rounded, share

if TYPE_CHECKING:
    from tdkit.logs.fitted import Fit

Row = dict[str, Any]  # of a fit's table


def answer(fit: "Fit") -> list[str]:
    """Paragraphs, the most useful first."""
    terms, start, cases = Terms(fit), fit.start, fit.open_cases
    overall = [*_mean(fit, terms, start), *_spread(fit, terms, start)] if start else []
    still_open = cases.sentences if cases else []
    paragraphs = [
        [fit.advice.verdict] if fit.log.action is not None else [],
        *([still_open, overall] if terms.is_time else [overall, still_open]),
        [*_extremes(fit, terms), *_channels(fit)],
    ]
    found = [" ".join(sentences) for sentences in paragraphs if sentences]
    return found or ["The log shows too little to give an overall answer."]


def _mean(fit: "Fit", terms: Terms, start: Row) -> list[str]:
    episode, reading = terms.episode, fit.log.reading
    if (least := start.get("at_least")) is not None:
        return [
            f"A {episode} takes at least {terms.amount(least)} on average. The log is too short to "
            "say how much more."
        ]
    if start["value"] is None:
        return [f"Too few {episode}s end in the log to say what to expect of one."]
    mean = terms.estimate(start["value"], (start["low"], start["high"]))
    if terms.is_time:
        return [f"From start to end, the average {episode} takes {mean}."]
    if terms.is_chance:
        return [f"The share of {episode}s that {terms.succeed} is {mean}."]
    column = reading.options.get("reward")
    what = repr(column[0]) if column else "reward" if reading.measure != "time" else "time"
    total = "discounted total" if fit.gamma < 1 else "value" if episode == "decision" else "total"
    logged = " as logged" * (fit.log.action is not None)
    return [f"The average {total} of {what} per {episode}{logged} is {mean}."]


def _spread(fit: "Fit", terms: Terms, start: Row) -> list[str]:
    found, parts = [], []
    for level in fit.settings.quantiles:
        if (quantile := start[column_name(level)]) is not None and not terms.is_chance:
            shown = rounded(quantile, (start["low"], start["high"]))
            verb = "end within" if terms.is_time else "come to at most"
            parts.append(f"{portion(level)} {verb} {shown}{terms.unit}")
    if parts:
        found.append(capitalised(", and ".join(parts)) + ".")
    if (chance := start.get("chance_within")) is not None and fit.settings.within is not None:
        chance = estimate(chance, (start["chance_low"], start["chance_high"]), percent=True)
        deadline = span(fit, fit.settings.within)
        found.append(f"The share that {terms.end} within {deadline} of their start is {chance}.")
    return found


def _extremes(fit: "Fit", terms: Terms) -> list[str]:
    """Judged by the near ends of their intervals, so that a lucky state does not stand out."""
    busy = fit.table.filter(pl.col("visits") >= ENOUGH_VISITS, pl.col("low") < pl.col("high"))
    if len(busy) < 2:
        return []
    top, bottom = (
        busy.row(n or 0, named=True) for n in (busy["low"].arg_max(), busy["high"].arg_min())
    )
    if top["low"] <= bottom["high"]:
        return [f"The outlook does not clearly differ from one {terms.state} to another."]

    def described(row: Row) -> str:
        value = rounded(row["value"], (row["low"], row["high"]), terms.is_chance)
        return f"{row['state']!r} ({value}{terms.unit})"

    if terms.is_time:  # the least is always just before an ending
        return [f"{terms.episode.title()}s in {described(top)} are among the furthest from ending."]
    what = "chance" if terms.is_chance else "amount still to come"
    return [
        f"The {what} is among the highest at {described(top)}, and among the lowest "
        f"at {described(bottom)}."
    ]


def _channels(fit: "Fit") -> list[str]:
    table = fit.tables[0]
    if "removal_effect" not in table.columns or (top := table["removal_effect"].arg_max()) is None:
        return []
    what = "conversions" if fit.log.reading.measure == "chance" else "total"
    return [
        f"The channel that matters most is {table['state'][top]!r}: if journeys stopped there, "
        f"{share(table['removal_effect'][top])} of the {what} would be lost."
    ]
