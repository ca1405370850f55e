import subprocess
import sys
import tracemalloc
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats

import tdkit as td
from tdkit.engine.loop import run_slice

GRID = {"alpha": [0.1, 0.5], "epsilon": 0.1, "episodes": 30, "runs": 60}


@pytest.fixture(scope="module")
def study():
    return td.sweep("cliff", [td.Sarsa, td.QLearning], **GRID)


def cliff_runs(rule, alpha, **options):
    return td.train("cliff", rule(alpha=alpha, epsilon=0.1), **{"episodes": 30} | options)


def test_each_row_is_train_with_students_interval(study):
    rows = study.table.to_dicts()
    assert [(row["method"], row["alpha"]) for row in rows] == [
        (name, alpha) for name in ("sarsa", "q-learning") for alpha in (0.1, 0.5)
    ]
    for number, row in enumerate(rows):
        rule = td.Sarsa if row["method"] == "sarsa" else td.QLearning
        scores = cliff_runs(rule, row["alpha"], runs=60).returns.mean(axis=1)
        assert study.scores(number) == approx(scores)
        assert (row["low"], row["high"]) == approx(
            stats.ttest_1samp(scores, 0).confidence_interval()
        )
        assert (row["mean"], row["epsilon"], row["gamma"]) == approx((scores.mean(), 0.1, 1))


def test_curves_over_many_pieces_are_those_of_train():
    method, options = td.QLearning(alpha=0.5, epsilon=0.1), {"episodes": 1000, "runs": 400}
    study, result = td.sweep("cliff", method, **options), td.train("cliff", method, **options)
    for of in "returns", "lengths":
        ours, theirs = study.curves(of), result.curve(of)
        assert ours[theirs.columns].to_numpy() == approx(theirs.to_numpy())
    assert study.curves()["spread_low"].to_numpy() == approx(result.returns[:46].min(axis=0))


def test_long_curves_are_averaged_in_blocks():
    curves = td.sweep("cliff", td.Sarsa(alpha=0.5, epsilon=0.1), episodes=3000, runs=3).curves()
    returns = cliff_runs(td.Sarsa, 0.5, episodes=3000, runs=3).returns
    assert curves["mean"].to_numpy() == approx(returns.reshape(3, 1000, 3).mean(axis=(0, 2)))
    assert curves["episode"][:2].to_list() == [2, 5]


def test_measures_of_control():
    method, options = td.QLearning(alpha=0.5, epsilon=0.1), {"episodes": 30, "runs": 5}
    result = td.train("cliff", method, 0.9, **options)
    values = np.array([td.evaluate("cliff", result.policy(i), 0.9).start_value for i in range(5)])
    expected = {
        "final_return": result.returns[:, -3:].mean(axis=1),
        "reward": result.returns.sum(axis=1) / result.steps,
        "value": values,
        "regret": -(1 - 0.9**13) / 0.1 - values,
        (lambda result: result.steps): result.steps,
    }
    for measure, scores in expected.items():
        study = td.sweep("cliff", method, 0.9, measure=measure, **options)
        assert study.scores(0) == approx(scores, abs=1e-8)


def test_without_a_model_the_value_comes_from_rollouts():
    @td.simulator
    class Coin(NamedTuple):
        n_actions: int = 2

        def reset(self, rng):
            return 0

        def step(self, state, action, rng):
            return 0, 10 * action + rng.random(), True

        def player(self, state):  # a game has no model
            return 0

    study = td.sweep(Coin(), alpha=0.5, epsilon=1, episodes=50, runs=100, measure="value")
    assert study.table["mean"][0] == approx(10.5, abs=0.02)
    assert study.scores(0).std() == approx((1 / 12 / 30) ** 0.5, rel=0.25)  # independent draws


def test_prediction_is_judged_by_its_error_and_lower_wins():
    options = {"initial": 0.5, "episodes": 20, "runs": 50}
    study = td.sweep("random-walk", td.TD0, alpha=[0.001, 0.1, 1], **options)
    errors = td.predict("random-walk", td.TD0(alpha=0.1), **options).rms_error
    assert study.scores(1) == approx(errors.mean(axis=1))
    assert study.best["alpha"].to_list() == [0.1]
    final = td.sweep("random-walk", alpha=0.1, measure="final-rms-error", **options)
    assert final.scores(0) == approx(errors[:, -1])


