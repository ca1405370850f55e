"""Logs whose cells are more than text, read into the values that they have by hand."""

import subprocess
import sys
from datetime import datetime, time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import tdkit as td


def values(log, estimator="td", **options):
    fit = td.fit(td.read_log(log, **options), estimator)
    return dict(zip(fit.states, fit.v, strict=True))


def events(times):
    return {"case": 1, "state": ["a", "b", "c"], "time": times}


def test_durations_as_times_and_as_rewards():
    hours = [timedelta(hours=each) for each in (6, 0, 48)]
    assert values(events(hours)) == approx({"b": 2, "a": 1.75, "c": 0})
    assert values(events(hours), unit="hours")["a"] == approx(42)
    steps = {"episode": 1, "state": ["a", "b", "c"], "reward": hours}
    assert values(steps)["a"] == approx(2.25)
    assert values(steps, reward="reward", unit="hours")["a"] == approx(54)
    assert "count in days" in td.read_log(steps).reading.notes[-1]
    with pytest.raises(td.InputError, match="goes backwards"):
        td.read_log(steps | {"time": hours})


def test_times_of_day_are_not_sorted_across_midnight():
    assert values(events([time(9), time(10), time(12)]), unit="hours")["a"] == approx(3)
    with pytest.raises(td.InputError, match="past midnight"):
        td.read_log(events([time(23), time(1), time(2)]))


def test_nanoseconds_order_events_and_measure_them():
    times = np.datetime64("2024-01-01", "ns") + np.array([300, 0, 500])
    in_seconds = approx({"b": 5e-7, "a": 2e-7, "c": 0}, abs=1e-15)
    assert values(events(times), unit="seconds") == in_seconds
    assert values(events(times.astype(int))) == approx({"b": 500, "a": 200, "c": 0})


def test_an_update_knows_an_episode_however_finely_its_times_are_held():
    start = np.datetime64(datetime(2024, 3, 5, 7, 11, 13, 170019))
    times = start + np.arange(3).astype("m8[D]")
    fit = td.fit(events(times)).update(events(times.astype("M8[ns]")))
    assert len(fit.log) == 1


def test_tuples_and_arrays_as_states():
    frame = pd.DataFrame(
        {
            "state": [(0, 0), (0, 1)],
            "next_state": [np.array([0.0, 1.0]), np.array([1.0, 1.0])],
            "reward": [1, 2],
        }
    )
    fit = td.fit(td.read_log(frame, terminal=(1, 1)))
    assert dict(zip(fit.states, fit.v, strict=True)) == approx({"(0, 0)": 3, "(0, 1)": 2})
    for cases in [(0, 1), (5, 5)], np.array([[0, 1], [5, 5]]), pd.Series([[0, 1], [5, 5]]):
        assert fit.predict(cases)["value"].to_list() == [approx(2), None]
    assert values([[(0, 0), 1, np.array([0, 1]), 2]]) == approx({"(0, 0)": 3, "(0, 1)": 2})


def test_an_array_of_one_is_its_number_and_no_accountants_minus():
    rows = {"state": ["a", "b"], "done": [np.array([False]), np.array([True])]}
    for rewards in np.array([[1.5], [2]]), [np.array([1.5]), np.array([2])], [(1.5,), 2]:
        assert values(rows | {"reward": rewards}) == approx({"a": 3.5, "b": 2})
    for rewards in [(1, 2), (3, 4)], ["(1,)", "(2,)"], [["1"], ["2"]]:
        with pytest.raises(td.InputError, match="make it a finite number"):
            td.read_log(rows | {"reward": rewards})


def test_whole_numbers_name_one_state_in_both_columns():
    rows = {"state": ["1.0", "2.0"], "next_state": ["2.0", "2.5"], "reward": [1, 2]}
    assert values(rows) == approx({"1": 3, "2": 2})
    both = {"state": ["state", "k"], "next_state": ["next_state", "k"]}
    assert values(rows | {"k": "k"}, **both) == approx({"1 | k": 3, "2 | k": 2})


