"""The actor-critic against theory, and a stochastic policy as it is graded, saved and played."""

from typing import NamedTuple

import numpy as np
import pytest
from pytest import approx
from support import drive, further, random_mdp

import tdkit as td
from tdkit.cli import main
from tdkit.methods import RULES
from tdkit.policies.file import read_policy

STATES, ACTIONS = 5, 3
MATRIX = np.random.default_rng(0).normal(size=(STATES, 2))


def masked_model(seed):
    return random_mdp(seed, STATES, ACTIONS, masked=True)


def steady(beta):
    """Of the default's type, so that it shares the compiled loop."""
    return td.Decay(beta, beta, steps=1, scaled=True)


def softmax(preferences, legal):
    weights = np.exp(preferences - preferences.max(axis=-1, keepdims=True)) * legal
    return weights / weights.sum(axis=-1, keepdims=True)


def exact_q(model, policy, gamma=1.0):
    """By one linear solve, from the model's list of outcomes."""
    pair = np.repeat(np.arange(STATES * ACTIONS), np.diff(model.offsets))
    reward = np.bincount(pair, model.probability * model.reward, STATES * ACTIONS)
    moves = np.zeros((STATES * ACTIONS, STATES))
    np.add.at(moves, (pair, model.next_state), model.probability * ~model.terminated)
    chain = (moves[:, :, None] * policy).reshape(len(moves), -1)
    return np.linalg.solve(np.eye(len(chain)) - gamma * chain, reward).reshape(policy.shape)


def worth(model, policy, gamma=1.0):
    return model.start @ (policy * exact_q(model, policy, gamma)).sum(axis=1)


def chances_of(policy, states=range(STATES)):
    return np.array([policy.probabilities(state) for state in states])


