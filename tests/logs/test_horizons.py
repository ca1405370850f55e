"""The chance of ending within a time, and what lies beyond a log."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy.stats import CensoredData, ecdf

import tdkit as td
from tdkit.cli import main


def lives(start, length, ending):
    """Each case is "well" at its start, and has one more row."""
    count = len(start)
    columns = {"case": [*range(count)] * 2, "state": ["well"] * count + list(ending)}
    return pl.DataFrame(columns | {"time": np.append(start, start + length)})


def followed(count, seed):
    """Lives with a Weibull length, each watched from time 0 for a time of its own."""
    rng = np.random.default_rng(seed)
    life, watched = 5 * rng.weibull(2, count), rng.uniform(0, 10, count)
    return np.minimum(life, watched), life < watched


def of_well(frame, within, **options):
    table = td.fit(td.read_log(frame, **options), "td", within=within, quantiles=[]).table
    return table.filter(state="well").row(0, named=True)


@pytest.mark.parametrize("within", [1, 3, 6])
def test_it_is_kaplan_and_meiers(within):
    length, died = followed(200, 0)
    length = length.round(1) + 0.1  # with ties
    curve = ecdf(CensoredData.right_censored(length, ~died)).cdf
    found = of_well(
        lives(0 * length, length, np.where(died, "dead", "well")), within, terminal="dead"
    )
    assert found["chance_within"] == approx(curve.evaluate(within + 1e-9))


def test_check_ups_counted_from_each_start_end_with_the_last():
    """One long gap between visits does not mean that all were watched to the end of the log."""
    length, died = followed(300, 0)
    rows = [(-1, "well", 0.0), (-1, "dead", 10.0)]
    for case, (last, is_dead) in enumerate(zip(length, died, strict=True)):
        rows += [(case, "well", time) for time in np.arange(0, last)]
        rows.append((case, "dead" if is_dead else "well", last))
    frame = pl.DataFrame(rows, ["case", "state", "time"], orient="row")
    curve = ecdf(CensoredData.right_censored([*length, 10], [*~died, False])).cdf
    assert of_well(frame, 5, terminal="dead")["chance_within"] == approx(curve.evaluate(5))


def test_its_intervals_cover():
    truth, covered = 1 - np.exp(-((4 / 5) ** 2)), []
    for seed in range(40):
        length, died = followed(80, seed)
        found = of_well(
            lives(0 * length, length, np.where(died, "dead", "well")), 4, terminal="dead"
        )
        covered.append(found["chance_low"] < truth < found["chance_high"])
        assert found["chance_high"] - found["chance_low"] < 0.35
    assert np.mean(covered) > 0.9


def test_a_goal_competes_with_other_endings():
    """Defaults come at a rate of 0.1, and repayments at 0.3."""
    rng, count = np.random.default_rng(0), 10_000
    ending = np.where(rng.random(count) < 0.25, "default", "repaid")
    frame = lives(rng.uniform(0, 6, count), rng.exponential(2.5, count), ending)
    found = of_well(frame.filter(pl.col("time") < 6), 3, goal="default", terminal="repaid")
    assert found["chance_within"] == approx(0.25 * (1 - np.exp(-1.2)), abs=0.012)


def test_a_recent_silence_is_not_a_failure():
    """Nothing marks an ending but the goal, which comes at a rate of 0.1."""
    rng, count = np.random.default_rng(0), 10_000
    frame = lives(rng.uniform(0, 6, count), rng.exponential(10, count), ["default"] * count)
    fit = td.fit(td.read_log(frame.filter(pl.col("time") < 6), goal="default"), within=3)
    case = fit.predict({"case": [1], "state": ["well"], "time": [6]})
    for found in fit.table, case:
        assert found["chance_within"][0] == approx(1 - np.exp(-0.3), abs=0.015)


def test_without_times_it_counts_steps():
    episodes = td.fit(["A,0", "A,0,B,0", "A,0,B,0,B,0", "A,0,B,0,B,0,B,0"], within=2)
    assert episodes.table["chance_within"].to_list() == approx([2 / 4, 2 / 3])
    assert episodes.predict(["A"], within=3)["chance_within"][0] == approx(3 / 4)
    steps = {"state": [*"bbaa"] * 2, "next_state": [*"xbbb"] * 2, "reward": [0] * 8}
    found = td.fit(td.read_log(steps), within=3).table.filter(state="b")
    assert found["chance_within"][0] == approx(1 - 0.5**3)


def test_a_mean_of_centuries_is_not_given_from_six_years(tmp_path, capsys):
    """Each of 3,000 loans is reviewed once a year, and has then defaulted one time in 320."""
    rng, rows = np.random.default_rng(0), []
    for loan, life in enumerate(rng.geometric(1 / 320, 3000)):
        rows += [
            (loan, "well" if year < life else "default", f"{2020 + year}-01-01")
            for year in range(min(life, 6) + 1)
        ]
    frame = pl.DataFrame(rows, ["case", "state", "timestamp"], orient="row")
    fit = td.fit(td.read_log(frame, terminal="default"), within=366)
    well = fit.table.filter(state="well").row(0, named=True)
    assert [well[name] for name in ("value", "low", "high", "median", "p90")] == [None] * 5
    assert fit.table.filter(state="default")["chance_low"][0] == 1
    assert well["at_least"] == approx(6 * 365, rel=0.01)
    assert well["chance_low"] < 1 / 320 < well["chance_high"]
    assert any("beyond what the log has seen" in note for note in fit.notes)
    cases = fit.predict()
    assert cases["remaining"].count() == cases["due"].count() == cases["due_p90"].count() == 0
    assert cases["chance_within"].mean() == approx(1 / 320, rel=0.3)
    assert fit.predict(within=3650)["chance_within"].count() == 0
    assert fit.predict(["well"], within=3650)["chance_within"].count() == 0
    assert fit.backtest().rmse is None
    fit.save(tmp_path / "fit.npz")
    assert main(["apply", str(tmp_path / "fit.npz")]) == 0
    assert "followed no case for more than 2,190 days" in capsys.readouterr().out
