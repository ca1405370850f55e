"""How often each action is taken, and how schedules move."""

import numpy as np
import pytest
from pytest import approx
from support import teach

import tdkit as td


def bandit(rewards, legal=None):
    n = len(rewards)
    legal = None if legal is None else [legal]
    return td.MDP.from_outcomes(1, n, [0] * n, range(n), 0, 1, rewards, True, legal=legal)


def shares(rewards, legal=None, **settings):
    """The values start out right, so they never change."""
    method = td.QLearning(alpha=0.5, **settings)
    result = td.train(bandit(rewards, legal), method, steps=400_000, initial=[rewards])
    return result.visits[0, 0] / 400_000


def test_epsilon_greedy_splits_ties_and_skips_illegal_actions():
    found = shares([1, 3, 9, 3, 0], [1, 1, 0, 1, 1], epsilon=0.2)
    assert found == approx([0.05, 0.45, 0, 0.45, 0.05], abs=0.004)
    assert found[2] == 0


def test_any_number_of_actions():
    rewards = np.zeros(300)
    rewards[[0, 77, 299]] = 1
    assert shares(rewards, epsilon=0.3) == approx(0.001 + rewards * 0.7 / 3, abs=0.003)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_softmax(offset):
    found = shares(offset + np.log([1, 4, 99, 9]), [1, 1, 0, 1], temperature=2)
    assert found == approx([1 / 6, 2 / 6, 0, 3 / 6], abs=0.004)


def test_optimistic_values_try_everything_without_epsilon():
    method = td.QLearning(alpha=1, epsilon=0)
    result = td.train(bandit([1, 2, 3, 0]), method, steps=100, initial=10)
    assert result.visits[0, 0].tolist() == [1, 1, 97, 1]


@pytest.mark.parametrize(
    ("schedule", "sizes"),
    [
        (0.5, [0.5] * 5),
        (td.PerVisit(), [1, 1 / 2, 1 / 3, 1 / 4, 1 / 5]),
        (td.PerVisit(2, start=0.5, end=0.22), [1 / 2, 1 / 3, 1 / 4, 0.22, 0.22]),
        (td.PerVisit(power=0.8), np.arange(1, 6) ** -0.8),
        (td.Decay(0.8, 0.2, episodes=3), [0.8, 0.6, 0.4, 0.2, 0.2]),
        (td.Decay(0.8, 0.2, steps=3), [0.6, 0.4, 0.2, 0.2, 0.2]),
    ],
)
def test_step_size_schedules(schedule, sizes):
    agent = td.Agent(td.QLearning(alpha=schedule), 1, 1)
    for size in sizes:
        old = agent.q[0, 0]
        teach(agent, [(0, 0, old + 1, 0)])
        assert agent.q[0, 0] - old == approx(size)


@pytest.mark.parametrize(
    ("schedule", "epsilons"),
    [(td.Decay(1, 0.2, steps=2), [1, 0.6, 0.2, 0.2]), (td.PerVisit(), [1, 1 / 2, 1 / 3, 1 / 4])],
)
def test_exploration_schedules(schedule, epsilons):
    method = td.QLearning(alpha=0.5, epsilon=schedule)
    result = td.train(bandit([0, 1]), method, episodes=4, runs=40_000, initial=[[0, 1]])
    assert 2 * (1 - result.returns.mean(axis=0)) == approx(epsilons, abs=0.02)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: td.QLearning(alpha=1.5), "alpha must be a number from 0 to 1"),
        (lambda: td.QLearning(alpha=0), "learns nothing"),
        (lambda: td.QLearning(alpha=float("nan")), "alpha"),
        (lambda: td.Sarsa(epsilon=-0.1), "epsilon"),
        (lambda: td.Sarsa(epsilon="0.1"), "epsilon"),
        (lambda: td.Sarsa(epsilon=td.Decay(2, 0, steps=5)), "epsilon"),
        (lambda: td.Sarsa(epsilon=0.1, temperature=1), "not both"),
        (lambda: td.Decay(1, 0), "steps= or episodes="),
        (lambda: td.PerVisit(0), "scale"),
        (lambda: td.MonteCarlo(first_visit="no"), "True or False"),
        (lambda: td.ExpectedSarsa(target=[[0.5, 0.2]]), "sum to 1"),
        (lambda: td.train("cliff", td.ExpectedSarsa(target=[[1.0]])), "shape"),
        (lambda: td.train("cliff", "sarsaa"), "did you mean 'sarsa'"),
        (lambda: td.train("cliff", 0.5), "not a method"),
    ],
)
def test_bad_settings(build, message):
    with pytest.raises(td.InputError, match=message):
        build()
