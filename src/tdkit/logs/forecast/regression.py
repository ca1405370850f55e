"""Forecasts from attributes, by trees that are fitted to Monte Carlo's or TD's targets.

A sample is an episode at some moment when the log saw it under way, and its target is the return
from there on. An unfinished episode has a forecast for the rest, as in fitted value iteration.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator, default_rng

from tdkit.archive import Arrays, Header, under
from tdkit.arrays import Floats, Ints, owners
from tdkit.logs.estimation import timeline
from tdkit.logs.estimation.censoring import longest_waits
from tdkit.logs.estimation.heldout import FEWEST_EPISODES
from tdkit.logs.estimation.replay import Replay
from tdkit.logs.estimation.returns import lambda_returns
from tdkit.logs.forecast.features import COURSE, Category, Features
from tdkit.logs.forecast.matching import Matching
from tdkit.logs.forecast.precedents import undiscounted, watched_steps
from tdkit.logs.forecast.spreads import Spreads
from tdkit.logs.forecast.trees import Trees
from tdkit.logs.log import Log, sum_by

_MOST_ROWS, _MOST_SAMPLES, _SAMPLES_OF_ROW = 500_000, 60_000, 4
_AT_EVENTS = 0.25  # the share of the samples that have not waited
_FOLDS, _EPISODES_IN_LEAF, _FEWEST_LEAVES = 3, 10, 8
_EVIDENCE = 1.5  # the standard errors by which the trees must win
_MOST_ROUNDS, _SETTLED, _TD_ROUNDS = 12, 0.02, 4


@dataclass(frozen=True)
class Trial:
    """Root mean square errors on held-out cases, with the trees and without."""

    rmse: float
    plain_rmse: float
    helps: bool
    attributes_help: bool  # or else the trees gain only from each case's course so far
    n_trees: int


class Regression(NamedTuple):
    """It forecasts what remains of a time, or else the return."""

    features: Features
    trees: Trees
    spreads: Spreads

    def packed(self) -> tuple[Header, Arrays]:
        arrays = {f"trees/{name}": each for name, each in self.trees._asdict().items()}
        arrays |= {f"spreads/{name}": each for name, each in self.spreads._asdict().items()}
        return self.features._asdict(), arrays

    @staticmethod
    def unpacked(header: Header, arrays: Arrays, log: Log) -> "Regression":
        categories = {name: Category(*each) for name, each in header["categories"].items()}
        features = Features(**header)._replace(categories=categories)
        trees, spreads = Trees(**under("trees/", arrays)), Spreads(**under("spreads/", arrays))
        fits_log = len(features.values) == log.n_states
        fits_log &= {*categories, *features.gaps} <= log.reading.attributes.keys()
        fits_log &= all(each.is_sound() for each in categories.values())
        if not (fits_log and trees.is_sound(features.width) and spreads.is_sound()):
            raise ValueError("inconsistent trees")
        return Regression(features, trees, spreads)


class Learner:
    """Trees for a log's attributes. They fit λ-returns, or without `lam` Monte Carlo's returns.

    Without it, they also leave out attributes that did not help on held-out episodes.
    """

    def __init__(self, matching: Matching, lam: float | None) -> None:
        log, self._lam, self._rng = matching.log, lam, default_rng(0)
        if len(log.state) > _MOST_ROWS or (log.weight != 1).any():
            count = min(log.weight.sum(), _MOST_ROWS / np.average(log.lengths, weights=log.weight))
            count = max(count, min(len(log), FEWEST_EPISODES))
            matching = matching.of_episodes(_spaced(log.weight, int(count), self._rng))
        self._samples = _Samples(matching)

    @property
    def trial(self) -> Trial | None:
        """None if there are too few episodes for one."""
        return self._held_out[0] if self._held_out else None

    def regression(self) -> Regression:
        assert self._held_out
        _, held_out = self._held_out
        samples, is_time = self._samples, self._samples.matching.is_time
        log, markov, rest = samples.log, samples.markov, self._remainders()
        trees = self._grown(self._matrix, samples.outcomes(rest))
        if self._lam is not None and self._lam < 1:
            for _ in range(_TD_ROUNDS):
                trees = self._grown(self._matrix, samples.lambda_returns(trees, self._lam, rest))
        known, drawn = ~np.isnan(held_out), Replay(markov).remainders()
        past = markov.waits.silence * is_time
        for _ in range(2):  # the rest of an unfinished episode is drawn from the last estimate
            spreads = Spreads.of(held_out[known], samples.outcomes(drawn)[known], len(log), is_time)
            luck = self._rng.random((len(log.open_rows), 1))
            drawn = past + spreads.quantiles(rest - past, luck, is_time)[:, 0]
        return Regression(self._features, trees, spreads)

    def chances(self, within: float) -> Trees:
        """Trees for the chance of ending within a time, where the return is not that time."""
        assert self._held_out
        samples, log = self._samples, self._samples.log
        taken, markov = timeline.times_to_goal(log), undiscounted(samples.markov)
        rest = Replay(markov, taken, within + samples.waited.max() + 1).remainders()
        never = np.full(log.n_states, np.finfo(float).max)
        left = lambda_returns(replace(log, reward=taken), 1.0, 1.0, never, rest)[samples.rows]
        is_in_time = left <= (samples.waited + within) * (1 + timeline.ROUNDING)
        count = self._held_out[0].n_trees
        return Trees.grown(self._matrix, is_in_time.astype(float), samples.leaf, False, count)

    def _remainders(self) -> Floats:
        """What the unfinished episodes have yet to collect, by fitted value iteration.

        These trees do not know a case's course: the oldest cases are nearly all unfinished, and
        would learn only their own guesses. Each round leaves the unfinished share of the error.
        """
        samples, log = self._samples, self._samples.log
        rest, silence = samples.remainders, samples.markov.waits.silence
        share = log.unfinished[samples.episode].mean()
        if not share:
            return rest
        waiting = samples.matrix_of(log.open_rows, silence)[:, : self._features.width]
        matrix, waiting = (np.delete(each, COURSE, axis=1) for each in (self._matrix, waiting))
        for done in range(1, _MOST_ROUNDS + 1):
            found = self._grown(matrix, samples.outcomes(rest)).predict(waiting)
            rest = np.where(np.isnan(rest), np.nan, found + silence * samples.matching.is_time)
            if share ** (done + 1) < _SETTLED:
                break
        return rest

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
    def _held_out(self) -> tuple[Trial, Floats] | None:
        """Each third of the episodes is forecast from the others. Also those forecasts."""
        samples, log = self._samples, self._samples.log
        episode = samples.episode
        if len(np.unique(episode)) < FEWEST_EPISODES:
            return None
        fold, counts = self._rng.permutation(len(log)) % _FOLDS, []
        ours, shuffled, plain = np.full((3, len(episode)), np.nan)
        for each in range(_FOLDS):
            held = np.flatnonzero(fold[episode] == each)
            train = _Samples(samples.matching.of_episodes(np.flatnonzero(fold != each)))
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
        return Trial(rmse, plain_rmse, help_, matter, int(np.mean(counts))), ours


class _Samples:
    """Moments at which episodes were under way: at events, and spread evenly over their waits."""

    def __init__(self, matching: Matching) -> None:
        self.matching, self.log, rng = matching, matching.log, default_rng(0)
        log, self.markov = self.log, matching.batches[0].markov
        weight = watched_steps(self.markov).astype(float)
        # An episode that ended silently counts for as long as any wait in its state.
        waits = np.where(np.isinf(matching.waits), 0, matching.waits.clip(0))
        spans = np.minimum(matching.waits.clip(0), longest_waits(log, waits)[log.state])
        share = sum_by(log.state, weight * waits) / sum_by(log.state, weight * spans).clip(1e-300)
        spans[log.open_rows] = self.markov.waits.silence
        exposure = weight * spans * share[log.state]
        count = min(_MOST_SAMPLES, len(weight) * (_SAMPLES_OF_ROW if exposure.any() else 1))
        n_waiting = int(count * (1 - _AT_EVENTS)) if exposure.any() else 0
        waiting, fresh = _spaced(exposure, n_waiting, rng), _spaced(weight, count - n_waiting, rng)
        self.rows = np.append(waiting, fresh)
        self.waited = np.append(spans[waiting] * rng.random(len(waiting)), np.zeros(len(fresh)))
        self.episode = owners(log.offsets)[self.rows]
        # Long episodes have many samples each, and a leaf must hold several of those episodes too.
        usual = np.bincount(self.episode)[self.episode].sum() / max(count, 1)
        self.leaf = max(1, int(min(_EPISODES_IN_LEAF * usual, count / _FEWEST_LEAVES)))

    @cached_property
    def target(self) -> Floats:
        """Monte Carlo's, with what `matching` expects of the unfinished episodes."""
        return self.outcomes(self.remainders)

    @property
    def features(self) -> Features:
        return self._learned[0]

    @cached_property
    def matrix(self) -> Floats:
        return self.matrix_of(self.rows, self.waited)

    def outcomes(self, remainders: Floats) -> Floats:
        returns = lambda_returns(self.log, self.markov.gamma, 1.0, self.markov.v, remainders)
        return self._of_samples(returns)

    def lambda_returns(self, trees: Trees, lam: float, rest: Floats) -> Floats:
        """Under the trees' forecasts, and with `rest` for the unfinished episodes."""
        log, markov = self.log, self.markov
        rows = np.arange(len(log.state), dtype=np.int32)  # each is a state of its own
        apart = replace(
            log, state=rows, next_state=np.where(log.next_state < 0, log.next_state, rows + 1)
        )
        values = trees.predict(self.matrix_of(rows, np.zeros(len(rows))))
        return self._of_samples(lambda_returns(apart, markov.gamma, lam, values, rest))

    def _of_samples(self, returns: Floats) -> Floats:
        found = returns[self.rows]
        return (found - self.waited).clip(0) if self.matching.is_time else found

    def matrix_of(self, rows: Ints, waited: Floats) -> Floats:
        return self.features.of(self.log, self.log.state, rows, waited, self._learned[1])

    @cached_property
    def remainders(self) -> Floats:
        cases = self.matching.moments(self.log.open_rows, self.markov.waits.silence)
        return self.matching.forecast(cases).value

    @cached_property
    def _learned(self) -> tuple[Features, dict[str, Floats]]:
        log, batch = self.log, self.matching.batches[0]
        values = batch.values(self.matching.mean)
        returns = lambda_returns(log, batch.gamma, 1.0, self.markov.v, self.remainders)
        return Features.learned(log, values, returns - values[log.state])


def _spaced(weight: Floats, count: int, rng: Generator) -> Ints:
    """A systematic sample: each index comes as often as its share of the weight says."""
    total = weight.cumsum()
    marks = (np.arange(count if total[-1] else 0) + rng.random()) * total[-1] / max(count, 1)
    return total.searchsorted(marks)
