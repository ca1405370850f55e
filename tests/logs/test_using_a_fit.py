"""Best actions, forecasts, updates and saved files."""

import json

import numpy as np
import polars as pl
import pytest
from logs import simulated
from pytest import approx

import tdkit as td
from tdkit.logs import is_fit

COLUMNS = ["episode", "state", "action", "reward"]


def choices(lucky=1):
    """From "top": "stop" pays 2; "on" leads to "low", where "good" pays 5 and "bad" pays -3."""
    plans = [[("top", "stop", 2)], [("top", "on", 0), ("low", "good", 5)]]
    plans = [*plans, [("top", "on", 0), ("low", "bad", -3)]] * 10 + [[("top", "luck", 99)]] * lucky
    plans.append([("rare", "stop", 7)])
    rows = [(number, *step) for number, plan in enumerate(plans) for step in plan]
    return pl.DataFrame(rows, COLUMNS, orient="row")


def events(*rows):
    return pl.DataFrame(rows, ["case", "state", "time"], orient="row")


def test_q_as_logged_and_at_best():
    q = td.fit(choices(), "td").q.filter(state="top").drop("state")
    assert q.rows() == [("luck", 99, 1, None), ("on", 1, 20, 5), ("stop", 2, 10, 2)]


def test_one_lucky_sample_is_no_recommendation():
    fit = td.fit(choices(), "td")
    assert fit.policy == {"low": "good", "top": "on"}
    assert fit.table["best_value"].to_list() == [5, 7, 5]
    assert td.fit(choices(lucky=10), "td").policy["top"] == "luck"
    assert td.fit(choices(), "td", minimize=True).policy == {"low": "bad", "top": "on"}


def test_the_quickest_action_is_best_in_an_event_log():
    rows = [(2 * n + slow, "start", ["bike", "bus"][slow], 0) for n in range(10) for slow in (0, 1)]
    rows += [(case, "there", None, 10 + 5 * (case % 2)) for case in range(20)]
    frame = pl.DataFrame(rows, ["case", "state", "by", "time"], orient="row")
    fit = td.fit(td.read_log(frame, action="by"))
    assert fit.policy["start"] == "bike"
    assert td.solve(fit.model).start_value == -10


def test_the_model_is_a_world_with_only_the_logged_actions():
    model = td.fit(choices(lucky=0), "td").model
    assert td.solve(model).v == approx([5, 7, 5])
    learned = td.train(model, td.QLearning(alpha=0.5), episodes=2000, seed=0).policy()
    assert (learned("top"), learned("low"), learned("rare")) == ("on", "good", "stop")


def test_a_cycle_that_pays_for_ever_gives_values_but_no_policy():
    rows = [(n, "s", action, 1) for n in range(10) for action in ("stay", "leave")]
    fit = td.fit(pl.DataFrame(rows, COLUMNS, orient="row"), "td")
    assert (fit.v[0], fit.policy) == (2, {})
    assert "no best policy" in fit.notes[-1]


def test_forecasts_mark_what_they_cannot_know():
    log = events((1, "a", 0), (1, "b", 2), (1, "z", 5), (2, "odd", 5))
    fit = td.fit(td.read_log(log, terminal="z"))
    cases = events((7, "b", 9), (7, "a", 1), (8, "new", 0), (9, "z", 0), (10, "odd", 0))
    assert fit.predict(cases).select("episode", "state", "status", "value", "median").rows() == [
        (7, "b", "open", 3, 3),
        (8, "new", "unseen", None, None),
        (9, "z", "finished", None, None),
        (10, "odd", "unknown", None, None),
    ]
    assert fit.predict(["b", "a"])["value"].to_list() == [3, 5]
    assert fit.predict({"state": ["b", "b", "a"]})["value"].to_list() == [3, 3, 5]
    assert fit.predict(cases.rename({"case": "id"}), episode="id")["episode"][0] == 7


def test_forecasts_back_off_to_shorter_histories():
    fit = td.fit(["A,0,C,1"] * 10 + ["B,0,C,5"] * 9 + ["B,0,C,5,D,0"], "td", history=2)
    found = fit.predict(["A,0,C", "D,0,B,0,C", "D,0,C", "B,0,C,0,D"])
    assert found["basis"].to_list() == ["(start) > A > C", "B > C", "C", "D"]
    assert found["value"].to_list() == approx([1, 5, 3, 0])


