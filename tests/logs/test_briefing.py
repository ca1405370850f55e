"""The answer in plain words, the cases at risk, and the report that holds them."""

import re
from datetime import datetime, timedelta
from html import unescape

import numpy as np
import polars as pl
import pytest
from logs import simulated
from pytest import approx

import tdkit as td
from tdkit.cli import main
from tdkit.logs.briefing import tables, trust
from tdkit.plots.labels import wrapped
from tdkit.tables.rounding import estimate, share, short

EXPONENT = re.compile(r"\de[-+]\d")


def events(rows):
    stamped = [(case, state, datetime(2026, 1, 1) + timedelta(day)) for case, state, day in rows]
    return pl.DataFrame(stamped, ["case", "state", "time"], orient="row")


def claims():
    """A simple claim takes 2 days and a disputed one 10, and is filed a moment before it closes."""
    rows = []
    for n in range(90):
        state, days = ("disputed", 10) if n % 3 == 0 else ("simple", 2)
        rows += [(f"c{n}", state, n), (f"c{n}", "filed", n + days - 2.479e-5)]
        rows += [(f"c{n}", "closed", n + days)]
    return events([*rows, ("quick", "simple", 96), ("<b>slow</b>", "disputed", 93)])


def words(page):
    return unescape(re.sub(r"<style.*?</style>|<[^>]*>", " ", page.read_text("utf-8"), flags=re.S))


@pytest.mark.parametrize(
    ("number", "interval", "text"),
    [
        (9.11394, (8.90224, 9.32922), "9.1 (95% interval 8.9 to 9.3)"),
        (0.06412, (0.0481, 0.0853), "0.064 (95% interval 0.048 to 0.085)"),
        (123456.7, (120100, 127900), "123,000 (95% interval 120,000 to 128,000)"),
        (1.58e-8, (-1.7e-18, 0.0701), "0 (95% interval 0 to 0.070)"),
        (2.479e-5, (2e-5, 3e-5), "0.000025 (95% interval 0.000020 to 0.000030)"),
        (5 / 3, (None, None), "1.67"),
    ],
)
def test_a_number_has_the_digits_that_its_interval_supports(number, interval, text):
    assert estimate(number, interval) == text


def test_other_numbers_are_short_and_never_certain_by_rounding():
    assert [short(x, beside=30) for x in (2.479e-5, -1e-18, 0.064, 12.0)] == [
        "0",
        "0",
        "0.064",
        "12",
    ]
    shares = [share(x) for x in (-1.7e-18, 0.001, 0.224, 0.999, 1 - 1e-16)]
    assert shares == ["0%", "under 1%", "22%", "over 99%", "100%"]


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("W_Completeren aanvraag", "W_Completeren\naanvraag"),
        ("A_PARTLYSUBMITTED", "A_PARTLYSUBMITTED"),
        ("waiting_for_the_customer", "waiting_for_\nthe_customer"),
        ("new > triage > in review > waiting > done", "…> in review >\nwaiting > done"),
    ],
)
def test_labels_break_between_words(name, label):
    assert wrapped(name, 14, 2, 20) == label


def test_a_whole_episode_is_counted_from_its_start_wherever_that_is():
    episodes = ["A,1,A,1,A,1", "B,9"] * 20
    assert td.fit(episodes).start["value"] == approx(6)
    assert td.fit(episodes, "td", gamma=0.5, history=1).start["value"] == approx((1.75 + 9) / 2)


def test_a_whole_episode_allows_for_those_still_open():
    whole = simulated.tickets(20_000, 3, memory=True, window=150)
    start = td.fit(td.read_log(whole.filter(pl.col("time") < 150), terminal="closed")).start
    truth = simulated.first_visit_time_to_go_with_memory()[0]
    assert start["low"] < truth < start["high"] < 1.05 * truth


def test_a_mean_beyond_the_log_is_told_as_a_bound():
    """One loan in 45 defaults in the six years that each is watched."""
    rows = [(n, "sound", 0.0) for n in range(900)] + [(n, "sound", 6.0) for n in range(20, 900)]
    rows += [(n, "default", 0.25 * (n + 1)) for n in range(20)]
    frame = pl.DataFrame(rows, ["case", "state", "time"], orient="row")
    fit = td.fit(td.read_log(frame, terminal="default", unit="years"))
    assert "takes at least 5.9 years on average" in fit.answer[1]


