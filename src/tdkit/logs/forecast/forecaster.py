"""A row of forecasts for each case, as of a given time."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from tdkit.arrays import Floats, Ints
from tdkit.logs.estimation import history, timeline
from tdkit.logs.estimation.estimators import MC_EVERY, Batch, Estimator
from tdkit.logs.estimation.horizons import Chances, Reach, chances_within
from tdkit.logs.estimation.quantiles import column_name
from tdkit.logs.forecast.attributes import Attributes
from tdkit.logs.forecast.cases import Cases
from tdkit.logs.forecast.matching import Forecasts, Matching, Moments
from tdkit.logs.log import Log, sum_by
from tdkit.logs.reading.dates import to_dates
from tdkit.tables.parsing.labels import positions

if TYPE_CHECKING:
    from tdkit.logs.fitted import Fit

_WIDEST = 5  # of the logarithm of a time, on either side


class Forecaster:
    """`batch` and `estimators` are the fit's own."""

    def __init__(self, fit: "Fit", batch: Batch, estimators: dict[str, Estimator]) -> None:
        self._fit, self._batch, self._estimators = fit, batch, estimators
        self._log, self._levels = fit.log, fit.settings.quantiles
        self._is_timed = timeline.is_timed(fit.log)
        self._is_time = self._is_timed and timeline.is_time_to_go(fit.log, fit.gamma)

    @cached_property
    def matching(self) -> Matching:
        fit = self._fit
        mean, spread = self._estimators[fit.estimator], self._estimators[fit.quantile_estimator]
        if fit.settings.estimator == "auto" and len(fit.disagreements):
            mean = spread = MC_EVERY  # a case's past matters, and TD would forget it
        return Matching(self._batches, mean, spread, timeline.marks_endings(self._log))

    @cached_property
    def attributes(self) -> Attributes:
        named = self._estimators.get(self._fit.settings.estimator)  # None for "auto"
        return Attributes(self._log, lambda: self.matching, named.lam if named else None)

    def predict(self, cases: Cases, within: float | None, quantiles: bool = True) -> pl.DataFrame:
        """Means alone take far less time than `quantiles` do."""
        log, tables, levels = cases.log, self._tables(within), self._levels * quantiles
        if not quantiles:
            tables = [table.drop(map(column_name, self._levels)) for table in tables]
        states = np.array(
            [
                positions(level.log.state_names, table["state"])[level.log.state[log.last_rows]]
                for level, table in zip(history.levels(log, len(tables) - 1), tables, strict=True)
            ]
        )
        depth = _trusted_depths(tables, states)
        status = np.select([~log.unfinished, depth >= 0, states[0] >= 0], [0, 1, 2], 3)
        is_open = status == 1
        columns: dict[str, pl.Series] = {}
        is_clocked = self._is_timed and log.time is not None
        is_described = self._can_use_attributes(log)
        if is_clocked or is_described:
            state = positions(log.state_names, tables[0]["state"])[log.state]
            age = self._ages(log, state)
            moments = Moments(np.where(is_open, states, -1), age, cases.waited)
            found = self.matching.forecast(moments, levels, within)
            if is_described:
                self.attributes.refine(found, log, state, moments, levels, within)
            depth = np.where(np.isnan(found.value), depth, found.depth)
            rows = _rows(tables, states, np.where(is_open, depth, -1))
            rows = self._conditioned(rows, found, moments, within)
            if is_clocked:
                columns["overdue"] = pl.Series(found.overdue).set(pl.Series(~is_open), None)
        else:
            rows = _rows(tables, states, np.where(is_open, depth, -1))
        if self._is_timed:
            columns = self._timing(cases, rows) | columns
        lead = {
            "episode": log.keys,
            "state": log.state_names.gather(log.state[log.last_rows]),
            "status": pl.Series(["finished", "open", "unknown", "unseen"]).gather(status),
        }
        basis = {"basis": rows["state"]} if len(tables) > 1 else {}
        return pl.DataFrame(lead | rows.drop("state").to_dict() | columns | basis)

    def constant(self) -> float:
        """The best forecast that ignores the case: the mean over all moments at which one was open.

        It is of `remaining` in a log of times, and of `value` in others.
        """
        batch, waits = self._batches[0], self.matching.waits
        waits = np.where(np.isinf(waits), 0, waits.clip(0)).astype(float)
        outcome = batch.returns(MC_EVERY, batch.markov.v) - waits / 2 * self._is_time
        weight = np.where(np.isnan(outcome), 0, batch.markov.waits.weight * waits)
        return float(np.nansum(weight * outcome) / max(weight.sum(), 1e-300))

    def _can_use_attributes(self, cases: Log) -> bool:
        has_all = self._log.reading.attributes.items() <= cases.reading.attributes.items()
        return has_all and self.attributes.regression is not None

    def _ages(self, cases: Log, state: Ints) -> Floats:
        """NaN for a case that begins where logged ones do not, as its early rows are missing."""
        log = self._log
        begun = sum_by(log.state[log.offsets[:-1]], log.weight, log.n_states + 1)
        is_whole = begun[state[cases.offsets[:-1]]] >= min(history.FEWEST_VISITS, begun.max())
        if self._is_timed and cases.time is None:
            is_whole &= cases.lengths == 1
        return np.where(is_whole, timeline.ages(cases, self._is_timed)[cases.last_rows], np.nan)

    def _tables(self, within: float | None) -> list[pl.DataFrame]:
        """The fit's, with the chances for `within` and without what holds only for states."""
        tables = self._fit.tables
        if within is not None and within != self._fit.settings.within:
            chances = (
                chances_within(batch.markov, within).chance_within for batch in self._batches
            )
            tables = [
                table.with_columns(chance_within=_series(chance))
                for table, chance in zip(tables, chances, strict=True)
            ]
        return [table.drop(Chances._fields[1:], strict=False) for table in tables]

    def _conditioned(
        self, rows: pl.DataFrame, found: Forecasts, cases: Moments, within: float | None
    ) -> pl.DataFrame:
        """The table's rows, with `found` wherever more is known of a case than its state."""
        reach, waited = self._reach, cases.waited * self._is_time
        least = waited if self._log.reward.min() >= 0 else -np.inf
        most = 1 if self._log.reading.measure == "chance" else np.inf
        columns = {"value": found.value}
        columns["low"] = (found.value - found.error).clip(least)
        columns["high"] = (found.value + found.error).clip(None, most)
        if self._is_time:  # times are skewed, so the interval is even about their logarithm
            left = found.value - waited
            ratio = np.exp(np.minimum(found.error / left.clip(1e-300), _WIDEST))
            columns["low"], columns["high"] = waited + left / ratio, waited + left * ratio
        columns |= dict(zip(self._quantile_names(rows), found.quantiles.T, strict=True))
        changed = pl.Series(~found.is_plain)
        for name, values in columns.items():
            if name not in ("low", "high") and reach.applies:
                unseen = rows[name].is_null().to_numpy() | (values - waited > reach.longest)
                values[unseen] = np.nan
        for name in "low", "high":
            columns[name][np.isnan(found.value)] = np.nan
        columns["visits"] = found.visits
        new = {
            name: _series(values).cast(rows[name].dtype).zip_with(changed, rows[name])
            for name, values in columns.items()
        }
        if within is not None:
            unseen = cases.waited + within > reach.limits[cases.states[0]]
            new["chance_within"] = _series(np.where(unseen, np.nan, found.chance))
        return rows.with_columns(**new)

    def _quantile_names(self, rows: pl.DataFrame) -> list[str]:
        return [name for name in map(column_name, self._levels) if name in rows.columns]

    def _timing(self, cases: Cases, rows: pl.DataFrame) -> dict[str, pl.Series]:
        log = cases.log
        columns = {"waited": _series(np.where(log.unfinished, cases.waited, np.nan))}
        if self._is_time:
            columns["remaining"] = rows["value"] - columns["waited"]
        if self._is_time and log.last_time is not None:
            names = {"value": "due"} | {n: f"due_{n}" for n in self._quantile_names(rows)}
            for name, due in names.items():
                columns[due] = to_dates(self._log.reading, log.last_time + rows[name].to_numpy())
        return columns

    @cached_property
    def _batches(self) -> list[Batch]:
        shorter = history.levels(self._log, self._fit.settings.history - 1)
        count = self._fit.settings.history
        return [*(Batch(level.log, self._fit.gamma) for level in shorter[:count]), self._batch]

    @cached_property
    def _reach(self) -> Reach:
        return Reach(self._batches[0].markov)


def _trusted_depths(tables: list[pl.DataFrame], states: Ints) -> Ints:
    """The longest history of each case that its table can be trusted on, or -1."""
    found = np.full(states.shape[1], -1)
    for depth, table in enumerate(tables):
        value = table.select(pl.coalesce(pl.col("^(value|at_least)$"))).to_series().to_numpy()
        trusted = history.is_trusted(value, table["visits"].to_numpy(), depth)
        found[np.append(trusted, False)[states[depth]]] = depth
    return found


def _rows(tables: list[pl.DataFrame], states: Ints, depth: Ints) -> pl.DataFrame:
    """Each case's row of the table for its depth; nulls for depth -1."""
    firsts = np.cumsum([0, *map(len, tables)])
    place = pl.Series(firsts[depth] + states[depth, np.arange(len(depth))])
    whole = pl.concat(tables, how="diagonal_relaxed").select(tables[-1].columns)
    place = place.set(pl.Series(depth < 0), None)
    return whole.select(pl.exclude("at_least").gather(place))


def _series(values: Floats) -> pl.Series:
    return pl.Series(values, nan_to_null=True)
