"""Forecasts made at a past time, from nothing after it, and scored on what then happened."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from tdkit.arrays import Floats, Ints, Mask
from tdkit.errors import InputError
from tdkit.logs.estimation import timeline
from tdkit.logs.estimation.quantiles import column_name
from tdkit.logs.estimation.returns import lambda_returns
from tdkit.logs.forecast.cases import with_keys
from tdkit.logs.forecast.notes import moment
from tdkit.logs.log import Log, sum_by
from tdkit.logs.reading.dates import to_dates, to_time
from tdkit.tables.html import summary_html
from tdkit.tables.rounding import short

if TYPE_CHECKING:
    from tdkit.logs.fitted import Fit

FORECAST, CONSTANT = "forecast", "constant"
_FEW_CASES, _MOST_ENDED = 30, 0.9


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """How forecasts for the cases open `at` a past time turned out.

    An outcome is what `remaining` forecasts in a log of times, and what `value` does in others.
    Errors are over the cases that had a forecast and have ended, and are None if there are none.
    """

    at: datetime | float
    cases: pl.DataFrame  # as `predict` gave them, with each one's outcome; null if it never ended
    scores: pl.DataFrame  # estimator, rmse, mae, bias: of the forecast and of a constant
    coverage: pl.DataFrame  # level, the share of outcomes at or below that quantile, cases
    within: pl.DataFrame | None  # within, forecast, share, brier, constant_brier, cases
    unit: str | None = None  # of the errors, if they are times

    @property
    def n_open(self) -> int:
        return len(self.cases)

    @property
    def n_ended(self) -> int:
        return self.cases["outcome"].count()

    @property
    def rmse(self) -> float | None:
        return self.scores["rmse"][0]

    @property
    def constant_rmse(self) -> float | None:
        return self.scores["rmse"][1]

    @property
    def facts(self) -> dict[str, str]:
        """The result in words, as labelled lines."""
        unit, ended = f" {self.unit}" if self.unit else "", self.n_ended
        error = "unknown, since the log up to then gave no mean for the cases that have ended"
        if self.rmse is not None and self.constant_rmse is not None:
            error = f"{short(self.rmse, 4)}{unit}, against {short(self.constant_rmse, 4)}"
            error += " for a constant (root mean square, over those that ended)"
        found = {
            "Backtest": f"as of {moment(self.at)}, from nothing later",
            "Cases": f"{self.n_open:,} open then, of which {ended:,} ended later",
            "Error": error,
            "Quantiles": "; ".join(
                f"{share:.0%} came out at or below their {column_name(level)}"
                for level, share, _ in self.coverage.drop_nulls().rows()
            ),
        }
        for within, forecast, share, *_ in [] if self.within is None else self.within.rows():
            found[f"Within {within:g}"] = (
                f"{forecast:.1%} were expected, and {share:.1%} came about"
            )
        if ended < _MOST_ENDED * self.n_open and self.rmse is not None:
            found["Beware"] = "those that ended are the quicker cases, which skews the error"
        elif self.n_open < _FEW_CASES:
            found["Beware"] = "so few cases say little; try other times too"
        return {label: text for label, text in found.items() if text}

    def to_dict(self) -> dict[str, object]:
        """All but the cases, as plain data."""
        frames = {"scores": self.scores, "coverage": self.coverage, "within": self.within}
        plain = {name: None if each is None else each.to_dicts() for name, each in frames.items()}
        return {"at": self.at, "open": self.n_open, "ended": self.n_ended, **plain}

    def __repr__(self) -> str:
        width = max(map(len, self.facts))
        return "\n".join(f"{label:{width}}  {text}" for label, text in self.facts.items())

    def _repr_html_(self) -> str:
        return summary_html(self.facts, self.scores)


def backtest(fit: "Fit", at: object, refit: Callable[[Log], "Fit"]) -> Backtest:
    log, source = with_keys(fit.log), fit.log.reading.source
    if log.time is None or log.first_time is None or not timeline.is_timed(log):
        raise InputError(
            f"A backtest replays a past date, and {source} has no times of events; name the time "
            "column, or see held_out."
        )
    if at is None and not timeline.has_calendar(log):
        raise InputError(
            f"A backtest replays a past date, and the times of {source} count from each case's "
            "own start; give dates, or see held_out."
        )
    now = _default_time(log) if at is None else to_time(log.reading, at, "at")
    [when] = to_dates(log.reading, np.array([now]))
    past = timeline.until(log, now)
    if not len(past) or past.unfinished.all():
        raise InputError(
            f"No case of {source} had ended by {moment(when)}; backtest at a later time."
        )
    episodes = np.flatnonzero(log.first_time <= now)[past.unfinished]
    rows = log.offsets[episodes] + past.lengths[past.unfinished] - 1
    if log.unfinished[episodes].all():
        raise InputError(
            f"No case of {source} was open at {moment(when)} and has ended since; backtest at "
            "another time."
        )
    earlier = refit(past.compacted())
    cases = earlier.predict(as_of=when)
    waited, is_time = now - log.time[rows], timeline.is_time_to_go(log, fit.gamma)
    unknown = np.zeros(len(log.open_rows))
    returns = lambda_returns(log, fit.gamma, 1.0, np.zeros(log.n_states), unknown)[rows]
    outcome = np.where(log.unfinished[episodes], np.nan, returns - waited * is_time)
    seen = _Seen(log, episodes, timeline.watched(log, rows, episodes) - waited)
    forecast = cases["remaining" if is_time else "value"].to_numpy()
    constant = np.where(np.isnan(forecast), np.nan, earlier.forecaster.constant())
    scores = [
        (name, *seen.errors(each - outcome))
        for name, each in ((FORECAST, forecast), (CONSTANT, constant))
    ]
    shares = []
    for level in fit.settings.quantiles:
        quantile = cases[column_name(level)].to_numpy() - waited * is_time
        weight = seen.weights(quantile) if is_time else seen.weight * ~np.isnan(outcome - quantile)
        is_below = outcome <= quantile + timeline.ROUNDING * abs(quantile)
        shares.append((level, _mean(is_below, weight), np.count_nonzero(weight)))
    return Backtest(
        when,
        cases.with_columns(outcome=pl.Series(outcome, nan_to_null=True)),
        pl.DataFrame(
            scores, {"estimator": str, "rmse": float, "mae": float, "bias": float}, orient="row"
        ),
        pl.DataFrame(shares, {"level": float, "share": float, "cases": int}, orient="row"),
        _score_chances(cases, seen, fit.settings.within),
        log.reading.unit if is_time else None,
    )


def _default_time(log: Log) -> float:
    """Just after two thirds of the steps of finished cases had begun, so that some are open."""
    taken = timeline.durations(log)
    rows = np.flatnonzero((taken > 0) & np.repeat(~log.unfinished, log.lengths))
    if not len(rows):
        raise InputError(f"No case of {log.reading.source} takes time and ends; nothing to replay.")
    times = timeline.times(log)
    row = rows[times[rows].argpartition(middle := 2 * len(rows) // 3)[middle]]
    return float(times[row] + min(taken[row], np.median(taken[rows])) / 2)


class _Seen:
    """What the log went on to show of the cases that were open, and for how long."""

    def __init__(self, log: Log, episodes: Ints, watched: Floats) -> None:
        self.weight, self.watched = log.weight[episodes], watched.clip(0)
        self.ended = ~log.unfinished[episodes]
        self.reached = self.ended & ~timeline.failures(log)[episodes]

    def errors(self, miss: Floats) -> tuple[float | None, ...]:
        weight = self.weight * ~np.isnan(miss)
        square = _mean(miss**2, weight)
        return square and square**0.5, _mean(abs(miss), weight), _mean(miss, weight)

    def weights(self, deadline: Floats) -> Floats:
        """For asking if each case ended by its deadline: 1 over the chance that the log can tell.

        A deadline past all that was watched counts for nothing, even if the case ended early.
        """
        times, place = np.unique(self.watched, return_inverse=True)
        lost, all_ = sum_by(place, self.weight * ~self.ended), sum_by(place, self.weight)
        after = all_[::-1].cumsum()[::-1] - all_
        kept = np.append(
            1, np.divide(after, after + lost, np.ones(len(lost)), where=lost > 0).cumprod()
        )
        needed = np.where(self.ended, np.minimum(self.watched, deadline), deadline)
        can_tell = (needed <= self.watched) & (kept[times.searchsorted(deadline)] > 0)
        chance = kept[times.searchsorted(needed)]
        return np.divide(self.weight, chance, np.zeros(len(chance)), where=can_tell)


def _score_chances(cases: pl.DataFrame, seen: _Seen, within: float | None) -> pl.DataFrame | None:
    if within is None:
        return None
    chance = cases["chance_within"].to_numpy()
    weight = seen.weights(np.where(np.isnan(chance), np.nan, within))
    if not weight.any():
        return None
    happened = seen.reached & (seen.watched <= within * (1 + timeline.ROUNDING))
    forecast = np.nanmean(chance)
    return pl.select(
        within=within,
        forecast=forecast,
        share=_mean(happened, weight),
        brier=_mean((chance - happened) ** 2, weight),
        constant_brier=_mean((forecast - happened) ** 2, weight),
        cases=pl.lit(np.count_nonzero(weight), pl.Int64),
    )


def _mean(values: Floats | Mask, weight: Floats) -> float | None:
    counted = weight > 0
    return float(np.average(values[counted], weights=weight[counted])) if counted.any() else None
