"""Forecasts from the closest match that has precedents: by history and age, or else by state."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tdkit.arrays import Floats, Ints, Mask
from tdkit.logs.estimation import timeline
from tdkit.logs.estimation.estimators import MC_EVERY, Batch, Estimator
from tdkit.logs.estimation.history import FEWEST_VISITS
from tdkit.logs.forecast.ages import AgeBands
from tdkit.logs.forecast.precedents import Precedents, waits_of


class Moments(NamedTuple):
    """Cases, each at some moment after its last row."""

    states: Ints  # (lengths of history, cases); -1 for one that the log never had
    age: Floats  # at the last row; NaN if the case came without its beginning
    waited: Floats

    def take(self, cases: Ints | Mask) -> "Moments":
        return Moments(self.states[:, cases], self.age[cases], self.waited[cases])


@dataclass
class Forecasts:
    """Of the return from each case's last row. NaN where there is none."""

    value: Floats
    error: Floats  # half the width of a 95% interval for the value
    visits: Floats
    quantiles: Floats  # (cases, levels)
    chance: Floats
    depth: Ints  # the length of the history that was matched
    is_plain: Mask  # whether nothing but that history counted
    overdue: Mask

    @staticmethod
    def blank(count: int, n_levels: int) -> "Forecasts":
        value, error, visits, chance = np.full((4, count), np.nan)
        quantiles, (is_plain, overdue) = (
            np.full((count, n_levels), np.nan),
            np.zeros((2, count), bool),
        )
        return Forecasts(
            value, error, visits, quantiles, chance, np.zeros(count, int), is_plain, overdue
        )


class Matching:
    """`batches` remember 0, 1, ... earlier states. `is_marked` is whether a case shows its end."""

    def __init__(
        self, batches: Sequence[Batch], mean: Estimator, spread: Estimator, is_marked: bool
    ) -> None:
        self.batches, self.mean, self.spread, self.is_marked = batches, mean, spread, is_marked
        self.log, self.gamma = batches[0].log, batches[0].gamma
        self.is_timed = timeline.is_timed(self.log)
        self.is_time = timeline.is_time_to_go(self.log, self.gamma)
        self.waits, self.ages = (
            waits_of(self.log, is_marked),
            timeline.ages(self.log, self.is_timed),
        )
        self._levels = [_Level(self, batch) for batch in batches]

    def of_episodes(self, episodes: Ints) -> "Matching":
        """As it would be had the log held only those, each with a weight of 1."""
        logs = (replace(b.log.take(episodes), weight=np.ones(len(episodes))) for b in self.batches)
        batches = [Batch(log, self.gamma) for log in logs]
        return Matching(batches, self.mean, self.spread, self.is_marked)

    def moments(self, rows: Ints, waited: Floats) -> Moments:
        """Of the log's own episodes."""
        states = np.array([batch.log.state[rows] for batch in self.batches])
        return Moments(states, self.ages[rows], waited)

    def forecast(
        self, cases: Moments, levels: Sequence[float] = (), within: float | None = None
    ) -> Forecasts:
        """A case that has outwaited every precedent goes on as slow steps of its state did."""
        found, plain = Forecasts.blank(len(cases.age), len(levels)), self._levels[0].plain
        state, waited = cases.states[0], cases.waited.copy()
        late = found.overdue = (plain.find(state, waited) < 0) & (
            plain.find(state, 0 * waited) >= 0
        )
        waited[late] = plain.slow_waits(state[late])
        for depth, precedents, chosen, places in self._matches(cases._replace(waited=waited), late):
            wait = waited[chosen]
            mean = precedents.means(places, wait)
            found.value[chosen], found.error[chosen], found.visits[chosen] = mean
            found.depth[chosen] = depth
            found.is_plain[chosen] = (precedents is self._levels[depth].plain) & (wait == 0)
            if len(levels):
                found.quantiles[chosen] = precedents.quantiles(places, np.array(levels))
            if within is not None:
                found.chance[chosen] = precedents.chances(places, wait, within)
        found.is_plain &= ~late
        found.error[late] = np.nan
        if self.is_time:
            found.value = np.maximum(found.value - waited, 0) + cases.waited
            found.quantiles = (found.quantiles - waited[:, None]).clip(0) + cases.waited[:, None]
        return found

    def _matches(self, cases: Moments, late: Mask) -> Iterator[tuple[int, Precedents, Ints, Ints]]:
        """A length of history, its precedents, the cases that they serve, and their places."""
        left = np.flatnonzero(cases.states[0] >= 0)
        for depth, level in reversed(list(enumerate(self._levels))):
            for by_age in (True, False) if self.is_timed else (False,):
                state = cases.states[depth, left]
                if by_age:
                    state = level.band(np.where(late[left], -1, state), cases.age[left])
                if not (state >= 0).any():
                    continue
                precedents = level.aged if by_age else level.plain
                places = precedents.find(state, cases.waited[left])
                enough = precedents.visits(places) >= FEWEST_VISITS * (by_age or depth > 0)
                if (served := enough & (places >= 0)).any():
                    yield depth, precedents, left[served], places[served]
                left = left[~served]


class _Level:
    """The precedents for one length of history."""

    def __init__(self, matching: Matching, batch: Batch) -> None:
        self._batch, self._waits, self._ages = batch, matching.waits, matching.ages
        self._estimators = matching.mean, matching.spread

    @cached_property
    def plain(self) -> Precedents:
        return Precedents(self._batch, self._waits, *self._estimators)

    @cached_property
    def aged(self) -> Precedents:
        """Where age matters the state is not Markov, and nor is a band, so these are of returns."""
        batch = Batch(self._bands.as_states(self._batch.log, self._ages), self._batch.gamma)
        return Precedents(batch, self._waits, MC_EVERY, MC_EVERY)

    def band(self, state: Ints, age: Floats) -> Ints:
        """-1 where the age does not matter."""
        matters = np.append(self._bands.is_split, False)[state] & ~np.isnan(age)
        return np.where(matters, self._bands.find(state.clip(0), age), -1)

    @cached_property
    def _bands(self) -> AgeBands:
        return AgeBands.of(self._batch, self._ages)
