"""Methods that must agree, fed the same recorded transitions with a constant step size."""

import itertools

import numpy as np
import pytest
from pytest import approx
from support import teach

import tdkit as td

STATES, ALPHA, GAMMA = 5, 0.3, 0.9
ENDINGS = pytest.mark.parametrize("terminated", [True, False], ids=["terminated", "truncated"])


def episodes(n_actions, seed=0, count=12):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        states = rng.integers(STATES, size=rng.integers(2, 14)).tolist()
        yield [
            (state, int(rng.integers(n_actions)), rng.normal(), next_state)
            for state, next_state in itertools.pairwise(states)
        ]


def initial(n_actions):
    return np.random.default_rng(1).normal(size=(STATES, n_actions))


def learned(rule, n_actions, terminated, **settings):
    method = rule(alpha=ALPHA, **settings)
    agent = td.Agent(method, STATES, n_actions, GAMMA, initial=initial(n_actions))
    for episode in episodes(n_actions):
        teach(agent, episode, terminated)
    assert not np.array_equal(agent.q, initial(n_actions))
    return agent.q


E = {"epsilon": 0.2}
PAIRS = [
    (1, (td.NStepTD, {"n": 1}), (td.TD0, {})),
    (1, (td.TDLambda, {"lam": 0}), (td.TD0, {})),
    (1, (td.TDLambda, {"lam": 0, "trace": "replacing"}), (td.TD0, {})),
    (1, (td.TDLambda, {"lam": 0, "trace": "true-online"}), (td.TD0, {})),
    (3, (td.NStepSarsa, {"n": 1, **E}), (td.Sarsa, E)),
    (3, (td.SarsaLambda, {"lam": 0, **E}), (td.Sarsa, E)),
    (3, (td.QLambda, {"lam": 0, **E}), (td.QLearning, E)),
    (3, (td.TreeBackup, {"n": 1, **E}), (td.QLearning, E)),
    (3, (td.TreeBackup, {"n": 1, "target": 0.2, **E}), (td.ExpectedSarsa, E)),
    (3, (td.ExpectedSarsa, {"target": "greedy", **E}), (td.QLearning, E)),
    (3, (td.DynaQ, {"planning": 0, **E}), (td.QLearning, E)),
]


@ENDINGS
@pytest.mark.parametrize(("n_actions", "one", "other"), PAIRS)
def test_special_cases_are_the_one_step_rules(n_actions, one, other, terminated):
    ours, theirs = (learned(rule, n_actions, terminated, **given) for rule, given in (one, other))
    assert ours == approx(theirs, abs=1e-13)


@pytest.mark.parametrize(("rule", "n_actions"), [(td.NStepTD, 1), (td.NStepSarsa, 3)])
def test_n_beyond_the_episode_is_every_visit_monte_carlo(rule, n_actions):
    assert np.array_equal(
        learned(rule, n_actions, True, n=99), learned(td.MonteCarlo, n_actions, True)
    )


def n_step_return(episode, start, end, last_value):
    rewards = [step[2] for step in episode[start:end]]
    return np.polyval([last_value, *rewards[::-1]], GAMMA)


@ENDINGS
@pytest.mark.parametrize("n", [2, 5, 99])
def test_n_step_td_follows_its_definition(n, terminated):
    v = initial(1)[:, 0]
    for episode in episodes(1):
        for t, (state, *_) in enumerate(episode):
            end = min(t + n, len(episode))
            last = 0 if terminated and end == len(episode) else v[episode[end - 1][3]]
            v[state] += ALPHA * (n_step_return(episode, t, end, last) - v[state])
    assert learned(td.NStepTD, 1, terminated, n=n)[:, 0] == approx(v, abs=1e-12)


@ENDINGS
def test_true_online_td_is_the_online_lambda_return(terminated):
    lam, v = 0.7, initial(1)[:, 0]
    for episode in episodes(1):
        opening, bootstraps = v.copy(), []
        for horizon in range(1, len(episode) + 1):
            ended = terminated and horizon == len(episode)
            bootstraps.append(0 if ended else v[episode[horizon - 1][3]])
            v = opening.copy()
            for t in range(horizon):
                ends = range(t + 1, horizon + 1)
                returns = [n_step_return(episode, t, end, bootstraps[end - 1]) for end in ends]
                weights = lam ** np.arange(len(returns)) * (1 - lam)
                weights[-1] /= 1 - lam
                v[episode[t][0]] += ALPHA * (weights @ returns - v[episode[t][0]])
    ours = learned(td.TDLambda, 1, terminated, lam=lam, trace="true-online", cutoff=0)
    assert ours[:, 0] == approx(v, abs=1e-12)


