"""How a log was read and fitted, and what to be wary of, for the command and the report."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from tdkit.logs.estimation.estimators import MC_EVERY, TD
from tdkit.logs.estimation.heldout import BASELINE, FEWEST_EPISODES
from tdkit.logs.estimation.removal import BUSIEST, MOST_STATES
from tdkit.logs.forecast.notes import forecast_notes
from tdkit.logs.log import Log
from tdkit.logs.reading.columns import ROLES
from tdkit.tables.rounding import short

if TYPE_CHECKING:
    from tdkit.logs.fitted import Fit

ENOUGH_VISITS = 30  # for a state to be singled out


def meaning(fit: "Fit") -> str:
    """What a value is."""
    reading = fit.log.reading
    goals = " or ".join(map(repr, reading.options.get("goal", [])))
    what = {
        "time": f"{reading.unit or 'time'} to go",
        "chance": f"chance of reaching {goals}" if goals else "chance of conversion",
        "return": "expected return",
    }[reading.measure]
    return what if fit.gamma == 1 else f"{what}, discounted"


def facts(fit: "Fit") -> dict[str, str]:
    """How the log was read and fitted, as labelled lines."""
    log, reading, settings = fit.log, fit.log.reading, fit.settings
    columns = [f"{role} = {' + '.join(h)}" for role in ROLES if (h := reading.options.get(role))]
    if names := reading.options.get("terminal"):
        columns.append(f"terminal = {', '.join(names)}")
    left_out = [f"{reading.filtered_rows:,} rows by where"] * ("where" in reading.options)
    if reading.options.get("drop_unfinished") or reading.dropped_episodes:
        left_out.append(f"{reading.dropped_episodes:,} unfinished episodes")
    estimator = fit.estimator
    if estimator == "td-lambda":
        estimator += f", lam {fit.lam:g}"
    if settings.estimator == "auto" and fit.held_out:
        is_best = fit.estimator == fit.held_out.best("rmse")
        estimator += " (least held-out error)" if is_best else " (since the past matters)"
    if settings.quantiles:
        estimator += f"; quantiles by {fit.quantile_estimator}"
    found = {
        "Log": f"{reading.source}: {reading.rows:,} rows, read as {reading.shape}",
        "Columns": ", ".join(columns),
        "Left out": ", ".join(left_out),
        "Episodes": f"{_episodes(log)}, of which {_episodes(log, True)} unfinished"
        * reading.chained,
        "States": f"{len(fit.v):,}" + f", with history {settings.history}" * (settings.history > 0),
        "Value": f"{meaning(fit)} (gamma {fit.gamma:g})",
        "Estimator": estimator,
    }
    return {label: text for label, text in found.items() if text}


def notes(fit: "Fit") -> list[str]:
    """The text of `Fit.notes`."""
    found = [*fit.log.reading.notes, *cautions(fit), *method_notes(fit)]
    return found if fit.log.action is None else [*found, fit.advice.verdict, *fit.advice.notes]


def cautions(fit: "Fit") -> list[str]:
    """What the figures assume, and what they leave unknown."""
    log, found = fit.log, []
    if log.unfinished.any() and log.reading.chained:
        waits = log.last_time is not None and log.lasted is not None
        found.append(
            f"The {_episodes(log, True)} unfinished episodes are assumed to go on as others did "
            f"from the same state{', after as long a wait' * waits}."
        )
    if log.reading.dropped_episodes:
        found.append("Leaving out unfinished episodes favours short ones.")
    if unknown := fit.table["value"].null_count() - fit.reach.count(fit.table):
        found.append(
            f"The value of {_states(unknown)} is unknown, since the log does not show how "
            "episodes end from there. Others assume that the few which go there fare like the rest."
            if unknown < len(fit.v)
            else "Every value is unknown, since too few episodes end; mark the endings with done "
            "or terminal, or use a gamma below 1."
        )
    return found + forecast_notes(fit)


def method_notes(fit: "Fit") -> list[str]:
    """What there is to know about the estimator."""
    log, found = fit.log, []
    if fit.settings.estimator == "auto" and log.reading.chained and not fit.held_out:
        found.append(f"TD was used, since a comparison needs {FEWEST_EPISODES} episodes that end.")
    if fit.settings.estimator == "auto" and fit.held_out:
        error = dict(fit.held_out.scores.select("estimator", "rmse").rows())
        if error[fit.estimator] > error[BASELINE]:
            found.append("On held-out episodes, the states predict no better than a constant.")
    if len(flagged := fit.disagreements.sort((pl.col("td") - pl.col("mc")).abs(), descending=True)):
        write = partial(short, beside=np.nanmax(abs(fit.v), initial=0))
        shown = ", ".join(
            f"{s!r} ({write(td)} and {write(mc)})" for s, td, mc in flagged[:3].rows()
        )
        uses_mc = fit.settings.estimator == "auto" and fit.estimator in (TD.name, MC_EVERY.name)
        so = ", so the values there are those of MC" * uses_mc
        found.append(
            f"TD and MC disagree beyond sampling error in {_states(len(flagged))}: {shown}"
            f"{' and others' * (len(flagged) > 3)}. "
            f"The past matters{so}; try history {fit.settings.history + 1}."
        )
    if log.reading.shape == "paths" and len(fit.v) > MOST_STATES and log.n_states > BUSIEST:
        found.append(f"Removal effects are found only for the {BUSIEST} busiest channels.")
    return found


def most_visited(table: pl.DataFrame, count: int) -> pl.DataFrame:
    """The `count` rows with the most visits, the busiest first."""
    return table.sort("visits", descending=True, maintain_order=True).head(count)


def _episodes(log: Log, unfinished: bool = False) -> str:
    return f"{(log.weight[log.unfinished] if unfinished else log.weight).sum():,.12g}"


def _states(count: int) -> str:
    return f"{count:,} state{'s' * (count != 1)}"
