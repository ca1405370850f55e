"""The report's shortfall and baselines, against a model that is listed by hand."""

import json
import math
from typing import NamedTuple

import numpy as np
import pytest
from pytest import approx
from support import further

import tdkit as td
from tdkit.cli import main
from tdkit.grading import by_rollouts
from tdkit.grading.by_model import beside_optimum
from tdkit.mdp import Objective
from tdkit.policies.given import as_policy

WORN_OUT = 12


@td.simulator
class Machine(NamedTuple):
    """Action 0 runs it, 1 runs it hard, and 2 renews it, which a new one does not allow."""

    failure: float = 60.0
    n_actions: int = 3

    def reset(self, rng):
        return 0

    def legal(self, wear, action):
        return action < 2 or wear > 0

    def step(self, wear, action, rng):
        if action == 2:
            return 0, -8.0, False
        wear += rng.integers(2 + action)
        return (0, -self.failure, True) if wear >= WORN_OUT else (wear, 2.0 + action, False)


def listed():
    outcomes = [(wear, 2, 0, 1, -8.0, False) for wear in range(1, WORN_OUT)]
    for wear, action in np.ndindex(WORN_OUT, 2):
        for after in range(wear, wear + 2 + action):
            ending = (0, -60.0, True) if after >= WORN_OUT else (after, 2.0 + action, False)
            outcomes.append((wear, action, ending[0], 1 / (2 + action), *ending[1:]))
    return td.MDP.from_outcomes(WORN_OUT, 3, *zip(*outcomes, strict=True), start=0)


TABLE = listed()


def careful(wear):
    return 2 if wear >= 10 else 0


def wasteful(wear):
    return 2 if wear >= 2 else 0


def true_shortfall(result):
    policies = (
        [result.policy(run).best(wear) for wear in range(WORN_OUT)] for run in range(result.runs)
    )
    values = [td.evaluate(TABLE, policy, result.gamma).start_value for policy in policies]
    return td.solve(TABLE, result.gamma).start_value - np.mean(values)


def sampled(result, **options):
    """The grade that a simulator gets when no model of it can be had."""
    return by_rollouts.grade(result.training, **options)


@pytest.fixture
def little_work(monkeypatch):
    monkeypatch.setattr(by_rollouts, "_LEAST_WORK", 3_000_000)


@pytest.mark.usefixtures("little_work")
@pytest.mark.parametrize("gamma", [0.95, further("average")])
def test_the_least_shortfall_is_true_and_no_token(gamma):
    found = []
    for seed in range(24):
        steps, runs = [30, 300, 3000, 100_000][seed % 4], [1, 1, 6][seed % 3]
        result = td.train(Machine, "q-learning", gamma, steps=steps, runs=runs, seed=seed)
        least, most = sampled(result).shortfall
        assert least >= 0
        assert most == math.inf
        found.append((least, true_shortfall(result)))
    least, truth = np.transpose(found)
    assert (least > truth + 1e-9).sum() <= 1
    assert least.sum() > truth.sum() / 3 > 0  # with a fifth of the usual work


@pytest.mark.usefixtures("little_work")
def test_a_seed_fixes_the_grade():
    result = td.train(Machine, "q-learning", 0.95, steps=300)
    assert sampled(result).shortfall == sampled(result).shortfall


@pytest.mark.parametrize("gamma", [0.95, "average"])
def test_a_models_shortfall_and_baselines_are_exact(gamma):
    baselines = {"careful": careful, "any": "random"}
    result = td.train(TABLE, gamma=gamma, steps=200, runs=3, baseline=baselines)
    report, truth = result.report, true_shortfall(result)
    assert report.shortfall[0] <= truth <= report.shortfall[1] < truth + 1e-5
    assert report.gamma == gamma
    for name, policy in baselines.items():
        value = td.evaluate(TABLE, policy, gamma).start_value
        assert report.baselines[name].value == approx(value)
        assert report.baselines[name].difference == approx(report.policy_value - value)


