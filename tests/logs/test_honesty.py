"""Intervals and held-out choices, on simulated logs whose truth is known."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from logs import simulated
from logs.simulated import TIME_TO_GO, in_order
from pytest import approx

import tdkit as td

with_memory = partial(simulated.events, memory=True)
MARKOV = [
    simulated.events,
    simulated.events_cut_by_the_calendar,
    simulated.events_lost_track_of,
    simulated.steps_cut_short,
    simulated.transitions_cut_short,
]


def log_of(make, count, seed):
    frame, options = make(count, seed)
    return td.read_log(frame, **options)


@pytest.mark.parametrize(
    ("make", "estimator", "truth"),
    [
        *((make, "td", TIME_TO_GO) for make in MARKOV),
        (simulated.events, "mc", TIME_TO_GO),
        (simulated.events_cut_by_the_calendar, "mc", TIME_TO_GO),
        (with_memory, "mc", simulated.first_visit_time_to_go_with_memory()),
    ],
)
def test_intervals_cover_the_truth_19_times_in_20(make, estimator, truth):
    frame, options = make(400 * 500, 0)  # 400 logs of 500 episodes, which share no open state
    own = (
        pl.when(pl.col(name) != "closed")
        .then(pl.format("{} {}", name, pl.col("case") % 400))
        .otherwise(name)
        .alias(name)
        for name in ("state", "after")
    )
    table = td.fit(td.read_log(frame.with_columns(own), **options), estimator, quantiles=[]).table
    table = in_order(table.with_columns(pl.col("state").str.extract(r"(\w+)")))
    truth = np.repeat(truth, 400)
    covered = (table["low"].to_numpy() <= truth) & (truth <= table["high"].to_numpy())
    assert 0.92 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize("make", MARKOV[1:])
def test_monte_carlo_is_not_drawn_towards_short_episodes(make):
    frame, options = make(30_000, 0)
    corrected = in_order(td.fit(td.read_log(frame, **options), "mc", quantiles=[0.9]).table)
    dropped = td.fit(td.read_log(frame, **options, drop_unfinished=True), "mc", quantiles=[])
    assert corrected["value"].to_numpy() == approx(TIME_TO_GO, rel=0.025)
    assert in_order(dropped.table)["value"][0] < 0.95 * TIME_TO_GO[0]
    whole = simulated.tickets(30_000, 1).group_by("case").agg(pl.col("wait").sum())
    assert corrected["p90"][0] == approx(whole["wait"].quantile(0.9), rel=0.03)


def test_held_out_error_is_not_flattered_by_unfinished_episodes():
    cut = td.fit(log_of(simulated.events_cut_by_the_calendar, 30_000, 0)).held_out.scores
    whole = td.fit(td.read_log(simulated.tickets(30_000, 0), terminal="closed")).held_out.scores
    # Scoring the ended episodes alone, without weights, gives 0.6.
    assert cut["rmse"][0] / whole["rmse"][0] == approx(1, abs=0.04)


@pytest.mark.parametrize("make", [*MARKOV, with_memory])
def test_auto_predicts_fresh_episodes_as_well_as_the_better_of_td_and_mc(make):
    fresh = simulated.tickets(20_000, 99, memory=make is with_memory)
    fresh = fresh.with_columns(togo=pl.col("wait").cum_sum(reverse=True).over("case"))

    def error(fit):
        joined = fresh.join(in_order(fit.table), "state")
        return ((joined["togo"] - joined["value"]) ** 2).mean() ** 0.5

    for seed in range(3):
        log = log_of(make, 1000, seed)
        auto, *rivals = (error(td.fit(log, name, quantiles=[])) for name in ("auto", "td", "mc"))
        assert auto <= 1.05 * min(rivals)


def test_auto_sees_when_the_past_matters_and_says_where():
    fit = td.fit(log_of(with_memory, 5000, 0))
    assert fit.estimator in ("mc", "mc-every")
    assert "triage" in fit.disagreements["state"]


def test_auto_prefers_pooling_when_many_starts_share_a_noisy_end():
    rng = np.random.default_rng(0)
    fit = td.fit([[f"s{rng.integers(100)}", 1, "end", rng.normal()] for _ in range(600)])
    assert fit.estimator == "td"


def test_a_markov_log_is_seldom_flagged():
    fits = (td.fit(log_of(simulated.events, 500, seed), "td") for seed in range(60))
    assert sum(len(fit.disagreements) > 0 for fit in fits) <= 6


def test_the_held_out_episodes_are_the_latest():
    starts = np.random.default_rng(0).permutation(60)
    waits = np.where(starts < 40, 1, 4)
    times = np.column_stack([starts, starts + waits]).ravel()
    frame = {"case": np.repeat(np.arange(60), 2), "state": ["a", "b"] * 60, "time": times}
    scores = td.fit(frame).held_out.scores
    assert scores.filter(estimator="td")["mae"].item() == approx(3 / 2)
    assert scores.filter(estimator="constant")["mae"].item() == approx((3.5 + 0.5) / 2)


def test_counts_give_the_interval_of_the_episodes_that_they_stand_for():
    paths = pl.DataFrame({"path": ["a > b", "b", "a > a"], "reward": [2, 5, 9], "count": [7, 4, 3]})
    repeated = paths.select(pl.col("path", "reward").repeat_by("count").explode())
    for estimator in "td", "mc", "mc-every":
        counted, plain = (td.fit(f, estimator, quantiles=[0.6]).table for f in (paths, repeated))
        assert counted.drop("state").to_numpy() == approx(plain.drop("state").to_numpy())
