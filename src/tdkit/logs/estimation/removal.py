"""Each channel's removal effect: the share of the value that is lost if reaching it ends a path.

All that a path earns from its first visit to the channel is lost (Anderl and others, 2016).
"""

import numpy as np

from tdkit.arrays import Floats, Ints, group
from tdkit.logs.estimation.history import current_states
from tdkit.logs.estimation.markov import Markov
from tdkit.logs.estimation.occupancy import occupancy
from tdkit.logs.log import Log, sum_by
from tdkit.mdp import Chain

MOST_STATES, BUSIEST = 2000, 50  # with more states, only so many channels get an effect


def removal_effects(markov: Markov, plain: Log) -> Floats:
    """For each state, that of the channel of the `plain` log that it ends in; NaN if unknown."""
    log, n, v = markov.log, markov.log.n_states, np.nan_to_num(markov.v)
    starts, channel = sum_by(log.state[log.offsets[:-1]], log.weight, n), current_states(log, plain)
    if not starts @ v:
        return np.full(n, np.nan)
    lost = (_all_at_once if n <= MOST_STATES else _one_by_one)(markov, starts, channel, v)
    return np.where(markov.unknown, np.nan, lost[channel] / (starts @ v))


def _all_at_once(markov: Markov, starts: Floats, channel: Ints, v: Floats) -> Floats:
    """With G = (I − γP)⁻¹, the visits to a channel are its first visits times its block of G."""
    moves, matrix = markov.moves, np.eye(len(v))
    inner = moves.target < len(v)
    matrix[moves.source[inner], moves.target[inner]] -= markov.gamma * moves.probability[inner]
    between = np.linalg.inv(matrix)
    visits = starts @ between
    first_visits = visits / between.diagonal()
    offsets, order = group(channel, channel.max() + 1)
    for each in np.flatnonzero(np.diff(offsets) > 1):
        states = order[offsets[each] : offsets[each + 1]]
        first_visits[states] = np.linalg.solve(between[np.ix_(states, states)].T, visits[states])
    return sum_by(channel, first_visits * v)


def _one_by_one(markov: Markov, starts: Floats, channel: Ints, v: Floats) -> Floats:
    chain, visits = Chain(markov.moves.chain(len(v), markov.gamma)), sum_by(channel, markov.visits)
    lost = np.full(len(visits), np.nan)
    for each in np.argsort(-visits, kind="stable")[:BUSIEST]:
        before = occupancy(chain, starts, (channel != each) & ~markov.dead_ends)
        lost[each] = starts @ v - before @ chain.process.reward
    return lost
