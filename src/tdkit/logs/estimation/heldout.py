"""Estimators, fitted on two thirds of the episodes and scored on the rest.

Only returns that were observed are scored. Each is weighted by the inverse of the chance of being
watched for that long, so that long episodes count as much as if none had been cut off. Rows in
a terminal state need no forecast, and would flatter the scores.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tdkit.arrays import Floats, Ints
from tdkit.logs.estimation.estimators import MC, MC_EVERY, Batch, Estimator
from tdkit.logs.estimation.history import Level, is_trusted
from tdkit.logs.estimation.limits import terminals
from tdkit.logs.estimation.quantiles import pooled_quantiles, source_of, state_quantiles
from tdkit.logs.estimation.returns import lambda_returns
from tdkit.logs.log import OPEN, Log

FEWEST_EPISODES = 30
BASELINE = "constant"
_LATEST = "the latest third of the episodes"
_BINS = 10
_SETTLED = 0.01  # with a discount below this, the rest of a return no longer matters
ENOUGH_REACH = 0.98
_SEED = 7_919_233  # not 0, whose draws a simulated log is likely to have used for something else


@dataclass(frozen=True, eq=False)
class HeldOut:
    """How well each estimator forecast the episodes that it did not see."""

    split: str
    episodes: float  # how many were held out
    ended: float  # how many of those were seen to end
    reach: float  # the share of episodes that are no longer than the held-out ones were watched
    scores: pl.DataFrame  # one row for each estimator, and one for the baseline
    calibration: pl.DataFrame  # estimator, forecast, outcome, visits
    coverage: pl.DataFrame  # estimator, level, and the share of outcomes at or below that quantile

    @property
    def is_latest(self) -> bool:
        """Whether the held-out episodes began after the others."""
        return self.split == _LATEST

    def best(self, score: str) -> str:
        """The first of the estimators that are best, rounding apart.

        First visits alone are not in the running, since a forecast is for any visit.
        """
        rivals = self.scores.filter(~pl.col("estimator").is_in([BASELINE, MC.name]))
        return rivals.filter(pl.col(score) <= pl.col(score).min() * (1 + 1e-9))["estimator"][0]


def hold_out(
    levels: list[Level], whole: Batch, estimators: list[Estimator], quantiles: Sequence[float]
) -> HeldOut | None:
    """None if the log has too few episodes."""
    log = whole.log
    if log.weight.sum() < FEWEST_EPISODES or not log.reading.chained:
        return None
    for split, held in _splits(log):  # noqa: B007
        seen, reach = _observed(whole, held)
        if reach >= ENOUGH_REACH:
            break
    if not seen.any() or (held == log.weight).all():
        return None
    forecasts = _forecasts(levels, log.weight - held, whole.gamma, estimators, quantiles)
    if not forecasts:
        return None
    nothing, rows = np.zeros(log.n_states), (seen > 0) & ~terminals(log)[log.state]
    if not rows.any():
        return None
    outcome = lambda_returns(log, whole.gamma, 1.0, nothing, np.zeros(len(log.open_rows)))[rows]
    outcomes = _Outcomes(log.state[rows], outcome, seen[rows], quantiles)
    scores, bins, shares = [], [], []
    for name, forecast in forecasts.items():
        score, below = outcomes.score(forecast)
        scores.append({"estimator": name} | score)
        shares += [(name, *pair) for pair in zip(quantiles, below, strict=True)]
        bins.append(outcomes.calibration(name, forecast[:, 0]))
    schema = {"estimator": str, "level": float, "share": float}
    coverage = pl.DataFrame(shares, schema, orient="row")
    counts = float(held.sum()), float(held[~log.unfinished].sum()), reach
    return HeldOut(split, *counts, pl.DataFrame(scores), pl.concat(bins), coverage)


def _splits(log: Log) -> Iterator[tuple[str, Floats]]:
    """Descriptions, and how much of each episode's weight is held out.

    The latest episodes make the truest test, unless they are too young for the long ones to end.
    """
    if log.first_time is not None and np.ptp(log.first_time) > 0:
        order, held = log.first_time.argsort(kind="stable"), np.empty(len(log))
        totals = log.weight[order].cumsum()
        held[order] = (totals - np.ceil(2 * totals[-1] / 3)).clip(0, log.weight[order])
        yield _LATEST, held
    rng, (part, count) = np.random.default_rng(_SEED), np.modf(log.weight)
    held = rng.binomial(count.astype(np.int64), 1 / 3) + part * (rng.random(len(log)) < 1 / 3)
    yield "a random third of the episodes", held


def _observed(whole: Batch, held: Floats) -> tuple[Floats, float]:
    """The weight of each row's return in the scores, and `HeldOut.reach`."""
    log, weight = whole.log, np.repeat(held, whole.log.lengths)
    if not held[log.unfinished].any():
        return weight, 1.0
    settled = np.repeat(log.last_rows, log.lengths)
    if whole.gamma < 1:
        steps = int(np.log(_SETTLED) / np.log(max(whole.gamma, _SETTLED)))
        settled = np.minimum(settled, np.arange(len(settled)) + steps)
    rows = np.flatnonzero(weight)
    settled = settled[rows]
    weight[rows] *= whole.follow_up.weights(held, settled) * (log.next_state[settled] != OPEN)
    return weight, min(1.0, float(weight[log.offsets[:-1]].sum() / held.sum()))


