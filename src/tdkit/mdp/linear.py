"""The linear equations of one large component, solved with SciPy."""

from typing import Any

import numpy as np

from tdkit.mdp.checks import Floats, Ints
from tdkit.mdp.process import Process
from tdkit.mdp.waiting import interruptibly

_MOST_STEPS = 1e11  # for a component that takes longer to leave, factors keep under five digits


def solve_sparse(block: Process, column: Ints, v: Floats) -> Floats | None:
    """The values of a component's rows, or None when rounding would swamp them.

    `column` is the row that each outcome leads to. It is negative for outcomes that leave the
    component, to states whose values `v` already holds.
    """
    from scipy import sparse

    n, row, chance = block.n_rows, block.row_of, block.gamma * block.probability
    leaves, moves = column < 0, column != row
    gain = block.reward + np.bincount(row[leaves], chance[leaves] * v[block.target[leaves]], n)
    if not (finite := np.isfinite(gain)).all():  # each state can reach all the others
        return np.full(n, sum(np.unique(gain[~finite]).tolist()))
    if not gain.any():
        return gain
    diagonal = 1 - block.gamma + np.bincount(row, chance * moves, n)
    inner = moves & ~leaves
    row, column, chance = row[inner], column[inner], chance[inner]
    matrix = sparse.eye_array(n) - sparse.csr_array((chance / diagonal[row], (row, column)), (n, n))
    gain = gain / diagonal
    narrow = _is_narrow(matrix)
    if not narrow and (solution := _iterate(matrix, gain, block.precision)) is not None:
        return solution
    return interruptibly(n > 2000, _factorise, matrix, gain, narrow)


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


def _factorise(matrix: Any, gain: Floats, narrow: bool) -> Floats | None:
    from scipy.sparse.linalg import splu

    ordering = "MMD_AT_PLUS_A" if narrow else "COLAMD"  # the first is slow when there are hubs
    try:  # the matrix is diagonally dominant, so it needs no pivoting
        factors = splu(matrix.tocsc(), ordering, diag_pivot_thresh=0, relax=1, panel_size=4)
    except RuntimeError:  # singular, once rounded
        return None
    steps = factors.solve(np.ones(len(gain)))
    return factors.solve(gain) if 0 < steps.min() <= steps.max() < _MOST_STEPS else None
