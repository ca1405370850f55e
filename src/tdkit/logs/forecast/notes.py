"""What a fit says about the limits of its forecasts, and about its attributes."""

from datetime import datetime
from typing import TYPE_CHECKING

import polars as pl

from tdkit.logs.estimation import timeline
from tdkit.logs.estimation.heldout import FEWEST_EPISODES
from tdkit.logs.estimation.quantiles import column_name
from tdkit.logs.forecast.trees import can_grow
from tdkit.tables.rounding import short

if TYPE_CHECKING:
    from tdkit.logs.fitted import Fit


def forecast_notes(fit: "Fit") -> list[str]:
    table, within, found = fit.table, fit.settings.within, []
    known = table.filter(table["value"].is_not_null())
    if hidden := fit.reach.count(table):
        found.append(
            f"The mean time to go from {hidden:,} of the states lies beyond what the log has seen: "
            f"it followed no episode for more than {span(fit, fit.reach.longest, 3)}. at_least "
            "counts only that far; set within for the chance of ending by a given time."
        )
    elif names := [n for n in map(column_name, fit.settings.quantiles) if known[n].has_nulls()]:
        found.append(
            f"Where {' or '.join(names)} is missing beside a value, it lies beyond what the log "
            f"has seen: it followed no episode for more than {span(fit, fit.reach.longest, 3)}."
        )
    if within is not None and (unseen := table["chance_within"].null_count()):
        found.append(
            f"The chance within {span(fit, within)} is unknown for {unseen:,} of the states, since "
            "the log followed no episode from there for that long; try a shorter time."
        )
    log = fit.log
    is_own_clock = timeline.is_timed(log) and not timeline.has_calendar(log)
    if within is not None and is_own_clock and not timeline.marks_endings(log):
        found += [
            "An episode that stops short of the goal counts as never reaching it. If it was only "
            "followed no further, name that state as terminal in place of goal."
        ] * (log.reading.measure == "chance")
    return [*found, _attribute_note(fit)] if fit.log.reading.attributes else found


def _attribute_note(fit: "Fit") -> str:
    attributes, names = fit.forecaster.attributes, ", ".join(fit.log.reading.attributes)
    if (trial := attributes.trial) is None:
        return f"Forecasts do not use {names}, since " + (
            f"that needs {FEWEST_EPISODES} episodes whose outcomes vary."
            if can_grow()
            else "that needs scikit-learn; install the attributes extra."
        )
    own, plain = short(trial.rmse, 4), short(trial.plain_rmse, 4)
    errors = f"{own} on held-out cases, against {plain} without them"
    if fit.settings.estimator != "auto" or (trial.helps and trial.attributes_help):
        return (
            f"Forecasts for cases come from trees on {names} and each case's course so far. "
            f"Their root mean square error is {errors}. The values of states do not use them."
        )
    if trial.helps:
        return (
            f"Forecasts do not use {names}, which did not clearly help. They come from trees on "
            f"each case's course so far, whose root mean square error is {errors}."
        )
    return (
        f"Forecasts do not use {names}, which did not clearly help: trees on them have a root mean "
        f"square error of {errors}."
    )


def case_facts(
    fit: "Fit", found: pl.DataFrame, date: datetime | float | None, within: float | None, value: str
) -> dict[str, str]:
    """Forecasts as labelled lines. `value` is what the fit's values mean."""
    counts = found["status"].value_counts().sort("status").rows()
    facts = {
        "Cases": ", ".join(f"{count:,} {status}" for status, count in counts) or "none is open"
    }
    if date is not None:
        facts["As of"] = moment(date)
    if "due" in found.columns:
        facts["Times"] = f"waited and remaining are in {fit.log.reading.unit or 'the unit of time'}"
    else:
        facts["Value"] = f"{value}, from each case's last row (gamma {fit.gamma:g})"
    if within is not None and (known := found["chance_within"].count()):
        verb = "reach the goal" if fit.log.reading.measure == "chance" else "end"
        expected = f"{found['chance_within'].sum():,.1f} of {known:,} are expected to {verb}"
        facts[f"Within {span(fit, within)}"] = expected
    if beyond := found.filter(status="open")["value"].null_count():
        facts["Beyond the log"] = (
            f"{beyond:,} have no mean, since the log followed no case for more than "
            f"{span(fit, fit.reach.longest, 3)}"
            + "; set within for the chance of ending by a given time"
            * (within is None)
        )
    if "overdue" in found.columns and (late := found["overdue"].sum()):
        facts["Overdue"] = (
            f"{late:,} have waited longer than any logged step from their state, so their "
            "forecasts are rough; set as_of if these are cases from an earlier time"
        )
    return facts


def moment(date: datetime | float) -> str:
    """A date to the minute, or a plain time."""
    if isinstance(date, datetime):
        return f"{date:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    return f"{date:,.10g}"


def span(fit: "Fit", length: float, digits: int = 6) -> str:
    """A length of time with its unit, such as "30 days"."""
    reading = fit.log.reading
    is_timed = timeline.is_timed(fit.log) or reading.dated
    unit = (reading.unit or "units of time") if is_timed else "steps"
    number = f"{float(f'{length:.{digits}g}'):,.12g}"
    return f"{number} {unit.replace('units', 'unit').removesuffix('s') if length == 1 else unit}"