def _part(log: Log, weight: Floats) -> Log:
    lasted = log.lasted if len(log.open_rows) else None  # what is not needed is not copied
    bare = replace(log, keys=None, lasted=lasted, time=None, propensity=None, attributes=None)
    return replace(bare, weight=weight).take(np.flatnonzero(weight))


def _forecasts(
    levels: Sequence[Level],
    weight: Floats,
    gamma: float,
    estimators: Sequence[Estimator],
    quantiles: Sequence[float],
) -> dict[str, Floats]:
    """Each estimator's mean and quantiles for each state, falling back as `predict` does."""
    forecasts: dict[str, Floats] = {}
    for depth, level in enumerate(levels):
        batch = Batch(_part(level.log, weight), gamma)
        if depth == 0:
            if (batch.markov.unknown | terminals(batch.log)).all():
                return {}
            names = [*(estimator.name for estimator in estimators), BASELINE]
            forecasts = dict.fromkeys(names, _constant(batch, quantiles))
        forecasts = {name: forecast[level.shorter] for name, forecast in forecasts.items()}
        sources = {source_of(estimator) for estimator in estimators if quantiles}
        spreads = {source: [state_quantiles(batch, source, quantiles)] for source in sources}
        for each in estimators:
            own = np.column_stack([batch.values(each), *spreads.get(source_of(each), [])])
            trusted = is_trusted(own[:, 0], batch.markov.visits, depth)
            forecasts[each.name] = np.where(trusted[:, None], own, forecasts[each.name])
    return forecasts


def _constant(batch: Batch, quantiles: Sequence[float]) -> Floats:
    known = ~batch.markov.unknown & ~terminals(batch.log)
    mean = np.average(batch.values(MC_EVERY)[known], weights=batch.counts(MC_EVERY)[known])
    return np.array([[mean, *pooled_quantiles(batch, known, quantiles)] if quantiles else [mean]])


class _Outcomes:
    """The return that followed each held-out row."""

    def __init__(
        self, state: Ints, outcome: Floats, weight: Floats, levels: Sequence[float]
    ) -> None:
        self._state, self._outcome, self._levels = state, outcome, levels
        self._share = weight / weight.sum()
        self._visits, self._sums = np.bincount(state, weight), np.bincount(state, weight * outcome)

    def score(self, forecast: Floats) -> tuple[dict[str, float], list[float]]:
        """The errors, and the share of outcomes at or below each quantile."""
        miss = self._outcome - forecast[:, 0][self._state]
        scores = {"rmse": np.sqrt(self._share @ miss**2), "mae": self._share @ abs(miss)}
        losses, below = [], []
        for column, level in enumerate(self._levels, 1):
            miss = self._outcome - forecast[:, column][self._state]
            size = self._share @ abs(miss)
            losses.append(size / 2 + (level - 0.5) * (self._share @ miss))  # the pinball loss
            below.append(float(self._share @ (miss <= 0)))
            if level == 0.5:
                scores["median_mae"] = size
        return scores | ({"quantile_loss": np.mean(losses)} if losses else {}), below

    def calibration(self, name: str, forecast: Floats) -> pl.DataFrame:
        """Mean forecasts and outcomes, in bins of states with similar forecasts."""
        visits, order = self._visits, forecast[: len(self._visits)].argsort()
        order = order[visits[order] > 0]
        middle = (visits[order].cumsum() - visits[order] / 2) / visits.sum()
        bins = np.arange(len(order)) if len(order) <= 3 * _BINS else (middle * _BINS).astype(int)
        bins = np.unique(bins, return_inverse=True)[1]
        total = np.bincount(bins, visits[order])
        means = np.bincount(bins, visits[order] * forecast[order]) / total
        outcomes = np.bincount(bins, self._sums[order]) / total
        return pl.select(estimator=pl.lit(name), forecast=means, outcome=outcomes, visits=total)
