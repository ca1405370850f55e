"""How often a chain is in each state: the transpose of finding its values."""

import numpy as np

from tdkit.arrays import Floats, Mask
from tdkit.mdp import Chain

_FEW_STATES = 1000  # these are soon factorised, whatever their shape


def occupancy(chain: Chain, arrivals: Floats, among: Mask) -> Floats:
    """The discounted visits x = arrivals + γPᵀx, `among` states that every episode gets out of."""
    process, visits = chain.process, np.where(among, arrivals, 0.0)
    inside = np.append(among, False)
    moves = inside[process.source] & inside[process.target]
    if not moves.any() or not visits.any():
        return visits
    from scipy import sparse
    from scipy.sparse.linalg import bicgstab, spsolve

    n, chance = process.n_states, process.objective.discounted(process.probability[moves])
    entries = chance, (process.target[moves], process.source[moves])
    matrix = sparse.eye_array(n, format="csc") - sparse.csc_array(entries, (n, n))
    if n > _FEW_STATES:
        # Iterating is quick on a chain that mixes. One that does not has sparse factors instead.
        guess = np.random.default_rng(0).random(n) * abs(visits).mean() * among
        found, failed = bicgstab(matrix, visits, guess, rtol=1e-8, maxiter=300)
        if not failed:
            return np.asarray(found)
    return np.asarray(spsolve(matrix, visits))
