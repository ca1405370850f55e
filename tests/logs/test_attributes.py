"""What a log knows of each row besides its state: its time, attributes and propensity."""

import json
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from pytest import approx

import tdkit as td
from tdkit.logs.reading.dates import to_dates, to_time

EVENTS = {
    "case": ["b", "a", "a", "a", "b"],
    "state": ["new", "shut", "new", "work", "shut"],
    "time": ["2024-03-02", "2024-03-04", "2024-03-01", "2024-03-02", "2024-03-03"],
    "amount": ["n/a", None, "1,500.5", "", "7"],
    "team": [None, "south", None, "north", None],
}
STEPS = {
    "episode": [1, 1, 2],
    "state": ["a", "b", "a"],
    "action": ["x", "y", "x"],
    "reward": [1, 2, 3],
    "next_state": ["b", "c", "b"],
    "done": [0, 0, 1],
    "p": [0.5, 0.25, 1],
    "size": [1, 2, 3],
}


def events(**changes):
    return td.read_log(EVENTS | changes, attributes="amount,team")


def test_blanks_carry_forward_within_a_case_and_never_back():
    assert events().attributes.to_dict(as_series=False) == {
        "amount": [1500.5, 1500.5, 1500.5, None, 7],
        "team": [None, "north", "south", None, None],
    }
    assert events()[1].attributes["amount"].to_list() == [None, 7]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["007", "12", "13", "14", "15"], "categories"),
        (["1", "2", "3", "4", "A7"], "categories"),
        ([True, False, None, True, True], "categories"),
        (pl.Series(list("12345"), dtype=pl.Categorical), "categories"),
        (["2024-01-31", "NA", "1 Feb 2024", None, "2024-02-03"], "dates"),
        ([1, 2.5, float("nan"), 4, float("inf")], "numbers"),
        (["$1,200.50", "-$3", "NA", "$ 4", "5"], "numbers"),
        (["5%", "7.5 %", "12%", None, "0%"], "numbers"),
        (["$1", "€2", "$3", "$4", "$5"], "categories"),
        (["$", "$$", "$", "$$$", "$"], "categories"),
    ],
)
def test_the_kind_of_an_attribute(cells, kind):
    log = events(amount=cells)
    assert log.reading.attributes["amount"] == kind
    assert log.attributes["amount"].dtype == (pl.String if kind == "categories" else pl.Float64)


@pytest.mark.parametrize("stray", ["#DIV/0!", "about 7", "inf"])
@pytest.mark.parametrize(("cell", "kind"), [("{}.5", "numbers"), ("2024-01-{:02}", "dates")])
def test_a_stray_cell_does_not_make_categories(stray, cell, kind):
    rows = {"episode": range(30), "state": "a", "reward": 1}
    rows["x"] = [stray, *map(cell.format, range(1, 30))]
    log = td.read_log(rows, attributes="x")
    assert (log.reading.attributes, log.attributes["x"][0]) == ({"x": kind}, None)
    assert log.attributes["x"].diff()[2:].to_list() == [1] * 28
    assert stray in log.reading.notes[-1]
    assert len(td.fit(log, "td").update(rows).log) == 60


def test_spellings_of_a_category():
    rows = EVENTS | {"team": ["North", "north", "north", "NORTH.", None]}
    with pytest.raises(td.InputError, match="set spelling"):
        td.read_log(rows, attributes="team")
    assert td.read_log(rows, attributes="team", spelling="keep").attributes.n_unique() == 3
    fit = td.fit(td.read_log(rows, attributes="team", spelling="merge"))
    more = EVENTS | {"case": list("dcccd"), "team": "NORTH"}
    assert set(fit.update(more).log.attributes["team"]) == {"north"}


def test_a_header_that_polars_cannot_select():
    with pytest.raises(td.InputError, match="rename the column"):
        td.read_log(EVENTS | {"^x$": 1}, attributes="^x$")


def test_later_files_keep_the_kinds_of_the_first(tmp_path):
    td.fit(events()).save(tmp_path / "fit.npz")
    fit, more = td.load(tmp_path / "fit.npz"), EVENTS | {"case": list("dcccd"), "team": [1] * 5}
    assert fit.update(more).log.attributes["team"].to_list()[2:6] == ["south", None, None, "1"]
    with pytest.raises(td.InputError, match="'amount' has 'much' in row 1"):
        fit.update(more | {"amount": ["much"] * 5})


def test_an_open_row_has_the_attributes_of_the_step_before_it():
    log = td.read_log(STEPS, attributes="size", propensity="p")
    assert log.attributes["size"].to_list() == [1, 2, 2, 3]
    assert log.propensity.tolist() == [0.5, 0.25, 1, 1]


@pytest.mark.parametrize("chance", [0, 25, None])
def test_a_propensity_is_a_chance(chance):
    with pytest.raises(td.InputError, match=r"'p' is .* in row 2"):
        td.read_log(STEPS | {"p": [0.5, chance, 1]}, propensity="p")


def test_times_turn_into_dates_and_back():
    log = td.read_log(EVENTS, unit="hours")
    assert to_dates(log.reading, log.time[:2]).to_list() == [datetime(2024, 3, d) for d in (1, 2)]
    for when in "4 March 2024", date(2024, 3, 4), "2024-03-04T02:00+02:00":
        assert to_time(log.reading, when, "as_of") == log.end_time
    with pytest.raises(td.InputError, match="as_of must be a date"):
        to_time(log.reading, 5, "as_of")
    numbered = td.read_log(EVENTS | {"time": [2, 4, 1, 2, 3]})
    assert to_time(numbered.reading, "2.5", "as_of") == 2.5
    assert to_dates(numbered.reading, np.array([1, np.nan])).to_list() == [1, None]


def test_a_fit_of_format_1_gets_its_times_back(tmp_path):
    log = td.read_log(EVENTS)
    td.fit(log).save(path := tmp_path / "fit.npz")
    with np.load(path) as archive:
        arrays = {name: archive[name] for name in archive if name != "time"}
    header = json.loads(arrays.pop("fit").tobytes()) | {"format": 1}
    del header["end_time"], header["reading"]["dated"], header["reading"]["attributes"]
    np.savez(path, fit=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    old = td.load(path)
    assert (old.log.reading.dated, old.log.end_time) == (True, log.end_time)
    assert old.log.time == approx(log.time, abs=1e-9, rel=0)
    assert len(old.update(EVENTS).log) == 2