def test_a_policy_and_gamma_reach_prediction():
    options = {"policy": "random", "steps": 2000, "runs": 4}
    study = td.sweep("maze", td.TD0(alpha=0.1), [0.5, 0.9], measure="final-rms-error", **options)
    result = td.predict("maze", td.TD0(alpha=0.1), 0.9, **options)
    assert study.scores(1) == approx(np.sqrt(np.nanmean((result.v - result.exact) ** 2, axis=1)))
    assert study.best["gamma"].to_list() == [0.5, 0.9]  # errors at two gammas do not compete


def test_a_setting_goes_to_the_methods_that_have_it_open():
    methods = {"fixed": td.Sarsa(alpha=0.3), "open": td.Sarsa, "n": td.NStepSarsa}
    grid = {"alpha": np.array([0.1, 0.2]), "n": range(1, 3), "epsilon": 0.1}
    table = td.sweep(["cliff", "windy"], methods, **grid, episodes=2, runs=2).table
    assert table["world"].to_list() == ["cliff"] * 7 + ["windy"] * 7
    assert table["method", "alpha", "n"].rows()[:7] == [
        ("fixed", 0.3, None),
        ("open", 0.1, None),
        ("open", 0.2, None),
        *[("n", alpha, n) for alpha in (0.1, 0.2) for n in (1, 2)],
    ]


def test_worlds_of_one_name_stay_apart():
    walks = [td.make("random-walk", states=n) for n in (5, 7)]
    table = td.sweep(walks, alpha=0.1, episodes=2, runs=2).table
    assert table["world"].to_list() == ["random-walk", "random-walk (2)"]


def test_a_picked_seed_is_shared_and_recorded():
    options = {"alpha": 0.5, "epsilon": 0.1, "episodes": 5, "runs": 5}
    study = td.sweep(["cliff", "windy"], td.Sarsa, seed=None, **options)
    assert study.table.equals(
        td.sweep(["cliff", "windy"], td.Sarsa, seed=study.seed, **options).table
    )


def test_numbers_compile_nothing(study):
    before = len(run_slice.signatures)
    grid = {"alpha": [0.2, 1], "epsilon": [0, 0.3], "gamma": [0.5, 1], "initial": [-1, 2]}
    assert len(td.sweep("cliff", td.Sarsa, **grid, episodes=3, runs=2).table) == 16
    assert len(run_slice.signatures) == before


