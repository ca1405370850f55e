"""Linear learning against hand-worked updates, closed forms and the real environments."""

import json
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from support import drive, teach

import tdkit as td
from tdkit.cli import main
from tdkit.engine.defaults import chosen_features
from tdkit.jit.random import stream_keys

LINE = spaces.Box(0, 10, (1,))
NEIGHBOURS = td.Features(lambda x: (int(x[0]), int(x[0]) + 1), 11, active=2)


def test_alpha_is_shared_and_neighbours_learn_too():
    agent = td.Agent(td.TD0(alpha=0.5), LINE, 1, gamma=1, features=NEIGHBOURS, initial=2)
    teach(agent, [([0], 0, 4, [1]), ([1], 0, 1, [2])])
    # The errors are 4 + 2 - 2, and then 1 - 3 now that the shared weight has moved.
    assert agent.weights[:4, 0].tolist() == [2, 1.5, 0.5, 1]


def test_true_online_traces_match_the_dense_equations():
    alpha, gamma, lam, rng = 0.4, 0.9, 0.7, np.random.default_rng(0)
    method = td.TDLambda(alpha=alpha, lam=lam, trace="true-online", cutoff=0)
    agent = td.Agent(method, LINE, 1, gamma=gamma, features=NEIGHBOURS)
    states, rewards = rng.integers(4, size=(41, 1)), rng.normal(size=40)
    teach(agent, list(zip(states, [0] * 40, rewards, states[1:], strict=False)), terminated=False)
    x = np.eye(11)[states[:, 0]] + np.eye(11)[states[:, 0] + 1]
    w, z, old, step = np.zeros(11), np.zeros(11), 0, alpha / 2
    for t, reward in enumerate(rewards):
        value, following = w @ x[t], w @ x[t + 1]
        z = gamma * lam * z + (1 - step * gamma * lam * z @ x[t]) * x[t]
        w = w + step * ((reward + gamma * following - old) * z - (value - old) * x[t])
        old = following
    np.testing.assert_allclose(agent.weights[:, 0], w, atol=1e-12)


