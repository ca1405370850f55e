"""Small random models, and their values in exact arithmetic by methods that share no code."""

import itertools
import math
from fractions import Fraction

import numpy as np

from tdkit.mdp import MDP


def model(outcomes, **options):
    """From rows of (state, action, next state, probability, reward, terminated)."""
    state, action, next_state, *rest = zip(*outcomes, strict=True)
    sizes = max(state + next_state) + 1, max(action) + 1
    return MDP.from_outcomes(*sizes, state, action, next_state, *rest, **options)


def random_model(seed, rewards=(-2, -1, 0, 0, 0, 0, 1), ending=0.15):
    """Full of ties, cycles and illegal actions. Episodes start in a last state that just ends."""
    rng = np.random.default_rng(seed)
    n_states, outcomes = int(rng.integers(1, 5)), []
    splits = [[1], [1], [0.5, 0.5], [0.25, 0.75], [0.125, 0.375, 0.5]]
    for state in range(n_states):
        for action in rng.permutation(3)[: rng.integers(1, 4)]:
            reward = rng.choice(rewards)
            for chance in splits[rng.integers(len(splits))]:
                ends = rng.random() < ending
                paid = rng.integers(-3, 4) if ends else reward
                outcomes.append((state, action, rng.integers(n_states), chance, paid, ends))
    return model([*outcomes, (n_states, 0, n_states, 1, 0, True)], start=n_states)


def grid(side, slip=0.2, step=-1.0, prize=0.0, seed=None):
    """A slippery grid with its goal in a corner. A seed shuffles the numbering of the states."""
    cells = np.arange(side * side)
    name = cells if seed is None else np.random.default_rng(seed).permutation(cells)
    cell, action, turn = np.indices((side * side, 4, 3)).reshape(3, -1)
    move = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])[(action + turn - 1) % 4]
    row, column = (np.stack(np.divmod(cell, side), axis=1) + move).clip(0, side - 1).T
    lands, chance = row * side + column, np.where(turn == 1, 1 - slip, slip / 2)
    columns = name[cell], action, name[lands], chance, step + prize * (lands == cells[-1])
    return MDP.from_outcomes(len(cells), 4, *columns, terminal=[name[-1]], start=name[0])


def scattered(n_states, ending=0.0, seed=0):
    """Three actions with four outcomes each, which lead anywhere."""
    rng = np.random.default_rng(seed)
    state, action, _ = np.indices((n_states, 3, 4)).reshape(3, -1)
    chance, size = rng.dirichlet(np.ones(4), n_states * 3).ravel(), len(state)
    rest = rng.integers(n_states, size=size), chance, rng.normal(size=size)
    return MDP.from_outcomes(n_states, 3, state, action, *rest, rng.random(size) < ending)


def swept(mdp, gamma, sweeps, policy=None):
    """Textbook value iteration in extended precision, or evaluation of (S, A) probabilities."""
    v, first = np.zeros(mdp.n_states, np.longdouble), mdp.offsets[:-1][mdp.legal.ravel()]
    q = np.full(mdp.legal.shape, -np.inf if policy is None else 0, np.longdouble)
    for _ in range(sweeps):
        worth = mdp.probability * (mdp.reward + gamma * v[mdp.next_state] * ~mdp.terminated)
        q[mdp.legal] = np.add.reduceat(worth, first)
        v = q.max(axis=1) if policy is None else (q * policy).sum(axis=1)
    return v.astype(float)


def all_policies(mdp):
    return list(itertools.product(*map(np.flatnonzero, mdp.legal)))


def optimum(mdp, gamma):
    """The best value of each state over all policies, where undefined counts as the worst."""
    values = [exact_values(mdp, policy, gamma) for policy in all_policies(mdp)]
    return [max(x if x == x else -math.inf for x in state) for state in zip(*values, strict=True)]


def exact_values(mdp, actions, gamma):
    moves, rewards = _chain(mdp, actions, Fraction(gamma))
    states = range(mdp.n_states)
    reach = [{s} | {t for t in states if moves[s][t]} for s in states]
    for via, s in itertools.product(states, states):
        if via in reach[s]:
            reach[s] |= reach[via]
    trapped = [s for s in states if all(s in reach[t] and sum(moves[t]) == 1 for t in reach[s])]
    limit = {s: _limit(moves, rewards, sorted(reach[s])) for s in trapped}
    passing = [s for s in states if s not in trapped]
    system = [[(s == t) - moves[s][t] for t in passing] + [rewards[s]] for s in passing]
    finite = dict(zip(passing, _solve(system), strict=True))
    return [finite.get(s, 0) + sum(limit.get(t, 0) for t in reach[s]) for s in states]


def distance(values, exact):
    """The largest difference, without rounding. Infinite and undefined values must match."""
    largest = 0
    for value, truth in zip(values, exact, strict=True):
        if math.isfinite(value) and math.isfinite(truth):
            largest = max(largest, abs(Fraction(value) - Fraction(truth)))
        elif str(float(value)) != str(float(truth)):
            return math.inf
    return largest


def _chain(mdp, actions, gamma):
    moves = [[Fraction(0)] * mdp.n_states for _ in actions]
    rewards = [Fraction(0)] * mdp.n_states
    for state, action in enumerate(actions):
        pair = state * mdp.n_actions + action
        for k in range(mdp.offsets[pair], mdp.offsets[pair + 1]):
            rewards[state] += Fraction(mdp.probability[k]) * Fraction(mdp.reward[k])
            if not mdp.terminated[k]:
                discount = gamma ** (1 if mdp.duration is None else int(mdp.duration[k]))
                moves[state][mdp.next_state[k]] += discount * Fraction(mdp.probability[k])
    return moves, rewards


