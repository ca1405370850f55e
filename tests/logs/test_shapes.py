"""Each shape of log, read into the values that it has by hand."""

import polars as pl
import pytest
from logs import simulated
from pytest import approx

import tdkit as td

EVENTS = """case,activity,timestamp
b,open,2024-03-02 00:00:00
a,shut,2024-03-04 12:00:00
a,open,2024-03-01 00:00:00
b,work,2024-03-03 00:00:00
b,shut,2024-03-03 12:00:00
"""
STEPS = """episode,state,reward,next_state,done
1,A,0,B,0
1,B,1,X,1
2,A,2,X,1
3,B,0,A,0
3,A,2,X,1
4,B,0,A,0
4,A,0,B,0
4,B,1,X,1
"""
EXERCISE = {"A": 5 / 3, "B": 4 / 3}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (path := tmp_path / "log.csv").write_text(text)
        return td.read_log(path, **options)

    return read


def values(log, estimator="td", **options):
    fit = td.fit(log, estimator, **options)
    return dict(zip(fit.states, fit.v, strict=True))


def steps(*without):
    return pl.read_csv(STEPS.encode()).drop(*without)


def test_events_out_of_order(read):
    assert values(read(EVENTS)) == approx({"open": 2.5, "work": 0.5, "shut": 0})
    assert values(read(EVENTS, unit="hour"))["open"] == approx(60)
    assert "end in 'shut' (2)" in read(EVENTS).reading.notes[0]


def test_the_order_of_rows_changes_nothing():
    frame, options = simulated.events_cut_by_the_calendar(300, 0)
    logs = (
        td.read_log(f, **options) for f in (frame, frame.sample(fraction=1, shuffle=True, seed=0))
    )
    assert td.fit(next(logs)).table.equals(td.fit(next(logs)).table)


def test_ties_in_time_keep_the_order_of_the_file(read):
    log = read("case,state,time\n2,z,5\n1,c,3\n1,b,1\n1,a,1\n")
    assert [log.states[state] for state in log.state] == ["b", "a", "c", "z"]


def test_a_terminal_state_in_mid_episode_does_not_end_one_that_may_reopen(read):
    text = "case,state,time\n1,a,0\n1,z,1\n1,a,2\n1,z,4\n2,z,0\n2,a,1\n"
    log = read(text, terminal="z", reopen=True)
    assert log.unfinished.tolist() == [False, True]
    assert log.lengths.tolist() == [4, 2]


@pytest.mark.parametrize(
    "without",
    [
        (),
        ("done",),
        ("next_state",),
        ("next_state", "done"),
        ("episode",),
        ("episode", "done"),
        ("episode", "next_state"),
    ],
)
def test_steps_with_any_sufficient_set_of_columns(without):
    log = td.read_log(steps(*without))
    assert values(log) == approx(EXERCISE)
    assert values(log, "mc") == approx({"A": 3 / 2, "B": 4 / 3})


def test_shuffled_transitions_serve_td_only():
    log = td.read_log(steps("episode", "done").sort("state"))
    assert values(log, "auto") == approx(EXERCISE)
    with pytest.raises(td.InputError, match="do not join up"):
        td.fit(log, "mc")


def test_counted_transitions(read):
    log = read("state,next_state,reward,n\nA,B,0,2\nB,X,1,2\nA,X,2,2\nB,A,0,2\n", weight="n")
    assert values(log) == approx(EXERCISE)


def test_a_truncated_episode_is_unfinished(read):
    log = read("obs,reward,terminated,truncated\nA,1,0,0\nB,5,1,0\nA,3,0,0\nB,5,0,1\n")
    assert log.unfinished.tolist() == [False, True]
    assert values(log) == approx({"A": 7, "B": 5})


def test_keys_and_states_over_several_columns(read):
    text = "day,n,x,y,r\n1,1,0,a,1\n1,2,0,b,2\n2,1,0,a,3\n1,1,0,b,4\n"
    log = read(text, episode=["day", "n"], state="x,y", reward="r")
    assert values(log, "mc") == {"0 | a": 4, "0 | b": 3}
    assert log.keys.to_list() == ["1 | 1", "1 | 2", "2 | 1"]


def test_paths_with_counts(read):
    log = read("path,conversions,failures\na > b,1,3\nb,4,0\nc,0,0\n")
    assert values(log, "mc") == {"a": 1 / 4, "b": 5 / 8}
    assert values(log) == {"a": 5 / 8, "b": 5 / 8}


def test_the_chance_of_a_goal(read):
    text = "case,state\n1,a\n1,won\n1,b\n2,a\n2,b\n3,b\n3,a\n3,won\n"
    assert values(read(text, goal="won"), "mc") == approx({"a": 2 / 3, "b": 1 / 2})
    assert values(read("path,count\na > won,3\na > b,1\n", goal="won")) == {"a": 0.75, "b": 0}
    rows = steps("reward").with_columns(next_state=pl.Series(list("BWLALABW")))
    assert values(td.read_log(rows, goal="W")) == approx({"A": 1 / 3, "B": 2 / 3})


def test_where_counts_what_it_leaves_out(read):
    log = read(STEPS + "5,A,n/a,X,1\n", where="episode < 3")
    assert (log.reading.rows, log.reading.filtered_rows) == (3, 6)
    assert values(log) == {"A": 1.5, "B": 1}


def test_typed_episodes_in_a_file(read):
    assert values(read("A, 0, B, 1\r\n\nA,2,,\nB,0,A,2\nB,0,A,0,B,1")) == approx(EXERCISE)


def test_the_commute_example_is_near_its_own_truth():
    from tdkit.logs.reading.commute import ROUTES

    def minutes(place):
        return sum(p * (mean + minutes(to)) for to, p, mean in ROUTES.get(place, []))

    fit = td.fit("commute")
    assert "simulated" in fit.log.reading.source
    assert fit.v == approx([minutes(place) for place in fit.states], rel=0.08)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            EVENTS,
            {"state": "Activty"},
            "only 'case', 'activity', 'timestamp'; did you mean 'activity'",
        ),
        (EVENTS, {"terminal": "shot"}, "did you mean 'shut'"),
        (EVENTS, {"unit": "moons"}, "no unit 'moons'"),
        (EVENTS, {"where": "activity = 'x'"}, "No row"),
        (EVENTS.replace("case", "ticket"), {}, "hold the episodes"),
        (STEPS.replace("\n2,", "\n1,"), {}, "'done' is true before the episode's end in row 3"),
        (STEPS, {"weight": "reward", "reward": "reward"}, "changes within an episode in row 2"),
        (STEPS, {"goal": "X", "reward": "reward"}, "With a goal"),
        ("episode,state,reward,time\n1,a,1,5\n1,b,1,2\n", {}, "goes backwards in row 3"),
        (
            "case,state,time\n1,a,45000\n1,b,45001\n",
            {"unit": "hours"},
            "hours or spreadsheet dates",
        ),
        ("path,conversions\na,1\n", {}, "conversions and failures"),
        ("path,conversions,failures\na > > b,1,1\n", {}, "no name in row 2"),
        ("path,conversions,failures\na,0,0\n", {}, "weight above 0"),
        ("path,conversions,failures\na,1,-1\n", {}, "'failures' is negative in row 2"),
        ("A,0,B,1\nA,B,2\n", {}, "Line 2 of log.csv has 'B' where a reward belongs"),
    ],
)
def test_bad_logs_are_refused_with_their_cause(read, text, options, message):
    with pytest.raises(td.InputError, match=message):
        read(text, **options)