@pytest.mark.parametrize(
    "paths",
    [
        [["a", "b c", "won"], ["b c"]],
        pl.Series([["a", "b c", "won"], ["b c"]]),
        pd.Series([np.array(["a", "b c", "won"]), ("b c",)]),
        ["a > b c > won", ["b c"]],
        ["['a', 'b c', 'won']", '["b c"]'],
        ["['a' 'b c' 'won']", "[b c]"],
        ["a -> b c->won", "b c"],
        ["a → b c → won", "b c"],
    ],
)
def test_journeys(paths):
    assert values({"path": paths}, goal="won") == approx({"a": 0.5, "b c": 0.5})


def test_a_stop_in_a_list_is_never_split():
    assert values({"path": [["age > 5", "a, b"]], "reward": 1}) == {"age > 5": 1, "a, b": 1}
    for empty in [], ["a", None]:
        with pytest.raises(td.InputError, match="no name in row 2"):
            td.read_log({"path": [["a"], empty], "reward": 1})


def test_revenue_is_shared_among_the_conversions_of_a_path():
    paths = {"path": ["a > b", "b", "c"], "conversions": [2, 4, 0], "failures": [8, 6, 5]}
    assert values(paths | {"reward": [50, 10, 0]}, "mc") == approx({"a": 5, "b": 3, "c": 0})
    assert td.read_log(paths | {"reward": [50, 10, 0]}).reading.measure == "return"
    with pytest.raises(td.InputError, match="'reward' has no conversion in row 3"):
        td.read_log(paths | {"reward": [50, 10, 1]})


@pytest.mark.parametrize("empty", [None, np.nan, ""])
def test_a_next_state_column_that_is_empty(empty):
    rows = {"state": ["a", "b"], "next_state": [empty] * 2, "reward": [1, 2]}
    assert values(rows) == {"a": 1, "b": 2}
    assert values(rows | {"episode": 1}) == values(rows | {"done": [0, 1]}) == {"a": 3, "b": 2}
    assert values(rows | {"action": [empty] * 2}) == {"a": 1, "b": 2}


@pytest.mark.parametrize("flags", [{"done": [0, 1, 0, 0]}, {"truncated": [0, 0, 0, 1]}])
def test_a_next_state_that_is_not_yet_known_is_no_ending(flags):
    rows = {"episode": [1, 1, 2, 2], "state": list("abab"), "next_state": ["b", None] * 2}
    log = td.read_log(rows | {"reward": [1, 10, 1, 0]} | flags)
    assert log.unfinished.tolist() == [False, True]
    assert values(log) == approx({"a": 11, "b": 10})


def test_what_a_fit_cannot_give_is_absent():
    fit = td.fit(["A,1,A"])
    assert [name for name in dir(fit) if name[0] != "_" and not hasattr(fit, name)] == [
        *("advice", "chain", "model", "policy", "q")
    ]
    with pytest.raises(td.InputError, match="has no actions"):
        _ = fit.q


FORKED = """
import multiprocessing, polars as pl, tdkit as td
from tdkit.logs import fit, read_log

def job(code):
    try:
        return eval(code) is not None
    except td.InputError as error:
        return "spawn" in str(error) and "refused"

def run(*codes):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(*pool.map_async(job, codes).get(200))

import tdkit.forking
run("read_log(['A,1'])")
pl.LazyFrame({"a": range(1000)}).group_by("a").len().collect()
run("read_log('commute')")
log = read_log("commute")
known = fit(log)
run("fit(log[:50], 'td').v", "fit(log).v", "known.predict(['jam'])", "known.update(log)")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_forked_process_answers_or_names_the_remedy():
    done = subprocess.run([sys.executable, "-c", FORKED], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["True", "refused", "True refused refused refused"]
