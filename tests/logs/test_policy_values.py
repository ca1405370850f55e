"""A proposed policy's value from a log, against worlds in which it is known."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from logs.decided import bandit, named, staged, waiting, wandering
from logs.test_command import DATA, public, run  # noqa: F401
from pytest import approx

import tdkit as td

# ruff: noqa: F811


def offers():
    """In "new", "mail" earns 2 and "call" 6. In "old", they earn 4 and 0."""
    plans = [("new", "mail", 1), ("new", "mail", 3), ("new", "mail", 2), ("new", "call", 6)]
    plans += [("old", "mail", 4), ("old", "call", 0)]
    return pl.DataFrame(plans * 20, ["state", "action", "reward"], orient="row")


BEST = {"new": "call", "old": "mail"}


@pytest.mark.parametrize(
    ("policy", "value"),
    [
        (BEST, 16 / 3),
        (BEST.get, 16 / 3),
        (pd.Series(BEST), 16 / 3),
        (pl.DataFrame({"state": list(BEST), "action": list(BEST.values())}), 16 / 3),
        ({"state": ["old", "new"], "best_action": ["mail", "call"]}, 16 / 3),
        ("mail", 8 / 3),
        ("random", 10 / 3),
        (lambda state: {"mail": 0.75, "call": 0.25}, 3),
        ({"action": ["mail", "call"], "probability": [0.75, 0.25]}, 3),
        ({"new": "call"}, 14 / 3),
        ({}, 8 / 3),
    ],
)
def test_each_form_of_a_policy(policy, value):
    worth = td.fit(offers(), "td").evaluate(policy)
    assert (worth.value, worth.logged, worth.gain) == approx((value, 8 / 3, value - 8 / 3))
    assert worth.interval[0] < value < worth.interval[1]


def test_numbered_states_and_actions_can_be_listed():
    task, table = staged(2, 2, 2, 0)._replace(noise="none"), np.eye(2)[[0, 1, 1, 0]]
    fit = task.fit(100, 0)
    forms = table, table.argmax(1), lambda s: table[s], lambda s: int(s in (1, 2))
    assert [fit.evaluate(form).value for form in forms] == [fit.evaluate(named(table)).value] * 4


def test_a_function_gets_the_cells_of_a_state():
    frame = offers().with_columns(age=(pl.col("state") == "old") * 10, site=pl.lit("web"))
    fit = td.fit(td.read_log(frame, state=["site", "age"]), "td")
    forms = [
        lambda state: "mail" if state == ("web", 10) else "call",
        lambda state: "mail" if state[1] == "10" else "call",
        lambda state: "mail" if state == "web | 10" else "call",
        {("web", 10): "mail", ("web", 0): "call"},
        {"site": ["web", "web"], "age": [10, 0], "action": ["mail", "call"]},
    ]
    assert [fit.evaluate(form).value for form in forms] == approx([16 / 3] * 5)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("visit", "no support"),
        ({"nev": "call", "olds": "mail"}, "did you mean 'old'"),
        ({"young": "call"}, "None of the policy's states"),
        ({"new": {"mail": 0.5, "call": 0.3}}, "sum to 0.8"),
        ({"new": {"mail": 1.5, "call": -0.5}}, "outside 0 to 1"),
        ({"new": [0.5, 0.5]}, "give an action"),
        (lambda state: {"new": "call"}[state], "fails in state 'old'"),
        (None, "not a policy"),
    ],
)
def test_bad_policies(policy, message):
    with pytest.raises(td.InputError, match=message):
        td.fit(offers(), "td").evaluate(policy)


def test_a_policy_without_support_is_refused():
    fit = td.fit(offers().filter((pl.col("state") == "new") | (pl.col("action") == "mail")), "td")
    with pytest.raises(td.InputError, match="what follows 'call' in 'old', where up to 20%"):
        fit.evaluate("call")
    assert fit.evaluate("random").value == approx(4)


def test_states_with_few_visits_need_logged_propensities():
    """Most of these states never got the rare action, though it was on offer."""
    task = bandit([[0, 3]] * 300)._replace(logging=np.tile([0.9, 0.1], (300, 1)))
    worth = task.fit(1500, 0, logged=True).evaluate("random")
    assert 1.2 < worth.interval[0] < 1.5 < worth.interval[1] < 1.8
    with pytest.raises(td.InputError, match="no step that shows what follows '1'"):
        task.fit(1500, 0).evaluate("random")


def test_a_rare_gap_in_the_support_widens_the_interval():
    odd = pl.DataFrame({"state": ["odd"], "action": ["mail"], "reward": [3]})
    fit = td.fit(pl.concat([offers(), odd]), "td")
    within, beyond = fit.evaluate(BEST), fit.evaluate(BEST | {"odd": "call"})
    assert beyond.interval == approx(np.add(within.interval, [-6 / 121, 6 / 121]))


def test_a_policy_that_loops_is_refused():
    rows = [(n, "s", action, -1) for n in range(30) for action in ("stay", "leave")]
    frame = pl.DataFrame(rows, ["episode", "state", "action", "reward"], orient="row")
    with pytest.raises(td.InputError, match="loop and never end"):
        td.fit(frame, "td").evaluate("stay")
    discounted = td.fit(frame, "td", gamma=0.9).evaluate("stay")
    assert discounted.value == approx(-10)
    assert any("never end" in note for note in discounted.notes)


def test_the_effective_sample_size_counts_the_matching_episodes():
    fit = td.fit(offers().filter(state="new"), "td")
    sizes = [fit.evaluate(policy).effective_sample_size for policy in ("call", "mail", {})]
    assert sizes == approx([20, 60, 80])


def test_logged_propensities_undo_what_drove_the_choices():
    """The sick mostly get the drug. It adds 1 to each patient's outcome."""
    groups = [("drug", 1, 0.9)] * 90 + [("rest", 0, 0.1)] * 10
    groups += [("drug", 11, 0.2)] * 20 + [("rest", 10, 0.8)] * 80
    frame = pl.DataFrame(groups, ["action", "reward", "p"], orient="row")
    fit = td.fit(td.read_log(frame, propensity="p"), "td")
    assert [fit.evaluate(action).value for action in ("drug", "rest")] == approx([6, 5])

    by_attribute = td.read_log(frame.with_columns(sick=pl.col("reward") < 5), attributes="sick")
    worth = td.fit(by_attribute, "td").evaluate("drug")
    assert worth.value == approx(6)
    assert any("by state and sick" in note for note in worth.notes)


