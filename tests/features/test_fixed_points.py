"""The truth of linear prediction, against the textbook's equations in dense NumPy."""

import json

import numpy as np
import pytest
from pytest import approx
from support import random_mdp

import tdkit as td
from tdkit.cli import main
from tdkit.mdp.approximation import Backup, Experience, Projection, experience
from tdkit.results.approximation import Approximation
from tdkit.training.predict import prediction_setup

N = 12
PROCESS = random_mdp(0, 30, 1)
MATRIX = np.random.default_rng(0).normal(size=(30, 11))


class Problem:
    """A random model, two policies and features, of which the last is the sum of the first two."""

    def __init__(self, seed, ending, time_limit=None):
        rng = np.random.default_rng(seed)
        moves, rewards = rng.dirichlet(np.full(N, 0.3), (N, 2)), rng.normal(size=(N, 2))
        self.policy, self.behaviour = rng.dirichlet([4, 4], (2, N))
        self.start, x = rng.dirichlet(np.ones(N)), rng.normal(size=(N, 4))
        self.x, goes_on = np.c_[x, x[:, 0] + x[:, 1]], 1 - ending * rng.random((N, 2, 1))
        state, action, later = np.indices(moves.shape).reshape(3, -1)
        self.model = td.MDP.from_outcomes(
            *(N, 2, *np.tile([state, action, later], 2)),
            np.r_[(moves * goes_on).ravel(), (moves * (1 - goes_on)).ravel()],
            np.tile(rewards[state, action], 2),
            np.repeat([False, True], len(state)),
            start=self.start,
            time_limit=time_limit,
        )
        self.p, self.taken = (
            np.einsum("sa,sat->st", each, moves * goes_on) for each in (self.policy, self.behaviour)
        )
        self.r = (self.policy * rewards).sum(axis=1)
        self.d = np.linalg.matrix_power(self.restarting(self.taken), 500)[0]

    def restarting(self, moves):
        return moves + np.outer(1 - moves.sum(axis=1), self.start)

    def projection(self, method, gamma, features=None):
        given = td.Features(self.x) if features is None else features, self.policy, self.behaviour
        return prediction_setup(td.make(self.model), method, gamma, 0, 0.0, *given).projection


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("ending", "gamma"), [(0, 0.9), (0.3, 0.9), (0.3, 1)])
@pytest.mark.parametrize("lam", [0, 0.7, 1])
def test_the_fixed_point_and_both_errors(seed, ending, gamma, lam):
    problem, eye = Problem(seed, ending), np.eye(N)
    x, d, p, r = problem.x, problem.d, gamma * problem.p, problem.r
    v, w = np.linalg.solve(eye - p, r), np.random.default_rng(seed).normal(size=5)
    onto = np.linalg.pinv(x.T * d @ x, 1e-10) @ x.T * d
    traces = x.T * d @ np.linalg.inv(eye - lam * p)
    fixed = np.linalg.pinv(traces @ (eye - p) @ x, 1e-10) @ traces @ r
    backed_up = np.linalg.solve(eye - lam * p, r + (1 - lam) * p @ x @ w)

    found = problem.projection(td.TDLambda(lam=lam), gamma)
    assert found.experience.shares == approx(d)
    assert found.fixed_point == approx(fixed)
    assert found.best_fit == approx(onto @ v)
    graded = Approximation(w, found)
    assert graded.value_error**2 == approx(d @ (x @ w - v) ** 2)
    assert graded.projected_bellman_error**2 == approx(d @ (x @ (onto @ backed_up - w)) ** 2)


def test_n_steps_whole_returns_and_emphasis():
    problem, eye = Problem(0, 0.3), np.eye(N)
    x, d, p, r = problem.x[:, :4], problem.d, 0.9 * problem.p, problem.r

    def solved(traces):
        return approx(np.linalg.solve(traces @ (eye - p) @ x, traces @ r))

    three, whole = (
        problem.projection(m, 0.9, td.Features(x)) for m in (td.NStepTD(n=3), td.MonteCarlo())
    )
    assert three.fixed_point == solved(x.T * d @ (eye + p + p @ p))
    assert whole.fixed_point == approx(whole.best_fit)
    # As in Sutton, Mahmood and White (2016), with the chain that λ makes.
    ahead = np.linalg.inv(eye - 0.4 * p)
    emphasis = np.linalg.solve((ahead @ (eye - p)).T, d)
    emphatic = Projection(whole.experience, x, whole.truth, Backup(0.4, is_emphatic=True))
    assert emphatic.fixed_point == solved(x.T * emphasis @ ahead)


