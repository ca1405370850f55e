"""The default's intervals and held-out scores: Markov or not, skewed, tied or cut off."""

import numpy as np
import polars as pl
import pytest
from logs import simulated
from logs.test_command import DATA, public
from pytest import approx

import tdkit as td


def row(fit, state):
    return fit.table.filter(state=state).row(0, named=True)


def covered(table, truth):
    return (table["low"].to_numpy() <= truth) & (truth <= table["high"].to_numpy())


def width(table):
    return (table["high"] - table["low"]).median()


def mean_time_to_go(frame):
    """Over every visit of whole episodes."""
    ahead = pl.col("wait").cum_sum(reverse=True).over("case")
    frame = frame.sort("number").with_columns(ahead).group_by("state").agg(pl.col("wait").mean())
    return simulated.in_order(frame)["wait"].to_numpy()


def funnel(starts, each, hidden, seed=0):
    """Many starts share a noisy end, whose mean depends on the start by about `hidden`."""
    rng = np.random.default_rng(seed)
    means, start = hidden * rng.normal(size=starts), np.arange(starts).repeat(each)
    ends = rng.normal(means[start])
    return [[f"s{s:04}", 0, "z", end] for s, end in zip(start, ends, strict=True)], means


@pytest.mark.parametrize("memory", [False, True])
@pytest.mark.parametrize("cut", [False, True])
def test_they_cover_whether_or_not_the_state_is_markov(memory, cut):
    truth, hits, widths = mean_time_to_go(simulated.tickets(60_000, 99, memory)), [], []
    for seed in range(40):
        frame = simulated.tickets(300, seed, memory, window=150)
        log = td.read_log(frame.filter(pl.col("time") < (150 if cut else 1e9)), terminal="closed")
        table = simulated.in_order(td.fit(log, quantiles=[]).table)
        hits.append(covered(table, truth))
        widths.append(table.select("value", width=pl.col("high") - pl.col("low")).to_numpy())
    values, widths = np.transpose(widths, (2, 0, 1))
    assert np.mean(hits) >= 0.92
    assert np.mean(np.median(widths, axis=0) / (3.92 * values.std(axis=0))) < 1.5


def test_monte_carlo_corrects_what_td_assumes_of_unfinished_episodes():
    """Completed by TD alone, the later states come out 6% and 9% too quick."""
    whole = simulated.tickets(40_000, 0, memory=True, window=150)
    log = td.read_log(whole.filter(pl.col("time") < 150), terminal="closed")
    found = simulated.in_order(td.fit(log, "mc-every", quantiles=[]).table)["value"].to_numpy()
    assert found == approx(mean_time_to_go(whole), rel=0.025)


def test_skewed_returns_are_covered_where_students_interval_fails():
    returns = np.random.default_rng(0).lognormal(size=(600, 25))
    log = td.read_log([[f"s{s}", each] for s, some in enumerate(returns) for each in some])
    assert 0.93 <= covered(td.fit(log).table, np.exp(0.5)).mean() <= 0.98
    assert covered(td.fit(log, "mc").table, np.exp(0.5)).mean() < 0.91


@pytest.mark.parametrize(("hidden", "narrower"), [(0, True), (0.15, None), (0.4, False)])
def test_td_earns_narrower_intervals_only_where_many_states_bear_it_out(hidden, narrower):
    episodes, truth = funnel(400, 12, hidden)
    log = td.read_log(episodes)
    table, plain = td.fit(log).table[:-1], td.fit(log, "mc").table[:-1]
    assert covered(table, truth).mean() >= 0.93
    assert narrower in (None, width(table) < 0.7 * width(plain))


def test_a_few_states_cannot_vouch_for_td():
    log = td.read_log(funnel(4, 100, 0)[0])
    assert width(td.fit(log).table) >= width(td.fit(log, "mc").table)


def test_td_is_overruled_only_in_the_state_where_it_is_plainly_wrong():
    rng = np.random.default_rng(1)
    odd = [["odd", 0, "z", end] for end in rng.normal(1, 0.3, 40)]
    log = td.read_log(funnel(500, 6, 0)[0] + odd)
    fit, plain = td.fit(log, quantiles=[0.5]), td.fit(log, "td")
    assert fit.estimator == fit.quantile_estimator == "td"
    assert fit.table.filter(fit.v != plain.v)["state"].to_list() == ["odd"]
    assert (row(fit, "odd")["value"], row(fit, "odd")["median"]) == approx((1, 1), abs=0.2)


def test_a_run_of_failures_does_not_overrule_a_small_chance():
    """Forty failures in a row are likely enough at 3%."""
    rest = [["b", 0, "z", int(n % 30 == 0)] for n in range(3000)]
    assert td.fit([["a", 0, "z", 0]] * 40 + rest).disagreements.is_empty()