def test_the_answer_for_journeys():
    paths = {"path": ["ad > mail", "mail"], "conversions": [300, 100], "failures": [700, 900]}
    first, second = td.fit(paths).answer
    assert first.startswith("The share of journeys that convert is 20")
    assert "highest at 'ad' (30%)" in second
    assert "matters most is 'mail': if journeys stopped there, 100%" in second


def test_luck_does_not_make_a_state_stand_out():
    noise = np.random.default_rng(0).normal(size=2000)
    fit = td.fit([[f"s{n % 10}", each] for n, each in enumerate(noise)])
    assert "does not clearly differ" in fit.answer[-1]
    assert "next to nothing" in trust.held_out(fit)


@pytest.mark.parametrize(
    ("options", "first"),
    [
        ({}, "<b>slow</b>"),
        ({"within": 3}, "<b>slow</b>"),
        ({"minimize": False}, "quick"),
        ({"minimize": False, "within": 3}, "quick"),
    ],
)
def test_the_case_most_at_risk_comes_first(options, first):
    fit = td.fit(td.read_log(claims(), terminal="closed"), **options)
    assert fit.open_cases.most_at_risk(2)["Case"][0] == first


def test_a_drift_is_told_and_a_steady_log_has_none():
    def said(slower):
        waits = np.random.default_rng(1).exponential(1 + slower * (np.arange(600) >= 400))
        rows = [(n, s, n + t) for n, wait in enumerate(waits) for s, t in (("a", 0), ("z", wait))]
        return trust.held_out(td.fit(td.read_log(events(rows), terminal="z")))

    assert "Things have changed" in said(1)
    assert "Things have changed" not in said(0)


def test_the_report_and_the_command_lead_with_the_answer(tmp_path, capsys):
    claims().write_csv(log := tmp_path / "claims.csv")
    page = tmp_path / "report.html"
    assert main(["fit", str(log), "--terminal", "closed", "--out", str(page)]) == 0
    printed, text = capsys.readouterr().out, words(page)
    # On the 97th day the two have 1 and 6 days to go.
    answer = "As of 2026-04-08, 2 of 92 cases are still open. On average, an open case has 3.5 days"
    assert " ".join(printed.split()).startswith(answer)
    parts = (
        answer,
        "most at risk",
        "<b>slow</b>",
        "2026-04-14",
        "How far to trust",
        "Replayed",
        "Method",
    )
    places = [text.index(part) for part in parts]
    assert places == sorted(places)
    assert "<b>" not in page.read_text("utf-8")
    assert not EXPONENT.search(printed + text)


@pytest.mark.parametrize(
    ("log", "options"),
    [
        ([[f"s{n % 3}", 0, "z", 1e-9 * n] for n in range(90)], {"quantiles": [0.25]}),
        ([[f"s{n % 3}", 0, "z", 1e9 * n] for n in range(90)], {"gamma": 0.5, "within": 2}),
        ({"state": list("ABAB"), "next_state": list("CCCC"), "reward": [1, 2, 3, 4]}, {}),
        (["A,1,B"], {}),
        (["A,0"] * 40, {"history": 1}),
    ],
)
def test_any_log_is_told_without_exponents(log, options):
    fit = td.fit(log, **options)
    shown = [*tables.states(fit, 9).rows(), *tables.exact_states(fit, 9).rows()]
    text = str([fit.answer, fit.notes, trust.paragraphs(fit, None), shown])
    assert not re.search(rf"{EXPONENT.pattern}|\bnan\b|\binf\b", text)


def test_the_report_of_a_choice_opens_with_the_advice(tmp_path):
    rewards = np.random.default_rng(0).normal(np.arange(400) % 2)
    td.fit({"action": ["wait", "call"] * 200, "reward": rewards}).report(
        page := tmp_path / "r.html"
    )
    text = words(page)
    assert text.index("Choose 'call'") < text.index("What to change") < text.index("How far to")


def test_a_rare_ending_gets_no_errors_from_beyond_the_log_and_its_ranking_is_questioned(tmp_path):
    rows = [(f"l{n}", "AB"[n % 2], day) for n in range(120) for day in range(0, 301, 100)]
    rows += [(f"d{n}", s, d) for n in range(12) for s, d in [("AB"[n % 2], 0), ("default", 90)]]
    log = td.read_log(events(rows), terminal="default")
    td.fit(log, within=100).report(tmp_path / "loans.html")
    page = words(tmp_path / "loans.html")
    assert "Too few cases end within the log" in page
    assert "Held-out error" not in page
    assert "--maximize" in page
    assert not td.fit(log, minimize=False).open_cases.caveat
    assert not td.fit(td.read_log(claims(), terminal="closed")).open_cases.caveat