def test_bins_reach_the_td_fixed_point():
    world = td.make("random-walk", states=9)
    x, moves = np.eye(3)[np.arange(9) // 3], (np.eye(9, k=1) + np.eye(9, k=-1)) / 2
    weighted = x.T * np.linalg.inv(np.eye(9) - moves)[4]
    expected = np.linalg.solve(weighted @ (x - moves @ x), weighted @ np.eye(9)[8] / 2)
    found = td.predict(world, td.TD0(alpha=0.001), features=td.Bins(3), steps=300_000, runs=16)
    np.testing.assert_allclose(found.weights.mean(axis=0)[:, 0], expected, atol=0.01)


def test_divergence_is_reported_and_never_returned():
    """Baird's counterexample, in which the weight of a state's own feature counts twice."""
    moves = np.zeros((7, 2, 7))
    moves[:, 0, :6], moves[:, 1, 6] = 1 / 6, 1
    rewards = np.zeros((7, 2))
    rewards[0, 0] = 1e-3
    features = td.Features(lambda s: [s, s, 7] if s < 6 else [6, 7, 7], 8)
    initial = np.ones((8, 2))
    initial[6, 1] = 10
    method = td.ExpectedSarsa(alpha=0.03, epsilon=1, target=np.tile([0, 1], (7, 1)))
    with pytest.raises(td.Diverged, match=r"values diverged.*on-policy"):
        td.train(td.MDP(moves, rewards), method, steps=50_000, features=features, initial=initial)


def test_an_agent_reports_divergence():
    """The classic pair of states worth w and 2w, of which only the first is ever updated."""
    features = td.Features(lambda x: [0] * int(x[0]), 1, active=2)
    agent = td.Agent(td.TD0(alpha=0.5), LINE, 1, features=features, initial=1)
    with pytest.raises(td.Diverged):
        [teach(agent, [([1], 0, 0, [2])], terminated=False) for _ in range(100)]
    with pytest.raises(td.Diverged):
        agent.policy()


@pytest.mark.parametrize(
    ("name", "real"), [("mountain-car", "MountainCar-v0"), ("cart-pole", "CartPole-v1")]
)
def test_the_defaults_pass_in_the_real_environment(name, real):
    """Trained on the simulator, which is quicker, but with all that is chosen for the real one."""
    chosen = td.train(real, steps=1)
    result = td.train(name, chosen.method, steps=300_000, features=chosen.features)
    assert result.report.reasons == ()  # a pole that never falls is not going in circles
    worth = td.evaluate(real, result.policy(), gamma=1, episodes=100)
    assert worth.start_value >= gym.spec(real).reward_threshold
    assert td.evaluate(name, result.policy(), 1, episodes=2000).start_value == pytest.approx(
        worth.start_value, abs=5
    )


def test_an_agent_makes_the_updates_of_train():
    result = td.train("MountainCar-v0", episodes=3)
    env = gym.make("MountainCar-v0")
    agent = td.Agent(None, env.observation_space, env.action_space)
    seed = stream_keys(0, "env from step 0", np.array([0]))[0] >> 33
    drive(agent, env, 3, int(seed))
    assert np.array_equal(agent.weights, result.weights[0])
    policy, before = agent.policy(), agent.weights
    drive(agent, env, 1)
    assert np.array_equal(policy.values.weights, before)


@pytest.mark.parametrize(
    ("world", "budget"), [("mountain-car", "steps"), ("MountainCar-v0", "episodes")]
)
def test_resuming_from_a_file_equals_one_call(world, budget, tmp_path):
    half = {budget: 333 if budget == "steps" else 2}
    td.train(world, runs=2, **half).save(tmp_path / "half.npz")
    resumed = td.load(tmp_path / "half.npz").resume(**half)
    whole = td.train(world, runs=2, threads=1, **{budget: 2 * half[budget]})
    assert np.array_equal(resumed.weights, whole.weights)
    assert not np.array_equal(*whole.weights)


def test_an_agent_is_saved_within_an_episode(tmp_path):
    method, steps = td.NStepTD(n=3, alpha=0.5), [([t], 0, t, [t + 1]) for t in range(6)]
    whole, first = (td.Agent(method, LINE, 1, features=NEIGHBOURS) for _ in range(2))
    teach(whole, steps)
    for state, _, reward, following in steps[:2]:
        first.act(state)
        first.observe(reward, following, False)
    first.save(tmp_path / "agent.npz")
    with pytest.raises(td.InputError, match="holds no code"):
        teach(td.load(tmp_path / "agent.npz"), steps[2:])
    second = td.load(tmp_path / "agent.npz", features=NEIGHBOURS)
    teach(second, steps[2:])
    assert np.array_equal(second.weights, whole.weights)


@td.simulator
class Drift(NamedTuple):
    decimals: int
    n_actions: int = 2

    def reset(self, rng):
        return 0.0

    def step(self, state, action, rng):
        return round(rng.normal(), self.decimals), 0.0, False


def test_a_simulator_gets_tiles_only_if_its_states_never_recur():
    assert isinstance(chosen_features(td.make(Drift(12)), None), td.Tiles)
    assert chosen_features(td.make(Drift(2)), None) is None


def by_position(state):
    cell = int(10 * (state[0] + 1.2))
    return [cell, 20 + cell] if state[1] > 0 else [cell]


def test_a_function_gives_the_same_compiled_or_not():
    features, method = td.Features(by_position, 40, active=2), td.Sarsa(alpha=0.1, epsilon=0.1)
    compiled, plain = (
        td.train(td.make("mountain-car", compiled=c), method, steps=500, features=features)
        for c in (True, False)
    )
    np.testing.assert_allclose(compiled.weights, plain.weights, atol=1e-12)
    assert compiled.weights[0, 20:].any()
    with pytest.raises(td.InputError, match="not below size="):
        td.train("mountain-car", method, features=td.Features(by_position, 25, active=2))


def test_a_rule_cannot_use_a_state_of_an_earlier_episode():
    @td.rule
    class Replay:
        seen: list = td.memory.tape(state=td.memory.STATE)

        def learn(self, q, step):
            self.seen.append().state = step.state
            q.move(self.seen.at(0).state, 0, step.reward)

    agent = td.Agent(Replay(alpha=1), LINE, 1, features=NEIGHBOURS)
    teach(agent, [([0], 0, 1, [5]), ([5], 0, 4, [6])])
    assert agent.weights[:2, 0].tolist() == [2, 2]
    with pytest.raises(td.InputError, match="only the states of this episode"):
        teach(agent, [([3], 0, 1, [4])])


def test_a_sweep_tries_each_set_of_features():
    choices = {"coarse": td.Tiles(16, 2, low=(-1.2, -0.07), high=(0.6, 0.07)), "usual": None}
    study = td.sweep("mountain-car", features=choices, episodes=30, runs=4, rerun=False)
    for name, mean in study.table.select("features", "mean").rows():
        alone = td.train("mountain-car", features=choices[name], episodes=30, runs=4)
        assert mean == pytest.approx(alone.returns.mean())


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    train = ["train", "mountain-car", "--steps", "2000", "--features", "Tiles(16, 4, limit=99)"]
    assert main([*train, "--out", "car.npz", "--plot", "car.png", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["features"]["tiles"] == [4, 4]
    assert main(["evaluate", "MountainCar-v0", "car.npz", "--episodes", "2"]) == 0
    assert main(["train", "--resume", "car.npz", "--steps", "10", "--out", "car.csv"]) == 0
    assert "16 tilings of 4 × 4 tiles, hashed to 99" in capsys.readouterr().out
    assert len((tmp_path / "car.csv").read_text().splitlines()) == 4097
    assert main([*train[:-1], "Tiles(exit())"]) == 2