@ENDINGS
@pytest.mark.parametrize("trace", ["accumulating", "replacing"])
@pytest.mark.parametrize(
    ("rule", "n_actions"), [(td.TDLambda, 1), (td.SarsaLambda, 2), (td.QLambda, 2)]
)
def test_live_traces_equal_a_full_table_of_traces(rule, n_actions, trace, terminated):
    q = initial(n_actions)
    for episode in episodes(n_actions):
        z = np.zeros_like(q)
        for t, (state, action, reward, next_state) in enumerate(episode, 1):
            if rule is td.QLambda and q[state, action] < q[state].max():
                z[:] = 0
            following = 0 if terminated and t == len(episode) else q[next_state].max()
            z[state, action] = 1 + z[state, action] * (trace == "accumulating")
            q += ALPHA * (reward + GAMMA * following - q[state, action]) * z
            z *= GAMMA * 0.8
    ours = learned(rule, n_actions, terminated, lam=0.8, trace=trace, cutoff=0, epsilon=0)
    assert ours == approx(q, abs=1e-12)


@ENDINGS
@pytest.mark.parametrize("rule", [td.TreeBackup, td.NStepSarsa])
def test_n_step_control_follows_its_definition(rule, terminated):
    q, n = initial(3), 3
    chances = np.random.default_rng(2).dirichlet([1, 1, 1], STATES)

    def backed_up(steps, ended):
        (_, _, reward, state), *rest = steps
        if rule is td.NStepSarsa:
            onward = backed_up(rest, ended) if rest else q[state].max() * (not ended)
            return reward + GAMMA * onward
        branches = q[state] * (bool(rest) or not ended)
        if rest:
            branches[rest[0][1]] = backed_up(rest, ended)
        return reward + GAMMA * chances[state] @ branches

    # Without exploration Sarsa's next action is greedy, as of just before the step's update.
    for episode in episodes(3):
        choice = None
        for t, (state, action, *_) in enumerate(episode):
            last = t + n >= len(episode)
            target = backed_up(episode[t : t + n], terminated and last)
            if rule is td.NStepSarsa and last and not terminated:
                final = episode[-1][3]
                choice = q[final].argmax() if choice is None else choice
                target = n_step_return(episode, t, len(episode), q[final, choice])
            q[state, action] += ALPHA * (target - q[state, action])
    settings = {"target": chances} if rule is td.TreeBackup else {}
    assert learned(rule, 3, terminated, n=n, epsilon=0, **settings) == approx(q, abs=1e-12)


def test_faded_traces_are_dropped_so_a_step_costs_the_same_on_any_table():
    def live_traces(n_states):
        ring = np.arange(n_states)
        world = td.MDP.from_outcomes(n_states, 1, ring, 0, (ring + 1) % n_states, 1, 1.0)
        result = td.train(world, td.SarsaLambda(lam=0.625), 0.8, steps=50_000)
        return result.training.checkpoint.arrays["rule.traces.used"]["size"][0]

    # 0.5 ** 20 is below the cutoff, and faded traces are dropped every seventh step.
    assert live_traces(1000) == live_traces(100_000) == 19 + 50_000 % 7


def test_dyna_q_plans_on_the_frequencies_of_outcomes():
    agent = td.Agent(td.DynaQ(alpha=2e-4, planning=50_000), 3, 1, 1, initial=[0, 8, 0])
    teach(agent, [(0, 0, 1, 1)], terminated=False)
    teach(agent, [(0, 0, 3, 1)], terminated=False)
    teach(agent, [(0, 0, 0, 1)])
    teach(agent, [(0, 0, 4, 2)], terminated=False)
    assert agent.q[0, 0] == approx((9 + 11 + 0 + 4) / 4, abs=0.15)
