"""Forecasts for cases under way, against hand-worked logs and closed forms."""

import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from logs.simulated import CLOSED, MOVES, NAMES, TIME_TO_GO, WAITS, tickets
from pytest import approx
from scipy.linalg import expm

import tdkit as td
from tdkit.cli import main

NEW_YEAR = datetime(2026, 1, 1)


def day(number):
    return NEW_YEAR + timedelta(number)


def events(rows):
    stamped = [(str(case), state, day(number)) for case, state, number in rows]
    return pl.DataFrame(stamped, ["case", "state", "timestamp"], orient="row")


def one_step(lengths):
    """Case i opens on day i, and closes `lengths[i]` days later."""
    rows = [(i, "new", i) for i in range(len(lengths))]
    return events(rows + [(i, "closed", i + length) for i, length in enumerate(lengths)])


def fitted(frame, *arguments, **settings):
    return td.fit(td.read_log(frame, terminal="closed"), *arguments, **settings)


def cut(count, seed, window):
    frame = tickets(count, seed, window=window).filter(pl.col("time") < window)
    return frame.select("case", "state", "time")


@pytest.mark.parametrize("estimator", ["auto", "td", "mc"])
def test_a_case_is_like_the_steps_that_lasted_as_long(estimator):
    """Of 1, 2, 4, 8 and 18 days, the last three outlast a wait of 3."""
    fit = fitted(one_step([1, 2, 4, 8, 18]), estimator)
    [case] = fit.predict(events([("x", "new", 40)]), as_of=day(43), within=5).to_dicts()
    names = "waited", "remaining", "value", "median", "p90", "chance_within", "visits"
    assert [case[name] for name in names] == approx([3, 7, 10, 8, 18, 2 / 3, 3])
    for name, number in ("due", 50), ("due_median", 48), ("due_p90", 58):
        assert abs(case[name] - day(number)) < timedelta(seconds=1)
    assert 3 < case["low"] < 10 < case["high"]


def test_the_date_is_the_latest_seen_and_later_rows_are_ignored():
    fit = fitted(one_step([1, 2, 4, 8, 18]))
    cases = events([("x", "new", 40), ("y", "new", 41), ("y", "closed", 45), ("z", "new", 44)])
    now = fit.predict(cases)
    assert now["status"].to_list() == ["open", "finished", "open"]
    assert now["waited"].to_list() == [5, None, 1]
    then = fit.predict(cases, as_of="2026-02-13")  # day 43
    assert then.select("episode", "status", "waited").rows() == [("x", "open", 3), ("y", "open", 2)]
    assert fit.predict(as_of=day(5.5))["episode"].to_list() == [2, 3, 4]


def test_an_overdue_case_is_flagged_and_is_not_due_in_the_past():
    fit = fitted(one_step([1, 2, 4, 8, 18]))
    found = fit.predict(events([("late", "new", 0), ("fine", "new", 99)]), as_of=day(100))
    assert found.filter("overdue")["episode"].to_list() == ["late"]
    assert (found["due_median"] > day(100)).all()
    assert found["value"].to_list() == approx((found["waited"] + found["remaining"]).to_list())


@pytest.mark.parametrize("history", [0, 1])
def test_waits_without_memory_in_a_log_cut_by_the_calendar(history):
    """Over a quarter of the cases are open."""
    found = fitted(cut(10_000, 0, 30), history=history).predict(within=5)
    rates = (MOVES[:, :CLOSED] - np.eye(CLOSED)) / WAITS[:, None]
    chances = 1 - expm(5 * rates).sum(axis=1)
    for state, time, chance in zip(NAMES, TIME_TO_GO, chances, strict=False):
        cases = found.filter(state=state)
        assert cases["remaining"].mean() == approx(time, rel=0.05)
        assert cases["chance_within"].mean() == approx(chance, abs=0.02)
        truth = cases["waited"] + float(time)
        assert ((cases["low"] < truth) & (truth < cases["high"])).mean() > 0.85


def test_censoring_does_not_pass_for_an_effect_of_age():
    fit = fitted(cut(10_000, 1, 10))
    rows = [
        (age, state, time) for age in (1, 8) for state, time in (("new", 10 - age), ("work", 10))
    ]
    cases = pl.DataFrame(rows, ["case", "state", "time"], orient="row")
    young, old = fit.predict(cases, as_of=10, within=1)["chance_within"]
    assert young == old


def test_the_age_counts_without_attributes():
    """Every case is chased about every other day, and closes on day 20."""
    rng, rows = np.random.default_rng(0), []
    for case in range(200):
        rows += [(case, "chased", case + age) for age in rng.uniform(0, 20, 9)]
        rows += [(case, "new", case), (case, "closed", case + 20)]
    cases = [(age, "new", 300 - age) for age in (3, 16)]
    cases += [(case, "chased", 300) for case in (3, 16, 99)]  # the last comes without its start
    found = fitted(events(rows)).predict(events(cases))
    assert found["remaining"].to_list() == approx([17, 4, 10], abs=0.7)


