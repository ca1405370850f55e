"""Each rule against an update worked by hand."""

import math

import numpy as np
import pytest
from pytest import approx
from support import teach

import tdkit as td

TABLE = np.array([[1.0, 2.0, 3.0], [4.0, 8.0, 6.0]])


def after_one_step(method, terminated=False, truncated=False, mask=None):
    """Action 0 in state 0 pays 1 and leads to state 1. Returns the new value, and the agent."""
    agent = td.Agent(method, 2, 3, gamma=0.5, initial=TABLE)
    agent.act(0)
    agent.observe(1, 1, terminated, truncated, mask, action=0)
    return agent.q[0, 0], agent


def moved(next_value):
    return approx(1 + 0.25 * (1 + 0.5 * next_value - 1))


def test_q_learning():
    value, agent = after_one_step(td.QLearning(alpha=0.25, epsilon=1))
    assert value == moved(8)
    assert np.array_equal(agent.q.ravel()[1:], TABLE.ravel()[1:])


def test_sarsa_uses_the_action_that_it_then_takes():
    taken = set()
    for seed in range(12):
        agent = td.Agent(td.Sarsa(alpha=0.25, epsilon=1), 2, 3, 0.5, initial=TABLE, seed=seed)
        agent.act(0)
        agent.observe(1, 1, False, False, action=0)
        taken.add(action := agent.act(1))
        assert agent.q[0, 0] == moved(TABLE[1, action])
    assert taken == {0, 1, 2}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"epsilon": 0.3}, 0.1 * 4 + 0.8 * 8 + 0.1 * 6),
        ({"epsilon": 0.3, "target": "greedy"}, 8),
        ({"epsilon": 0.3, "target": 0.6}, 0.2 * 4 + 0.6 * 8 + 0.2 * 6),
        ({"epsilon": 0.3, "target": [[1, 0, 0], [0.5, 0, 0.5]]}, 5),
        ({"temperature": 2}, np.average([4, 8, 6], weights=[math.e**2, math.e**4, math.e**3])),
    ],
)
def test_expected_sarsa(settings, expected):
    assert after_one_step(td.ExpectedSarsa(alpha=0.25, **settings))[0] == moved(expected)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (td.QLearning(alpha=0.25), 6),
        (td.Sarsa(alpha=0.25, epsilon=0), 6),
        (td.ExpectedSarsa(alpha=0.25, epsilon=0.5), 0.25 * 4 + 0.75 * 6),
        (td.ExpectedSarsa(alpha=0.25, target=[[1, 0, 0], [0.1, 0.6, 0.3]]), 0.25 * 4 + 0.75 * 6),
    ],
)
def test_targets_obey_the_mask(method, expected):
    assert after_one_step(method, mask=[1, 0, 1])[0] == moved(expected)


@pytest.mark.parametrize("rule", [td.QLearning, td.Sarsa, td.ExpectedSarsa, td.MonteCarlo])
def test_a_time_limit_bootstraps_and_termination_does_not(rule):
    method = rule(alpha=0.25, epsilon=0)
    assert after_one_step(method, truncated=True)[0] == moved(8)
    assert after_one_step(method, terminated=True)[0] == moved(0)
    assert after_one_step(method, terminated=True, truncated=True)[0] == moved(0)


def test_double_q_learning_chooses_with_one_estimate_and_values_with_the_other():
    # One twin learns Q(1, 1) = 8, while the other still has 0. If the first then learns state 0,
    # it picks action 1 and is told 0. If the second does, it picks action 0 and is told 1.
    # Q-learning would be told 8.
    outcomes = set()
    for seed in range(12):
        method = td.DoubleQLearning(alpha=1)
        agent = td.Agent(method, 2, 2, gamma=1, initial=[[0, 0], [1, 0]], seed=seed)
        teach(agent, [(1, 1, 8, 0)])
        assert agent.q[1].tolist() == [1, 4]
        teach(agent, [(0, 0, 10, 1)], terminated=False)
        outcomes.add(agent.q[0, 0])
    assert outcomes == {10 / 2, 11 / 2}


@pytest.mark.parametrize(("first_visit", "expected"), [(True, 3), (False, (3 + 4) / 2)])
def test_monte_carlo(first_visit, expected):
    method = td.MonteCarlo(alpha=td.PerVisit(), first_visit=first_visit)
    agent = td.Agent(method, 2, 1, gamma=0.5)
    teach(agent, [(0, 0, 1, 1), (1, 0, 2, 0), (0, 0, 4, 1)])  # returns 3, 4 and 4
    assert agent.q[:, 0].tolist() == [expected, 4]


def test_monte_carlo_keeps_an_episode_of_any_length():
    agent = td.Agent(td.MonteCarlo(alpha=1, first_visit=True), 1, 1, gamma=1)
    teach(agent, [(0, 0, 1, 0)] * 3000)
    assert agent.q[0, 0] == 3000
