"""Weights, beside the truth of a model."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tdkit.mdp.approximation import Projection


@dataclass(frozen=True, eq=False)
class Approximation:
    """Both errors are root mean squares, in which each state counts as often as it is visited.

    Attributes:
        weights: (features,), or (runs, features) for those that were learned.
    """

    weights: np.ndarray
    _projection: Projection = field(repr=False)

    @property
    def v(self) -> np.ndarray:
        """Each state's value. NaN marks the states that count for nothing in the long run."""
        projection, shares = self._projection, self._projection.experience.shares
        v = np.where(shares > 0, (projection.features @ self.weights.T).T, np.nan)
        if self._is_relative:  # as in a `Prediction`
            v -= np.nanmean(v - projection.truth, axis=-1, keepdims=True)
        return v

    @property
    def value_error(self) -> Any:
        """The distance from the true values."""
        return self._projection.value_error.length(self.weights, self._is_relative)

    @property
    def projected_bellman_error(self) -> Any:
        """The part of the Bellman error, at the method's λ or n, that the features can express."""
        return self._projection.projected_bellman_error.length(self.weights, False)

    @property
    def _is_relative(self) -> bool:
        return self._projection.experience.objective.is_average
