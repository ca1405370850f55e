"""Features with real values, against tables, hand-worked updates and NumPy."""

import itertools
import pickle
from typing import NamedTuple

import numpy as np
import pytest
from gymnasium import spaces
from pytest import approx
from support import further, random_mdp, teach

import tdkit as td
from tdkit.features.base import Domain

PROCESS = random_mdp(0, 30, 1)
MATRIX = np.random.default_rng(0).normal(size=(30, 11))
LINE = spaces.Box(0, 10, (1,))


def powers(x):
    return x[0] ** np.arange(11.0) / 10.0 ** np.arange(11)


@pytest.mark.parametrize("alpha", [further(0.1), None])
def test_an_identity_matrix_predicts_as_the_table_does(alpha):
    table, identity = (
        td.predict(PROCESS, td.TD0(alpha=alpha), episodes=200, initial=2, features=features)
        for features in (False, td.Features(np.eye(30)))
    )
    assert np.array_equal(identity.v, table.v)
    assert np.array_equal(identity.visits, table.visits)
    assert identity.rms_error == approx(table.rms_error)


@pytest.mark.parametrize(
    "rule",
    [*map(further, [td.SarsaLambda, td.DoubleQLearning, td.MonteCarlo, td.QLambda, td.TreeBackup])],
)
def test_an_identity_matrix_controls_as_the_table_does(rule):
    world, method = random_mdp(1, masked=True), rule(alpha=0.1, epsilon=0.2)
    table, identity = (
        td.train(world, method, steps=2000, features=features)
        for features in (False, td.Features(np.eye(5)))
    )
    assert identity.q == approx(table.q)
    assert identity.report.policy_value == table.report.policy_value


@pytest.mark.parametrize("n_actions", [1, further(3)])
def test_alpha_applies_as_given(n_actions):
    rng, features = np.random.default_rng(0), td.Features(powers, 11, real=True)
    states, rewards = 10 * rng.random((41, 1)), rng.normal(size=40)
    actions, w = rng.integers(n_actions, size=40), rng.normal(size=(11, n_actions))
    method = td.QLearning(alpha=0.05, epsilon=0.1)
    agent = td.Agent(method, LINE, n_actions, gamma=0.9, features=features, initial=w)
    steps = list(zip(states, actions, rewards, states[1:], strict=False))
    teach(agent, steps, terminated=False)
    for state, action, reward, later in steps:
        error = reward + 0.9 * (powers(later) @ w).max() - powers(state) @ w[:, action]
        w[:, action] += 0.05 * error * powers(state)
    assert agent.weights == approx(w)
    assert agent.policy().action_values([3.0]) == approx(powers([3.0]) @ w)


def test_a_function_of_numbered_states_equals_its_matrix(tmp_path):
    def predict(features, steps):
        return td.predict(PROCESS, td.TD0(alpha=0.01), steps=steps, features=features)

    whole, function = predict(td.Features(MATRIX), 500), td.Features(MATRIX.__getitem__)
    assert whole.v[0] == approx(MATRIX @ whole.weights[0, :, 0])
    assert np.array_equal(predict(td.Features(lambda s: MATRIX[s], 11), 500).weights, whole.weights)
    for features, code in (td.Features(MATRIX), None), (function, function):
        predict(pickle.loads(pickle.dumps(features)), 200).save(tmp_path / "part.npz")
        resumed = td.load(tmp_path / "part.npz", features=code).resume(steps=300)
        assert np.array_equal(resumed.weights, whole.weights)


def test_the_default_alpha_is_the_same_at_any_scale_and_finds_faint_differences(tmp_path):
    def predict(matrix):
        return td.predict(PROCESS, steps=100_000, runs=2, initial=1, features=td.Features(matrix))

    x = np.c_[np.ones(30), MATRIX[:, :3]]
    plain, scaled = predict(x), predict(x * [1e-9, 1, 1e3, 1e9])
    assert scaled.v == approx(plain.v)
    offset = predict(x + np.array([0, 500, 500, 500]))
    for found in plain, offset:
        assert found.v.mean(axis=0) == approx(plain.fixed_point.v, abs=0.1)
    assert np.ptp(plain.fixed_point.v) > 0.5
    scaled.save(tmp_path / "scaled.npz")
    assert td.load(tmp_path / "scaled.npz").resume(steps=1).v == approx(scaled.v, abs=0.1)


