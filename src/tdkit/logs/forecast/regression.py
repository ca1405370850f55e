"""Forecasts from attributes, by trees that are fitted to Monte Carlo's or TD's targets.

An unfinished episode has a forecast for the rest of its return, as in fitted value iteration.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import default_rng

from tdkit.archive import Arrays, Header, under
from tdkit.arrays import Floats, Mask
from tdkit.logs.estimation import timeline
from tdkit.logs.estimation.heldout import FEWEST_EPISODES
from tdkit.logs.estimation.replay import Replay
from tdkit.logs.estimation.returns import lambda_returns
from tdkit.logs.forecast.features import COURSE, Category, Features, without_course
from tdkit.logs.forecast.matching import Matching
from tdkit.logs.forecast.precedents import undiscounted
from tdkit.logs.forecast.samples import Samples, spaced
from tdkit.logs.forecast.spreads import Spreads
from tdkit.logs.forecast.trees import Trees
from tdkit.logs.log import Log, sum_by

_MOST_ROWS, _FOLDS = 500_000, 3
_EVIDENCE = 1.5  # the standard errors by which the trees must win
_MOST_WORSE = 1.25  # in one state, the trees' squared error over that of the forecast without them
_MOST_ROUNDS, _SETTLED, _TD_ROUNDS = 12, 0.02, 4


@dataclass(frozen=True)
class Trial:
    """Root mean square errors on held-out cases, with the trees and without."""

    rmse: float
    plain_rmse: float
    helps: bool
    attributes_help: bool  # or else the trees gain only from each case's course so far
    n_trees: int


class Models(NamedTuple):
    """Trees for cases that come with their whole course, and for those that do not."""

    whole: Trees
    partial: Trees

    def forecast(self, features: Features, matrix: Floats, is_whole: Mask) -> Floats:
        found = np.empty(len(matrix))
        for trees, cases in (self.whole, is_whole), (self.partial, ~is_whole):
            found[cases] = features.forecast(trees, matrix[cases])
        return found

    def packed(self, prefix: str) -> Arrays:
        return _named(f"{prefix}whole/", self.whole) | _named(f"{prefix}partial/", self.partial)

    @staticmethod
    def unpacked(prefix: str, arrays: Arrays, features: Features) -> "Models":
        found = Models(*(Trees(**under(f"{prefix}{name}/", arrays)) for name in Models._fields))
        if not all(trees.is_sound(features.width) for trees in found):
            raise ValueError("inconsistent trees")
        return found


class Regression(NamedTuple):
    """It forecasts what remains of a time, or else the return."""

    features: Features
    models: Models
    spreads: Spreads
    serves: Mask  # the states in which it is used

    def packed(self) -> tuple[Header, Arrays]:
        arrays = self.models.packed("trees/") | _named("spreads/", self.spreads)
        return self.features._asdict(), arrays | {"serves": self.serves}

    @staticmethod
    def unpacked(header: Header, arrays: Arrays, log: Log) -> "Regression":
        categories = {name: Category(*each) for name, each in header["categories"].items()}
        features = Features(**header)._replace(categories=categories)
        spreads, serves = Spreads(**under("spreads/", arrays)), arrays["serves"].astype(bool)
        if not (
            (len(features.values),) == serves.shape == (log.n_states,)
            and {*categories, *features.gaps} <= log.reading.attributes.keys()
            and all(each.is_sound() for each in categories.values())
            and spreads.is_sound()
        ):
            raise ValueError("inconsistent regression")
        return Regression(features, Models.unpacked("trees/", arrays, features), spreads, serves)


class Learner:
    """Trees for a log's attributes. They fit λ-returns, or without `lam` Monte Carlo's returns.

    Without it, they also leave out attributes that did not help on held-out episodes.
    """

    def __init__(self, matching: Matching, lam: float | None) -> None:
        log, self._lam, self._rng = matching.log, lam, default_rng(0)
        if len(log.state) > _MOST_ROWS or (log.weight != 1).any():
            count = min(log.weight.sum(), _MOST_ROWS / np.average(log.lengths, weights=log.weight))
            count = max(count, min(len(log), FEWEST_EPISODES))
            matching = matching.of_episodes(spaced(log.weight, int(count), self._rng))
        self._samples = Samples(matching)

    @property
    def trial(self) -> Trial | None:
        """None if there are too few episodes for one."""
        return self._held_out[0] if self._held_out else None

    def regression(self) -> Regression:
        assert self._held_out
        _, held_out, serves = self._held_out
        samples = self._samples
        log, markov, rest = samples.log, samples.markov, self._remainders(serves)
        target, is_time = samples.outcomes(rest), samples.matching.is_time
        if self._lam is not None and self._lam < 1:
            for _ in range(_TD_ROUNDS):
                target = samples.lambda_returns(self._grown(self._matrix, target), self._lam, rest)
        known, drawn = ~np.isnan(held_out), Replay(markov).remainders()
        past = markov.waits.silence * is_time
        for _ in range(2):  # the rest of an unfinished episode is drawn from the last estimate
            spreads = Spreads.of(held_out[known], samples.outcomes(drawn)[known], len(log), is_time)
            luck = self._rng.random((len(log.open_rows), 1))
            drawn = past + spreads.quantiles(rest - past, luck, is_time)[:, 0]
        return Regression(self._features, self._models(target), spreads, serves)

    def chances(self, within: float) -> Models:
        """Trees for the chance of ending within a time, where the return is not that time."""
        samples, log = self._samples, self._samples.log
        taken, markov = timeline.times_to_goal(log), undiscounted(samples.markov)
        rest = Replay(markov, taken, within + samples.waited.max() + 1).remainders()
        never = np.full(log.n_states, np.finfo(float).max)
        left = lambda_returns(replace(log, reward=taken), 1.0, 1.0, never, rest)[samples.rows]
        is_in_time = left <= (samples.waited + within) * (1 + timeline.ROUNDING)
        return self._models(is_in_time.astype(float))

    def _remainders(self, serves: Mask) -> Floats:
        """What the unfinished episodes have yet to collect, by fitted value iteration.

        These trees do not know a case's course: the oldest cases are nearly all unfinished, and
        would learn only their own guesses. Each round leaves the unfinished share of the error.
        """
        samples, log = self._samples, self._samples.log
        rest, silence = samples.remainders, samples.markov.waits.silence
        share = log.unfinished[samples.episode].mean()
        if not share:
            return rest
        matrix, waiting = without_course(self._matrix), samples.matrix_of(log.open_rows, silence)
        is_served = serves[log.state[log.open_rows]] & ~np.isnan(rest)
        for done in range(1, _MOST_ROUNDS + 1):
            found = self._grown(matrix, samples.outcomes(rest)).predict(waiting)
            rest = np.where(is_served, found + silence * samples.matching.is_time, rest)
            if share ** (done + 1) < _SETTLED:
                break
        return rest

    def _models(self, target: Floats) -> Models:
        return Models(
            *(self._grown(m, target) for m in (self._matrix, without_course(self._matrix)))
        )

    def _grown(self, matrix: Floats, target: Floats) -> Trees:
        assert self.trial
        samples = self._samples
        return Trees.grown(
            matrix, target, samples.leaf, samples.matching.is_time, self.trial.n_trees
        )

    @cached_property
    def _features(self) -> Features:
        assert self.trial
        features = self._samples.features
        is_described = self.trial.attributes_help or self._lam is not None
        return features if is_described else features.without_attributes()

    @property
    def _matrix(self) -> Floats:
        return self._samples.matrix[:, : self._features.width]

    @cached_property
    def _held_out(self) -> tuple[Trial, Floats, Mask] | None:
        """Each third of the episodes is forecast from the others. Also those forecasts."""
        samples, log = self._samples, self._samples.log
        episode = samples.episode
        if len(np.unique(episode)) < FEWEST_EPISODES:
            return None
        fold, counts = self._rng.permutation(len(log)) % _FOLDS, []
        ours, shuffled, plain = np.full((3, len(episode)), np.nan)
        for each in range(_FOLDS):
            held = np.flatnonzero(fold[episode] == each)
            train = Samples(samples.matching.of_episodes(np.flatnonzero(fold != each)))
            if not len(held) or not len(train.rows):
                return None
            rows, waited, is_time = samples.rows[held], samples.waited[held], train.matching.is_time
            check = train.features.of(log, log.state, rows, waited), samples.target[held]
            trees = Trees.grown(train.matrix, train.target, train.leaf, is_time, check=check)
            found = train.matching.forecast(samples.matching.moments(rows, waited))
            plain[held] = found.value - waited * is_time
            ours[held] = np.where(
                np.isnan(found.error), np.nan, train.features.forecast(trees, check[0])
            )
            check[0][:, COURSE.stop :] = self._rng.permutation(check[0][:, COURSE.stop :])
            shuffled[held] = train.features.forecast(trees, check[0])
            counts.append(len(trees.roots))
        if np.isnan(ours).all():
            return None
        known, forecasts = ~np.isnan(plain), [ours, shuffled, plain]
        squares = (np.where(np.isnan(ours), plain, forecasts) - samples.target)[:, known] ** 2
        gains = [sum_by(episode[known], each - squares[0], len(log)) for each in squares[1:]]
        matter, help_ = (bool(g.sum() > _EVIDENCE * g.std() * np.sqrt(len(log))) for g in gains)
        rmse, _, plain_rmse = np.sqrt(squares.mean(axis=1)).tolist()
        serves = _served(samples, np.where(np.isnan(ours), np.nan, (ours, plain)))
        return Trial(rmse, plain_rmse, help_, matter, int(np.mean(counts))), ours, serves


def _named(prefix: str, parts: Trees | Spreads) -> Arrays:
    return {prefix + name: array for name, array in parts._asdict().items()}


def _served(samples: Samples, forecasts: Floats) -> Mask:
    """The states in which the trees' held-out forecasts, the first of the two, hold their own.

    Trees blur a state that is rare or extreme, above all at the start of its waits.
    """
    log, known = samples.log, ~np.isnan(forecasts[0])
    cell = (2 * log.state[samples.rows] + (samples.waited > 0))[known]
    squares = (forecasts - samples.target)[:, known] ** 2
    ours, plain = (sum_by(cell, each, 2 * log.n_states).reshape(-1, 2) for each in squares)
    return (plain.sum(axis=1) > 0) & (ours <= _MOST_WORSE * plain).all(axis=1)
