"""What `train` does with a simulator by default, and the grades that its model gives."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from pytest import approx

import tdkit as td


@td.simulator
class Ridge(NamedTuple):
    """Resting pays a little at the foot. Climbing slips back often, and pays only at the top."""

    height: int = 25
    actions: tuple = ("rest", "climb")
    gamma: str = "average"

    def reset(self, rng):
        return 0

    def step(self, level, action, rng):
        if action == "rest":
            return max(level - 2, 0), 0.01 * (level == 0), False
        after = min(level + 1, self.height) if rng.random() < 0.6 else max(level - 1, 0)
        return after, 1.0 * (level == self.height), False


def climbing(height):
    """The share of time at the top, by the balance equations."""
    shares = 1.5 ** np.arange(height + 1)
    return shares[-1] / shares.sum()


@td.simulator
class Store(NamedTuple):
    """Orders come a day late. With no `cap`, careless ones pile up without end."""

    cap: int = 10**9
    n_actions: int = 6
    gamma: str = "average"

    def reset(self, rng):
        return 0, 0

    def legal(self, state, order):
        return state[0] + state[1] + order <= self.cap

    def step(self, state, order, rng):
        surplus = state[0] - rng.binomial(4, 0.5)
        return (max(surplus, 0) + state[1], order), -max(surplus, -6.0 * surplus), False


@td.simulator
class Fragile(NamedTuple):
    """Its table has no entry for a count that comes once in 10**11 steps."""

    n_actions: int = 2

    def reset(self, rng):
        return 0

    def step(self, state, action, rng):
        return 0, action * np.ones(14)[rng.poisson(1.0)], True


def test_the_default_finds_a_reward_that_random_play_never_does():
    result = td.train(Ridge())
    assert result.method.name == "model-planning"
    assert "26 states, with exact outcomes" in result.summary()["Model"]
    assert result.summary()["Chosen"].startswith("because")
    assert {result.policy()(level) for level in range(26)} == {"climb"}
    report = result.report
    assert report.exact
    assert report.policy_value == approx(climbing(25)) == report.optimal_value
    assert report.shortfall == approx((0, 0), abs=1e-6)
    assert not report.notes
    assert result.finished
    assert result.returns == approx(np.full((1, 100), climbing(25)), rel=0.05)


def test_a_named_method_that_falls_short_is_told_how_far():
    report = td.train(Ridge(), "q-learning", steps=2000, baseline=lambda level: "climb").report
    assert report.policy_value == approx(0.01)
    least, most = report.shortfall
    assert least <= climbing(25) - 0.01 <= most < least + 1e-6
    assert "short of the optimum" in repr(report).splitlines()[0]
    assert report.baselines["baseline"].difference == approx(0.01 - climbing(25))


def test_careless_orders_do_not_lead_it_away():
    result, best = td.train(Store(), steps=10**6), td.solve(Store(cap=14))
    assert "in and around which the policy stays" in result.summary()["Model"]
    assert len(result.states) < 1000
    worth = td.evaluate(Store(), result.policy())
    assert worth.exact
    assert worth.start_value == approx(best.start_value)


def test_resuming_briefly_keeps_a_finished_envelope():
    result = td.train(Store())
    assert np.array_equal(result.resume(steps=300).q, result.q)


def test_a_small_budget_goes_to_a_rule():
    result = td.train(Store(cap=14), steps=300)
    assert (result.method.name, result.steps[0]) == ("q-learning", 300)
    assert "under a million" in result.summary()["Chosen"]
    gap = (
        td.solve(Store(cap=14)).start_value - td.evaluate(Store(cap=14), result.policy).start_value
    )
    assert 0 < result.report.shortfall[0] <= gap <= result.report.shortfall[1] < math.inf


def test_starved_planning_says_so_and_carries_on():
    starved = td.train(Store(cap=14), "model-planning", steps=300)
    assert "does not stay in" in starved.summary()["Model"]
    assert starved.resume(steps=10**6).report.shortfall[1] < 1e-6


@pytest.mark.parametrize(
    "options", [{"episodes": 3}, {"initial": 1.0, "steps": 10**6}], ids=["episodes", "initial"]
)
def test_what_only_a_rule_can_use_asks_for_one(options):
    world = td.make(Ridge(), time_limit=5)
    assert td.train(world, **options).method.name == "q-learning"


def test_code_that_fails_only_in_the_rarest_states_is_still_learned():
    result = td.train(Fragile(), steps=10**6)
    assert "planning failed" in result.summary()["Chosen"]
    assert result.report.policy_value == td.evaluate(Fragile(), result.policy).start_value == 1


def test_a_plan_is_saved_with_all_its_runs(tmp_path):
    (result := td.train(Store(cap=14), runs=3)).save(tmp_path / "plan.npz")
    for loaded in td.load(tmp_path / "plan.npz"), td.load(tmp_path / "plan.npz", Store(cap=14)):
        assert loaded.summary() == result.summary()
        assert np.array_equal(loaded.q, result.q)
        assert loaded.policy(2)((1, 2)) == result.policy()((1, 2))
    assert loaded.report.near_optimal_runs == 3


def test_a_table_under_the_average_is_planned_on_too():
    assert td.train(td.explore(Ridge())).report.policy_value == approx(climbing(25))


def test_planning_refuses_what_it_cannot_use():
    with pytest.raises(td.InputError, match="plays no episodes"):
        td.train(Ridge(), "model-planning", episodes=5)
    with pytest.raises(td.InputError, match="has no alpha"):
        td.ModelPlanning(alpha=0.1)
    with pytest.raises(td.InputError, match="states are continuous"):
        td.train("mountain-car", "model-planning", features=False)


def test_a_policy_is_asked_only_about_the_states_that_it_reaches():
    """Always ordering nothing stays at the start, though the whole model has no end."""
    worth = td.evaluate(Store(), {(0, 0): 0}, 0.5)
    assert (worth.exact, worth.states, worth.start_value) == (True, [(0, 0)], approx(-24))
    assert td.evaluate(td.make(Store(), time_limit=2), {(0, 0): 0}, 0.5).start_value == approx(-18)
    assert td.evaluate(Store(), {(0, 0): 0}, 0.5, episodes=10).episodes == 10


def test_a_policy_for_a_horizon_earns_what_was_promised():
    best = td.solve(Ridge(height=3), 1, horizon=6)
    assert td.evaluate(Ridge(height=3), best.policy, 1).start_value == approx(best.start_value)


def test_prediction_knows_the_truth(tmp_path):
    world = td.make(Ridge(height=1), time_limit=50)
    result = td.predict(world, gamma=0.5, policy=lambda level: "climb", episodes=2000, runs=2)
    assert result.exact == approx([0.6, 1.6])
    final = np.sqrt(((result.v - result.exact) ** 2).mean(axis=1))
    assert result.rms_error[:, -1] == approx(final)
    assert final.max() < 0.1
    result.save(tmp_path / "values.npz")
    assert td.load(tmp_path / "values.npz").exact == approx(result.exact)


def test_a_sweep_measures_regret_on_the_model():
    study = td.sweep(
        Ridge(), ["q-learning", "model-planning"], steps=2000, runs=2, measure="regret"
    )
    regrets = dict(study.table.select("method", "mean").rows())
    assert regrets == approx({"q-learning": climbing(25) - 0.01, "model-planning": 0})


@pytest.mark.parametrize("source", ["solve", "train"])
def test_a_policy_goes_by_the_states_whichever_way_they_are_numbered(source):
    """The explored model has the simulator's states in another order."""
    store = Store(cap=6)
    model = td.explore(store)
    policy = td.solve(model).policy if source == "solve" else td.train(model).policy()
    for noise in 0, 0.3:
        on_model, on_store = (td.evaluate(each, policy, epsilon=noise) for each in (model, store))
        assert on_store.exact
        assert on_store.start_value == approx(on_model.start_value)
    assert td.evaluate(model, td.solve(store).policy).start_value == approx(
        td.solve(model).start_value
    )


def test_a_time_limit_bounds_the_optimum_at_gamma_1():
    """With three steps, the top of a high ridge is out of reach, and resting is best."""
    world = td.make(Ridge(height=30), time_limit=3)
    assert td.train(world, gamma=1).report.policy_value == approx(0.03)
    report = td.train(
        world, "q-learning", 1, steps=9, initial=-1, baseline=lambda level: "climb"
    ).report
    assert (report.optimal_value, report.baselines["baseline"].value) == approx((0.03, 0))
    # Only a policy that sees the clock knows to rest on the last step, if the climb has failed.
    report = td.train(td.make(Ridge(height=1), time_limit=2), gamma=1).report
    assert (report.policy_value, report.optimal_value) == approx((0.6, 0.604))


def test_a_policy_with_masks_is_played_in_compiled_code_on_its_own_simulator():
    trained = td.train(Store(cap=14), steps=300).policy().world
    assert td.make(Store(cap=14)).plays_like(trained)
    assert not td.make(Store(cap=13)).plays_like(trained)
