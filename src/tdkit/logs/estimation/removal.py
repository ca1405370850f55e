"""Each channel's removal effect: the share of the value that is lost if reaching it ends a path.

All that a path earns from its first visit to the channel is lost. With G = (I − γP)⁻¹, the chance
of such a visit is the expected number of visits over G's entry for the channel, so one inverse
serves for every channel (Anderl and others, 2016).
"""

import numpy as np

from tdkit.arrays import Floats, group
from tdkit.logs.estimation.history import current_states
from tdkit.logs.estimation.markov import Markov
from tdkit.logs.log import Log, sum_by

MOST_STATES = 5000


def removal_effects(markov: Markov, plain: Log) -> Floats:
    """For each state, that of the channel of the `plain` log that it ends in; NaN if unknown."""
    log, moves, n = markov.log, markov.moves, markov.log.n_states
    v, starts = np.nan_to_num(markov.v), sum_by(log.state[log.offsets[:-1]], log.weight, n)
    if n > MOST_STATES or not starts @ v:
        return np.full(n, np.nan)
    inner, matrix = moves.target < n, np.eye(n)
    matrix[moves.source[inner], moves.target[inner]] -= markov.gamma * moves.probability[inner]
    between = np.linalg.inv(matrix)
    visits = starts @ between
    first_visits = visits / between.diagonal()
    channel = current_states(log, plain)
    offsets, order = group(channel, channel.max() + 1)
    for each in np.flatnonzero(np.diff(offsets) > 1):
        states = order[offsets[each] : offsets[each + 1]]
        first_visits[states] = np.linalg.solve(between[np.ix_(states, states)].T, visits[states])
    effects = sum_by(channel, first_visits * v)[channel] / (starts @ v)
    return np.where(markov.unknown, np.nan, effects)
