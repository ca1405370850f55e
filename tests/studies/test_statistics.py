"""Simulations in which the truth is known."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import tdkit as td
from tdkit.stats import mean_interval
from tdkit.stats.comparisons import is_clear, paired_difference
from tdkit.stats.intervals import Moments
from tdkit.stats.sample_size import needed_for_skew, next_size
from tdkit.stats.spread import FEWEST_FOR_SPREAD, tolerance_interval

# Each has its mean, its standard deviation and a way to draw from it.
SCORES = {
    "normal": (0, 1, lambda rng, size: rng.normal(size=size)),
    "near normal": (20, 20**0.5, lambda rng, size: rng.gamma(20, size=size)),
    "lognormal": (np.e**0.5, (np.e**2 - np.e) ** 0.5, lambda rng, size: rng.lognormal(size=size)),
    "rare failure": (0.03, 0.1706, lambda rng, size: 1.0 * (rng.random(size) < 0.03)),
}
STARTS = [("normal", 30), ("near normal", 30), ("lognormal", 1000), ("rare failure", 1000)]
METHOD = td.QLearning(alpha=0.5, epsilon=1)


def lottery(noise=1.0):
    """One step, whose reward has mean 3 whatever is done."""
    return td.make(td.MDP.from_outcomes(1, 2, [0, 0], [0, 1], 0, 1, 3.0, True, noise))


def covers(interval, truth):
    return (interval[-2] <= truth) & (truth <= interval[-1])


@pytest.mark.parametrize(("name", "runs"), STARTS)
def test_intervals_cover(name, runs):
    truth, _, draw = SCORES[name]
    samples = draw(np.random.default_rng(0), (runs, 4000))
    assert 0.93 <= covers(Moments.of(samples).interval(), truth).mean() <= 0.97


def coverage_with_precision(name, runs, growth, trials):
    """The precision is one that about `growth` × `runs` samples reach."""
    truth, deviation, draw = SCORES[name]
    rng, width, hits = np.random.default_rng(0), 3.92 * deviation / (growth * runs) ** 0.5, 0
    for _ in range(trials):
        samples = draw(rng, runs)
        while (size := next_size(samples, width)) > len(samples):
            samples = np.append(samples, draw(rng, size - len(samples)))
        interval = mean_interval(samples)
        assert interval.high - interval.low <= width
        hits += covers(interval, truth)
    return hits / trials


@pytest.mark.parametrize(("name", "runs"), STARTS)
@pytest.mark.parametrize("growth", [1.2, 3])
def test_intervals_cover_when_precision_decides_the_runs(name, runs, growth):
    assert 0.93 <= coverage_with_precision(name, runs, growth, 2500) <= 0.97


def test_whole_sweeps_cover_the_truth():
    world, options = lottery(), {"episodes": 1, "runs": 30, "precision": 0.6, "threads": 1}
    tables = [td.sweep(world, METHOD, seed=seed, **options).table for seed in range(500)]
    intervals = np.array([table["low", "high"].row(0) for table in tables]).T
    assert np.ptp(intervals, axis=0).max() <= 0.6
    assert 0.93 <= covers(intervals, 3).mean() <= 0.97


def test_precision_gives_each_setting_the_runs_that_it_needs():
    worlds = {"calm": lottery(0.1), "noisy": lottery(1), "wild": lottery(100)}
    study = td.sweep(worlds, METHOD, episodes=1, runs=2, precision=0.1, max_runs=5000)
    calm, noisy, wild = study.table["runs"]
    assert (calm, wild) == (30, 5000)
    assert noisy == approx((3.92 / 0.1) ** 2, rel=0.6)
    assert "not reached within max_runs for q-learning on wild" in study.notes[-1]


def test_few_runs_of_a_skewed_score_are_pointed_out():
    def flagged(name, runs):
        draws = SCORES[name][2](np.random.default_rng(0), (1000, runs))
        return np.mean([needed_for_skew(samples) > runs for samples in draws])

    assert flagged("lognormal", 30) > 0.85
    assert flagged("normal", 30) < 0.03

    def notes(measure):
        return " ".join(td.sweep(lottery(), METHOD, episodes=1, measure=measure).notes)

    assert "too skewed" in notes(lambda result: np.exp(2 * result.returns[:, 0]))
    assert "All runs scored the same" in notes(lambda result: result.returns[:, 0] > 7)
    assert not notes("return")


@pytest.mark.parametrize("runs", [FEWEST_FOR_SPREAD, 1000])
def test_the_spread_holds_nine_runs_in_ten(runs):
    draws = np.random.default_rng(0).exponential(size=(4000, runs))
    held = np.diff(stats.expon.cdf([tolerance_interval(samples) for samples in draws]))
    assert 0.94 <= (held >= 0.9).mean() <= 0.975
    assert np.isnan(tolerance_interval(draws[0, : FEWEST_FOR_SPREAD - 1])).all()


def test_joined_moments_are_those_of_the_whole():
    samples = np.random.default_rng(0).normal(1e6, 1, (50, 3))
    samples[:20, 0] = samples[30:, 1] = np.nan
    joined = Moments.of(samples[:20]).joined(Moments.of(samples[20:]))
    assert np.array(joined.interval()) - 1e6 == approx(np.array(mean_interval(samples)) - 1e6)


def false_alarms(methods, runs, trials):
    """How often the best and the worst of identical methods are called different."""
    draws = np.random.default_rng(0).normal(size=(trials, methods, runs))
    ranked = (scores[scores.mean(axis=1).argsort()] for scores in draws)
    return np.mean(
        [
            any(is_clear(paired_difference(s[-1], other, methods)) for other in s[:-1])
            for s in ranked
        ]
    )


@pytest.mark.parametrize("methods", [2, 6])
def test_identical_methods_are_rarely_called_different(methods):
    assert 0.02 < false_alarms(methods, 30, 3000) < 0.06


def test_comparisons_are_paired_t_tests_with_bonferronis_correction():
    study = td.sweep("cliff", td.Sarsa, alpha=[0.2, 0.5, 0.501], epsilon=0.1, episodes=30)
    found = study.compare(0, 1, 2)
    for row, pair in zip(found.to_dicts(), [(0, 1), (0, 2), (1, 2)], strict=True):
        expected = stats.ttest_rel(*map(study.scores, pair)).confidence_interval(1 - 0.05 / 3)
        assert (row["low"], row["high"]) == approx(expected)
    assert found["verdict"].to_list() == [*["second is better"] * 2, "no clear difference"]
    assert study.table["near_best"].to_list() == [False, True, True]


def test_a_method_does_not_differ_from_itself():
    study = td.sweep(lottery(), {"a": METHOD, "b": METHOD}, episodes=5)
    assert study.comparisons["difference", "verdict"].rows() == [(0, "no clear difference")]


def test_the_rerun_removes_the_winners_luck():
    def luck(result):  # of mean 0, and unrelated from one setting to the next
        return np.sin(1e6 * result.method.alpha * result.returns[:, 0])

    options = {"alpha": np.linspace(0.1, 1, 10), "epsilon": 1, "episodes": 1, "measure": luck}
    world = lottery()
    best = [td.sweep(world, seed=seed, **options).best.row(0, named=True) for seed in range(30)]
    assert stats.ttest_1samp([row["sweep_mean"] for row in best], 0).statistic > 8
    assert abs(stats.ttest_1samp([row["mean"] for row in best], 0).statistic) < 3
