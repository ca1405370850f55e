import numpy as np
import pytest
from pytest import approx
from support import random_mdp

import tdkit as td

TIMES_TO_GO = [30, 35, 15, 10, 3]


@pytest.mark.parametrize(
    ("rule", "changes"), [(td.MonteCarlo, [13, 3, 8, 3, 0]), (td.TD0, [10, -5, 5, 3, 0])]
)
def test_driving_home(rule, changes):
    result = td.predict("driving-home", rule(alpha=1), initial=TIMES_TO_GO, episodes=1)
    assert (result.v[0] - TIMES_TO_GO).tolist() == changes
    steps = result.td_errors()
    assert steps["change"].to_list() == changes
    assert steps["td_error"].to_list() == [10, -5, 5, 3, 0]
    assert steps.row(-1)[:4] == (5, "home street", 3, None)


def test_the_random_walks_first_episode():
    result = td.predict("random-walk", td.TD0(alpha=0.1), initial=0.5, episodes=1, runs=20)
    assert result.exact == approx(np.arange(1, 6) / 6)
    left = result.returns[:, 0] == 0
    assert 0 < left.sum() < 20
    assert (result.v[left] == [0.45, 0.5, 0.5, 0.5, 0.5]).all()


@pytest.mark.parametrize(
    ("rule", "alpha", "error"),
    [
        (td.TD0, 0.05, 0.0355),
        (td.TD0, 0.1, 0.0551),
        (td.TD0, 0.15, 0.0701),
        (td.MonteCarlo, 0.01, 0.097),
        (td.MonteCarlo, 0.04, 0.107),
    ],
)
def test_the_random_walks_error_at_episode_100(rule, alpha, error):
    result = td.predict("random-walk", rule(alpha=alpha), initial=0.5, episodes=100, runs=10_000)
    assert result.rms_error[:, -1].mean() == approx(error, rel=0.03)


def test_n_step_td_on_the_19_state_walk():
    walk = td.make("random-walk", states=19, left_reward=-1)

    def least_error(n):
        methods = (td.NStepTD(n=n, alpha=alpha) for alpha in np.arange(1, 11) / 10)
        return min(td.predict(walk, m, episodes=10, runs=300).rms_error.mean() for m in methods)

    errors = {n: least_error(n) for n in (1, 2, 4, 8, 16)}
    assert min(errors, key=errors.get) == 4
    assert (errors[1], errors[4]) == approx((0.35, 0.27), abs=0.015)


def test_the_dyna_maze():
    def lengths(planning, runs):
        method = td.DynaQ(planning=planning, alpha=0.1, epsilon=0.1)
        return td.train("maze", method, episodes=50, runs=runs).lengths

    first = lengths(0, 5000)[:, 0]
    assert first.mean() == approx(868.7, abs=4 * first.std() / np.sqrt(len(first)))
    near_optimal = [np.argmax(lengths(n, 100).mean(axis=0) < 30) + 1 for n in (0, 5, 50)]
    assert near_optimal == approx([25, 5, 3], rel=0.25)


@pytest.mark.parametrize("initial", [0, 1e9])
def test_the_error_curve_is_the_distance_from_the_truth(initial):
    """Even after a fall of many orders of magnitude, and with states that are never reached."""
    best = td.solve("cliff").policy
    result = td.predict("cliff", td.TD0(alpha=0.5), policy=best, initial=initial, episodes=5)
    assert (~np.isnan(result.exact)).sum() == 13
    for _ in range(20):
        result = result.resume(episodes=5)
        direct = np.sqrt(np.nanmean((result.v[0] - result.exact) ** 2))
        assert result.rms_error[0, -1] == approx(direct, rel=1e-6, abs=1e-14)


def test_monte_carlo_averages_by_default():
    coin = td.MDP.from_outcomes(1, 1, [0], [0], 0, 1, 2.0, True, reward_std=3)
    result = td.predict(coin, td.MonteCarlo, episodes=50, runs=3)
    assert result.v[:, 0] == approx(result.returns.mean(axis=1))


def test_td_errors_replay_the_very_run():
    result = td.predict("random-walk", td.MonteCarlo(alpha=0.1), initial=0.5, episodes=9, runs=4)
    steps = result.td_errors(episode=7, run=2)
    assert len(steps) == result.lengths[2, 6]
    assert steps["state"][1:].to_list() == steps["next_state"][:-1].to_list()
    # While values stand still, the TD errors sum to the Monte Carlo error.
    assert steps["td_error"].sum() == approx(result.returns[2, 6] - steps["value"][0])


@pytest.mark.parametrize("live", [None, True])
def test_saving_and_resuming(live, tmp_path):
    world = td.make(random_mdp(0, masked=True), live=live)
    options = {"method": td.TDLambda, "policy": "random", "runs": 2, "initial": 1}
    td.predict(world, episodes=40, **options).save(tmp_path / "half.npz")
    resumed = td.load(tmp_path / "half.npz", world, policy="random").resume(episodes=60)
    whole = td.predict(world, episodes=100, **options)
    assert np.array_equal(resumed.v, whole.v)
    assert resumed.td_errors(3, 1).equals(whole.td_errors(3, 1))
    if not live:
        assert np.array_equal(resumed.rms_error, whole.rms_error)


def test_a_live_world_agrees_with_its_model():
    model = random_mdp(2, masked=True)
    result = td.predict(td.make(model, live=True), td.MonteCarlo, policy="random", steps=40_000)
    assert result.v[0] == approx(td.evaluate(model, "random").v, abs=0.15)
    with pytest.raises(td.InputError, match="no exact values"):
        result.curve()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: td.predict("cliff"), "give the policy"),
        (lambda: td.predict("cliff", policy=lambda state: 3), "never ends"),
        (lambda: td.predict("max-bias", policy=[5, 5]), "illegal"),
        (lambda: td.predict("random-walk", td.TD0(epsilon=0.1)), "exploration"),
        (lambda: td.train("cliff", td.TD0()), "use predict"),
        (lambda: td.predict("random-walk", episodes=3).td_errors(4), "episode"),
        (lambda: td.TDLambda(trace="dutch"), "true-online"),
        (lambda: td.TDLambda(lam=1.1), "lam"),
        (lambda: td.NStepTD(n=0), "n must be"),
        (lambda: td.QLambda(trace="true-online"), "no true-online form"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(td.InputError, match=message):
        call()