def _limit(moves, rewards, states):
    """The total reward of circling among `states`, from their stationary distribution."""
    if not any(rewards[s] for s in states):
        return 0
    balance = [[(s == t) - moves[s][t] for s in states] + [0] for t in states[1:]]
    shares = _solve([*balance, [Fraction(1)] * (len(states) + 1)])
    gain = sum(share * rewards[s] for share, s in zip(shares, states, strict=True))
    return math.copysign(math.inf, gain) if gain else math.nan


def _solve(system):
    for i in range(len(system)):
        system[i:] = sorted(system[i:], key=lambda row: row[i] == 0)
        pivot = [x / system[i][i] for x in system[i]]
        system = [[x - row[i] * p for x, p in zip(row, pivot, strict=True)] for row in system]
        system[i] = pivot
    return [row[-1] for row in system]


def random_timed_model(seed, times=(1,), ending=0.0):
    """Often periodic, and often with several recurrent classes. It may start in two states."""
    rng = np.random.default_rng(seed)
    n_states, outcomes, durations = int(rng.integers(1, 6)), [], []
    splits = [[1], [1], [1], [0.5, 0.5], [0.25, 0.75], [0.125, 0.375, 0.5]]
    for state in range(n_states):
        lowest = state * (rng.random() < 0.4)
        for action in rng.permutation(3)[: rng.integers(1, 4 - (n_states > 3))]:
            for chance in splits[rng.integers(len(splits))]:
                durations.append(rng.choice(times))
                paid = rng.integers(-2, 3) if durations[-1] else rng.choice([-1, -1, 0, 0, 0, 1])
                there = rng.integers(lowest, n_states)
                outcomes.append((state, action, there, chance, paid, rng.random() < ending))
    start = np.bincount(rng.integers(n_states, size=2), minlength=n_states) / 2
    return model(outcomes, start=start, duration=None if times == (1,) else durations)


def exact_long_run(mdp, policy):
    """Each state's gain and bias under (S, A) chances, restarting after termination.

    A class in which no time passes has the gain inf if it pays and otherwise NaN, and no bias.
    """
    states = range(mdp.n_states)
    moves = np.full((mdp.n_states,) * 2, Fraction(0))
    paid, time = moves[0].copy(), moves[0].copy()
    for (state, action), share in np.ndenumerate(policy):
        pair = state * mdp.n_actions + action
        for k in range(*mdp.offsets[pair : pair + 2]) if share else ():
            chance = Fraction(share) * Fraction(mdp.probability[k])
            paid[state] += chance * Fraction(mdp.reward[k])
            time[state] += chance * (1 if mdp.duration is None else Fraction(mdp.duration[k]))
            lands = mdp.start if mdp.terminated[k] else np.eye(mdp.n_states)[mdp.next_state[k]]
            moves[state] += [chance * Fraction(x) for x in lands]
    reach = np.linalg.matrix_power((moves > 0) + np.eye(mdp.n_states), mdp.n_states) > 0
    recurrent = [(reach[s] <= reach[:, s]).all() for s in states]
    flow, shares = np.eye(mdp.n_states, dtype=int) - moves, {}
    for s in itertools.compress(states, recurrent):
        own = np.flatnonzero(reach[s])
        balance = [[*flow[own, t], 0] for t in own[1:]]
        shares[s] = np.full(mdp.n_states, Fraction(0))
        shares[s][own] = _solve([*balance, [Fraction(1)] * (len(own) + 1)])

    def onward(known, own):
        """What is `known` in some states, and elsewhere is `own` plus the mean of the next."""
        unit = np.eye(mdp.n_states, dtype=int) * Fraction(1)
        rows = [[*unit[s], known[s]] if s in known else [*flow[s], own[s]] for s in states]
        return np.array(_solve(rows))

    def rate(amount):
        return onward({s: x @ amount / (x @ time or 1) for s, x in shares.items()}, 0 * time)

    gain = rate(paid)
    if timeless := [s for s, share in shares.items() if share @ time == 0]:
        for s in timeless:
            gain[reach[:, s]] = math.nan
        for s in timeless:
            gain[s] = math.inf if shares[s] @ paid > 0 else math.nan
        return gain, None
    relative = onward(
        {first: 0 for s in shares if (first := reach[s].argmax()) == s}, paid - gain * time
    )
    return gain, relative - rate(relative * time)


def as_chances(mdp, actions, epsilon=0):
    counts = mdp.legal.sum(axis=1, keepdims=True).astype(object)
    chosen = np.eye(mdp.n_actions, dtype=int)[list(actions)]
    return mdp.legal * Fraction(epsilon) / counts + (1 - Fraction(epsilon)) * chosen


def best_gains(mdp, epsilon=0):
    """Over all policies under which time passes; -inf if there is none."""
    gains = [exact_long_run(mdp, as_chances(mdp, p, epsilon))[0] for p in all_policies(mdp)]
    return [max(x if x == x else -math.inf for x in state) for state in zip(*gains, strict=True)]


def rebuilt(mdp, **changes):
    """With some of its outcomes' columns replaced."""
    pair = np.repeat(np.arange(mdp.legal.size), np.diff(mdp.offsets))
    kept = {
        x: getattr(mdp, x) for x in ("next_state", "probability", "reward", "terminated", "start")
    }
    sizes = mdp.n_states, mdp.n_actions
    return MDP.from_outcomes(*sizes, *np.divmod(pair, mdp.n_actions), **kept | changes)