@pytest.mark.further
def test_an_agent_finds_the_scale_as_it_goes(tmp_path):
    """The last feature is a bump of which it only ever sees the far tail."""

    def own(x):
        return [1e-6, 1e6 * x[0], np.exp(-((x[0] - 10) ** 2))]

    features = td.Features(own, 3, real=True)
    agent = td.Agent(td.TD0(), LINE, 1, features=features)
    for x in np.random.default_rng(0).random(1500):
        teach(agent, [([x], 0, 3 + 2 * x, [0])])
    assert agent.weights[:2, 0] == approx([3e6, 2e-6], rel=0.02)
    agent.save(tmp_path / "agent.npz")
    policy = td.load(tmp_path / "agent.npz", features=features).policy()
    assert policy.action_values([0.5]) == approx([4], rel=0.01)
    assert policy.action_values([10]) == approx([5], rel=0.02)  # as at the edge of what it has seen


@pytest.mark.parametrize(("order", "coupling"), [(1, None), (4, None), (3, 1), (2, 2)])
def test_the_fourier_basis_is_the_textbooks(order, coupling):
    domain = Domain(np.array([-1, 0, 5]), np.array([1, 4, 6]), np.zeros(3, bool), list, list)
    features = td.Fourier(order, coupling=coupling).fitted(domain)
    c = np.array(list(itertools.product(range(order + 1), repeat=3)))
    c = c[np.count_nonzero(c, axis=1) <= (coupling or 3)]
    assert np.array_equal(features.coefficients, c)
    assert features.active_in([0.5, 1, 7]) == approx(np.cos(np.pi * c @ [0.75, 0.25, 1]))


@pytest.mark.further
def test_fourier_features_drive_the_mountain_car(tmp_path):
    result = td.train("mountain-car", features=td.Fourier(5))
    assert result.settings["trace"] == "true-online"
    result.save(tmp_path / "car.npz")
    policy = td.load(tmp_path / "car.npz").policy()
    assert td.evaluate("MountainCar-v0", policy, gamma=1, episodes=10).start_value > -150


@td.simulator
class Slide(NamedTuple):
    """The value of a state is its number."""

    n_actions: int = 1

    def reset(self, rng):
        return 1 + rng.integers(5)

    def step(self, state, action, rng):
        return state - 1, 1.0, state == 1


def line(state):
    return 1.0, 1000.0 * state


def unsound(state):
    return 1.0, np.nan if state == 2 else 1.0


@pytest.mark.parametrize(
    ("features", "compiled"),
    [
        (td.Features(line), True),
        further(td.Features(line), False),
        further(td.Features([line(state) for state in range(6)]), True),
    ],
)
def test_on_a_simulator(features, compiled):
    world = td.make(Slide(), compiled=compiled)
    found = td.predict(world, gamma=1, steps=5000, features=features)
    assert found.values(states=[1, 3, 5])["value"].to_list() == approx([1, 3, 5], abs=0.01)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: td.Features(np.where(MATRIX > 2, np.nan, 0)), r"Feature \d+ of state \d+ is NaN"),
        (lambda: td.Features([[1, np.inf]]), "Feature 1 of state 0 is infinite"),
        (lambda: td.Features(np.ones(30)), "a row for each state"),
        (lambda: td.Features([[1, 2], [3]]), "differ in length"),
        (lambda: td.Features("tiles"), "matrix of real numbers"),
        (lambda: td.Features(MATRIX, 11), "a matrix alone"),
        (lambda: td.Features(MATRIX[:29]), "29 rows, and the world has 30 states"),
        (lambda: td.Features(MATRIX.T), "transpose"),
        (lambda: MATRIX, r"Features\(matrix\)"),
        (lambda: td.Features(unsound), "Feature 1 of state 2 is NaN"),
        (lambda: td.Features(lambda s: np.ones(2 + s)), "return 2 real numbers in every state"),
        (lambda: td.Features(lambda s: None), "real numbers"),
        (lambda: td.Features(lambda s: [1, s]), "give size= if those list the active features"),
        (lambda: td.Fourier(0), "order"),
    ],
)
def test_bad_features(make, message):
    with pytest.raises(td.InputError, match=message):
        td.predict(PROCESS, steps=1, features=make())


def test_what_real_values_cannot_do():
    def refused(message, *given, **options):
        with pytest.raises(td.InputError, match=message):
            td.train(*given, steps=1, **options)

    refused("numbered states", "mountain-car", features=td.Features(MATRIX))
    refused("coupling=", "cart-pole", features=td.Fourier(20))
    refused("first_visit", PROCESS, td.MonteCarlo(first_visit=True), features=td.Features(MATRIX))
    refused("array of weights", Slide(), features=td.Features(line), initial=1)
    refused("give alpha too", Slide(), features=td.Features(line), initial=[1, 1])
    refused("is NaN", Slide(), features=td.Features(unsound))
    agent = td.Agent(td.TD0(), LINE, 1, features=td.Features(lambda x: x, 1, real=True))
    with pytest.raises(td.InputError, match="is infinite"):
        agent.act([np.inf])
