import numpy as np
import pytest
from mdp.truth import (
    all_policies,
    distance,
    exact_values,
    grid,
    model,
    random_model,
    scattered,
    swept,
)

from tdkit.errors import InputError
from tdkit.mdp import MDP, end_probabilities, evaluate, evaluation, start_values
from tdkit.mdp.evaluation import series


def only_action(mdp, gamma=1):
    return evaluate(mdp, np.zeros(mdp.n_states, int), gamma)


def ring(rewards):
    n = len(rewards)
    return model([(s, 0, (s + 1) % n, 1, reward, False) for s, reward in enumerate(rewards)])


@pytest.mark.parametrize("gamma", [0, 0.9, 1])
def test_deterministic_policies_match_exact_arithmetic(gamma):
    for seed in range(100):
        mdp = random_model(seed, rewards=(-1, 0, 1))
        for actions in all_policies(mdp)[:8]:
            v = evaluate(mdp, actions, gamma).v
            assert distance(v, exact_values(mdp, actions, gamma)) < 1e-12


@pytest.mark.parametrize("horizon", [None, 1, 40])
def test_stochastic_policies_match_plain_iteration(horizon):
    for seed in range(20):
        mdp = random_model(seed)
        policy = np.random.default_rng(seed).random(mdp.legal.shape) * mdp.legal
        policy /= policy.sum(axis=1, keepdims=True)
        worth = evaluate(mdp, policy, 0.8, horizon=horizon)
        assert worth.v == pytest.approx(swept(mdp, 0.8, horizon or 200, policy))
        assert (np.where(mdp.legal, worth.q, 0) * policy).sum(axis=1) == pytest.approx(worth.v)


@pytest.mark.parametrize("mdp", [grid(25), scattered(1500), scattered(1500, ending=0.1)])
def test_large_components_match_plain_iteration(mdp):
    policy = mdp.legal / mdp.n_actions
    assert evaluate(mdp, policy, 0.9).v == pytest.approx(swept(mdp, 0.9, 400, policy), abs=1e-11)


@pytest.mark.parametrize("n", [6, 5000])
def test_the_time_for_a_random_walk_to_end(n):
    steps = [(s, 0, s + d, 0.5, 1, False) for s in range(1, n) for d in (-1, 1)]
    states = np.arange(n + 1)
    assert only_action(model(steps, terminal=[0, n])).v == pytest.approx(states * (n - states))


@pytest.mark.parametrize("n", [50, 300])
def test_a_walk_against_the_drift_keeps_its_accuracy(n):
    up = [(s, 0, s + 1, 0.25, -1, False) for s in range(n)]
    down = [(s, 0, max(s - 1, 0), 0.75, -1, False) for s in range(n)]
    worth = only_action(model(up + down, terminal=[n], start=0))
    assert worth.start_value == pytest.approx(-sum(2 * (3 ** (s + 1) - 1) for s in range(n)))
    assert worth.end_probability == 1


@pytest.mark.parametrize("laps", [1, 200])
@pytest.mark.parametrize(
    ("rewards", "value"),
    [([0, 0], 0), ([0, -1], -np.inf), ([3, -2], np.inf), ([2, -3], -np.inf), ([1, -1], np.nan)],
)
def test_circling_for_ever(rewards, value, laps):
    worth = only_action(ring(rewards * laps))
    np.testing.assert_array_equal([*worth.v, worth.start_value], value)
    assert worth.end_probability == 0


def test_a_large_component_that_leaks_into_a_trap():
    lap = [(s, 0, (s + 1) % 200, 0.5 if s == 0 else 1, 1, False) for s in range(200)]
    mdp = model([*lap, (0, 0, 200, 0.5, 0, False), (200, 0, 200, 1, -1, False)])
    assert (only_action(mdp).v == -np.inf).all()


def test_the_chance_of_ending():
    fork = [(0, 0, 0, 0.5, 0, False), (0, 0, 1, 0.375, 0, False), (0, 0, 0, 0.125, 0, True)]
    mdp = model([*fork, (1, 0, 1, 1, 0, False)], start=0)
    assert only_action(mdp, gamma=0).end_probability == pytest.approx(0.25)
    assert evaluate(mdp, [[0, 0]] * 2, 0.5, timed=True).end_probability == 0.125 + 0.0625