@pytest.mark.parametrize(
    ("seed", "lam", "matrix"),
    [(0, 1, MATRIX), (1, 1, MATRIX), further(2, 0, None), further(3, 0.8, None)],
)
def test_its_mean_update_is_the_policy_gradient(seed, lam, matrix):
    """With features, that needs λ = 1. With a table, the critic's values are true at any λ."""
    model, beta, episodes = masked_model(seed), 1e-9, 200_000
    features, x = (None, np.eye(STATES)) if matrix is None else (td.Features(matrix), matrix)
    method = td.ActorCritic(alpha=0.001, beta=beta, lam=lam)
    result = td.train(model, method, 1, episodes=episodes, features=features)
    nudges = 1e-5 * np.eye(x.shape[1] * ACTIONS).reshape(-1, x.shape[1], ACTIONS)
    up, down = ([worth(model, softmax(x @ n, model.legal)) for n in s * nudges] for s in (1, -1))
    gradient = (np.array(up) - down) / 2e-5
    assert abs(gradient).max() > 0.2
    assert result.memory["actor"].ravel() / (beta * episodes) == approx(gradient, abs=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_with_the_actor_still_its_critic_learns_the_actors_values(seed):
    model = masked_model(seed)
    result = td.train(
        model, td.ActorCritic(alpha=td.PerVisit(5), beta=steady(0)), 0.9, steps=100_000, runs=8
    )
    truth = exact_q(model, softmax(np.zeros(model.legal.shape), model.legal), 0.9)
    assert result.q.mean(axis=0)[model.legal] == approx(truth[model.legal], abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_on_a_table_it_finds_the_optimum_in_any_unit_of_reward(seed):
    model = masked_model(seed)
    result = td.train(model, td.ActorCritic, 0.9, steps=300_000)
    policy = softmax(result.memory["actor"][0], model.legal)
    for _ in range(10):  # policy iteration
        policy = np.eye(ACTIONS)[np.where(model.legal, exact_q(model, policy, 0.9), -99).argmax(1)]
    assert worth(model, chances_of(result.policy()), 0.9) > worth(model, policy, 0.9) - 0.02
    pair = np.repeat(np.arange(STATES * ACTIONS), np.diff(model.offsets))
    outcomes = *divmod(pair, ACTIONS), model.next_state, model.probability, 1024 * model.reward
    scaled = td.MDP.from_outcomes(STATES, ACTIONS, *outcomes, model.terminated, legal=model.legal)
    larger = td.train(scaled, td.ActorCritic, 0.9, steps=300_000)
    assert larger.memory["actor"] == approx(result.memory["actor"], abs=1e-6)


def test_it_is_graded_saved_and_played_as_stochastic(tmp_path, monkeypatch):
    model = masked_model(4)
    result = td.train(model, td.ActorCritic, 0.9, steps=150, runs=3)
    policies = softmax(result.memory["actor"], model.legal)
    truth = [worth(model, policy, 0.9) for policy in policies]
    assert result.report.policy_values == approx(truth)
    assert worth(model, np.eye(ACTIONS)[policies[1].argmax(axis=1)], 0.9) != approx(
        truth[1], abs=0.05
    )
    study = td.sweep(model, td.ActorCritic, 0.9, steps=150, runs=3, measure="value")
    assert study.table["mean"][0] == approx(np.mean(truth))

    state = int(model.legal.sum(axis=1).argmax())
    draws = np.bincount([result.policy(1)(state) for _ in range(1500)], minlength=ACTIONS)
    assert draws / 1500 == approx(policies[1, state], abs=0.04)
    mask = np.arange(ACTIONS) != policies[1, state].argmax()
    assert result.policy(1).probabilities(state, mask) == approx(
        policies[1, state] * mask / (policies[1, state] * mask).sum()
    )
    table = result.values(1)
    assert table.select("^p\\(.*$").to_numpy() == approx(policies[1])
    assert table["value"].to_numpy() == approx((policies[1] * np.nan_to_num(result.q[1])).sum(1))

    result.save(tmp_path / "result.npz")
    monkeypatch.delitem(RULES, "actor-critic")
    loaded = td.load(tmp_path / "result.npz")
    assert td.evaluate(model, loaded.policy(2), 0.9).start_value == approx(truth[2])
    assert loaded.plot().axes[1].get_title().startswith("Values and likeliest actions")


def test_an_exported_table_keeps_its_probabilities(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = masked_model(4)
    result = td.train(model, td.ActorCritic, 0.9, steps=150)
    result.policy().to_csv("policy.csv")
    assert read_policy("policy.csv", result.world) == approx(chances_of(result.policy()))
    table = result.values()
    table.with_columns(action=(table["action"] + 1) % ACTIONS).write_csv("edited.csv")
    with pytest.raises(td.InputError, match="not the likeliest action"):
        read_policy("edited.csv", result.world)
    table.with_columns(**{"p(0)": 0.9}).write_csv("edited.csv")
    with pytest.raises(td.InputError, match="sum of 1"):
        read_policy("edited.csv", result.world)
    assert main(["train", "cliff", "--method", "actor-critic", "--temperature", "1"]) == 2
    assert "leave temperature out" in capsys.readouterr().err


@td.simulator
class Lottery(NamedTuple):
    """Two rounds, in which each legal action pays its number."""

    n_actions: int = 3

    def reset(self, rng):
        return 0

    def legal(self, state, action):
        return (state, action) != (1, 0)

    def step(self, state, action, rng):
        return 1, 1.0 * action, state == 1


@pytest.mark.further
@pytest.mark.parametrize("features", [None, td.Features(lambda state: state, 2)])
def test_on_a_simulator(features):
    result = td.train(Lottery, td.ActorCritic, 1, episodes=12, features=features)
    chances = chances_of(policy := result.policy(), [0, 1])
    truth = (chances @ np.arange(3)).sum()
    assert (chances[1, 0], truth) == (0, approx(2.8, abs=0.4))
    assert result.report.policy_value == approx(truth)
    assert td.evaluate(Lottery, policy, 1).start_value == approx(truth)
    played = td.evaluate(Lottery, policy, 1, episodes=20_000)
    assert played.start_value == approx(truth, abs=0.03)
    assert result.values(states=[0, 1])["p(2)"].to_numpy() == approx(chances[:, 2])


@pytest.mark.further
def test_python_plays_it_on_a_simulator_too(tmp_path):
    policy = td.train(Lottery, td.ActorCritic, 1, episodes=12).policy()
    truth = (chances_of(policy, [0, 1]) @ np.arange(3)).sum()
    policy.to_csv(tmp_path / "policy.csv")
    for each in (
        read_policy(tmp_path / "policy.csv", td.make(Lottery)),
        policy.with_fallback("random"),
    ):
        assert td.evaluate(Lottery, each, 1).start_value == approx(truth)
        assert td.evaluate(Lottery, each, 1, episodes=20_000).start_value == approx(truth, abs=0.03)
    predicted = td.predict(Lottery, td.MonteCarlo, 1, policy=policy, episodes=20_000)
    assert predicted.v[0, 0] == approx(truth, abs=0.03)


@pytest.mark.further
def test_an_agent_and_a_live_world():
    model = masked_model(4)
    agent = td.Agent(td.ActorCritic, STATES, ACTIONS, 0.9)
    drive(agent, td.make(model).to_gymnasium(), 30)
    policy, state = softmax(agent.memory["actor"], model.legal), int(model.legal.sum(1).argmax())
    assert chances_of(agent.policy()) == approx(policy)
    draws = np.bincount([agent.act(state, explore=False) for _ in range(1500)], minlength=ACTIONS)
    assert draws / 1500 == approx(policy[state], abs=0.04)
    live = td.evaluate(td.make(model, live=True), agent.policy(), 0.9, episodes=1500)
    assert live.interval[0] - 0.05 < worth(model, policy, 0.9) < live.interval[1] + 0.05


def test_a_rule_has_one_actor_of_actions():
    with pytest.raises(td.InputError, match="one policy"):
        td.rule(type("Two", (td.ActorCritic,), {"other": td.memory.actor()}))
    with pytest.raises(td.InputError, match="needs action values"):
        td.rule(type("After", (td.AfterstateTD,), {"actor": td.memory.actor()}))
