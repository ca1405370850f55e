"""Prediction for one policy from the steps of another."""

from typing import NamedTuple

import numpy as np
import pytest
from pytest import approx
from support import further, process_of, random_mdp

import tdkit as td
from tdkit.cli import main
from tdkit.training.predict import prediction_setup

GAMMA = 0.9
MODEL = random_mdp(3)
TARGET, BEHAVIOUR = np.random.default_rng(0).dirichlet([2, 2, 2], (2, 5))
BEHAVIOUR = (BEHAVIOUR + 1 / 3) / 2
POLICIES = {"policy": TARGET, "behaviour": BEHAVIOUR}
SLOWING = td.PerVisit(200, start=0.05)
SAMPLED = [
    td.TD0(alpha=SLOWING),
    td.NStepTD(alpha=SLOWING, n=3),
    td.TDLambda(alpha=SLOWING, lam=0.6),
    td.TDLambda(alpha=SLOWING, lam=0.6, trace="true-online"),
    td.MonteCarlo(),
    td.MonteCarlo(weighted=False),
    td.TDC(alpha=SLOWING, lam=0.6),
    td.EmphaticTD(alpha=td.PerVisit(1000, start=0.005), lam=0.6),
    td.Retrace(alpha=SLOWING),
]


def methods(*usual):
    cases = [further(method, unless=number in usual) for number, method in enumerate(SAMPLED)]
    return pytest.mark.parametrize("method", cases, ids=repr)


def true_values(model, policy):
    moves, rewards = process_of(model, policy)
    return np.linalg.solve(np.eye(len(moves)) - GAMMA * moves, rewards)


@methods(0, 1, 4)
def test_each_method_learns_the_policy_and_not_the_behaviour(method):
    result = td.predict(MODEL, method, GAMMA, **POLICIES, steps=1_000_000, runs=4)
    truth = true_values(MODEL, TARGET)
    assert np.abs(truth - true_values(MODEL, BEHAVIOUR)).max() > 0.3
    assert result.exact == approx(truth)
    assert result.v.mean(axis=0) == approx(truth, abs=0.04)


@methods(4)
def test_with_the_policy_as_behaviour_nothing_changes(method):
    on, off = (
        td.predict(MODEL, method, GAMMA, policy=TARGET, behaviour=behaviour, steps=2000)
        for behaviour in (None, TARGET)
    )
    assert np.array_equal(on.v, off.v)
    assert np.array_equal(on.rms_error, off.rms_error, equal_nan=True)