def test_an_action_that_some_cases_never_got_has_no_support():
    groups = [("drug", 1, 70)] * 100 + [("drug", 11, 30), ("rest", 10, 30)] * 50
    frame = pl.DataFrame(groups, ["action", "reward", "age"], orient="row")
    fit = td.fit(td.read_log(frame, attributes="age"), "td")
    assert fit.evaluate("drug").value == approx(6)
    with pytest.raises(td.InputError, match="some values of age"):
        fit.evaluate("rest")
    assert "rest" not in fit.policy.values()


def test_ratios_repair_what_the_state_leaves_out():
    """The first action alone decides the last reward, so TD sees no difference."""
    plans = [[("a", first, 0), ("b", "wait", int(first == "mail"))] for first in ("mail", "wait")]
    rows = [(number, *step) for number, plan in enumerate(plans * 50) for step in plan]
    frame = pl.DataFrame(rows, ["episode", "state", "action", "reward"], orient="row")
    found = td.fit(frame, "td").evaluate({"a": "mail"}).estimates
    assert found["value"].to_list() == approx([1, 0.5, 1])


def test_open_cases_count_towards_a_slow_action():
    fit = td.fit(waiting({"mail": 10, "call": 5}, 4000, 0), "td")
    worth = fit.evaluate(lambda state: {"new": "mail"}[state])  # nothing is decided in "closed"
    assert worth.interval[0] < 10 < worth.interval[1]
    assert worth.value == approx(10, abs=0.6)
    assert worth.gain == approx(-2.5, abs=0.4)
    assert fit.evaluate("mail").value == worth.value
    assert fit.q.filter(action="mail")["value"][0] == approx(worth.value)
    assert fit.policy == {"new": "call"}


