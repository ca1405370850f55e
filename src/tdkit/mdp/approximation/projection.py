"""The best fit and the TD fixed point of features. Sutton and Barto, sections 9.4 and 11.4."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tdkit.arrays import Floats, Ints
from tdkit.errors import InputError
from tdkit.mdp.approximation.experience import Backup, Experience
from tdkit.mdp.approximation.residual import Matrix, Residual, dense, times_rows

MOST_PROJECTED = 4096  # features
_NEGLIGIBLE = 1e-12  # beside 1, a singular value is then taken for rounding


class _Basis(NamedTuple):
    """`features` @ `weights` are orthonormal under the shares, and span the same values."""

    used: Ints  # the features that are not 0 in all the states that count
    features: Matrix  # those alone
    weights: Floats
    idle: Floats  # its columns span the weights that change none of those states' values


@dataclass(frozen=True, eq=False)
class Projection:
    """Onto the values that `features` can give. Each part is worked out when it is asked for."""

    experience: Experience
    features: Matrix
    truth: Floats
    backup: Backup

    @cached_property
    def value_error(self) -> Residual:
        return Residual.between(self.features, self.truth, self.experience.shares)

    @cached_property
    def projected_bellman_error(self) -> Residual:
        from scipy.sparse import csr_array

        (rows, targets), used, n = self._equations, self._basis.used, self.features.shape[1]
        if len(used) < n:
            rows = csr_array(rows)
            rows = csr_array((rows.data, used[rows.indices], rows.indptr), (len(targets), n))
        return Residual(rows, targets, np.zeros(len(targets)))

    @cached_property
    def best_fit(self) -> Floats:
        """The weights of the least value error."""
        basis, shares = self._basis, self.experience.shares
        fit, level = (basis.weights.T @ (basis.features.T @ (shares * v)) for v in (self.truth, 1))
        if self.experience.objective.is_average:  # a constant error is none
            system = np.eye(len(fit)) - np.outer(level, level)
            fit = _solved(system, fit - level * (shares @ self.truth))
        return self._shortest(fit)

    @cached_property
    def fixed_point(self) -> Floats:
        """The weights at which the expected update is 0, or else nearest to it."""
        rows, targets = (
            self._equations_of(self.backup) if self.backup.is_emphatic else self._equations
        )
        return self._shortest(_solved(rows @ self._basis.weights, targets))

    @cached_property
    def _equations(self) -> tuple[Floats, Floats]:
        return self._equations_of(self.backup._replace(is_emphatic=False))

    def _equations_of(self, backup: Backup) -> tuple[Floats, Floats]:
        """A and b, in the basis, of the expected update b - A w."""
        experience, (_, features, weights, _) = self.experience, self._basis
        steps, shares = experience.steps, experience.shares
        if isinstance(features, np.ndarray):  # changing basis first keeps more digits
            traces, change = experience.traces(features @ weights, backup).T, None
        else:
            traces, change = experience.traces(features, backup).T, weights.T
        differences = features - steps.onward @ features
        rows, targets = dense(traces @ differences), traces @ steps.reward
        if experience.objective.is_average:
            # An ending leads to the start, and the rate is the one that gives errors a mean of 0.
            first = features.T @ experience.behaviour.start
            charge = traces @ steps.time / (shares @ steps.time)
            mean = differences.T @ shares - (shares @ steps.ending) * first
            rows -= np.outer(traces @ steps.ending, first) + np.outer(charge, mean)
            targets -= charge * (shares @ steps.reward)
        return (rows, targets) if change is None else (change @ rows, change @ targets)

    @cached_property
    def _basis(self) -> _Basis:
        weighted = times_rows(np.sqrt(self.experience.shares), self.features)
        used = np.flatnonzero(sizes := abs(weighted).sum(axis=0))
        if len(used) > MOST_PROJECTED:
            raise InputError(
                f"A projection takes at most {MOST_PROJECTED:,} features, and {len(used):,} are in "
                "use here; use fewer, or measure the value error."
            )
        weighted = weighted[:, used] / sizes[used]  # so that no feature is lost for being small
        if isinstance(weighted, np.ndarray):
            _, lengths, axes = np.linalg.svd(np.asarray(np.linalg.qr(weighted, "r")))
            rank = int((lengths > _NEGLIGIBLE * lengths.max(initial=0)).sum())
        else:
            squares, axes = np.linalg.eigh((weighted.T @ weighted).toarray())
            rank = int((squares > _NEGLIGIBLE * squares.max(initial=0)).sum())
            lengths, axes = np.sqrt(abs(squares[::-1])), axes.T[::-1]
        axes = axes.T / sizes[used, None]
        return _Basis(used, self.features[:, used], axes[:, :rank] / lengths[:rank], axes[:, rank:])

    def _shortest(self, coordinates: Floats) -> Floats:
        """Of all the weights that give those values."""
        used, _, basis, idle = self._basis
        weights, idle = np.zeros(self.features.shape[1]), np.linalg.qr(idle).Q
        weights[used] = basis @ coordinates
        weights[used] -= idle @ (idle.T @ weights[used])
        return weights


def _solved(system: Floats, targets: Floats) -> Floats:
    """The shortest of the least-squares solutions, where entries are about 1 at most."""
    from scipy.linalg import pinv

    return np.asarray(pinv(system, atol=_NEGLIGIBLE, rtol=_NEGLIGIBLE) @ targets)
