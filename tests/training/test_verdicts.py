"""Verdicts and advice that mean what they say."""

import re
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx

import tdkit as td
from tdkit.stats.comparisons import is_clearly_lower


def prize(distance, large, **options):
    """Take 1 now, or walk `distance` steps to `large`."""
    outcomes = [(0, 0, 0, 1, 1.0, True), (0, 1, 1, 1, 0.0, False)]
    for state in range(1, distance + 1):
        last = state == distance
        outcomes += [(state, a, state + (not last), 1, large * last, last) for a in (0, 1)]
    return td.MDP.from_outcomes(distance + 1, 2, *zip(*outcomes, strict=True), start=0, **options)


def lock(length, **options):
    """Action 1 goes on and action 0 goes back to the start. Only the end pays."""
    outcomes = [(s, 0, 0, 1, 0.0, False) for s in range(length)]
    outcomes += [
        (s, 1, min(s + 1, length - 1), 1, s == length - 1, s == length - 1) for s in range(length)
    ]
    return td.MDP.from_outcomes(length, 2, *zip(*outcomes, strict=True), start=0, **options)


def from_the_optimum(world, gamma=None, **options):
    return td.train(world, gamma=gamma, initial=td.solve(world, gamma).q, steps=1, **options)


@pytest.mark.parametrize("seed", range(8))
def test_the_verdict_at_the_default_gamma_is_that_of_the_undiscounted_task(seed):
    rng = np.random.default_rng(seed)
    distance, large = int(rng.integers(1, 600)), float(np.exp(rng.uniform(-1, 4)))
    limit = [None, distance // 2 + 1, 2 * distance + 2][seed % 3]
    report = from_the_optimum(prize(distance, large, time_limit=limit)).report
    in_reach = large * (limit is None or limit > distance)
    score = in_reach if large * 0.99**distance > 1 else 1
    assert report.near_optimal_runs == (score >= 0.99 * max(1, in_reach))
    assert bool(report.notes) != report.near_optimal_runs


def test_a_prize_past_the_horizon_gets_advice_that_works(tmp_path):
    from_the_optimum(world := prize(500, 100)).save(tmp_path / "r.npz")
    report = td.load(tmp_path / "r.npz").report
    assert (report.policy_value, report.optimal_value, report.near_optimal_runs) == (1, 1, 0)
    assert "Longer training will not" in report.notes[0]
    gamma = float(re.search(r"gamma=([\d.]+),", report.notes[0])[1])
    assert td.evaluate(world, td.solve(world, gamma).policy, 1).start_value == approx(100)


@pytest.mark.parametrize(("own", "given"), [(0.99, None), (None, 0.99)])
def test_a_gamma_that_someone_chose_is_the_task(own, given, tmp_path):
    from_the_optimum(prize(500, 100, gamma=own), given).save(tmp_path / "r.npz")
    report = td.load(tmp_path / "r.npz").report
    assert (report.near_optimal_runs, report.notes) == (1, ())


def test_a_task_that_never_ends_is_scored_by_its_reward_per_step():
    """Stay for 1 a step, or walk 400 unpaid steps to stay for 2."""
    outcomes = [(0, 0, 0, 1, 1.0), (0, 1, 1, 1, 0.0)]
    outcomes += [
        (s, a, min(s + 1, 400), 1, 2.0 * (s == 400)) for s in range(1, 401) for a in (0, 1)
    ]
    world = td.MDP.from_outcomes(401, 2, *zip(*outcomes, strict=True), start=0)
    report = from_the_optimum(world).report
    assert report.near_optimal_runs == 0
    assert "reward per step of 1, where 1.99" in report.notes[0]


@pytest.mark.parametrize("gamma", [None, 0.99])
def test_no_gamma_excuses_a_policy_that_never_arrives(gamma):
    report = td.train("S" + "." * 700 + "G\n", gamma=gamma, steps=1).report
    assert report.policy_value == approx(report.optimal_value, rel=0.001)
    assert report.near_optimal_runs == 0
    assert "gamma nearer 1" in report.notes[0]


@pytest.mark.parametrize(
    ("name", "near"),
    [("CliffWalkingSlippery-v1", 1), ("Taxi-v4", 1), ("FrozenLake-v1", 1), ("FrozenLake8x8-v1", 0)],
)
def test_gymnasiums_tasks_are_judged_as_they_are_scored(name, near):
    """On the large lake, the best policy at gamma 0.99 wins 86% of games, and 91% can be won."""
    report = td.train(name).report
    assert report.near_optimal_runs == near
    assert near or "0.91322 is possible" in report.notes[0]


def test_longer_training_is_not_advised_where_random_exploration_has_stalled():
    notes = td.train(lock(60), steps=10**6).report.notes
    assert "Train for longer" not in " ".join(notes)
    initial = float(re.search(r"initial=([\d.]+)\.$", notes[1])[1])
    assert td.train(lock(60), initial=initial, steps=10**7).report.near_optimal_runs == 1


@pytest.mark.parametrize(
    ("world", "method", "remedy"),
    [
        (lock(6, time_limit=4), None, "raise time_limit"),
        ("FrozenLake8x8-v1", td.QLearning(alpha=0.1, epsilon=0), "epsilon above 0"),
        ("Taxi-v4", td.QLearning(alpha=td.Decay(0.5, 0, steps=999), epsilon=0.1), "alpha above 0"),
        ("noisy-grid", td.QLearning(alpha=1, epsilon=1), "Leave alpha out"),
    ],
)
def test_what_more_steps_cannot_mend_is_named(world, method, remedy):
    notes = " ".join(td.train(world, method, steps=400_000, runs=4).report.notes)
    assert remedy in notes
    assert "rain for longer" not in notes


def test_a_table_that_runs_away_keeps_a_result_to_plot(tmp_path):
    with pytest.raises(td.Diverged, match="diverged at step") as caught:
        td.predict("random-walk", td.TDLambda(alpha=1, lam=1), episodes=40, runs=60)
    assert np.nanmax(caught.value.result.rms_error) > 1000
    caught.value.result.plot(tmp_path / "away.png")
    assert (tmp_path / "away.png").stat().st_size


@pytest.mark.parametrize("seed", range(6))
def test_sweeps_and_single_calls_agree_on_divergence(seed):
    """A value that runs away and comes back has still diverged."""
    options = {"episodes": 25, "runs": 20, "seed": seed}
    alphas = [0.1, 0.6, 0.8, 1]
    study = td.sweep("random-walk", td.TDLambda(lam=0.95), alpha=alphas, rerun=False, **options)
    for alpha, row in zip(alphas, study.table.iter_rows(named=True), strict=True):
        try:
            worst = td.predict(
                "random-walk", td.TDLambda(alpha=alpha, lam=0.95), **options
            ).rms_error.max()
        except td.Diverged:
            assert (row["status"], row["near_best"]) == ("diverged", False)
        else:
            assert (row["status"], row["near_best"]) == ("ok", alpha == 0.1)
            assert worst < 10**5
    assert study.table["status"][-1] == "diverged"


def test_a_diverged_result_gives_no_policy_or_grade(tmp_path):
    method = td.SarsaLambda(alpha=1, lam=1, epsilon=1, trace="accumulating")
    with pytest.raises(td.Diverged) as caught:
        td.train("cliff", method, steps=5000)
    caught.value.result.plot(tmp_path / "away.png")
    for ask in caught.value.result.policy, lambda: caught.value.result.report:
        with pytest.raises(td.Diverged):
            ask()


def test_a_few_disasters_do_not_make_a_setting_near_the_best():
    rng = np.random.default_rng(0)
    best = rng.normal(size=50)
    assert is_clearly_lower(best - 10 ** rng.uniform(0, 30, 50), best)
    # Usually a little worse and now and then far better, with the same mean.
    alike = [rng.exponential(size=50) - 1 for _ in range(400)]
    assert np.mean([is_clearly_lower(gaps, np.zeros(50)) for gaps in alike]) < 0.1


class Treadmill(gym.Env):
    """Action 0 pays `pay` and goes nowhere. Action 1 costs 5 and ends the episode."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, pay):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, -5.0 if action else self.pay, bool(action), False, {}


@td.simulator
class Belt(NamedTuple):
    """A treadmill as a simulator. `swing` is added and taken away in turn."""

    pay: float
    swing: float = 0.0
    n_actions: int = 2

    def reset(self, rng):
        return 1

    def step(self, state, action, rng):
        return -state, -5.0 if action else self.pay + self.swing * state, action == 1


@pytest.mark.parametrize("world", [Treadmill, Belt])
@pytest.mark.parametrize(("pay", "value"), [(-1.0, -np.inf), (0.0, 0), (2.0, np.inf)])
def test_a_policy_that_never_ends_is_not_worth_what_it_had_at_the_cut(world, pay, value):
    worth = td.evaluate(world(pay), lambda state: 0, 1, episodes=2)
    assert (worth.start_value, worth.end_probability) == (value, 0)
    assert (worth.interval is None) == bool(pay)
    assert "exact" not in repr(worth)


def test_a_total_that_swings_for_ever_has_no_value():
    assert np.isnan(td.evaluate(Belt(0.0, 1.0), lambda state: 0, 1, episodes=2).start_value)


def test_a_horizon_beyond_the_cut_is_still_counted():
    worth = td.evaluate(Treadmill(-1.0), lambda state: 0, 1 - 1e-5, episodes=2)
    assert worth.start_value == approx(-1e5)


def test_the_report_of_a_policy_that_never_ends():
    report = td.train(Belt(-1.0), td.QLearning(alpha=0.01, epsilon=1), 1, steps=50).report
    assert (report.policy_value, report.interval) == (-np.inf, None)
    assert "has no limit" in report.notes[-1]
