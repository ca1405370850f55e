"""Episodes that the log stops in the middle of."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import tdkit as td

ESTIMATORS = ["td", "td-lambda", "mc", "mc-every"]


def values(fit):
    return dict(fit.table.select("state", "value").rows())


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_their_steps_count_and_their_end_is_no_ending(estimator):
    fit = td.fit(["A,1,B,10", "A,3,B"], estimator)
    assert values(fit) == approx({"A": 12, "B": 10})
    assert "1 unfinished episodes are assumed" in fit.notes[0]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_what_the_log_cannot_determine_is_unknown(estimator):
    fit = td.fit(["A,1,B,2", "A,1,C", "D,1,E,1,D,1,E"], estimator, quantiles=[0.5])
    assert values(fit) == {"A": None, "B": 2, "C": None, "D": None, "E": None}
    assert fit.table["median"].to_list() == [None, 2, None, None, None]
    assert fit.model.state_names == ("A", "B")


def test_one_rare_dead_end_does_not_hide_everything():
    assert values(td.fit(["A,1,B,2"] * 99 + ["A,50,C"], "td")) == {"A": 3, "B": 2, "C": None}


def test_a_discount_gives_a_cycle_its_value():
    assert td.fit(["A,1,A,1,A"], "td", gamma=0.5).v == approx([2])
    assert "Every value is unknown" in td.fit(["A,1,A,1,A"], "td").notes[1]


def test_a_cycle_that_only_missing_rows_close_is_unknown():
    rows = {"episode": [1, 1], "state": ["A", "B"], "next_state": ["A", "C"], "reward": [1, 1]}
    fit = td.fit(rows, "td", quantiles=[0.5])
    assert values(fit) == {"A": None, "B": 1}
    assert "rows may be missing" in " ".join(fit.notes)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_long_wait_so_far_counts_as_kaplan_and_meier_say(estimator):
    # Waits of 1, 4 and 10, and one of at least 3: the chances are 1/4, 3/8 and 3/8.
    events = [(1, "open", 0), (1, "shut", 1), (2, "open", 0), (2, "shut", 4)]
    events += [(3, "open", 0), (3, "shut", 10), (4, "open", 7)]
    log = td.read_log(
        pl.DataFrame(events, ["case", "state", "time"], orient="row"), terminal="shut"
    )
    assert values(td.fit(log, estimator))["open"] == approx(1 / 4 + 3 / 8 * 14)


def test_a_last_row_that_is_not_done_shows_that_the_episode_went_on():
    rows = {"episode": [1, 2, 2, 3], "state": ["A"] * 4, "reward": [1] * 4, "done": [1, 0, 1, 0]}
    assert td.fit(rows, "td").v == approx([2])  # two of the four steps ended it


def test_dropping_them_is_counted_and_warned_of():
    fit = td.fit(td.read_log(["A,1", "A,1,A,1,A"], drop_unfinished=True), "td")
    assert (fit.v[0], fit.log.reading.dropped_episodes) == (1, 1)
    assert "favours short ones" in fit.notes[0]


events = st.tuples(st.integers(0, 40), st.sampled_from("ABCZ"), st.integers(0, 9))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(events, min_size=1, max_size=150), st.sampled_from([0.9, 1]), st.integers(0, 1))
def test_any_event_log_gives_ordered_answers_or_unknowns(rows, gamma, history):
    frame = pl.DataFrame([*rows, (0, "Z", 9)], ["case", "state", "time"], orient="row")
    log = td.read_log(frame, time="time", terminal="Z")
    fit = td.fit(log, gamma=gamma, history=history)
    known = fit.table.drop_nulls("value")
    seen = known.drop_nulls("p90")  # a quantile is withheld if it lies beyond the log
    assert np.isfinite(known["value"].to_numpy()).all()
    assert np.isfinite(seen.select("median", "p90").to_numpy()).all()
    assert len(seen) == len(known) or log.unfinished.any()
    ordered = (pl.col("low") <= pl.col("value") + 1e-6) & (pl.col("value") <= pl.col("high"))
    assert known.select(ordered.all() & (pl.col("median") <= pl.col("p90")).all()).item()
    assert len(fit.predict(frame)) == len(log)
    between = td.fit(log, "td-lambda", lam=0, gamma=gamma).v
    assert between == approx(td.fit(log, "td", gamma=gamma).v, nan_ok=True, abs=1e-7)