@pytest.mark.usefixtures("little_work")
@pytest.mark.parametrize("gamma", [0.95, "average"])
def test_a_baselines_paired_interval_covers_the_true_difference(gamma):
    hits, value = 0, td.evaluate(TABLE, careful, gamma).start_value
    best = td.solve(TABLE, gamma).start_value
    for seed in range(10):
        options = {"steps": 2000, "seed": seed, "runs": 1 + seed % 2, "baseline": careful}
        report = sampled(result := td.train(Machine, "q-learning", gamma, **options))
        low, high = report.baselines["baseline"].difference_interval
        hits += low <= best - true_shortfall(result) - value <= high
        assert report.baselines["baseline"].value == approx(value, rel=0.05)
        assert report.shortfall[0] >= -high - 0.05 * abs(value)
    assert hits >= 8


def test_one_more_challenger_can_be_entered():
    result = td.train(Machine, "q-learning", 0.95, steps=30)
    best = td.solve(TABLE, 0.95).policy
    report = sampled(result, rivals={"the plan": as_policy(result.world, lambda wear: best(wear))})
    assert report.shortfall[0] == approx(true_shortfall(result), rel=0.15)


def test_a_policy_that_is_short_says_so_first():
    result = td.train(TABLE, gamma=0.95, steps=20, baseline=wasteful)
    report, percent = result.report, 100 * true_shortfall(result) / result.report.optimal_value
    verdict = report.notes[0]
    assert "short of the optimum" in verdict
    assert report.policy_value < 0 or f"({percent:.3g}%)" in verdict
    assert repr(report).splitlines()[0] == next(iter(report.summary().values())) == verdict
    for html in report._repr_html_(), result._repr_html_():
        assert html.index(verdict) < html.index("Gamma") < html.index("Baseline")


@pytest.mark.parametrize(
    ("value", "optimum", "error", "words"),
    [
        (-14.6, -10.0, 0.0, "is 4.6 (46%) short"),
        (0.0, 2.0, 0.0, "is 2 (100%) short"),
        (-1.0, 1.0, 0.0, "is 2 short"),
        (-1.0, 0.0, 1e-9, "is 1 short"),
        (-np.inf, 0.0, 0.0, "without limit"),
        (np.nan, 1.0, 0.0, "unknown distance"),
        (0.0, 0.0, 1e-9, None),
        (99.5, 100.0, 0.0, None),
    ],
)
def test_the_verdict_gives_a_percentage_only_where_that_has_meaning(value, optimum, error, words):
    report = beside_optimum(Objective(0.9), np.array([value]), optimum, error)
    assert words in report.verdict if words else report.notes == ()
    assert 0 <= report.shortfall[0] <= report.shortfall[1]


def test_a_sampled_models_error_widens_the_verdict():
    report = beside_optimum(Objective(0.9), np.array([-12.0]), -10.0, 0.5, "from a sampled model")
    assert report.shortfall == approx((1.5, 2.5))
    assert "1.5 (14.3%) to 2.5 (26.3%) short" in report.verdict
    assert not report.exact


def test_a_live_world_is_bounded_only_by_its_baselines():
    result = td.train(td.make(TABLE, live=True), gamma=0.9, steps=5)
    assert result.report.shortfall == (0, math.inf)
    assert "nothing bounds" in repr(result.report).splitlines()[0]
    report = result.with_baseline({"best": td.solve(TABLE, 0.9).policy}).report
    assert report.shortfall[0] <= true_shortfall(result)
    assert report.baselines["best"].difference < 0


def test_a_game_is_not_short_because_another_policy_favours_the_first_player():
    report = td.train("tic-tac-toe", episodes=20_000, baseline="random").report
    assert report.shortfall == (0, math.inf)
    assert "plays both sides" in report.notes[-1]