@pytest.mark.further
def test_monte_carlo_is_the_textbooks_two_averages():
    """Two choices, and a return that tells which were made."""
    tree = td.MDP.from_outcomes(
        2, 2, [0, 0, 1, 1], [0, 1, 0, 1], 1, 1, [0, 2, 0, 1], [0, 0, 1, 1], start=0
    )
    target, behaviour = np.array([[0.1, 0.9], [0.7, 0.3]]), np.array([[0.6, 0.4], [0.2, 0.8]])
    for weighted in True, False:
        method = td.MonteCarlo(weighted=weighted)
        result = td.predict(tree, method, 1, policy=target, behaviour=behaviour, episodes=30)
        returns = result.returns[0].astype(int)
        ratios = (target / behaviour)[0, returns // 2] * (target / behaviour)[1, returns % 2]
        assert result.v[0, 0] == approx(ratios @ returns / (ratios.sum() if weighted else 30))


@td.simulator
class Stairs(NamedTuple):
    """Steps of 1 or 2 cost their squares. From stair 3, only a short one is legal."""

    actions: tuple = (1, 2)

    def reset(self, rng):
        return 0

    def legal(self, state, action):
        return state + action <= 4

    def step(self, state, action, rng):
        return state + action, -action * action, state + action == 4


def mostly_short(state):
    return [1, 0] if state == 3 else [0.7, 0.3]


def test_a_function_can_give_probabilities():
    worth = td.evaluate(MODEL, lambda state: TARGET[state], GAMMA)
    assert worth.v == approx(true_values(MODEL, TARGET))
    for row, message in ([0.5, 0.2, 0.2], "sum to 0.9"), ([0.5, 0.5], "not a valid action"):
        with pytest.raises(td.InputError, match=message):
            td.evaluate(MODEL, lambda state, row=row: row)


def test_a_simulator(tmp_path):
    policies = {"policy": lambda state: 1 if state == 3 else 2, "behaviour": mostly_short}
    half = td.predict(Stairs(), td.TD0(alpha=0.1), 1, **policies, episodes=500)
    assert half.exact == approx([-8, -5, -4, -1])  # the policy alone never reaches 1 or 3
    half.save(path := tmp_path / "half.npz")
    resumed = td.load(path, Stairs(), **policies).resume(episodes=500)
    whole = td.predict(Stairs(), td.TD0(alpha=0.1), 1, **policies, episodes=1000)
    assert np.array_equal(resumed.v, whole.v)
    assert whole.v[0] == approx(whole.exact)
    assert np.array_equal(td.load(path).v, half.v)
    with pytest.raises(td.InputError, match="with its policy and behaviour"):
        td.load(path, Stairs(), policy=policies["policy"])
    with pytest.raises(td.InputError, match="action 2 in state 3, where it is illegal"):
        td.predict(Stairs(), td.TD0(alpha=0.1), 1, **policies | {"behaviour": lambda _: [0.5, 0.5]})
    with pytest.raises(td.InputError, match="action 2 in state 0, and the behaviour never"):
        td.predict(Stairs(), td.TD0(alpha=0.1), 1, **policies | {"behaviour": lambda state: [1, 0]})


def test_a_live_environment(tmp_path):
    world, method = td.make(MODEL, live=True), td.TD0(alpha=SLOWING)
    half = td.predict(
        world, method, GAMMA, policy=TARGET, behaviour=BEHAVIOUR.__getitem__, episodes=2000
    )
    half.save(path := tmp_path / "half.npz")
    resumed = td.load(path, world, policy=TARGET, behaviour=BEHAVIOUR.__getitem__).resume(
        episodes=100
    )
    assert np.array_equal(resumed.v, half.resume(episodes=100).v)
    assert resumed.v[0] == approx(true_values(MODEL, TARGET), abs=0.2)
    with pytest.raises(td.InputError, match="trained with a behaviour"):
        td.load(path, world, policy=TARGET)
    with pytest.raises(td.InputError, match="the behaviour never"):
        td.predict(world, method, GAMMA, policy=TARGET, behaviour=[0] * 5)


def test_a_live_environment_can_be_played_outside_a_run():
    """As it is to find the ranges of tiles."""
    given = td.make("CartPole-v1"), td.TD0(), None, 0, 0, None, lambda state: 1, "random"
    assert np.isfinite(prediction_setup(*given).features.high).all()


@methods(1, 4)
def test_a_file_holds_a_models_ratios(method, tmp_path):
    td.predict(MODEL, method, GAMMA, **POLICIES, steps=501).save(tmp_path / "half.npz")
    whole = td.predict(MODEL, method, GAMMA, **POLICIES, steps=1000)
    assert np.array_equal(td.load(tmp_path / "half.npz").resume(steps=499).v, whole.v)


@pytest.mark.further
def test_the_average_reward_is_the_policys():
    result = td.predict(MODEL, td.TD0(alpha=SLOWING), "average", **POLICIES, steps=1_000_000)
    assert result.reward_rate[0] == approx(
        td.evaluate(MODEL, TARGET, "average").start_value, abs=0.02
    )
    assert result.v[0] == approx(result.exact, abs=0.05)


@pytest.mark.further
def test_a_sweep_scores_the_same_runs_and_tells_behaviours_apart(tmp_path):
    options = {"gamma": GAMMA, "policy": TARGET, "episodes": 20, "runs": 3}
    for behaviour in BEHAVIOUR, "random":
        study = td.sweep(
            MODEL, alpha=SLOWING, behaviour=behaviour, out=tmp_path, threads=1, **options
        )
        result = td.predict(MODEL, SAMPLED[0], behaviour=behaviour, **options)
        assert study.table["mean"][0] == approx(result.rms_error.mean())


def test_the_default_alpha_survives_large_ratios():
    """An action that the policy always takes is tried once in 200 steps."""
    options = {"policy": [0] * 5, "behaviour": [[0.005, 0.5, 0.495]] * 5, "steps": 3_000_000}
    result = td.predict(MODEL, td.TD0, GAMMA, **options)
    assert result.v[0] == approx(true_values(MODEL, np.eye(3)[[0] * 5]), abs=0.3)
    with pytest.raises(td.Diverged, match="lower alpha, or bring the behaviour closer"):
        td.predict(MODEL, td.TD0(alpha=td.TD0.prediction_alpha), GAMMA, **options)


def test_the_command(tmp_path, capsys):
    td.predict(MODEL, SAMPLED[0], GAMMA, **POLICIES, steps=1).save(path := tmp_path / "p.npz")
    assert main(["predict", "--resume", str(path), "--steps", "10"]) == 0
    assert "a behaviour took the actions" in capsys.readouterr().out
    for command in "predict", "sweep":
        assert main([command, "cliff", "--policy", "random", "--behaviour", "optimal"]) != 0
        assert "the behaviour never" in " ".join(capsys.readouterr().err.split())


def test_the_behaviour_need_not_cover_states_that_it_never_reaches():
    fork = td.MDP.from_outcomes(2, 2, [0, 0, 1, 1], [0, 1, 0, 1], 0, 1, [1, 2, 3, 4], True, start=0)
    given = td.make(fork), td.TD0(), None, 0, 0, None, [1, 1], [[0.5, 0.5], [1, 0]]
    assert prediction_setup(*given).truth == approx([2, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"behaviour": [0] * 5}, "takes action 1 in state 0, and the behaviour never does"),
        ({"behaviour": TARGET * 2}, "The behaviour will not do"),
        ({"policy": None}, "give the policy too"),
        ({"method": td.Sarsa}, "would learn the values of the behaviour"),
        ({"method": td.TreeBackup}, "would learn the values of the behaviour"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(td.InputError, match=message):
        td.predict(MODEL, **POLICIES | options)
