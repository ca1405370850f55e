"""What every solver returns."""

from typing import NamedTuple

import numpy as np

from tdkit.arrays import Floats, Ints

AUTO, VALUE_ITERATION, POLICY_ITERATION = METHODS = "auto", "value-iteration", "policy-iteration"
GAUSS_SEIDEL = "gauss-seidel"
FEW_OUTCOMES = 10_000  # up to here, policy iteration takes less time than loading more code
MOST_SWEEPS = 100_000  # after these, policy iteration finishes what value iteration began


class Iterate(NamedTuple):
    """The values and the policy at which a solver stopped."""

    v: Floats
    rows: Ints
    method: str
    error_bound: float = np.inf
    q: Floats | None = None  # of the rows, from a solver that has them at hand
    gain: Floats | None = None  # of each state, for the average reward; the bound is then on this