@pytest.mark.parametrize("backup", [Backup(), Backup(0.5), Backup(1, 2), Backup(0.5, np.inf, True)])
def test_a_time_limit_cuts_visits_and_traces(backup):
    problem, (lam, n, is_emphatic, _) = Problem(1, 0.1, time_limit=5), backup
    x, p = problem.x, 0.9 * problem.p
    at = [problem.start @ np.linalg.matrix_power(problem.taken, t) for t in range(5)]
    power = [np.linalg.matrix_power(p, k) for k in range(5)]
    counted = at
    if is_emphatic:
        follow_on = [sum(at[t - k] @ power[k] for k in range(t + 1)) for t in range(5)]
        counted = lam * np.array(at) + (1 - lam) * np.array(follow_on)
    pairs = [(t, k) for t in range(5) for k in range(5 - t) if k < n]
    traces = sum(x.T * counted[t] @ power[k] * lam**k for t, k in pairs) / np.sum(at)
    found = problem.projection(td.TD0(), 0.9).experience
    assert found.shares == approx(sum(at) / np.sum(at))
    assert found.traces(x, backup) == approx(traces.T)


@pytest.mark.parametrize("ending", [0, 0.3])
def test_under_the_average_reward_a_constant_is_no_error(ending):
    problem = Problem(2, ending)
    problem.behaviour, p, r = problem.policy, problem.restarting(problem.p), problem.r
    x, d = problem.x[:, :4], np.linalg.matrix_power(p, 500)[0]
    v = np.linalg.solve(np.eye(N) - p + d, r - d @ r)
    found = problem.projection(td.TD0(), "average", td.Features(x))
    assert found.fixed_point == approx(
        np.linalg.solve(x.T * d @ (x - p @ x), x.T * d @ (r - d @ r))
    )
    with_constant = np.c_[x, np.ones(N)]
    best, [squares], *_ = np.linalg.lstsq(with_constant * d[:, None] ** 0.5, v * d**0.5)
    assert found.best_fit == approx(best[:4])
    for features in x, with_constant:
        found = problem.projection(td.TD0(), "average", td.Features(features))
        assert Approximation(found.best_fit, found).value_error ** 2 == approx(squares)