@pytest.mark.parametrize("estimator", ["auto", "td", "td-lambda", "mc", "mc-every"])
def test_equal_returns_leave_room_for_others(estimator):
    others = [["b", 100 * (n % 10 == 0)] for n in range(200)]
    few, many = (row(td.fit([["a", 0]] * n + others, estimator), "a") for n in (5, 500))
    assert few["low"] == many["low"] == 0
    # A run of n misses is as likely as not to hide a chance of 0.7 / n, and may hide 3 / n.
    assert few["high"] > 100 * (1 - 0.05 ** (1 / 5))
    assert 100 * 3 / 500 < many["high"] < 100 * 5 / 500
    alone = row(td.fit(["a,5"] * 3, estimator), "a")
    assert 0 <= alone["low"] < 5 < alone["high"]


def test_episodes_that_have_only_arrived_add_no_certainty():
    ended, arrived = ["a,5"] * 3, ["a"] * 200
    assert width(td.fit(ended + arrived).table) == approx(width(td.fit(ended).table))


def test_only_a_terminal_is_certain():
    frame = {"case": [1, 1, 2, 2], "state": ["new", "closed"] * 2, "time": [0, 2, 1, 3]}
    fit = td.fit(td.read_log(frame, terminal="closed"))
    assert (row(fit, "closed")["low"], row(fit, "closed")["high"]) == (0, 0)
    assert row(fit, "new")["low"] < 2 < row(fit, "new")["high"]
    assert row(td.fit(frame), "closed")["high"] > 0


@pytest.mark.parametrize("estimator", ["auto", "td", "td-lambda", "mc"])
@pytest.mark.parametrize(
    ("outcomes", "gamma", "least", "most"),
    [
        ([0, 1], 1, 0, 1),
        ([0, 1], 0.9, 0, 1),
        ([-1, 0, 1], 1, -1, 1),
        ([0, 0.1, 50], 1, 0, np.inf),
        ([0, -0.1, -50], 1, -np.inf, 0),
    ],
)
def test_nothing_leaves_the_possible_range(estimator, outcomes, gamma, least, most):
    rng = np.random.default_rng(0)
    steps = [[part for s in rng.integers(40, size=3) for part in (f"s{s}", 0)] for _ in range(60)]
    episodes = [[*each[:-1], rng.choice(outcomes)] for each in steps[:50]]
    episodes += [each[:-1] for each in steps[50:]] + [["sure", outcomes[-1]]] * 2
    table = td.fit(episodes, estimator, gamma=gamma).table.drop_nulls()
    low, value, high = table.select("low", "value", "high").to_numpy().T
    assert ((least <= low) & (low <= value) & (value <= high) & (high <= most) & (low < high)).all()


def test_held_out_scores_weight_the_ended_for_those_still_open():
    """Of the 20 held out, 10 took 1 day and 5 took 9. The 5 open for 3 days count as the latter."""
    rows = [(n, "a", n if n < 55 else 60) for n in range(60)]
    rows += [(n, "z", n + (1 if n < 50 else 9)) for n in range(55)]
    frame = pl.DataFrame(rows, ["case", "state", "time"], orient="row")
    held_out = td.fit(td.read_log(frame, terminal="z")).held_out
    assert (held_out.episodes, held_out.ended, held_out.reach) == approx((20, 15, 1))
    assert held_out.calibration.filter(estimator="td")["outcome"].to_list() == approx([5])


def test_a_log_without_endings_is_scored_on_returns_that_the_discount_has_settled():
    rng = np.random.default_rng(0)
    walks = [[part for s in rng.integers(2, size=60) for part in ("ab"[s], s)] for _ in range(90)]
    held_out = td.fit([[*walk, "a"] for walk in walks], gamma=0.5).held_out
    assert held_out.ended == 0
    # What follows the first reward has a variance of (1/4)(1/4 + 1/16 + ...) = 1/12.
    assert held_out.scores.filter(estimator="td")["rmse"].item() == approx(12**-0.5, rel=0.06)


def least_coverage(population, draws):
    """Over the states that samples of 300 cases visit 30 times or more."""
    truth, rng = td.fit(population, "mc-every").v, np.random.default_rng(0)
    samples = (population.take(rng.choice(len(population), 300, False)) for _ in range(draws))
    tables = [td.fit(sample, quantiles=[]).table for sample in samples]
    busy = np.mean([table["visits"] for table in tables], axis=0) >= 30
    return np.mean([covered(table, truth) for table in tables], axis=0)[busy].min()


@public
def test_orders_whose_steps_run_in_parallel():
    log = td.read_log(DATA / "orders.csv.gz")
    assert row(td.fit(log), "confirm payment")["value"] == approx(0.064, abs=0.0005)
    assert least_coverage(log, 100) >= 0.9


@public
def test_loans_with_a_few_very_long_cases():
    endings = ["A_DECLINED", "A_CANCELLED", "A_ACTIVATED"]
    assert least_coverage(td.read_log(DATA / "bpic2012.xes.gz", terminal=endings), 200) >= 0.9