def test_cases_need_no_outcomes():
    cases = choices().filter(episode=1).select("episode", "state")
    assert td.fit(choices(), "td").predict(cases).select("value", "best_action").row(0) == (
        1,
        "good",
    )
    paths = td.fit({"path": ["a > b", "a"], "conversions": [3, 0], "failures": [1, 4]}, "mc")
    assert paths.predict({"path": ["b > a", "a > b"]})["value"].to_list() == [3 / 8, 3 / 4]


def test_a_state_called_1_point_0_is_found_on_its_own():
    fit = td.fit({"episode": [1, 1], "state": ["1.0", "1.5"], "reward": [1, 2]})
    assert fit.predict({"state": ["1.0"]})["value"].to_list() == [3]


def test_an_update_equals_a_fit_to_everything():
    whole = simulated.tickets(300, 0)
    early = whole.filter(pl.col("time") < 30)
    still_open = whole.filter(pl.col("time").max().over("case") >= 30)
    first = td.fit(td.read_log(early, terminal="closed"), "mc")
    updated = first.update(still_open)
    assert updated.v == approx(td.fit(whole, "mc").v)
    assert (len(updated.log), len(first.log)) == (300, early["case"].n_unique())
    assert updated.update(whole).v == approx(updated.v)
    with pytest.raises(td.InputError, match="in both logs with different rows"):
        first.update(whole.filter(pl.col("time") >= 30))


def test_an_update_brings_new_states_and_actions_under_old_keys():
    more = pl.DataFrame([(0, "alpha", "zig", 1), (0, "low", "good", 5)], COLUMNS, orient="row")
    updated = td.fit(choices(), "td").update(more)
    assert updated.q.equals(
        td.fit(choices().vstack(more.with_columns(episode=pl.lit(99, pl.Int64))), "td").q
    )
    assert "reuse a key" in " ".join(updated.notes)


def test_new_transitions_may_lead_to_a_state_that_only_the_old_ones_leave():
    fit = td.fit({"state": ["b"], "next_state": ["end"], "reward": [5]})
    assert fit.update({"state": ["a"], "next_state": ["b"], "reward": [1]}).v == approx([6, 5])


def test_logs_in_different_units_do_not_mix():
    with pytest.raises(td.InputError, match="differ in their unit"):
        td.fit("commute").update(td.read_log("commute", unit="hours"))


@pytest.mark.parametrize("source", ["commute", choices(), ["A,1,B,2", "B,0,A"]], ids=list("abc"))
def test_a_saved_fit_does_all_that_it_did(tmp_path, source):
    fit = td.fit(source, history=1)
    fit.save(tmp_path / "fit.npz")
    loaded = td.load(tmp_path / "fit.npz")
    assert (loaded.estimator, loaded.notes) == (fit.estimator, fit.notes)
    assert loaded.table.equals(fit.table)
    assert loaded.predict(source).equals(fit.predict(source))
    assert loaded.update(source).table.equals(fit.update(source).table)


@pytest.mark.parametrize("name", ["state", "next_state", "offsets", "weight", "table/0", "fit"])
def test_a_damaged_or_newer_file_is_refused(tmp_path, name):
    td.fit(choices()).save(path := tmp_path / "fit.npz")
    with np.load(path) as archive:
        arrays = dict(archive)
    if name == "fit":
        header = json.loads(arrays["fit"].tobytes()) | {"format": 99}
        arrays["fit"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    else:
        arrays[name] = arrays[name][:-1] if name == "weight" else arrays[name] + 100
    np.savez(path, **arrays)
    with pytest.raises(td.InputError, match="newer" if name == "fit" else "damaged"):
        td.load(path)


def test_a_fit_is_saved_in_format_2_and_known_by_its_header(tmp_path):
    td.fit(["A,1"]).save(path := tmp_path / "fit.npz")
    with np.load(path) as archive:
        assert json.loads(archive["fit"].tobytes())["format"] == 2
    np.savez(other := tmp_path / "other.npz", state=[0])
    assert [is_fit(each) for each in (path, other, tmp_path, "absent")] == [True, *[False] * 3]
