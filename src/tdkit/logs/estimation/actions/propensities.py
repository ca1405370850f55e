"""Propensities from the attributes of cases, where those show what drove the logged choices.

If the sick get the drug, it looks harmful until like is compared with like. Each state's rows are
split into strata by every attribute that predicts the action there, as in CHAID (Kass, 1980), and
an action's propensity is its share of the stratum.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from tdkit.arrays import Floats, Ints
from tdkit.logs.estimation.actions.counting import divided, numbered
from tdkit.logs.log import Log, sum_by

_FALSE_ALARM = 0.01  # in the whole log
_MOST_BINS, _MOST_CATEGORIES, _RARE = 100, 100, 30


class Strata(NamedTuple):
    propensity: Floats  # of each row
    confounders: tuple[str, ...]  # the attributes that made any split


def stratify(log: Log, weight: Floats) -> Strata | None:
    """None if no attribute predicts the actions."""
    if log.attributes is None or log.action is None or not weight.any():
        return None
    stratum: Ints = log.state.astype(np.int64)
    action, confounders = log.action, []
    for column in log.attributes:
        level = _levels(column)
        p = _independence(stratum, level, action, weight)
        splits = p < _FALSE_ALARM / log.attributes.width / max((p < 1).sum(), 1)
        if splits.any():
            stratum = _crossed(stratum, level * splits[stratum])
            confounders.append(column.name)
    if not confounders:
        return None
    share = divided(_total(_crossed(stratum, action), weight), _total(stratum, weight))
    return Strata(np.where(share > 0, share, 1), tuple(confounders))


def _levels(column: pl.Series) -> Ints:
    """Quantile bins or common categories, from 1. The rest, and empty cells, are 0."""
    if column.dtype == pl.String:
        counts = column.alias("name").drop_nulls().value_counts()
        counts = counts.sort("count", "name", descending=True).head(_MOST_CATEGORIES)
        common = counts.filter(pl.col("count") >= _RARE)["name"]
        level = column.replace_strict(common, range(1, len(common) + 1), default=0)
        return level.cast(pl.Int64).to_numpy()
    values, bins = column.to_numpy(), int(np.clip(len(column) ** (1 / 3), 2, _MOST_BINS))
    known = values[~np.isnan(values)]
    edges = np.quantile(known, np.arange(bins) / bins) if len(known) else known
    # A value that is common, such as the 0 of a flag, has a bin of its own.
    edges = np.union1d(edges, np.nextafter(edges[1:][np.diff(edges) == 0], np.inf))
    return np.where(np.isnan(values), 0, edges.searchsorted(values, "right"))


def _independence(stratum: Ints, level: Ints, action: Ints, weight: Floats) -> Floats:
    """In each stratum, the p-value of Pearson's test that the level says nothing of the action."""
    from scipy.special import chdtrc

    rows, columns = _crossed(stratum, level), _crossed(stratum, action)
    row, column = _total(rows, weight), _total(columns, weight)
    ratio = divided(_total(_crossed(rows, action), weight), row * column)
    statistic = sum_by(stratum, weight) * (sum_by(stratum, weight * ratio) - 1)
    n_rows, n_columns = (sum_by(stratum, divided(weight, each)).round() for each in (row, column))
    freedom = (n_rows - 1).clip(0) * (n_columns - 1).clip(0)
    return np.where(freedom > 0, chdtrc(freedom.clip(1), statistic.clip(0)), 1)


def _crossed(first: Ints, second: Ints) -> Ints:
    """A number for each combination that occurs."""
    keys = first * (int(second.max()) + 1) + second
    return numbered(keys, np.ones(len(keys), bool), int(keys.max()) + 1)[1]


def _total(group: Ints, weight: Floats) -> Floats:
    """Of each row's group."""
    return sum_by(group, weight)[group]
