"""What a fit says about the limits of its forecasts, and about its attributes."""

from datetime import datetime
from typing import TYPE_CHECKING

import polars as pl

from tdkit.logs.estimation import timeline
from tdkit.logs.estimation.quantiles import column_name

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
    return found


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