@pytest.mark.parametrize("world", [TABLE, Machine, td.make(TABLE, live=True)])
@pytest.mark.parametrize(
    ("baseline", "message"),
    [
        (lambda wear: 7, "not a valid action"),
        (lambda wear: 2, "illegal"),
        ({"mine": lambda wear: 1 // 0}, "'mine' raised ZeroDivisionError"),
        (lambda: 0, "takes a state"),
        ("greedy", "random"),
    ],
)
def test_a_bad_baseline_is_refused_before_training(world, baseline, message):
    with pytest.raises(td.InputError, match=message):
        td.train(world, "q-learning", steps=10**15, baseline=baseline)


def test_a_dict_from_text_states_is_one_policy(tmp_path):
    rows = ["a,go,b,1,1", "a,stay,a,0,1", "b,go,a,1,1", "b,stay,b,0,1"]
    (path := tmp_path / "world.csv").write_text(
        "\n".join(["state,action,next_state,reward,probability", *rows])
    )
    rule = {"a": "go", "b": "go"}
    for given, names in (rule, ["baseline"]), ({"a": rule, "b": "random"}, ["a", "b"]):
        baselines = td.train(path, gamma=0.5, steps=10, baseline=given).report.baselines
        assert list(baselines) == names
        assert baselines[names[0]].value == approx(2)


def test_baselines_last_through_resuming_and_are_given_again_after_loading(tmp_path):
    result = td.train(TABLE, steps=10, baseline=careful)
    assert list(result.resume(steps=10).report.baselines) == ["baseline"]
    result.save(tmp_path / "r.npz")
    loaded = td.load(tmp_path / "r.npz")
    assert loaded.report.baselines == {}
    assert loaded.with_baseline(careful).report.baselines == result.report.baselines


def test_the_command_takes_baselines_and_leads_with_the_verdict(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rules.py").write_text("def up(state):\n    return 0\n")
    baselines = ["--baseline", "rules.py:up", "--baseline", "optimal"]
    assert (
        main([*["train", "cliff", "--gamma", "0.5", "--steps", "5", "--out", "r.npz"], *baselines])
        == 0
    )
    assert "Baseline rules.py:up" in capsys.readouterr().out
    assert main([*["train", "--resume", "r.npz", "--steps", "5", "--json"], *baselines]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["baselines"]["rules.py:up"]["value"] == approx(-2)
    assert facts["baselines"]["optimal"]["difference"] == approx(-facts["shortfall"][1])
    assert main(["train", "FrozenLake-v1", "--steps", "5"]) == 0
    assert "short of the optimum" in capsys.readouterr().out.splitlines()[0]


@td.simulator
class Wear(NamedTuple):
    """Renewing costs 20, and wear that reaches 100 costs 200."""

    n_actions: int = 2

    def reset(self, rng):
        return 0.0

    def move(self, wear, renew):
        return (-1.0, -20.0) if renew else (wear, 0.0)

    def reply(self, wear, rng):
        wear = 0.0 if wear < 0 else wear + rng.exponential(2)
        return (0.0, -200.0, False) if wear >= 100 else (wear, 0.0, False)


def whole_wear(wear):
    return (int(wear + 1),)


def rate_of_renewing_from(limit):
    """By renewal and reward. Steps are memoryless, so the overshoot is exponential too."""
    fails = math.exp((limit - 100) / 2)
    return -(20 + 180 * fails) / (limit / 2 + 2 - fails)


@pytest.mark.parametrize(("limit", "found"), [(30, 0.6), (88, 0), (97, 0.6)])
@pytest.mark.parametrize("afterstates", [False, True])
def test_a_missed_threshold_is_found_even_where_the_values_are_worthless(limit, found, afterstates):
    renews = np.arange(-1, 100) >= limit
    weights = -21.0 * renews[:, None] if afterstates else np.outer(renews, [0, 1e-3])
    method = (td.AfterstateTD if afterstates else td.QLearning)(alpha=1e-12, epsilon=0)
    options = {"steps": 1, "initial": weights, "features": td.Features(whole_wear, 101)}
    report = sampled(td.train(Wear, method, "average", **options))
    truth = rate_of_renewing_from(88) - rate_of_renewing_from(limit)
    assert report.policy_value == approx(rate_of_renewing_from(limit), rel=0.02)
    assert found * truth <= report.shortfall[0] <= truth
    assert ("ahead does that much better" in report.verdict) == bool(found)


def test_a_results_policy_takes_a_fallback():
    policy = td.train(Machine, "q-learning", 0.95, steps=2).policy(fallback=careful)
    assert not policy.seen(9)
    assert (policy(9), policy(10)) == (0, 2)
