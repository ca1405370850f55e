"""Advice that holds on episodes which had no part in choosing it; and removal effects."""

import numpy as np
import polars as pl
import pytest
from logs.decided import bandit, staged, wandering
from pytest import approx

import tdkit as td
from tdkit.logs.estimation import removal


def steps(plans):
    rows = [(number, *step) for number, plan in enumerate(plans) for step in plan]
    return pl.DataFrame(rows, ["episode", "state", "action", "reward"], orient="row")


def test_the_gain_is_over_what_was_logged():
    log = steps([[("s", "a", 1)]] * 60 + [[("s", "b", 5)]] * 20)
    advice = td.fit(log, "td").advice
    assert (advice.clear, advice.policy) == (True, {"s": "b"})
    assert (advice.value, advice.logged, advice.gain) == approx((5, 2, 3))
    assert advice.changes.rows() == [("s", "b", 80, 0.25)]
    assert advice.verdict.startswith("Choose 'b'.")
    saving = td.fit(log, "td", minimize=True).advice
    assert (saving.policy, saving.gain) == ({"s": "a"}, approx(1))
    assert 0 < saving.interval[0] < 1 < saving.interval[1]


def test_noise_seldom_gets_a_recommendation():
    tasks = [bandit([0, 0]), bandit([0] * 20), bandit(np.full((3, 3), 0.2), "clicks", 0)]
    tasks += [bandit(np.ones((1, 3)), "skewed", 0), staged(2, 2, 2, 0, effect=0)]
    fits = [tasks[seed % 5].fit(400, seed, seed % 2, 0.1) for seed in range(100)]
    assert np.mean([fit.advice.clear for fit in fits]) <= 0.05
    for fit in fits:
        if not fit.advice.clear:
            assert fit.advice.verdict.startswith("No clear winner")
            assert fit.advice.interval[0] <= 0 < np.ptp(fit.advice.interval)
            assert fit.policy == {}


@pytest.mark.parametrize(
    ("task", "count", "share"),
    [
        (bandit([0.15] + [0.05] * 9, "clicks"), 4000, 1),
        (bandit([[0, 1]] + [[0, 0]] * 29), 6000, 1),
        (bandit([[0, 0.25]] * 100), 10_000, 0.5),
        (wandering(5, 3, 6, 0), 500, 0.9),
    ],
    ids=["one of ten", "one state of thirty", "a little in each state", "several steps"],
)
def test_real_gains_are_found(task, count, share):
    logged = task.value(task.logging)
    advice = task.fit(count, 0, cut=0.05).advice
    gain = task.value(task.following(advice.policy)) - logged
    assert gain >= share * (task.value(task.best()) - logged) - 1e-9
    assert advice.interval[0] < gain < advice.interval[1]


def test_an_effect_that_the_next_state_does_not_show():
    plans = [[("a", "mail", 0), ("b", "wait", 1)], [("a", "wait", 0), ("b", "wait", 0)]]
    advice = td.fit(steps(plans * 50), "td").advice
    assert (advice.policy["a"], advice.gain) == ("mail", approx(0.5))


def test_an_action_that_only_changes_the_label_is_no_gain():
    """Half the customers buy. "flag" calls all of them hot, which TD takes for an improvement."""
    plans = [[("new", "flag", 0), ("hot", "sell", buys)] for buys in (0, 1)]
    plans += [[("new", "sort", 0), (("cold", "hot")[buys], "sell", buys)] for buys in (0, 1)]
    fit = td.fit(steps(plans * 200), "td")
    assert fit.q.filter(state="new")["value"].to_list() == approx([2 / 3, 1 / 3])
    assert not fit.advice.clear


def test_like_is_compared_with_like():
    """The drug helps, but goes mostly to the old, who fare worse."""
    rng = np.random.default_rng(0)
    age = rng.normal(size=3000)
    drug = rng.random(3000) < 1 / (1 + np.exp(-age))
    log = {"action": np.where(drug, "drug", "rest"), "age": age, "shoe": rng.random(3000)}
    log["reward"] = 0.4 * drug - age + rng.normal(size=3000)
    assert td.fit(log, "td").policy == {"all": "rest"}
    advice = td.fit(td.read_log(log, attributes=["shoe", "age"]), "td").advice
    assert advice.policy == {"all": "drug"}
    assert advice.interval[0] < 0.2 < advice.interval[1]
    assert "by state and age." in advice.notes[0]


