"""The cases that are still open in a log: how they stand, and which are most at risk."""

from datetime import datetime
from typing import TYPE_CHECKING

import polars as pl

from tdkit.logs.briefing.tables import texts
from tdkit.logs.briefing.terms import Terms, capitalised, portion
from tdkit.logs.estimation import timeline
from tdkit.logs.estimation.quantiles import column_name
from tdkit.logs.forecast.cases import Cases
from tdkit.logs.forecast.notes import moment, span
from tdkit.tables.rounding import Rounding, share, short

if TYPE_CHECKING:
    from tdkit.logs.fitted import Fit

_DAY_UNITS = "days", "weeks", "months", "years"  # in these, the hour of a due date is noise


class OpenCases:
    def __init__(self, fit: "Fit") -> None:
        self._fit, self._terms = fit, Terms(fit)
        self._cases = cases = Cases.of(fit.log, None, None, {})
        self._date, log = cases.date, cases.log
        found = fit.forecaster.predict(cases, fit.settings.within, quantiles=False)
        self._found = found.with_columns(weight=log.weight).with_row_index("place")
        if "waited" in found.columns:
            age = timeline.ages(log, True)[log.last_rows] + cases.waited
            self._found = self._found.with_columns(age=age)
        self._has_chances = "chance_within" in found.columns and found["chance_within"].count() > 0
        self._has_times = "remaining" in found.columns
        # Such as a death, if time is to be maximised, or a default, if its chance is minimised.
        worse = {"time": not fit.settings.minimize, "chance": fit.settings.minimize}
        self._ending_is_bad = worse.get(fit.log.reading.measure, False)

    @staticmethod
    def of(fit: "Fit") -> "OpenCases | None":
        """None if none is open, or if the episodes are plays that were only cut short."""
        log = fit.log
        has_some = log.reading.chained and log.unfinished.any() and Terms(fit).are_cases
        return OpenCases(fit) if has_some else None

    def __len__(self) -> int:
        return len(self._found)

    @property
    def sentences(self) -> list[str]:
        fit, terms, found = self._fit, self._terms, self._found
        count = found["weight"].sum()
        when = "" if self._date is None else f"As of {self._day(self._date)}, "
        verb = "is" if count == 1 else "are"
        said = [f"{when}{count:,.0f} of {terms.counted(fit.log.weight.sum())} {verb} still open."]
        if self._has_times and not found["remaining"].has_nulls():
            left = terms.amount(self._total("remaining") / float(count))
            said.append(f"On average, an open {terms.episode} has {left} to go.")
        if terms.is_chance and found["value"].count():
            said.append(self._expected("value", terms.succeed))
        if self._has_chances:
            said.append(self._expected("chance_within", f"{terms.end} within {self._horizon}"))
        if "overdue" in found.columns and (late := self._total("overdue")):
            said.append(
                f"{late:,.0f} of them {'has' if late == 1 else 'have'} been silent for longer than "
                f"any other {terms.episode} ever was in the same state."
            )
        return said

    @property
    def order(self) -> str:
        """What puts a case most at risk, in words."""
        terms, likely = self._terms, "most likely" if self._ending_is_bad else "least likely"
        if self._has_chances:
            return f"{likely} to {terms.end} within {self._horizon}"
        if self._has_times and self._ending_is_bad:
            return "expected to end soonest"
        if self._has_times:
            return "expected to take longest from start to end"
        return f"{likely} to {terms.succeed}" if terms.is_chance else "with the worst outlook"

    @property
    def caveat(self) -> str:
        """An ending that few cases come to is often a death or a default, and not a success."""
        is_rare = self._found["weight"].sum() > self._fit.log.weight.sum() / 2
        option = {"time": "maximize", "chance": "minimize"}.get(self._fit.log.reading.measure)
        if self._ending_is_bad or not (is_rare and option):
            return ""
        return f"This assumes that it is good to {self._terms.end}. If not, fit with --{option}."

    def most_at_risk(self, count: int, deadlines: bool = False) -> pl.DataFrame:
        """A table of text, the worst case first. `deadlines` adds the highest quantile's date."""
        fit, terms = self._fit, self._terms
        chance = pl.col("chance_within") * (1 if self._ending_is_bad else -1)
        risk = [chance] if self._has_chances else []
        if self._has_times:
            longest = pl.col("age") + pl.col("remaining").fill_null(0)
            risk.append(-pl.col("remaining") if self._ending_is_bad else longest)
        else:
            risk.append(pl.col("value") * (1 if fit.settings.minimize else -1))
        worst = self._found.sort(risk, descending=True, nulls_last=True, maintain_order=True)
        worst, unit = worst.head(count), fit.log.reading.unit or "time"
        shown = {capitalised(terms.episode): worst["episode"].cast(str), "State": worst["state"]}
        if self._has_times and fit.log.reading.dated:
            shown["Due"] = texts(worst["due"], self._day)
            for level in fit.settings.quantiles[-1:] * deadlines:
                spread = fit.forecaster.predict(self._cases, fit.settings.within)
                due = spread[f"due_{column_name(level)}"].gather(worst["place"])
                shown[f"{capitalised(portion(level))} by"] = texts(due, self._day)
        if not self._has_times:
            label, write = ("Chance", share) if terms.is_chance else ("Expected", short)
            shown[label] = texts(worst["value"], write)
        if self._has_chances:
            shown[f"Chance in {self._horizon}"] = texts(worst["chance_within"], share)
        lengths = {"remaining": "to go", "age": "open", "waited": "silent"}
        for name in (name for name in lengths if name in worst.columns and worst[name].sum()):
            shown[capitalised(f"{unit} {lengths[name]}")] = _lengths(worst[name])
        return pl.DataFrame(shown)

    @property
    def _horizon(self) -> str:
        return span(self._fit, self._fit.settings.within or 0)

    def _total(self, name: str) -> float:
        return float((self._found[name] * self._found["weight"]).sum())

    def _expected(self, name: str, outcome: str) -> str:
        known = self._found.filter(pl.col(name).is_not_null())["weight"].sum()
        whom = f"the {known:,.0f} that have a forecast" if self._found[name].has_nulls() else "them"
        return f"Expect about {self._total(name):,.0f} of {whom} to {outcome}."

    def _day(self, date: datetime | float) -> str:
        if not isinstance(date, datetime):
            return f"time {short(date, 6)}"
        return f"{date:%Y-%m-%d}" if self._fit.log.reading.unit in _DAY_UNITS else moment(date)


def _lengths(times: pl.Series) -> pl.Series:
    """With two digits of the longest, so that the column lines up."""
    places = Rounding.significant(times.fill_null(0).to_numpy().max(), 2).places
    return texts(times, Rounding(max(places, 0)))