def test_memory_does_not_grow_with_the_runs(study):
    def sweep(runs):
        td.sweep("cliff", td.Sarsa(alpha=0.5, epsilon=0.1), episodes=100, runs=runs, threads=1)

    sweep(5000)  # since compiling is slow while memory is traced
    tracemalloc.start()
    sweep(50_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000 * 100 * 8  # less than the returns alone


def test_progress_rises_to_one():
    shares = []
    td.sweep("cliff", td.Sarsa, **GRID, progress=shares.append)
    assert shares == sorted(shares)
    assert 0 <= shares[0] < shares[-1] == 1


def test_a_setting_that_diverges_stops_nothing_else():
    walk = td.make("random-walk", states=19, left_reward=-1)
    for episodes in 10, 500:  # huge values, then infinite ones
        study = td.sweep(walk, td.TDLambda, lam=[0.4, 1], alpha=0.9, episodes=episodes)
        assert study.table["status"].to_list() == ["ok", "diverged"]
        assert study.table["mean"].is_null().to_list() == [False, True]
        assert study.best["lam"].to_list() == [0.4]
        assert "diverged for td-lambda (lam 1)" in study.notes[0]


def test_a_world_that_never_ends_is_reported_and_can_be_judged_by_reward():
    loop, method = td.MDP([[[1.0]], [[1.0]]], [[2.0, 2.0]]), td.Sarsa(alpha=0.5, epsilon=0.1)
    study = td.sweep({"loop": loop, "cliff": "cliff"}, method, episodes=20, runs=300)
    assert study.table["status"].to_list() == ["never ends", "ok"]
    assert td.sweep(loop, method, steps=100).table["mean"].to_list() == [2]
    assert td.sweep(loop, method, steps=100, measure="reward").table["mean"].to_list() == [2]


def test_a_sweep_in_which_all_fails_still_reports(tmp_path):
    study = td.sweep("cliff", td.Sarsa, **GRID, measure=lambda r: r.steps * np.nan, out=tmp_path)
    assert study.table["status"].to_list() == ["score not finite"] * 2
    assert (len(study.best), len(study.comparisons), study.curves()["mean"].count()) == (0, 0, 0)
    assert "gave NaN or infinity" in (tmp_path / "report.html").read_text()


def test_a_greedy_policy_that_circles_has_no_value_at_gamma_one():
    study = td.sweep("cliff", alpha=[0.01, 1], epsilon=0.1, episodes=200, measure="regret")
    assert study.table["status", "mean"].rows() == [("policy never ends", None), ("ok", 0)]


def test_a_winner_at_the_edge_is_pointed_out_unless_nothing_lies_beyond(study):
    assert "The best alpha for sarsa, 0.5, is at the edge of the grid" in " ".join(study.notes)
    at_one = td.sweep("cliff", td.QLearning, **GRID | {"alpha": [0.1, 1]})
    inside = td.sweep("random-walk", alpha=[0.001, 0.1, 0.9], initial=0.5, episodes=20)
    assert not any("edge" in note for note in at_one.notes + inside.notes)


def test_the_rerun_can_be_skipped(study):
    once = td.sweep("cliff", [td.Sarsa, td.QLearning], **GRID, rerun=False)
    assert (once.effort.computed, study.effort.computed) == (240, 360)
    assert once.best["mean"].equals(study.best["sweep_mean"])
    assert (study.best["mean"] != study.best["sweep_mean"]).all()


def test_tables_are_saved(study, tmp_path):
    for name, read in ("t.csv", pl.read_csv), ("t.parquet", pl.read_parquet):
        study.save(tmp_path / name)
        assert read(tmp_path / name).equals(study.table)


def test_users_text_stays_text_in_figures_and_the_report(tmp_path):
    methods = {"<script>$\\x{$": td.Sarsa, "_hidden": td.QLearning}
    study = td.sweep({"<b>$\\y$": "cliff"}, methods, **GRID | {"epsilon": [0.1, 0.2]})
    study.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<script>" not in page
    assert "<b>" not in page
    assert study.facts["hashes"]["worlds"]["<b>$\\y$"] in page
    assert page.count("<img") == 5
    [axes] = study.plot(kind="curves").axes
    assert any(text.get_text().startswith("_hidden") for text in axes.get_legend().get_texts())


def test_figures_show_the_tables_numbers(study):
    [axes] = study.plot(kind="sensitivity").axes
    drawn = np.concatenate([line.get_xydata() for line in axes.lines])
    assert drawn == approx(study.table["alpha", "mean"].to_numpy())
    both = td.sweep("cliff", td.Sarsa, **GRID | {"alpha": [0.5, 0.1, 0.3], "epsilon": [0.1, 0.2]})
    [image] = both.plot(kind="heat-map").axes[0].images
    by_place = both.table.sort("epsilon", "alpha")["mean"].to_numpy().reshape(2, 3)
    assert np.asarray(image.get_array()) == approx(by_place)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpah": [0.1]}, "did you mean 'alpha'"),
        ({"alpha": []}, "list for alpha is empty"),
        ({"alpha": [0.1, 2]}, "alpha must be"),
        ({"methods": td.Sarsa(alpha=0.1), "alpha": [0.2]}, "its own alpha"),
        ({"measure": "regrett"}, "did you mean 'regret'"),
        ({"measure": "rms-error"}, "give the policy"),
        ({"measure": "value", "policy": "random"}, "learns no policy"),
        ({"measure": lambda result: 1.0}, "one number for each run"),
        ({"precision": 0}, "above 0"),
        ({"methods": [td.Sarsa, td.AfterstateTD]}, "needs a simulator"),
        ({"methods": [td.TD0, td.DoubleQLearning], "policy": "random"}, "is for control"),
        ({"runs": 0}, "runs must be"),
        ({"world": "Blackjack-v1", "measure": "regret"}, "no known optimum"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(td.InputError, match=message):
        td.sweep(**{"world": "cliff", "episodes": 1, "runs": 2} | options)


def test_importing_loads_nothing_heavy():
    heavy = {"polars", "matplotlib", "jinja2", "distributed", "loky", "filelock", "scipy.special"}
    code = "import sys, tdkit.studies, tdkit.cli; print(*sys.modules)"
    assert not heavy & {*subprocess.check_output([sys.executable, "-c", code], text=True).split()}