def test_a_loop_between_two_states_is_ruled_out():
    """Passing a ticket on earns 1, so passing it back and forth would earn without end."""
    rounds = [("a", "pass", 1), ("b", "pass", 1)]
    plans = [[("a", "close", 0)], [rounds[0], ("b", "close", 0)], [*rounds, ("a", "close", 0)]]
    advice = td.fit(steps(plans * 100), "td").advice
    assert list(advice.policy.values()).count("pass") < 2
    assert "loop and never end" in advice.notes[0]


def test_an_action_that_loses_cases_is_not_the_quickest():
    plans = [[("new", "work", 9), ("done", "file", 0)]] * 970
    plans += [
        [("new", "park", 1), ("done", "file", 0)],
        [("new", "park", 1), ("limbo", "", 0)],
    ] * 15
    fit = td.fit(td.read_log(steps(plans), terminal="done"), "td", minimize=True)
    assert not fit.advice.clear
    assert "'park' in 'new'" in fit.advice.notes[0]
    with pytest.raises(td.InputError, match="50% of this policy's episodes"):
        fit.evaluate({"new": "park"})


def test_counted_rows_are_shared_out_among_the_folds():
    log = {"action": list("aabb"), "reward": [1, 0, 1, 0], "n": [50, 950, 100, 900]}
    advice = td.fit(td.read_log(log, weight="n"), "td").advice
    assert (advice.policy, advice.gain) == ({"all": "b"}, approx(0.025))
    error = np.sqrt((0.05 * 0.95 + 0.1 * 0.9) / 1000) / 2
    assert np.ptp(advice.interval) == approx(2 * 1.96 * error, rel=0.05)


def test_its_own_advice_is_evaluated_with_a_caution():
    fit = bandit([0, 1]).fit(200, 0)
    assert "leans optimistic" in fit.evaluate(fit.policy).notes[0]


def test_removal_effects_by_hand():
    """Of 100 paths, 60 start at "ad", and half of those go on to "mail". 20 convert."""
    paths = {"path": ["ad", "ad > mail", "mail"], "conversions": [6, 6, 8]}
    table = td.fit(paths | {"failures": [24, 24, 32]}).table
    assert table["removal_effect"].to_list() == approx([12 / 20, 14 / 20])


@pytest.mark.parametrize("history", [0, 1])
@pytest.mark.parametrize("most_states", [1000, 0], ids=["small", "large"])
def test_removal_effects_are_what_the_chain_loses(monkeypatch, history, most_states):
    monkeypatch.setattr(removal, "MOST_STATES", most_states)
    rng = np.random.default_rng(0)
    paths = [" > ".join(rng.choice(list("abc"), rng.integers(1, 6))) for _ in range(60)]
    counts = {"conversions": rng.integers(5, size=60), "failures": rng.integers(1, 9, size=60)}
    fit = td.fit({"path": paths} | counts, history=history)

    index = {name: number for number, name in enumerate(fit.states)}
    moves, wins, starts = np.zeros((len(index), len(index) + 1)), *np.zeros((2, len(index)))
    for path, won, lost in zip(paths, *counts.values(), strict=True):
        stops = ["(start)", *path.split(" > ")]
        at = [index[" > ".join(stops[i - history : i + 1])] for i in range(1, len(stops))]
        np.add.at(moves, (at, [*at[1:], -1]), won + lost)
        wins[at[-1]] += won
        starts[at[0]] += won + lost

    def conversions(without):
        kept = np.array([name[-1] != without for name in index]) / moves.sum(1)
        chain = np.eye(len(index)) - kept[:, None] * moves[:, :-1]
        return starts @ np.linalg.solve(chain, kept * wins)

    expected = [1 - conversions(name[-1]) / conversions(None) for name in index]
    assert fit.table["removal_effect"].to_list() == approx(expected)