def test_the_chance_of_a_goal_falls_as_a_case_waits():
    """Half are won, after a mean of 1 day. The rest are lost, after a mean of 4."""
    rng, count = np.random.default_rng(0), 8000
    won, start = rng.random(count) < 0.5, rng.uniform(0, 100, count)
    end = start + rng.exponential(np.where(won, 1, 4))
    states = np.append(["lead"] * count, np.where(won, "won", "lost"))
    frame = pl.DataFrame({"case": [*range(count)] * 2, "state": states, "time": [*start, *end]})
    fit = td.fit(td.read_log(frame.filter(pl.col("time") < 100), goal="won", terminal="lost"))
    found = fit.predict({"case": [1], "state": ["lead"], "time": [98]}, as_of=100, within=1)
    chance = np.exp(-2) / (np.exp(-2) + np.exp(-0.5))
    assert found["value"][0] == approx(chance, abs=0.02)
    assert found["chance_within"][0] == approx(chance * (1 - np.exp(-1)), abs=0.02)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"as_of": "soon"}, "as_of must be a date"),
        ({"as_of": "2020-01-01"}, "No case had begun"),
        ({"within": "30d"}, "within must be a number"),
        ({"within": -1}, "within"),
        ({"cases": ["new"], "as_of": "2026-01-09"}, "as_of needs times"),
        ({"cases": {"case": [1], "state": ["new"], "timestamp": [3.5]}}, "the same form"),
    ],
)
def test_bad_requests(options, words):
    with pytest.raises(td.InputError, match=words):
        fitted(one_step([1, 2, 4])).predict(**options)


def test_a_backtest_worked_by_hand():
    """By day 4.5, cases took 2, 2 and 2 days. Those open have waited 1.5 and 0.5, of 5 and 1."""
    test = fitted(one_step([2, 2, 2, 5, 1, 9]), within=1).backtest(day(4.5))
    assert test.cases["remaining"].to_list() == approx([0.5, 1.5])
    assert test.cases["outcome"].to_list() == approx([3.5, 0.5])
    assert (test.n_open, test.n_ended) == (2, 2)
    assert test.rmse == approx(np.sqrt((3**2 + 1**2) / 2))
    assert test.constant_rmse == approx(np.sqrt((2.5**2 + 0.5**2) / 2))
    assert test.within.select("forecast", "share", "brier").row(0) == approx((0.5, 0.5, 1))


def test_a_backtest_uses_nothing_later_and_allows_for_cases_still_open():
    frame = cut(6000, 2, 40)
    test = fitted(frame, within=4).backtest(30)
    slower = pl.max_horizontal("time", 2 * pl.col("time") - 30)
    other = fitted(frame.with_columns(time=slower), within=4).backtest(30)
    assert test.cases.drop("outcome").equals(other.cases.drop("outcome"))
    assert other.scores["bias"][0] < test.scores["bias"][0] - 1
    assert test.n_ended < 0.8 * test.n_open
    assert "quicker" in str(test)
    assert test.coverage["share"][0] == approx(0.5, abs=0.04)
    assert test.within["share"][0] == approx(test.within["forecast"][0], abs=0.04)


def test_backtests_that_cannot_be_made():
    own_clocks = {"case": [1, 1, 2, 2], "state": ["new", "closed"] * 2, "time": [0, 1.5, 0, 4]}
    for fit, at, words in [
        (td.fit(["A,0,B,1"]), None, "has no times"),
        (fitted(own_clocks), None, "own start"),
        (fitted(one_step([2, 2])), day(1), "had ended by 2026-01-02"),
        (fitted(one_step([2, 2])), day(9), "was open at 2026-01-10"),
    ]:
        with pytest.raises(td.InputError, match=words):
            fit.backtest(at)


def test_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    one_step([2, 2, 2, 5, 1, 9]).write_csv("log.csv")
    events([("x", "new", 40)]).write_csv("open.csv")

    def run(line):
        assert main(line.split()) == 0
        return capsys.readouterr().out

    line = "fit log.csv --terminal closed --within 2 --at 2026-01-05T12:00 --out f.npz --json"
    found = json.loads(run(line))
    assert {row["state"]: row["chance_within"] for row in found["table"]}["new"] == approx(4 / 6)
    assert found["backtest"]["scores"][0]["rmse"] == approx(np.sqrt(5))
    [case] = json.loads(run("apply f.npz open.csv --as-of 2026-02-13 --within 3 --json"))["cases"]
    assert [case[name] for name in ("waited", "remaining", "chance_within")] == approx([3, 4, 0.5])
    assert "2026-02-17" in run("apply f.npz open.csv --as-of 2026-02-13")
    assert "none is open" in run("apply f.npz")