@pytest.mark.parametrize("mdp", [grid(4, slip=0), grid(4), grid(13), scattered(9, ending=0.05)])
@pytest.mark.parametrize(("gamma", "horizon"), [(0.9, None), (1, None), (1, 20)])
def test_a_batch_agrees_with_each_policy_alone(mdp, gamma, horizon):
    rng = np.random.default_rng(0)
    policies = rng.choice(3, size=(20, mdp.n_states), p=[0.2, 0.4, 0.4]).astype(np.int8)
    alone = [evaluate(mdp, actions, gamma, horizon=horizon) for actions in policies]
    which = rng.integers(20, size=50_000 // mdp.n_states)
    assert start_values(mdp, policies[which], gamma, horizon=horizon) == pytest.approx(
        [alone[i].start_value for i in which]
    )
    assert end_probabilities(mdp, policies[which]) == pytest.approx(
        [alone[i].end_probability for i in which]
    )


@pytest.mark.parametrize(
    ("policy", "settings", "message"),
    [
        ([0, 1], {}, "action 1 in state 1, which is illegal"),
        ([[1, 0], [0.5, 0.5]], {}, "action 1 in state 1, which is illegal"),
        ([0, 2], {}, "from 0 to 1"),
        ([0, -1], {}, "from 0 to 1"),
        ([0.5, 0], {}, "whole numbers"),
        ([0, 0, 0], {}, "shape"),
        (["left", "right"], {}, "real numbers"),
        ([[0.5, 0.4], [1, 0]], {}, "state 0 are not a distribution"),
        ([[1.5, -0.5], [1, 0]], {}, "state 0 are not a distribution"),
        ([[1, 0], [np.nan, 0]], {}, "state 1 are not a distribution"),
        ([0, 0], {"timed": True}, "for each step"),
        ([[0, 0]], {"timed": True, "horizon": 2}, "every step"),
        ([0, 0], {"horizon": -1}, "horizon"),
    ],
)
def test_bad_policies(policy, settings, message):
    mdp = MDP(np.full((4, 2), 0.5), [[0, 0], [0, -np.inf]])
    with pytest.raises(InputError, match=message):
        evaluate(mdp, policy, 0.9, **settings)


def test_bad_batches():
    with pytest.raises(InputError, match="for each run"):
        start_values(grid(2), [0, 0, 0, 0], 0.9)
    with pytest.raises(InputError, match="from 0 to 3"):
        end_probabilities(grid(2), [[0, 0, 0, 4]])


@pytest.mark.parametrize(
    ("reach", "ending", "is_summed"), [(400, 0, True), (400, 0.3, True), (1, 0, False)]
)
def test_summing_a_large_chain_agrees_with_its_equations(monkeypatch, reach, ending, is_summed):
    rng, n, gamma = np.random.default_rng(0), 400, 0.99
    state = np.repeat(np.arange(n), 6)
    following = (state + rng.integers(-reach, reach + 1, len(state))) % n
    reward, ends = rng.normal(1, size=len(state)), rng.random(len(state)) < ending
    mdp = MDP.from_outcomes(n, 1, state, 0, following, 1 / 6, reward, ends, start=0)
    moves, gain = np.zeros((n, n)), np.bincount(state, reward) / 6
    np.add.at(moves, (state, following), ~ends / 6)
    limited = np.zeros(n)
    for _ in range(300):
        limited = gain + moves @ limited

    found, discounted = [], series.discounted
    monkeypatch.setattr(evaluation, "_LARGE", n)
    monkeypatch.setattr(series, "discounted", lambda c: found.append(discounted(c)) or found[-1])
    actions, exact = np.zeros((1, n), int), np.linalg.solve(np.eye(n) - gamma * moves, gain)
    assert start_values(mdp, actions, gamma) == pytest.approx(exact[0], abs=1e-8 * exact.max())
    assert (found[0] is not None) == is_summed
    within = start_values(mdp, actions, 1, horizon=300)
    assert within == pytest.approx(limited[0], abs=1e-8 * limited.max())