def test_binary_features_a_table_and_any_scale_agree():
    problem, method = Problem(3, 0.3), td.TDLambda(lam=0.5)
    listed = td.Features(lambda s: [s // 4, 3 + s % 2, 3 + s % 2], 9)  # four are never active
    x = np.eye(9)[np.arange(N) // 4] + 2 * np.eye(9)[3 + np.arange(N) % 2]
    kinds = listed, td.Features(x), td.Features(x * 10.0 ** np.arange(-8, 10, 2)), False
    binary, real, scaled, table = (problem.projection(method, 1, each) for each in kinds)
    assert binary.fixed_point == approx(real.fixed_point)
    assert Approximation(scaled.fixed_point, scaled).v == approx(x @ real.fixed_point)
    errors = [Approximation(np.ones(9), each).projected_bellman_error for each in (binary, real)]
    assert errors[0] == approx(errors[1])
    assert table.fixed_point == approx(table.truth)


def test_bairds_features_can_express_the_truth():
    moves, x = np.zeros((7, 2, 7)), np.c_[2 * np.eye(7), np.ones(7)]
    moves[:, 0, :6], moves[:, 1, 6], x[6, 6:] = 1 / 6, 1, (1, 2)
    world, policies = (
        td.make(td.MDP(moves, np.zeros((7, 2)))),
        np.tile([[[0, 7]], [[6, 1]]], (7, 1)) / 7,
    )
    found = prediction_setup(world, td.TD0(), 0.99, 0, 0.0, td.Features(x), *policies).projection
    assert found.experience.shares == approx(np.full(7, 1 / 7))
    assert found.fixed_point == approx(np.zeros(8))
    first, v = Approximation(np.array([1, 1, 1, 1, 1, 1, 10, 1.0]), found), np.r_[[3] * 6, 12]
    assert first.value_error == approx(np.sqrt(np.mean(v**2)))
    assert first.projected_bellman_error == approx(np.sqrt(np.mean((0.99 * 12 - v) ** 2)))


def test_each_recurrent_class_counts_by_the_chance_of_reaching_it():
    """State 0 leads to a cycle of two states or to a loop, and nothing leads to state 4."""
    model = td.MDP.from_outcomes(
        5, 1, [0, 0, 1, 2, 3, 4], 0, [1, 3, 2, 1, 3, 4], [0.3, 0.7, 1, 1, 1, 1], 1, False, start=0
    )
    found = Experience(model, model, td.make(model).objective(0.9), None, True)
    assert found.shares.tolist() == approx([0, 0.15, 0.15, 0.7, 0], abs=1e-15)


@pytest.mark.parametrize("model", [PROCESS, td.make("random-walk", states=601).model])
def test_large_models_are_solved_alike(model, monkeypatch):
    """The first is iterated, and the second mixes so slowly that it is factorised."""
    x = np.random.default_rng(0).normal(size=(model.n_states, 2))
    given = model, model, td.make(model).objective(1), None, True
    expected = Experience(*given).traces(x, Backup(0.9))
    monkeypatch.setattr(experience, "_FEW_STATES", 0)
    assert Experience(*given).traces(x, Backup(0.9)) == approx(expected, rel=1e-6)


def test_learning_reaches_the_fixed_point_and_not_the_best_fit():
    x = np.c_[np.ones(30), MATRIX[:, :10]]
    found = td.predict(PROCESS, td.TD0(alpha=2e-4), steps=200_000, runs=8, features=td.Features(x))
    assert found.final.weights.mean(axis=0) == approx(found.fixed_point.weights, abs=0.012)
    assert found.best_fit.weights != approx(found.fixed_point.weights, abs=0.05)
    assert found.visits.mean(axis=0) / 200_000 == approx(found.state_distribution, abs=1e-3)


@pytest.mark.parametrize("alpha", [0.01, None])
def test_each_point_of_a_curve_is_the_error_of_the_weights_then(alpha, tmp_path):
    def predict(episodes):
        features = td.Features(MATRIX * np.linspace(0.1, 2, 11))
        return td.predict(
            PROCESS, td.TD0(alpha=alpha), episodes=episodes, runs=2, features=features
        )

    predict(20).save(tmp_path / "first.npz")
    whole, early = td.load(tmp_path / "first.npz").resume(episodes=30), predict(7)
    for name in "value_error", "projected_bellman_error":
        assert getattr(whole, name)[:, 6] == approx(getattr(early.final, name))
        assert whole.curve(name)["mean"][-1] == approx(getattr(whole.final, name).mean())
    assert whole.rms_error[:, 6] ** 2 == approx(np.mean((early.v - early.exact) ** 2, axis=1))
    with pytest.raises(td.InputError, match="cannot be played again"):
        whole.resume(steps=100).curve("value_error")


def test_a_curve_goes_on_past_divergence():
    def predict(episodes):
        with pytest.raises(td.Diverged) as caught:
            td.predict(PROCESS, td.TD0(alpha=0.5), episodes=episodes, features=td.Features(MATRIX))
        return caught.value.result

    assert predict(30).value_error[:, 19] == approx(predict(20).final.value_error)


def test_sweeps_measure_both_errors():
    features = td.Features(MATRIX)
    alone = td.predict(PROCESS, td.TD0(alpha=0.01), episodes=30, runs=4, features=features)
    options = {"episodes": 30, "runs": 4, "features": features, "threads": 1, "rerun": False}
    for name in "value_error", "projected_bellman_error":
        curves = getattr(alone, name)
        for measure, scores in (name, curves.mean(axis=1)), (f"final_{name}", curves[:, -1]):
            study = td.sweep(PROCESS, alpha=0.01, measure=measure, **options)
            assert study.scores(0) == approx(scores)
        assert study.curves(name)["mean"].to_numpy() == approx(curves.mean(axis=0))
    with pytest.raises(td.InputError, match="no model"):
        td.sweep("mountain-car", policy="random", measure="value-error")


def test_the_command_grades_a_matrix_from_a_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savetxt("x.csv", x := np.c_[np.ones(5), np.arange(5)], delimiter=",")
    np.save("x.npy", x)
    command = ["predict", "random-walk", "--episodes", "300", "--features"]
    assert main([*command, "x.csv", "--curve", "value-error", "--json", "--plot", "x.png"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["fixed_point"]["weights"] == approx([1 / 6, 1 / 6])  # the true values are a line
    assert found["curve"][-1]["mean"] == approx(found["value_error"])
    assert main([*command, "x.npy", "--out", "x.npz"]) == 0
    assert "Projected Bellman error" in capsys.readouterr().out
    assert main(["predict", "--resume", "x.npz", "--episodes", "1", "--features", "x.npy"]) == 0
    (tmp_path / "x.csv").write_text("a,b\n1,2\n")
    assert main([*command, "x.csv"]) == 2
    assert "not a matrix of numbers" in capsys.readouterr().err
