"""The check that "auto" makes on the estimator that did best on held-out episodes.

Held-out error is ruled by the states with the widest returns, so it can miss a gross error in
another state. Monte Carlo shows those, since it assumes nothing about the state.
"""

from collections.abc import Callable

import numpy as np

from tdkit.arrays import Floats
from tdkit.logs.estimation.estimators import MC_EVERY, TD, Estimator
from tdkit.logs.estimation.uncertainty import Uncertainty

_MOST_WRONG = 0.1  # the share of its states in which an estimator may be overruled, and still serve


def vetted(best: Estimator, uncertainty: Uncertainty) -> Estimator:
    """`best`, unless TD is plainly wrong in many states, and so probably a little in the rest.

    TD(λ) shares that bias, though too little of it for a test of its own to be sure of.
    """
    is_biased = best != MC_EVERY and uncertainty.disagreements(TD).mean() >= _MOST_WRONG
    return MC_EVERY if is_biased else best


def overruled(
    results: Callable[[Estimator], Floats], estimator: Estimator, uncertainty: Uncertainty
) -> Floats:
    """Its `results` for each state, but Monte Carlo's in the states where it is plainly wrong."""
    own, wrong = results(estimator), uncertainty.disagreements(estimator)
    return np.where(wrong, results(MC_EVERY).T, own.T).T if wrong.any() else own
