"""Passes over the rows of a log: the return from each, and sums by state."""

import numpy as np

from tdkit.arrays import Floats, Ints, Mask
from tdkit.jit import kernel
from tdkit.logs.log import END, OPEN, Log

Rows = Mask | Floats  # whether each row counts, or for how many


def lambda_returns(log: Log, gamma: float, lam: float, v: Floats, remainders: Floats) -> Floats:
    """Each row's λ-return. `remainders` completes the unfinished episodes.

    Where a step leads to a state whose value is NaN, the return is `v` of the state it left.
    """
    returns = np.empty(len(log.state))
    returns[log.open_rows] = remainders
    _back_up(log.state, log.next_state, log.reward, gamma, lam, v, returns)
    return returns


def first_visits(log: Log) -> Mask:
    first = np.empty(len(log.state), bool)
    _mark_first_visits(log.offsets, log.state, np.full(log.n_states, -1), first)
    return first


def errors_by_state(
    log: Log, returns: Floats, v: Floats, counted: Rows, weight: Floats, group: Ints | None = None
) -> Floats:
    """The sums of return - v over the `counted` rows, for each group of episodes and each state."""
    group = np.zeros(len(log), np.int64) if group is None else group
    sums = np.zeros((group.max(initial=0) + 1, log.n_states))
    _add_errors(log.offsets, log.state, returns, v, counted, weight, group, sums)
    return sums


def count_by_state(log: Log, counted: Rows) -> Floats:
    nothing, minus_one = np.zeros(len(log.state)), np.full(log.n_states, -1.0)
    return errors_by_state(log, nothing, minus_one, counted, log.weight)[0]


def error_moments(log: Log, returns: Floats, v: Floats, counted: Rows, counts: Floats) -> Floats:
    """For each state, four sums over the episodes that visit it.

    They are of each episode's squared share of the visits, of the square of its part in the mean
    error, and of the square and the cube of how far leaving it out would move the mean.
    """
    moments, scratch = np.zeros((log.n_states, 4)), np.zeros((log.n_states, 2))
    _add_moments(log.offsets, log.state, returns, v, counted, log.weight, counts, scratch, moments)
    return moments.T


def carried(log: Log, decay: float, counted: Rows, growth: Floats, changes: Floats) -> Floats:
    """How the sum of each state's returns follows changes in the values that complete episodes.

    `changes` has a row for each such change, and so has the result. `growth` is `Reweighted`'s.
    """
    changes = np.ascontiguousarray(changes.T)
    sums, later = np.zeros(changes.shape), np.zeros(changes.shape[1])
    _carry(log.state, log.next_state, counted * log.row_weight, growth, decay, changes, later, sums)
    return sums.T


@kernel
def _back_up(
    state: Ints, next_state: Ints, reward: Floats, gamma: float, lam: float, v: Floats, out: Floats
) -> None:
    for row in range(len(state) - 1, -1, -1):
        if next_state[row] == END:
            out[row] = reward[row]
        elif next_state[row] != OPEN:
            later = lam * out[row + 1] + (1 - lam) * v[next_state[row]]
            out[row] = v[state[row]] if np.isnan(later) else reward[row] + gamma * later


@kernel
def _mark_first_visits(offsets: Ints, state: Ints, last_seen: Ints, first: Mask) -> None:
    for episode in range(len(offsets) - 1):
        for row in range(offsets[episode], offsets[episode + 1]):
            first[row] = last_seen[state[row]] != episode
            last_seen[state[row]] = episode


@kernel
def _add_errors(
    offsets: Ints,
    state: Ints,
    returns: Floats,
    v: Floats,
    counted: Rows,
    weight: Floats,
    group: Ints,
    sums: Floats,
) -> None:
    for episode in range(len(weight)):
        for row in range(offsets[episode], offsets[episode + 1]):
            error = returns[row] - v[state[row]]
            if counted[row] and not np.isnan(error):
                sums[group[episode], state[row]] += weight[episode] * counted[row] * error


@kernel
def _add_moments(
    offsets: Ints,
    state: Ints,
    returns: Floats,
    v: Floats,
    counted: Rows,
    weight: Floats,
    counts: Floats,
    own: Floats,
    moments: Floats,
) -> None:
    for episode in range(len(weight)):
        for row in range(offsets[episode], offsets[episode + 1]):
            error = returns[row] - v[state[row]]
            if counted[row] and not np.isnan(error):
                own[state[row], 0] += counted[row] * error
                own[state[row], 1] += counted[row]
        for row in range(offsets[episode], offsets[episode + 1]):
            s = state[row]
            if own[s, 1]:
                part, share = own[s, 0] / counts[s], own[s, 1] / counts[s]
                move = part / max(1 - share, 0.1)
                for place, term in enumerate((share**2, part**2, move**2, move**3)):
                    moments[s, place] += weight[episode] * term
                own[s, 0] = own[s, 1] = 0.0


@kernel
def _carry(
    state: Ints,
    next_state: Ints,
    weight: Floats,
    growth: Floats,
    decay: float,
    changes: Floats,
    later: Floats,
    sums: Floats,
) -> None:
    for row in range(len(state) - 1, -1, -1):
        here, share = state[row], weight[row]
        own = 1.0 if next_state[row] == OPEN else 1 - growth[row]
        kept = decay * growth[row] if next_state[row] >= 0 else 0.0
        for column in range(len(later)):
            later[column] = own * changes[here, column] + kept * later[column]
            sums[here, column] += share * later[column]
