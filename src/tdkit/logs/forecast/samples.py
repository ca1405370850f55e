"""What trees learn from: moments at which the log saw an episode under way, and what followed.

Steps that were still under way count like any others, so the choice of moments favours no outcome.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.random import Generator, default_rng

from tdkit.arrays import Floats, Ints, owners
from tdkit.logs.estimation.censoring import longest_waits
from tdkit.logs.estimation.returns import lambda_returns
from tdkit.logs.forecast.features import Features
from tdkit.logs.forecast.matching import Matching
from tdkit.logs.forecast.precedents import watched_steps
from tdkit.logs.forecast.trees import Trees
from tdkit.logs.log import sum_by

_MOST_SAMPLES, _SAMPLES_OF_ROW = 60_000, 4
_AT_EVENTS = 0.25  # the share of the samples that have not waited
_EPISODES_IN_LEAF, _FEWEST_LEAVES = 10, 8


class Samples:
    """Some are at events, and the rest are spread evenly over the waits between them."""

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
        waiting, fresh = spaced(exposure, n_waiting, rng), spaced(weight, count - n_waiting, rng)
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


def spaced(weight: Floats, count: int, rng: Generator) -> Ints:
    """A systematic sample: each index comes as often as its share of the weight says."""
    total = weight.cumsum()
    marks = (np.arange(count if total[-1] else 0) + rng.random()) * total[-1] / max(count, 1)
    return total.searchsorted(marks)
