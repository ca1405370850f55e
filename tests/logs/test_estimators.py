"""Point estimates, against hand-worked cases and definitions written out the slow way."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import tdkit as td

EXERCISE = ["A,0,B,1", "A,2", "B,0,A,2", "B,0,A,0,B,1"]
ESTIMATORS = ["td", "td-lambda", "mc", "mc-every"]

steps = st.tuples(st.sampled_from("ABCD"), st.integers(-5, 5))
batches = st.lists(st.lists(steps, min_size=1, max_size=6), min_size=1, max_size=6)


def typed(episodes):
    return [[part for step in episode for part in step] for episode in episodes]


def by_definition(episodes, gamma, lam, first_visit):
    """Σ z δ = 0, with eligibility traces z, as one dense system."""
    names = sorted({state for episode in episodes for state, _ in episode})
    unit = dict(zip(names, np.eye(len(names)), strict=True))
    matrix, gain = 0, 0
    for episode in episodes:
        trace, states = 0, [state for state, _ in episode]
        for t, (state, reward) in enumerate(episode):
            trace = gamma * lam * trace + unit[state] * (not first_visit or state not in states[:t])
            later = unit[states[t + 1]] if t + 1 < len(states) else 0
            matrix = matrix + np.outer(trace, unit[state] - gamma * later)
            gain = gain + trace * reward
    return np.linalg.solve(matrix, gain)


@pytest.mark.parametrize(
    ("estimator", "values"),
    [("td", [5 / 3, 4 / 3]), ("mc", [3 / 2, 4 / 3]), ("mc-every", [3 / 2, 5 / 4])],
)
def test_the_four_episode_exercise(estimator, values):
    fit = td.fit(EXERCISE, estimator)
    assert fit.table.columns == ["state", "value", "visits", "low", "high"]
    assert fit.states == ["A", "B"]
    assert fit.table["value"].to_list() == approx(values)
    assert fit.table["visits"].to_list() == [4, 4]


def test_you_are_the_predictor():
    log = td.read_log(["A,0,B,0", *["B,1"] * 6, "B,0"])
    assert td.fit(log, "td").v == approx([0.75, 0.75])
    assert td.fit(log, "mc").v == approx([0, 0.75])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(batches, st.sampled_from([0.0, 0.9, 1.0]), st.sampled_from([0.0, 0.3, 0.7, 1.0]))
def test_every_estimator_solves_its_own_equations(episodes, gamma, lam):
    log = td.read_log(typed(episodes))
    cases = {"td": (0, False), "mc": (1, True), "mc-every": (1, False), "td-lambda": (lam, False)}
    for name, definition in cases.items():
        fit = td.fit(log, name, gamma=gamma, lam=lam if name == "td-lambda" else None)
        assert fit.v == approx(by_definition(episodes, gamma, *definition), abs=1e-7)


def test_a_log_with_many_more_moves_than_states():
    rng = np.random.default_rng(0)
    episodes = [[(f"s{rng.integers(150)}", rng.normal()) for _ in range(60)] for _ in range(80)]
    assert td.fit(typed(episodes), "td").v == approx(by_definition(episodes, 1, 0, False))


def test_one_sweep_sums_the_increments_before_applying_them():
    path = td.batch_updates(EXERCISE, alpha=0.1, sweeps=2)
    # Second sweep: A's errors are -0.2, 1.6, 1.6, -0.2, and B's are 0.8, 0.2, 0.2, 0.8.
    assert path == approx(np.array([[0, 0], [0.4, 0.2], [0.68, 0.4]]))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("gamma", [0.9, 1])
def test_batch_updating_settles_on_the_fit(estimator, gamma):
    path = td.batch_updates(EXERCISE, estimator, alpha=0.05, gamma=gamma, initial=0.5)
    assert path[0] == approx([0.5, 0.5])
    assert path[-1] == approx(td.fit(EXERCISE, estimator, gamma=gamma).v, abs=1e-8)


def test_batch_td_reaches_the_solution_of_the_model():
    model = td.fit(EXERCISE, "mc").model
    assert model.state_names == ("A", "B")
    assert model.probability == approx([0.5] * 4)
    assert model.start == approx([0.5, 0.5])
    assert td.solve(model).v == approx([5 / 3, 4 / 3])
    assert td.batch_updates(EXERCISE, alpha=0.1)[-1] == approx([5 / 3, 4 / 3])


def test_too_large_a_step_is_named():
    with pytest.raises(td.InputError, match=r"diverges at alpha=0\.9.*below 0\.25"):
        td.batch_updates(EXERCISE, alpha=0.9)


def test_a_slice_keeps_the_numbering_and_knows_nothing_of_states_it_lacks():
    log = td.read_log(["A,2", "B,0,A,4"])
    for estimator in ESTIMATORS:
        assert td.fit(log[:1], estimator).v == approx([2, np.nan], nan_ok=True)


def test_the_first_visit_interval_is_students():
    returns = [1.5, 4, 2, 8, 3.5]
    row = td.fit([["A", each] for each in returns], "mc").table.row(0, named=True)
    assert (row["low"], row["high"]) == approx(stats.ttest_1samp(returns, 0).confidence_interval())


def test_repeated_visits_within_one_episode_give_no_interval():
    row = td.fit(["A,1,A,2,A,3,A,4"], "mc-every").table.row(0, named=True)
    assert (row["visits"], row["low"], row["high"]) == (4, None, None)


def test_a_chance_is_not_certain_after_a_few_successes():
    row = td.fit(["A,1"] * 5, "mc").table.row(0, named=True)
    assert row["low"] == approx(5 / (5 + stats.t.ppf(0.975, 4) ** 2))
    assert row["high"] == 1


def test_quantiles_of_logged_returns():
    fit = td.fit([["A", each] for each in range(1, 11)], "mc", quantiles=[0.5, 0.85])
    assert fit.table.select("median", "p85").row(0) == (5.5, 9)


def test_distributional_td_mixes_the_steps_of_different_episodes():
    # On the model, the number of steps is geometric: P(G <= k) = 1 - 0.75^k.
    fit = td.fit(["A,1,A,1,A,1,A,1"], "td", quantiles=[0.2, 0.5, 0.91])
    assert fit.table.select("p20", "median", "p91").row(0) == (1, 3, 9)


def test_history_separates_what_the_state_alone_confuses():
    log = td.read_log(["A,0,C,1", "B,0,C,5"] * 40)
    plain, longer = td.fit(log, "td"), td.fit(log, "td", history=1)
    assert plain.disagreements.rows() == [("A", 3, 1), ("B", 3, 5)]
    assert "try history 1" in plain.notes[-1]
    values = {"(start) > A": 1, "(start) > B": 5, "A > C": 1, "B > C": 5}
    assert dict(zip(longer.states, longer.v, strict=True)) == values
    assert longer.disagreements.is_empty()


def test_histories_are_not_confused_by_names_that_look_like_them():
    fit = td.fit([["a > b", 0, "c", 1], ["a", 0, "b > c", 2], ["(start)", 0, "a", 3]], history=1)
    assert len(set(fit.states)) == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "mc-evry"}, "did you mean 'mc-every'"),
        ({"estimator": "td", "lam": 0.5}, "lam has no effect"),
        ({"gamma": 2}, "gamma must be"),
        ({"history": 21}, "history must be"),
        ({"quantiles": [50]}, "A quantile must be"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(td.InputError, match=message):
        td.fit(EXERCISE, **options)
