"""The HTML report of a fit: the answer first, and the method last."""

import contextlib
from collections.abc import Callable

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tdkit.errors import InputError
from tdkit.files import PathLike, check_destination
from tdkit.logs import summary
from tdkit.logs.briefing import tables, trust
from tdkit.logs.briefing.terms import Terms, capitalised, portion
from tdkit.logs.estimation.quantiles import column_name
from tdkit.logs.fitted import Fit
from tdkit.logs.forecast.backtest import Backtest
from tdkit.logs.forecast.notes import span
from tdkit.plots.figure import panels
from tdkit.plots.fits import draw_calibration, draw_flow, draw_values
from tdkit.plots.page import write_page

_MOST_ROWS, _FIRST_ROWS, _MOST_LISTED = 200, 25, 10
_HEADINGS = {
    "visits": "Times seen",
    "low": "95% interval",
    "at_least": "At least",
    "chance_low": "Its 95% interval",
    "removal_effect": "Lost without it",
    "best_action": "Advised action",
    "best_value": "With the advice",
    "logged_share": "Chosen so far",
    "td": "TD",
    "mc": "Monte Carlo",
    "rmse": "Root mean square error",
    "mae": "Mean absolute error",
    "median_mae": "Mean absolute error of the median",
    "quantile_loss": "Quantile loss",
}


def write_report(fit: Fit, path: PathLike, backtest: Backtest | None) -> None:
    """Write everything about a fit as one HTML page."""
    check_destination(path)
    if backtest is None:
        with contextlib.suppress(InputError):  # only some logs have a past to replay
            backtest = fit.backtest()
    terms, cases = Terms(fit), fit.open_cases
    write_page(
        path,
        "fit.html",
        title=_title(fit, terms),
        fit=fit,
        terms=terms,
        meaning=summary.meaning(fit),
        cases=cases,
        at_risk=cases and cases.most_at_risk(_MOST_LISTED, deadlines=True),
        trust=trust.paragraphs(fit, backtest),
        cautions=summary.cautions(fit),
        method_notes=[*fit.log.reading.notes, *summary.method_notes(fit)],
        facts=summary.facts(fit),
        tables=_tables(fit, terms, backtest),
        headings=_headings(fit, terms),
        pictures=_pictures(fit),
        first_rows=_FIRST_ROWS,
    )


def _title(fit: Fit, terms: Terms) -> str:
    if fit.log.action is not None:
        return "Should we change what we do?"
    if terms.is_time:
        return "When will the open cases be done?" if fit.open_cases else "How long do cases take?"
    if terms.is_chance:
        return f"How many {terms.episode}s {terms.succeed}?"
    return "What can we expect?"


def _tables(fit: Fit, terms: Terms, backtest: Backtest | None) -> dict[str, pl.DataFrame]:
    """Those that this fit has, as text."""

    def rounded(table: pl.DataFrame) -> pl.DataFrame:
        return tables.without_intervals(table[:_MOST_ROWS], percent=terms.is_chance)

    states = tables.states(fit, _MOST_ROWS).drop("removal_effect", strict=False)
    for low, high in ("low", "high"), ("chance_low", "chance_high"):
        if low in states.columns:
            ends = pl.when(pl.col(low) != pl.col(high)).then(pl.format("{} to {}", low, high))
            states = states.with_columns(ends.otherwise(low).alias(low)).drop(high)
    found = {"states": states.select(pl.exclude("visits"), "visits")}
    found["disagreements"] = rounded(fit.disagreements)
    if "removal_effect" in fit.table.columns:
        channels = fit.tables[0].select("state", "removal_effect", "visits").drop_nulls()
        found["channels"] = rounded(channels.sort("removal_effect", descending=True)[:_FIRST_ROWS])
    if fit.log.action is not None:
        found["changes"] = rounded(fit.advice.changes[:_MOST_LISTED])
        actions = summary.most_visited(fit.q, _MOST_ROWS)
        found["actions"] = tables.without_intervals(actions, 2, terms.is_chance)
        if not fit.advice.clear:
            found["states"] = found["states"].drop("best_action", "best_value")
    if fit.held_out and trust.has_scores(fit):
        found["held_out"] = tables.scores(fit.held_out.scores)
    if backtest:
        found["backtest"] = tables.scores(backtest.scores)
    return {name: table for name, table in found.items() if len(table)}


def _headings(fit: Fit, terms: Terms) -> dict[str, str]:
    found = _HEADINGS | {"state": capitalised(terms.state)}
    found["value"] = "Chance" if terms.is_chance else "Average"
    for level in fit.settings.quantiles:
        bound = "within" if terms.is_time else "at most"
        found[column_name(level)] = f"{capitalised(portion(level))} {bound}"
    if fit.settings.within is not None:
        found["chance_within"] = f"Chance in {span(fit, fit.settings.within)}"
    return found


def _pictures(fit: Fit) -> dict[str, Figure]:
    def picture(draw: Callable[[Axes, Fit], None], height: float) -> Figure:
        figure, [axes] = panels(width=6.4, height=height)
        draw(axes, fit)
        return figure

    known = fit.table["value"].count()
    if known < 2:
        return {}
    found = {"values": picture(draw_values, 1.8 + 0.22 * min(25, known))}
    found["transitions"] = picture(draw_flow, 6.2)
    return found | (
        {"calibration": picture(draw_calibration, 3.6)} if trust.has_scores(fit) else {}
    )
