"""Bringing real-valued features to a size at which one step size suits them all."""

from typing import NamedTuple

import numpy as np

from tdkit.mdp.approximation import Matrix

_MOST_MIXED = 512  # features
_FAINT = 0.1  # of the mean square along all directions
_ROUNDING = 1e-13  # of the largest


class Scaling(NamedTuple):
    """The scaled features are (features / `sizes`) @ `mixing`. They can give the same values."""

    sizes: np.ndarray
    mixing: np.ndarray | None = None  # symmetric

    @classmethod
    def of(cls, matrix: np.ndarray, least_sizes: np.ndarray, may_mix: bool) -> "Scaling":
        """After it, the longest row has a length of 1.

        Features that are nearly alike learn their differences slowly, so mixing enlarges those.
        """
        sizes = np.max([matrix.max(axis=0), -matrix.min(axis=0), least_sizes], axis=0)
        own = cls(np.where(sizes, sizes, 1))
        scaled = own.features(matrix)
        if may_mix and len(sizes) <= _MOST_MIXED and scaled.any():
            squares, axes = np.linalg.eigh(scaled.T @ scaled)
            squares[squares < _ROUNDING * squares[-1]] = squares.mean()
            gains = np.sqrt(_FAINT * np.sum(scaled**2) / len(sizes) / squares).clip(min=1)
            own = own._replace(mixing=axes * gains @ axes.T)
            scaled = own.features(matrix)
        longest = np.sqrt(np.einsum("ij,ij->i", scaled, scaled).max())
        return own._replace(sizes=own.sizes * (longest or 1))

    def features(self, rows: Matrix) -> Matrix:
        scaled = rows * (1 / self.sizes)
        return scaled if self.mixing is None else scaled @ self.mixing

    def weights(self, unscaled: np.ndarray) -> np.ndarray:
        """The (features, columns) weights that give the same values with the scaled features."""
        weights = unscaled * self.sizes[:, None]
        return weights if self.mixing is None else np.linalg.solve(self.mixing, weights)

    def unscaled(self, weights: np.ndarray) -> np.ndarray:
        """The reverse, for each run."""
        mixed = weights if self.mixing is None else self.mixing @ weights
        return np.asarray(mixed / self.sizes[..., None])
