"""What each logged action was worth: if the rest goes as logged, and at best on the model."""

import contextlib

import numpy as np
import polars as pl

from tdkit import mdp
from tdkit.arrays import Floats, Ints
from tdkit.errors import InputError
from tdkit.logs.estimation.actions.counting import divided
from tdkit.logs.estimation.actions.decisions import Decisions


def action_values(
    decisions: Decisions, returns: Floats, min_support: int, minimize: bool
) -> pl.DataFrame:
    """A row for each pair. `returns` are those of the rows."""
    log, state = decisions.log, decisions.state
    visits = decisions.by_pair(log.row_weight)
    total = decisions.by_pair(decisions.weight * returns)
    value = divided(total, decisions.by_pair(decisions.weight))
    best = _optimal(decisions, min_support, minimize)
    unknown = decisions.markov.unknown[state] | (decisions.tries == 0)
    value[unknown] = best[unknown] = np.nan
    columns = {"state": log.state_names.gather(state)}
    columns |= {"action": decisions.action_names.gather(decisions.action)}
    numbers = {"value": value, "visits": as_counts(visits), "best_value": best}
    return pl.DataFrame(columns | numbers, nan_to_null=True)


def as_counts(weights: Floats) -> Floats | Ints:
    """Sums of weights, as integers if they all are whole."""
    whole = weights.round()
    return whole.astype(np.int64) if np.allclose(weights, whole, rtol=1e-12, atol=0) else weights


def _optimal(decisions: Decisions, min_support: int, minimize: bool) -> Floats:
    """The optimal Q of the model that has only the pairs with `min_support` tries."""
    markov, n_actions = decisions.markov, len(decisions.action_names)
    supported = decisions.tries >= min_support
    # A state with no well-supported action carries on as logged, under one extra action.
    otherwise = np.where(decisions.over_actions(supported) > 0, -1, n_actions)
    choice = decisions.at_rows(np.where(supported, decisions.action, otherwise[decisions.state]))
    best, place = np.full(len(supported), np.nan), (~markov.dead_ends).cumsum() - 1
    with contextlib.suppress(InputError):  # a cycle that pays for ever leaves no optimum
        model = markov.model(choice, n_actions + 1, negated=minimize)
        q = mdp.plan(model, decisions.gamma).checked().q
        best[supported] = q[place[decisions.state[supported]], decisions.action[supported]]
    return (-best if minimize else best) + 0.0
