"""Batch TD(0), Monte Carlo, and TD(λ) between them.

Each finds the values at which its errors, return - value, sum to 0 in every state.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tdkit.arrays import Floats, Ints, Mask
from tdkit.errors import InputError, check_number, suggestion
from tdkit.logs.estimation.followup import FollowUp, Reweighted
from tdkit.logs.estimation.limits import Limits
from tdkit.logs.estimation.markov import Markov
from tdkit.logs.estimation.replay import Replay
from tdkit.logs.estimation.returns import (
    Rows,
    count_by_state,
    errors_by_state,
    first_visits,
    lambda_returns,
)
from tdkit.logs.log import Log

DEFAULT_LAMBDA = 0.7


class Estimator(NamedTuple):
    """Which returns are averaged: λ-returns, from all visits or from first ones."""

    name: str
    lam: float
    first_visit: bool = False


TD, MC, MC_EVERY = Estimator("td", 0.0), Estimator("mc", 1.0, True), Estimator("mc-every", 1.0)


def candidates(name: str, lam: float | None, log: Log) -> list[Estimator]:
    """The estimator of that name; for "auto", all that suit the log."""
    between = DEFAULT_LAMBDA if lam is None else check_number("lam", lam, 0, 1)
    known = {each.name: each for each in (TD, Estimator("td-lambda", between), MC, MC_EVERY)}
    if name != "auto" and name not in known:
        hint = suggestion(str(name), known, f"use auto, {', '.join(known)}")
        raise InputError(f"There is no estimator {name!r}; {hint}")
    if lam is not None and name not in ("auto", "td-lambda"):
        raise InputError(f"lam has no effect on {name}; leave it out, or use td-lambda.")
    if log.reading.chained:
        return list(known.values()) if name == "auto" else [known[name]]
    if name not in ("auto", "td"):
        raise InputError(
            f"The rows of {log.reading.source} do not join up into episodes, which {name} needs; "
            "use td, or name the episode column."
        )
    return [TD]


class Batch:
    """A log under a discount, with the work that its estimators share."""

    def __init__(self, log: Log, gamma: float) -> None:
        self.log, self.gamma, self.markov = log, gamma, Markov(log, gamma)
        self._solutions = {TD: self.markov.v}
        self._counts: dict[tuple[bool, bool], Floats] = {}

    def values(self, estimator: Estimator) -> Floats:
        """NaN where the log cannot determine them."""
        return np.where(self.markov.unknown, np.nan, self.limits.clip(self.solution(estimator)))

    def solution(self, estimator: Estimator) -> Floats:
        if estimator not in self._solutions:
            self._solutions[estimator] = self._solve(estimator)
        return self._solutions[estimator]

    def counted(self, estimator: Estimator) -> Mask:
        return self._first_visits if estimator.first_visit else self._every_visit

    def weighted(self, estimator: Estimator) -> Rows:
        """How much each row counts towards its state's mean."""
        counted = self.counted(estimator)
        return counted * self._reweighted.weight if self._reweights(estimator) else counted

    def counts(self, estimator: Estimator) -> Floats:
        key = estimator.first_visit, self._reweights(estimator)
        if key not in self._counts:
            self._counts[key] = count_by_state(self.log, self.weighted(estimator))
        return self._counts[key]

    def growth(self, estimator: Estimator) -> Floats:
        """How much that grows over each row's step."""
        reweights = self._reweights(estimator)
        return self._reweighted.growth if reweights else np.ones(len(self.log.state))

    @cached_property
    def limits(self) -> Limits:
        return Limits.of(self.log)

    @cached_property
    def follow_up(self) -> FollowUp:
        return FollowUp.of(self.markov)

    @cached_property
    def episodes(self) -> Floats:
        """How many visit each state."""
        return count_by_state(self.log, self._first_visits)

    def returns(self, estimator: Estimator, v: Floats) -> Floats:
        return lambda_returns(self.log, self.gamma, estimator.lam, v, self.markov.remainders)

    def targets(self, estimator: Estimator, v: Floats) -> Floats:
        """The returns whose weighted means are the values."""
        reweights = self._reweights(estimator)
        return self._reweighted.returns if reweights else self.returns(estimator, v)

    @cached_property
    def drawn_remainders(self) -> Floats:
        """Those of the unfinished episodes, drawn at random since means would hide the spread."""
        return Replay(self.markov).remainders() if len(self.log.open_rows) else np.zeros(0)

    def drawn_returns(self) -> Floats:
        return lambda_returns(self.log, self.gamma, 1.0, self.markov.v, self.drawn_remainders)

    def errors(self, estimator: Estimator, v: Floats, weight: Floats, group: Ints | None) -> Floats:
        """The sums of return - value, for each group of episodes and each state."""
        targets, counted = self.targets(estimator, v), self.weighted(estimator)
        return errors_by_state(self.log, targets, v, counted, weight, group)

    def mean_errors(self, estimator: Estimator, v: Floats) -> Floats:
        [sums] = self.errors(estimator, v, self.log.weight, None)
        return sums / np.maximum(self.counts(estimator), 1e-300)

    def correction(self, estimator: Estimator, errors: Floats) -> Floats:
        """The change of values that cancels these mean errors.

        It is exact at λ = 0 and λ = 1, and between them in the limit of a long Markov log.
        """
        lam = estimator.lam
        return errors if lam == 1 else lam * errors + (1 - lam) * self.markov.solve(errors)

    def _solve(self, estimator: Estimator) -> Floats:
        def step(v: Floats) -> Floats:
            return self.correction(estimator, self.mean_errors(estimator, v))

        td = self.markov.v
        first = step(td)
        if estimator.lam == 1 or not first.any():
            return td + first
        from scipy.sparse.linalg import LinearOperator, gmres

        # Steps are affine in the values, and the solution is where the step is 0.
        size = np.nanmax(abs(td)) + abs(first).max()
        effect = LinearOperator(
            (len(td), len(td)), lambda x: (first - step(td + size * x)) / size, dtype=float
        )
        change, failed = gmres(effect, first / size, rtol=1e-9, atol=1e-10, restart=30, maxiter=30)
        if failed:
            raise InputError("td-lambda did not converge on this log; use td or mc.")
        return td + size * change

    @cached_property
    def _first_visits(self) -> Mask:
        return first_visits(self.log)

    @cached_property
    def _every_visit(self) -> Mask:
        return np.ones(len(self.log.state), bool)

    @cached_property
    def _reweighted(self) -> Reweighted:
        return Reweighted.of(self.markov, self.follow_up)

    def _reweights(self, estimator: Estimator) -> bool:
        return estimator.lam == 1 and len(self.log.open_rows) > 0 and self.log.reading.chained
