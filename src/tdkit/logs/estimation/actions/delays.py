"""Effects of an action that the next state does not show, such as a mail that sells weeks later.

TD is blind to them. They are in what an episode goes on to earn beyond the next state's value.
That is far noisier than TD's target, so it counts only where the actions clearly differ in it.
"""

from dataclasses import replace

import numpy as np

from tdkit.arrays import Floats, Mask, flagged
from tdkit.logs.estimation.actions.counting import add_at_rows, divided
from tdkit.logs.estimation.actions.decisions import Decisions
from tdkit.logs.estimation.returns import lambda_returns
from tdkit.logs.log import Log

_FALSE_ALARM = 0.01  # in the whole log


def delayed_states(decisions: Decisions, supported: Mask) -> Mask:
    """The states in which a `supported` action has such an effect."""
    from scipy.special import ndtri

    log, state = decisions.log, decisions.state
    if len(log) == len(log.state) or decisions.has_few_episodes or not log.reading.chained:
        return np.zeros(log.n_states, bool)
    surplus, tries = _surplus(decisions), decisions.by_pair(decisions.weight)
    fair, size = decisions.fair(decisions.weight, tries)
    mean = divided(decisions.by_pair(fair, surplus), decisions.by_pair(fair))
    each = divided(1.0, decisions.over_actions(tries))
    spread = decisions.by_state(decisions.weight * surplus, surplus) * each
    variance = spread[state] * (divided(1.0, size) - each[state])
    tested = supported & (decisions.share < 1) & (abs(mean) > 1e-9 * abs(log.reward).max())
    limit = ndtri(_FALSE_ALARM / 2 / max(tested.sum(), 1))
    return flagged(state[tested & (mean**2 > limit**2 * variance)], log.n_states)


def with_delayed_effects(decisions: Decisions, states: Mask) -> Log:
    """The log in which the steps from those states are paid them at once."""
    log = decisions.log
    if not states.any():
        return log
    return replace(log, reward=log.reward + states[log.state] * _surplus(decisions))


def _surplus(decisions: Decisions) -> Floats:
    """Each row's return beyond TD's target, less the mean of that in its state."""
    log, markov, weight = decisions.log, decisions.markov, decisions.weight
    # An open episode is taken to go on as its state promises, with no surplus.
    rest = np.nan_to_num(markov.v)[log.state[log.open_rows]]
    whole, near = (lambda_returns(log, decisions.gamma, lam, markov.v, rest) for lam in (1.0, 0.0))
    surplus = np.subtract(whole, near, out=whole)
    surplus[weight == 0] = 0
    mean = divided(decisions.by_state(weight, surplus), decisions.by_state(weight))
    add_at_rows(surplus, -mean, log.state, None)
    return surplus