def test_equal_outcomes_give_an_interval_within_the_possible():
    fit = td.fit({"action": ["a", "b"] * 50, "reward": [0] * 99 + [1]}, "td")
    assert fit.evaluate("a").interval == approx((0, 3.84 / 53.84), abs=0.015)  # Wilson's


def test_intervals_cover():
    kinds = [
        lambda seed: (bandit(np.linspace(0.05, 0.4, 8).reshape(2, 4), "clicks", seed), 600, 0, 1),
        lambda seed: (staged(3, 2, 2, seed), 200, 0.1, 1),
        lambda seed: (wandering(4, 2, 6, seed), 150, 0.05, 0.9),
    ]
    covered = []
    for seed in range(300):
        task, count, cut, gamma = kinds[seed % 3](seed)
        n, k = task.means.shape
        policy = np.random.default_rng(seed).dirichlet(np.full(k, 0.2), n)
        worth = task.fit(count, seed, seed % 2, cut, gamma=gamma).evaluate(policy)
        value = task.value(policy, gamma)
        truths = value, value - task.value(task.logging, gamma)
        ends = worth.interval, worth.gain_interval
        covered.append([low <= x <= high for x, (low, high) in zip(truths, ends, strict=True)])
    assert np.mean(covered, axis=0) == approx([0.95, 0.95], abs=0.03)


def test_the_simulated_logs_are_as_read():
    task = staged(3, 2, 2, 0)
    read = td.fit(td.read_log(task.rows(100, 0, 0.2), propensity="p"), "td").evaluate(0)
    assert read.interval == approx(task.fit(100, 0, True, 0.2).evaluate(0).interval)


def test_the_command(run, tmp_path):
    offers().rename({"action": "offer"}).write_csv("log.csv")
    (tmp_path / "best.csv").write_text("state,action\nnew,call\nold,mail\n")
    (tmp_path / "rule.py").write_text(f"def choose(state):\n    return {BEST}[state]\n")
    advice = run("fit log.csv --action offer --out fit.npz --json")["advice"]
    assert (advice["policy"], advice["gain"]) == (BEST, approx(8 / 3))
    for policy in "best.csv", "rule.py:choose", "fit.npz":
        found = run(f"evaluate log.csv {policy} --action offer --json")
        assert found["value"] == approx(16 / 3)
    assert "chosen on this same log" in found["notes"][0]
    assert run("evaluate fit.npz mail").startswith("Policy value           2.7 (95% interval")
    assert "no support" in run("evaluate fit.npz visit", 2)
    assert "needs a world" in run("evaluate log.csv optimal --action offer", 2)
    assert "applies to a log" in run("evaluate cliff random --action offer", 2)


@public
def test_the_shop(run, monkeypatch):
    monkeypatch.chdir(DATA)
    options = "random --action item_id --reward click --propensity propensity_score --json"
    found = run(f"evaluate obd_bts_men.csv.gz {options}")
    plain = found["estimates"][-1]
    assert (plain["value"], plain["standard_error"]) == approx((0.0030, 0.0008), abs=5e-5)
    assert found["logged"] == approx(0.0069)
    assert found["interval"][0] < 0.0046 < found["interval"][1]
    plain = run(f"evaluate obd_random_men.csv.gz {options}")["estimates"][-1]
    assert (plain["value"], plain["standard_error"]) == approx((0.0046, 0.0007), abs=5e-5)
