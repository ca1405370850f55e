"""Forecasts from attributes, on logs whose true means are known."""

import sys

import numpy as np
import polars as pl
import pytest
from logs.simulated import SLOW, TIME_TO_GO, tickets
from pytest import approx

import tdkit as td
from tdkit.logs.forecast.trees import Trees

NEW = {"case": [0, 1], "state": ["new"] * 2, "time": [100] * 2, "team": ["quick", "slow"]}


def paced(count, seed, slowness=SLOW, window=100):
    """Tickets cut off by the calendar. A third go to a team that takes `slowness` times as long."""
    is_slow, start = pl.col("case") % 3 == 0, pl.col("time").min().over("case")
    time = start + (pl.col("time") - start) * pl.when(is_slow).then(slowness).otherwise(1)
    team = pl.when(is_slow).then(pl.lit("slow")).otherwise(pl.lit("quick"))
    frame = tickets(count, seed, window=window).select("case", "state", time=time, team=team)
    return frame.filter(pl.col("time") < window)


def fitted(frame, *arguments, attributes="team", **settings):
    log = td.read_log(frame, terminal="closed", attributes=attributes)
    return td.fit(log, *arguments, **settings)


@pytest.fixture(scope="module")
def fit():
    return fitted(paced(1500, 0))


def without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    monkeypatch.setitem(sys.modules, "sklearn.ensemble", None)


def test_unfinished_cases_still_teach(fit):
    """The slow team's finished tickets are its quicker ones."""
    ended = paced(1500, 0).filter(team="slow").group_by("case")
    ended = ended.agg(pl.col("time").max() - pl.col("time").min(), pl.col("state").last())
    truth = TIME_TO_GO[0] * np.array([1, SLOW])
    assert ended.filter(state="closed")["time"].mean() < 0.85 * truth[1]
    assert fit.predict(NEW)["remaining"].to_list() == approx(truth, rel=0.1)
    assert any("trees on team" in note for note in fit.notes)


def test_quantiles_and_chances_hold_for_each_team(fit):
    ends = pl.col("time").max() - pl.col("time").min()
    lengths = tickets(20_000, 1).group_by("case").agg(ends)["time"].to_numpy()
    for case, pace in zip(fit.predict(NEW, within=15).to_dicts(), (1, SLOW), strict=True):
        assert np.mean(pace * lengths < case["median"]) == approx(0.5, abs=0.08)
        assert np.mean(pace * lengths < case["p90"]) == approx(0.9, abs=0.05)
        assert np.mean(pace * lengths < 15) == approx(case["chance_within"], abs=0.08)


def test_the_latest_row_alone_is_not_taken_for_a_new_case(fit):
    found = fit.predict(NEW | {"state": ["review"] * 2})
    assert found["remaining"].to_list() == approx(TIME_TO_GO[3] * np.array([1, SLOW]), rel=0.2)


def test_rare_and_brief_states_keep_their_own_forecasts():
    """The size sets only the first wait. One case in 50 spends 100 days in "legal"."""
    rng, rows = np.random.default_rng(0), []
    for case in range(200):
        size, time = 1 + 3 * (case % 2), float(case)
        means = {"new": 8 * size}
        means |= ({"legal": 100} if case % 50 == 7 else {}) | {"sign": 0.04, "closed": 0}
        for state, mean in means.items():
            rows.append((case, state, time, size))
            time += mean * rng.uniform(0.8, 1.2)
    frame = pl.DataFrame(rows, ["case", "state", "time", "size"], orient="row")
    cases = {
        "case": range(3),
        "state": ["new", "legal", "sign"],
        "time": [999] * 3,
        "size": [1, 4, 4],
    }
    found = fitted(frame, attributes="size").predict(cases)
    assert found["value"].to_list() == approx([8, 100, 0.04], rel=0.15)


def test_noise_changes_no_forecast():
    frame = paced(300, 0, slowness=1)
    fit = fitted(frame)
    assert fit.predict().equals(fitted(frame, attributes=None).predict())
    assert any("do not use team" in note for note in fit.notes)


