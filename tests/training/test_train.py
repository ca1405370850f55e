import tracemalloc

import gymnasium as gym
import numpy as np
import polars as pl
import pytest
from pytest import approx
from support import Corridor, random_mdp

import tdkit as td

ENDLESS = td.MDP(np.array([[0.5, 0.5], [0.5, 0.5]]), np.array([1.0, 0.0]))


def test_shapes_and_counts():
    result = td.train("Taxi-v4", td.QLearning(alpha=0.5, epsilon=0.1), episodes=30, runs=4)
    assert result.q.shape == result.visits.shape == (4, 500, 6)
    assert result.returns.shape == result.lengths.shape == (4, 30)
    assert np.array_equal(result.lengths.sum(axis=1), result.steps)
    assert np.array_equal(result.visits.sum(axis=(1, 2)), result.steps)
    assert result.lengths.max() == 200
    taxi = gym.make("Taxi-v4").unwrapped
    illegal = np.array([taxi.action_mask(state) for state in range(500)]) == 0
    assert (np.isneginf(result.q) == illegal).all()
    assert not result.visits[:, illegal].any()
    assert np.isfinite(td.train(td.make("Taxi-v4", masks=False), episodes=3).q).all()


def test_bins_hold_the_mean_of_the_episodes_that_end_in_them():
    by_steps = td.train("cliff", td.QLearning(alpha=0.5, epsilon=0.1), steps=12_345)
    by_episode = td.train("cliff", by_steps.method, episodes=int(by_steps.episodes[0]))
    ends, edges = by_episode.lengths[0].cumsum(), by_steps.curve()["step"].to_numpy()
    bins = np.searchsorted(edges, ends)
    expected = [
        by_episode.returns[0, bins == b].mean() if b in bins else np.nan for b in range(100)
    ]
    np.testing.assert_allclose(by_steps.returns[0], expected)


def test_the_curves_interval_covers_the_truth():
    coin = td.MDP.from_outcomes(1, 1, [0], [0], 0, 1, 2.0, True, reward_std=3)
    curve = td.train(coin, episodes=4000, runs=5).curve()
    assert ((curve["low"] < 2) & (curve["high"] > 2)).mean() == approx(0.95, abs=0.012)


def test_memory_does_not_grow_with_the_budget():
    def peak(steps):
        tracemalloc.start()
        td.train(world, steps=steps)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    world = td.make("Taxi-v4")
    peak(1000)
    assert peak(30_000_000) < 1.2 * peak(30_000)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n_actions", [1, 3, 20])
def test_q_learning_reaches_the_exact_q(seed, n_actions):
    world = random_mdp(seed, n_actions=n_actions, masked=True, time_limit=3)
    method = td.QLearning(alpha=td.PerVisit(5), epsilon=1)
    learned = td.train(world, method, 0.9, steps=3_000_000).q[0]
    np.testing.assert_allclose(learned, td.solve(world, 0.9).q, atol=0.1)


def test_gamma_comes_from_the_caller_then_the_world_then_the_default():
    assert td.train("noisy-grid", steps=1).gamma == 0.95
    assert td.train("noisy-grid", gamma=0, steps=1).gamma == 0
    assert td.train("Taxi-v4", steps=1).gamma == 0.99


def test_an_absorbing_state_ends_episodes():
    chain = td.MDP(np.array([[0, 1.0], [0, 1.0]]), np.array([5.0, 0.0]), start=0)
    result = td.train(chain, episodes=10)
    assert result.returns.tolist() == [[5] * 10]


class Treadmill(Corridor):
    def step(self, action):
        return 0, -1.0, False, False, {}


@pytest.mark.parametrize("world", [ENDLESS, Treadmill()])
def test_endless_episodes_cannot_hang_a_run(world):
    with pytest.raises(td.InputError, match=r"do not end.*time_limit"):
        td.train(world, episodes=100, runs=50_000)
    short = td.train(world, episodes=1)
    assert short.steps.tolist() == [100_000]
    assert "cut off" in short.report.notes[-1]
    assert td.train(td.make(world, time_limit=7), episodes=50).steps.tolist() == [350]


def test_a_continuing_task_learns_under_a_budget_of_steps():
    result = td.train(ENDLESS, gamma=0.5, steps=1_000_000)
    assert result.q[0, :, 0] == approx([1.5, 0.5], abs=0.01)


