"""Where episodes end: at the first terminal state that they reach."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tdkit as td


def events(**cases):
    """Each case is written as "new 0, shut 2"."""
    rows = [(case, *e.split()) for case, text in cases.items() for e in text.split(",")]
    return pl.DataFrame(rows, ["case", "state", "time"], orient="row")


def traces(log):
    names = [log.states[state] for state in log.state]
    return [" ".join(names[a:b]) for a, b in zip(log.offsets, log.offsets[1:], strict=False)]


TICKETS = events(a="new 0, shut 2, survey 9", b="new 1, shut 2, new 3, shut 5", c="new 4")


def test_later_rows_are_counted_and_still_show_how_long_the_log_ran():
    log = td.read_log(TICKETS, terminal="shut")
    assert traces(log) == ["new shut", "new shut", "new"]
    assert (log.reading.rows_after_ending, log.end_time, log[:1].end_time) == (3, 9, 9)
    assert log.states == ["new", "shut"]
    assert "leaves out 3 of the rows" in log.reading.notes[0]


def test_cases_that_may_reopen():
    log = td.read_log(TICKETS, terminal="shut", reopen=True)
    assert (log.lengths.tolist(), log.unfinished.tolist()) == ([3, 4, 1], [True, False, True])
    with pytest.raises(td.InputError, match="name one with terminal"):
        td.read_log(TICKETS, reopen=True)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from("abyz")), max_size=30))
def test_any_log_is_cut_as_a_loop_would_cut_it(rows):
    rows, kept = [*rows, (6, "y"), (7, "z")], {}
    for case, state in rows:
        if not set(kept.setdefault(case, [])) & {"y", "z"}:
            kept[case].append(state)
    frame = pl.DataFrame(rows, ["case", "state"], orient="row").with_row_index("time")
    log = td.read_log(frame.reverse(), terminal=["y", "z"])
    assert traces(log) == [" ".join(kept[case]) for case in sorted(kept)]
    assert log.reading.rows_after_ending == len(rows) - len(log.state)


def test_false_can_be_the_terminal():
    steps = {"episode": 1, "state": [True, False, True], "reward": [1, 2, 4]}
    assert td.read_log(steps, terminal=False).reward.tolist() == [1, 2]


def test_steps_and_paths_end_there_too():
    steps = {"episode": 1, "state": list("abz"), "next_state": list("bzz"), "reward": [1, 2, 4]}
    assert td.fit(td.read_log(steps, terminal="z")).v.tolist() == [3, 2]
    paths = td.read_log({"path": ["a > z > b"], "reward": [5]}, terminal="z")
    assert (traces(paths), paths.reward.tolist()) == (["a z"], [0, 5])


@pytest.mark.parametrize(
    ("rows", "kept"),
    [
        ("new 0, shut 1, file 1", "new shut"),
        ("shut 0, new 0, file 1", "new shut"),
        ("shut 1, work 1, new 0", "new work shut"),
    ],
)
def test_rows_at_the_instant_of_an_ending(rows, kept):
    assert traces(td.read_log(events(a=rows), terminal="shut")) == [kept]


def test_a_goal_counts_until_the_ending():
    cases = events(a="new 0, shut 1, paid 2", b="new 0, shut 1, paid 1", c="new 0, paid 1, shut 2")
    log = td.read_log(cases, goal="paid", terminal="shut")
    assert np.add.reduceat(log.reward, log.offsets[:-1]).tolist() == [0, 1, 1]
    assert not log.unfinished.any()


def test_a_terminal_may_name_one_column_of_the_state():
    frame = events(a="new 0, shut 1, shut 2, new 3", b='a|"b" 0, new 1').with_columns(
        stage=pl.Series(["start", "start", "done", "new", "x | y", "start"])
    )

    def lengths(terminal, **options):
        log = td.read_log(frame, state="state,stage", terminal=terminal, **options)
        return log.lengths.tolist()

    assert lengths("shut") == lengths("SHUT", spelling="merge") == [2, 2]
    assert lengths("shut | done") == lengths(("shut", "done")) == lengths("done") == [3, 2]
    assert lengths('a|"b"') == lengths("x | y") == lengths("stage=new,x | y") == [4, 1]
    with pytest.raises(td.InputError, match="as in 'state=new'"):
        lengths("new")
    with pytest.raises(td.InputError, match="did you mean 'shut'"):
        lengths("shot")


def test_an_export_that_overlaps_replaces_its_cases():
    early = TICKETS.filter(pl.col("time").cast(int) < 3)
    fit = td.fit(td.read_log(early, terminal="shut")).update(TICKETS)
    assert (traces(fit.log), fit.log.end_time) == (["new shut", "new shut", "new"], 9)


def test_a_case_to_forecast_is_finished_though_rows_follow():
    fit = td.fit(td.read_log(TICKETS, terminal="shut"))
    cases = events(d="new 7, shut 8, new 9")
    assert fit.predict(cases)["status"].to_list() == ["finished"]
    assert fit.predict(cases, reopen=True)["status"].to_list() == ["open"]


def test_a_fit_of_format_1_goes_on_keeping_such_rows(tmp_path):
    td.fit(td.read_log(TICKETS, terminal="shut", reopen=True)).save(path := tmp_path / "fit.npz")
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(arrays.pop("fit").tobytes()) | {"format": 1}
    del header["reading"]["options"]["reopen"]
    np.savez(path, fit=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    assert td.load(path).update(TICKETS).log.lengths.tolist() == [3, 4, 1]