def test_noise_is_left_out_though_the_course_of_a_case_helps():
    """Work takes 1 day after "easy" and 5 after "hard", at the same age."""
    rng, rows = np.random.default_rng(0), []
    for case, luck in enumerate(rng.random(200)):
        first, days = ("hard", 5) if case % 2 else ("easy", 1)
        steps = (first, 0), ("work", 1), ("closed", 1 + days * rng.uniform(0.5, 1.5))
        rows += [(case, state, case + age, luck) for state, age in steps]
    fit = fitted(
        pl.DataFrame(rows, ["case", "state", "time", "luck"], orient="row"), attributes="luck"
    )
    assert any("do not use luck" in note and "course so far" in note for note in fit.notes)
    cases = {"case": [0, 0, 1, 1], "state": ["hard", "work"] * 2, "time": [300, 301] * 2}
    unlucky, lucky = fit.predict(cases | {"luck": [0.1, 0.1, 0.9, 0.9]})["value"]
    assert unlucky == lucky == approx(5, abs=0.4)


@pytest.mark.parametrize("estimator", ["auto", "td"])
def test_rewards_that_depend_on_a_number(estimator):
    """Two steps each pay the size, with noise. An empty size is one of 3."""
    rng, count = np.random.default_rng(0), 1000
    size = rng.integers(4, size=count).repeat(2).astype(float)
    steps = {"episode": np.arange(count).repeat(2), "state": ["a", "b"] * count}
    steps |= {
        "reward": size + rng.normal(0, 0.5, 2 * count),
        "size": np.where(size == 3, None, size).tolist(),
    }
    fit = td.fit(td.read_log(steps, attributes="size"), estimator)
    cases = {"episode": [1, 2, 3], "state": ["a"] * 3, "size": [0, 2, None]}
    assert fit.predict(cases)["value"].to_list() == approx([0, 4, 6], abs=0.3)
    assert fit.predict(["a"])["value"][0] == approx(3, abs=0.2)


def test_the_chance_of_a_goal_by_category(tmp_path, monkeypatch):
    """A lead is won or lost after a mean of one day."""
    rng, count = np.random.default_rng(0), 2000
    source, start = rng.choice(["ad", "friend"], count), rng.uniform(0, 100, count)
    won = rng.random(count) < np.where(source == "ad", 0.1, 0.7)
    leads = {
        "case": [*range(count)] * 2,
        "state": ["lead"] * count + [*np.where(won, "won", "lost")],
    }
    leads |= {"time": [*start, *start + rng.exponential(1, count)], "source": [*source] * 2}
    log = td.read_log(pl.DataFrame(leads), goal="won", terminal="lost", attributes="source")
    td.fit(log, within=1).save(tmp_path / "fit.npz")
    without_the_extra(monkeypatch)
    cases = {
        "case": [1, 2, 3],
        "state": ["lead"] * 3,
        "time": [200] * 3,
        "source": ["ad", "friend", "new"],
    }
    found = td.load(tmp_path / "fit.npz").predict(cases)
    assert found["value"][:2].to_list() == approx([0.1, 0.7], abs=0.05)
    assert found["chance_within"][:2].to_list() == approx(
        np.array([0.1, 0.7]) * (1 - 1 / np.e), abs=0.05
    )
    assert found["value"][2] == approx(0.4, abs=0.05)


def test_saved_trees_need_no_extra_and_are_checked(fit, tmp_path, monkeypatch):
    fit.save(path := tmp_path / "fit.npz")
    without_the_extra(monkeypatch)
    assert td.load(path).predict(within=9).equals(fit.predict(within=9))
    with np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
    arrays["trees/whole/nodes"]["children"][0] = 10**6
    np.savez(path, **arrays)
    with pytest.raises(td.InputError, match="damaged"):
        td.load(path)


def test_without_the_extra_it_says_so(monkeypatch):
    without_the_extra(monkeypatch)
    fit = fitted(frame := paced(100, 0))
    assert fit.predict().equals(fitted(frame, attributes=None).predict())
    assert any("install the attributes extra" in note for note in fit.notes)


@pytest.mark.parametrize("loss", ["poisson", "squared_error"])
def test_the_arrays_forecast_as_scikit_learn_does(loss):
    from sklearn.ensemble import HistGradientBoostingRegressor

    features = np.random.default_rng(0).integers(9, size=(600, 3)).astype(float)
    target = features[:, 0] * features[:, 1]
    model = HistGradientBoostingRegressor(
        loss=loss, max_iter=9, max_leaf_nodes=16, min_samples_leaf=5
    )
    trees = Trees.grown(features, target, 5, loss == "poisson", 9)
    assert trees.predict(features + 0.5) == approx(
        model.fit(features, target).predict(features + 0.5)
    )
