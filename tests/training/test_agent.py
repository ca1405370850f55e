import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from support import drive, teach

import tdkit as td


def test_calls_out_of_order_are_refused():
    agent = td.Agent(td.Sarsa(), 3, 2)
    with pytest.raises(td.InputError, match="act before"):
        agent.observe(0, 1, False, False)
    agent.act(0)
    with pytest.raises(td.InputError, match="twice"):
        agent.act(0)
    agent.observe(0, 1, False, False)
    with pytest.raises(td.InputError, match="act before"):
        agent.observe(0, 1, False, False)
    with pytest.raises(td.InputError, match="reset"):
        agent.act(2)
    agent.reset()
    assert agent.act(2) in (0, 1)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"reward": float("nan")}, "finite"),
        ({"reward": "1"}, "finite"),
        ({"next_observation": 3}, "not a valid observation"),
        ({"next_observation": -1}, "not a valid observation"),
        ({"next_observation": 0.5}, "not a valid observation"),
        ({"mask": [0, 0]}, "allows no action"),
        ({"mask": [1]}, "each of 2 actions"),
        ({"action": 2}, "not a valid action"),
    ],
)
def test_a_bad_step_is_refused_and_can_be_repeated(bad, message):
    agent = td.Agent(td.QLearning(alpha=1), 3, 2)
    step = {"reward": 1, "next_observation": 1, "terminated": False, "action": 0}
    agent.act(0)
    with pytest.raises(td.InputError, match=message):
        agent.observe(**step | bad)
    agent.observe(**step)
    assert agent.q.tolist() == [[1, 0], [0, 0], [0, 0]]


def test_a_final_observation_and_its_mask_are_not_looked_at():
    agent = td.Agent(td.QLearning(alpha=1), 3, 2)
    agent.act(0)
    agent.observe(np.float32(2), None, np.True_, False, mask=[0, 0], action=1)
    assert agent.q[0, 1] == 2


def test_acting_greedily_disturbs_nothing():
    env = gym.make("CliffWalking-v1")
    curious, plain = (td.Agent(td.Sarsa(alpha=0.5, epsilon=0.2), 48, 4) for _ in range(2))
    for _ in range(5):
        assert drive(curious, env, 2) == drive(plain, env, 2)
        greedy = [curious.act(state, explore=False) for state in range(48)]
        assert greedy == curious.q.argmax(axis=1).tolist()


def test_it_can_learn_from_a_greedy_action():
    agent = td.Agent(td.QLearning(alpha=1, epsilon=1), 2, 3, initial=[[0, 2, 1], [0, 0, 0]])
    assert agent.act(0, [1, 0, 1], explore=False) == 2
    agent.observe(7, 1, True, False)
    assert agent.q[0, 2] == 7


@pytest.mark.parametrize("rule", [td.QLearning, td.Sarsa, td.DoubleQLearning])
def test_masks_may_change_between_visits(rule):
    rng, agent = np.random.default_rng(0), td.Agent(rule(epsilon=0), 1, 5, gamma=0.5)
    for _ in range(300):
        mask = rng.permutation([1, 1, 0, 0, 0])
        action = agent.act(0, mask)
        assert mask[action]
        if rule is not td.Sarsa:  # which chose before its last update
            assert agent.q[0, action] == agent.q[0, mask == 1].max()
        agent.observe(rng.normal(), 0, False, False, rng.permutation([1, 1, 0, 0, 0]))
    assert agent.policy()(0, [1] * 5) == agent.q[0].argmax()


def test_reset_closes_a_monte_carlo_episode():
    agent = td.Agent(td.MonteCarlo(alpha=1), 3, 1, gamma=1, initial=[0, 10, 0])
    agent.act(0)
    agent.observe(1, 1, False, False)
    agent.reset()
    teach(agent, [(2, 0, 5, 2)])
    assert agent.q[:, 0].tolist() == [11, 10, 5]


@pytest.mark.parametrize("rule", [td.Sarsa, td.MonteCarlo, td.DoubleQLearning])
def test_it_saves_and_loads_at_any_moment(rule, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "agent.npz"
    steady, restless, state = td.Agent(rule(), 4, 3), td.Agent(rule(), 4, 3), 0
    for _ in range(25):
        assert steady.act(state) == restless.act(state)
        restless.save(path)
        restless = td.load(path)
        step = rng.normal(), (state := int(rng.integers(4))), rng.random() < 0.2, False
        steady.observe(*step)
        restless.observe(*step)
        restless.save(path)
        restless = td.Agent.load(path)
    assert np.array_equal(steady.q, restless.q)


@pytest.mark.parametrize("rule", [td.QLearning, td.DoubleQLearning, td.MonteCarlo])
def test_it_carries_on_from_a_result(rule):
    env = gym.make("CliffWalking-v1", max_episode_steps=50)
    result = td.train(env, rule(), episodes=30, runs=2)
    agent = td.Agent.from_result(result, run=1)
    drive(agent, env, 20)
    assert np.array_equal(agent.q, result.resume(episodes=20).q[1])


def test_it_keeps_a_results_masks():
    result = td.train("Taxi-v4", episodes=5)
    assert np.array_equal(td.Agent.from_result(result).q, result.q[0])


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_learns_on_its_own(clone):
    original = td.Agent(td.NStepSarsa(alpha=1), 2, 1, gamma=1)
    original.act(0)
    twin = clone(original)
    twin.observe(5, 1, True, False)
    original.observe(7, 1, True, False)
    assert (original.q[0, 0], twin.q[0, 0]) == (7, 5)
    assert clone(td.train("cliff", episodes=2)).resume(episodes=1).episodes[0] == 3
