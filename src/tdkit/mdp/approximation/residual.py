"""An error of the weights that is the length of a linear function of them."""

from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from tdkit.arrays import Floats

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Matrix: TypeAlias = "Floats | csr_array"


class Residual(NamedTuple):
    """`rows` @ weights - `targets`."""

    rows: Matrix
    targets: Floats
    level: Floats  # the unit vector along which adding a constant to all values moves it, or zeros

    @classmethod
    def between(cls, features: Matrix, truth: Floats, shares: Floats) -> "Residual":
        """Its length is the RMS error of the values, in which each state counts by its share."""
        counted = np.flatnonzero(shares)
        level = np.sqrt(shares[counted])
        rows, targets = times_rows(level, features[counted]), level * truth[counted]
        if isinstance(rows, np.ndarray) and len(rows) > rows.shape[1] + 2:
            # A rotation keeps every length, in fewer rows.
            rotated = np.asarray(np.linalg.qr(np.column_stack([level, rows, targets]), "r"))
            level, rows, targets = rotated[:, 0], rotated[:, 1:-1], rotated[:, -1]
        return cls(rows, targets, level)

    def length(self, weights: Floats, is_relative: bool) -> Any:
        """For each row of `weights`. A relative one leaves out any constant in the errors."""
        errors = (self.rows @ weights.T).T - self.targets
        if is_relative:
            errors -= np.multiply.outer(errors @ self.level, self.level)
        return np.linalg.norm(errors, axis=-1)


def times_rows(factors: Floats, matrix: Matrix) -> Matrix:
    """Each row times its factor."""
    product = matrix * factors[:, None]
    return product if isinstance(product, np.ndarray) else product.tocsr()


def dense(matrix: Matrix) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