def test_the_report_gives_exact_values():
    result = td.train("FrozenLake-v1", steps=30_000, runs=6)
    policies = [result.policy(run) for run in range(6)]
    values = [td.evaluate("FrozenLake-v1", policy).start_value for policy in policies]
    limited = [td.evaluate("FrozenLake-v1", p, 1, horizon=100).start_value for p in policies]
    assert result.report.policy_values == approx(values)
    assert result.report.policy_value == approx(np.mean(values))
    assert result.report.return_within_limit == approx(np.mean(limited))


@pytest.mark.parametrize(
    ("world", "method", "options", "reason"),
    [
        ("FrozenLake8x8-v1", None, {"episodes": 2}, "No reward was ever seen"),
        ("cliff", None, {"steps": 50}, "never ends"),
        ("Taxi-v4", None, {"steps": 5000}, "barely visited"),
        ("noisy-grid", td.QLearning(alpha=1, epsilon=1), {"steps": 9999, "runs": 9}, "alpha"),
        ("cliff", td.ExpectedSarsa(alpha=1, epsilon=0.3), {"steps": 10**6}, "on-policy"),
        (td.make("FrozenLake8x8-v1", live=True), None, {"episodes": 2}, "No reward"),
        (td.make("Taxi-v4", live=True), "q-learning", {"steps": 500}, "barely visited"),
        (td.make("Taxi-v4", live=True), None, {"steps": 500}, "barely been tried"),
        (td.make(ENDLESS, time_limit=10), None, {"steps": 100, "gamma": 1}, "unbounded"),
    ],
)
def test_failure_is_explained(world, method, options, reason):
    assert reason in " ".join(td.train(world, method, **options).report.notes)


def test_policies_flag_unseen_states_and_export(tmp_path):
    result = td.train("cliff", episodes=200)
    policy = result.policy()
    assert policy.seen(36)
    assert not policy.seen(40)  # the cliff itself
    policy.to_csv(tmp_path / "policy.csv")
    table = pl.read_csv(tmp_path / "policy.csv")
    assert table.columns == ["state", "action", "value", "visits", "seen"]
    assert table.row(36)[:3] == (36, "up", result.q[0, 36, 0])
    assert table["seen"].sum() == 37
    assert policy(36, mask=[0, 1, 0, 0]) == 1
    assert np.asarray(policy).tolist() == result.q[0].argmax(axis=1).tolist()


def test_named_states_and_actions(tmp_path):
    names = {"state_names": ["=low", "high"], "action_names": ["wait", ("sell", 2)]}
    outcomes = [0, 0, 1, 1], [0, 1, 0, 1], 1, 1, [0, 1, 0, 5], [0, 1, 0, 1]
    result = td.train(td.MDP.from_outcomes(2, 2, *outcomes, **names), steps=10_000)
    result.save(tmp_path / "named.npz")
    policy = td.load(tmp_path / "named.npz").policy()
    assert (policy("=low"), policy("high")) == ("wait", ("sell", 2))
    assert result.values()["state"].to_list() == ["=low", "high"]
    policy.to_csv(tmp_path / "named.csv")
    assert pl.read_csv(tmp_path / "named.csv")["state"].to_list() == ["'=low", "high"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": 1.01}, "gamma must be a number from 0 to 1"),
        ({"gamma": float("nan")}, "gamma"),
        ({"episodes": 0}, "episodes must be a whole number"),
        ({"steps": 2.5}, "steps must be a whole number"),
        ({"episodes": 5, "steps": 5}, "not both"),
        ({"runs": -1}, "runs"),
        ({"seed": -1}, "seed"),
        ({"threads": 0}, "threads"),
        ({"initial": float("inf")}, "initial"),
        ({"initial": [1, 2]}, "initial"),
        ({"runs": 10**9}, "GB of memory"),
        ({"episodes": 10**13}, "steps="),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(td.InputError, match=message):
        td.train("cliff", **options)


def test_a_table_too_big_for_memory_is_refused():
    class Vast(Corridor):
        observation_space = gym.spaces.Discrete(10**6)

    with pytest.raises(td.InputError, match="1,000,000 × 1,000,000 states"):
        td.train(Vast(), runs=10**6)


def test_values_that_overflow_are_not_returned():
    huge = td.MDP(np.array([[1.0]]), np.array([1e308]))
    with pytest.raises(td.InputError, match="infinite"):
        td.train(huge, gamma=0.99, steps=100)
