"""Quantiles of the return from each state."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tdkit.arrays import Floats, Ints, Mask, group
from tdkit.jit import kernel
from tdkit.logs.estimation.estimators import MC, MC_EVERY, TD, Batch, Estimator
from tdkit.logs.estimation.replay import Replay


def column_name(level: float) -> str:
    """What a fit's table calls a quantile: "median" or such as "p90"."""
    return "median" if level == 0.5 else f"p{100 * level:.10g}"


def source_of(estimator: Estimator) -> Estimator:
    """The estimator whose quantiles go with this one's means."""
    return TD if estimator.lam == 0 else MC if estimator.first_visit else MC_EVERY


def state_quantiles(batch: Batch, estimator: Estimator, levels: Sequence[float]) -> Floats:
    """(states, levels): by distributional TD, or of the logged returns."""
    if estimator == TD:
        offsets, draws = Replay(batch.markov).returns()
        return _of_groups(offsets, draws, np.broadcast_to(1.0, len(draws)), levels)
    log = batch.log
    used = batch.counted(estimator) & ~batch.markov.unknown[log.state]
    offsets, rows = group(np.where(used, log.state, log.n_states), log.n_states + 1)
    weights = log.row_weight[rows] if log.row_weight.flags.owndata else log.row_weight
    return _of_groups(offsets[:-1], batch.drawn_returns()[rows], weights, levels)


def pooled_quantiles(batch: Batch, states: Mask, levels: Sequence[float]) -> Floats:
    """Of the logged returns from all those states together."""
    rows = np.flatnonzero(states[batch.log.state])
    rows = rows[:: 1 + len(rows) // 10**6].copy()  # a million place a quantile well enough
    returns, weights = batch.drawn_returns()[rows], batch.log.row_weight[rows]
    return _of_groups(np.array([0, len(rows)]), returns, weights, levels)[0]


def _of_groups(offsets: Ints, values: Floats, weights: Floats, levels: Sequence[float]) -> Floats:
    """It sorts each group in place. Weights that are all one number need not be writable."""
    for first, end in pairwise(offsets.tolist()):
        if weights.strides[0]:
            order = values[first:end].argsort() + first
            values[first:end], weights[first:end] = values[order], weights[order]
        else:
            values[first:end].sort()
    found = np.full((len(offsets) - 1, len(levels)), np.nan)
    _read_off(offsets, values, weights, np.array(levels, float), found)
    return found


@kernel
def _read_off(offsets: Ints, values: Floats, weights: Floats, levels: Floats, out: Floats) -> None:
    """A level that falls between two values gets their mean, as an even count's median does."""
    for state in range(len(out)):
        first, last, total = offsets[state], offsets[state + 1] - 1, 0.0
        for row in range(first, last + 1):
            total += weights[row]
        for column in range(len(levels) if first <= last else 0):
            mark, below, so_far = levels[column] * total, first, weights[first]
            while so_far < mark and below < last:
                below += 1
                so_far += weights[below]
            above = below
            while so_far <= mark and above < last:
                above += 1
                so_far += weights[above]
            out[state, column] = (values[below] + values[above]) / 2
