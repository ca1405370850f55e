"""The linear equations of one large component, solved with SciPy."""

from functools import cached_property
from typing import Any

import numpy as np

from tdkit.mdp.checks import Floats, Ints
from tdkit.mdp.process import Process, starts
from tdkit.mdp.waiting import interruptibly

_MOST_STEPS = 1e11  # for a component that takes longer to leave, factors keep under five digits


class Equations:
    """Those of a component's rows. All that does not depend on the rewards is worked out once.

    `column` is the row that each outcome leads to, or negative if it leaves the component.
    """

    def __init__(self, block: Process, column: Ints) -> None:
        from scipy import sparse

        n, row, chance = block.n_rows, block.row_of, block.gamma * block.probability
        leaves, moves = column < 0, column != row
        self._exits = row[leaves], chance[leaves], block.target[leaves]
        self._diagonal = 1 - block.gamma + np.bincount(row, chance * moves, n)
        inner = moves & ~leaves
        row, column, chance = row[inner], column[inner], chance[inner]
        index = np.int32 if len(row) + n < 2**31 else np.int64
        offsets, column = starts(np.bincount(row, minlength=n)).astype(index), column.astype(index)
        inside = sparse.csr_array((chance / self._diagonal[row], column, offsets), (n, n))
        self._matrix, self._precision = sparse.eye_array(n, format="csr") - inside, block.precision

    def solve(self, reward: Floats, v: Floats) -> Floats | None:
        """None when rounding would swamp the values. `v` holds those beyond the exits."""
        row, chance, target = self._exits
        gain = reward + np.bincount(row, chance * v[target], len(reward))
        if not (finite := np.isfinite(gain)).all():  # each state can reach all the others
            return np.full(len(gain), sum(np.unique(gain[~finite]).tolist()))
        if not gain.any():
            return gain
        gain = gain / self._diagonal
        iterates = not self._is_narrow and "_factors" not in vars(self)
        if iterates and (solution := _iterate(self._matrix, gain, self._precision)) is not None:
            return solution
        return None if self._factors is None else self._factors.solve(gain)

    @cached_property
    def _is_narrow(self) -> bool:
        return _is_narrow(self._matrix)

    @cached_property
    def _factors(self) -> Any:
        is_long = self._matrix.shape[0] > 2000
        return interruptibly(is_long, _factorise, self._matrix, self._is_narrow)


def _is_narrow(matrix: Any) -> bool:
    """Whether the states form something like a line or a plane, so that factors stay sparse."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    n = matrix.shape[0]
    if matrix.nnz > 30 * n:
        return False
    place = np.empty(n, np.int64)
    place[interruptibly(n > 10**5, reverse_cuthill_mckee, matrix)] = np.arange(n)
    row, column = matrix.nonzero()
    return bool(abs(place[row] - place[column]).max() <= 4 * n**0.5)


def _iterate(matrix: Any, gain: Floats, precision: float) -> Floats | None:
    """BiCGSTAB, restarted on what is left until only rounding is; None if it stalls."""
    from scipy.sparse.linalg import bicgstab

    x, previous = np.zeros(len(gain)), np.inf
    # A right-hand side with few non-zeros would make the method break down at once.
    guess = np.random.default_rng(0).normal(scale=0.01, size=len(gain))
    with np.errstate(all="ignore"):
        while True:
            residual = gain - matrix @ x
            size = abs(residual).max()
            if size <= precision * abs(x).max() < np.inf:
                return x
            if not size < previous / 2:
                return None
            x += size * bicgstab(matrix, residual / size, guess, rtol=1e-9, maxiter=500)[0]
            previous = size


def _factorise(matrix: Any, narrow: bool) -> Any:
    from scipy.sparse.linalg import splu

    ordering = "MMD_AT_PLUS_A" if narrow else "COLAMD"  # the first is slow when there are hubs
    try:  # the matrix is diagonally dominant, so it needs no pivoting
        factors = splu(matrix.tocsc(), ordering, diag_pivot_thresh=0, relax=1, panel_size=4)
    except RuntimeError:  # singular, once rounded
        return None
    steps = factors.solve(np.ones(matrix.shape[0]))
    return factors if 0 < steps.min() <= steps.max() < _MOST_STEPS else None
