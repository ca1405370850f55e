"""95% intervals for the values: an estimator's own, and those that hold in any log."""

import numpy as np

from tdkit.arrays import Floats
from tdkit.logs.estimation.estimators import MC_EVERY, Estimator
from tdkit.logs.estimation.limits import terminals
from tdkit.logs.estimation.uncertainty import Shape, Uncertainty

Bounds = tuple[Floats, Floats]
_WORTH_EARNING = 0.8  # of Monte Carlo's error


def own_interval(uncertainty: Uncertainty, estimator: Estimator) -> Bounds:
    """For the value that the estimator would reach on an endless log, be it right or not."""
    values = uncertainty.batch.values(estimator)
    return _around(uncertainty, values, Shape(uncertainty.error(estimator)))


def guarded_interval(uncertainty: Uncertainty, estimator: Estimator, values: Floats) -> Bounds:
    """For the mean return from a visit to each state, whether or not the state is Markov.

    It is Monte Carlo's, stretched to hold `values`, unless the estimator's own is narrower even
    with room for all the bias that the log leaves possible.
    """
    batch = uncertainty.batch
    if not batch.log.reading.chained:
        return own_interval(uncertainty, estimator)
    error = uncertainty.shape.error
    low, high = _around(uncertainty, batch.values(MC_EVERY), uncertainty.shape)
    if estimator != MC_EVERY:
        own = np.hypot(uncertainty.error(estimator), uncertainty.possible_bias(estimator))
        earned = own < _WORTH_EARNING * error
        narrow = _around(uncertainty, values, Shape(np.where(earned, own, error)))
        low, high = np.where(earned, narrow, (low, high))
    return np.minimum(low, values), np.maximum(high, values)


def _around(uncertainty: Uncertainty, v: Floats, shape: Shape) -> Bounds:
    batch, t, (error, skew, outlier) = uncertainty.batch, uncertainty.t, shape
    if batch.gamma == 1 and batch.limits.is_chance:
        low, high = _wilson(v, error, t, uncertainty.episodes)
    else:
        # As in Wilson's interval, a mean towards the tail is judged by the variance it would bring.
        lean = t**2 * skew / 2
        below, above = (pull + np.hypot(t * error, pull) for pull in np.maximum([-lean, lean], 0))
        below, above = (
            np.hypot(below, np.minimum(outlier, 0)),
            np.hypot(above, np.maximum(outlier, 0)),
        )
        # Equal returns leave room for a share of others, as equal outcomes do for a chance.
        unseen = uncertainty.usual_gap * t**2 / (uncertainty.episodes + t**2)
        below, above = np.where(uncertainty.is_tied(error), unseen, (below, above))
        low, high = batch.limits.clip(v - below), batch.limits.clip(v + above)
    certain = terminals(batch.log)
    return np.where(certain, v, low), np.where(certain, v, high)


def _wilson(chance: Floats, error: Floats, t: Floats, episodes: Floats) -> Bounds:
    """Wilson's interval, which stays honest when every episode had the same outcome."""
    spread = chance * (1 - chance)
    informative = (error > 1e-9) & (spread > 0)
    pull = t**2 / np.divide(spread, error**2, out=np.maximum(episodes, 1), where=informative)
    reach = np.sqrt(pull * spread + pull**2 / 4)
    low, high = ((chance + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
    return np.minimum(low, chance).clip(0), np.maximum(high, chance).clip(0, 1)
