"""The average reward, against brute force in exact arithmetic and against closed forms."""

import numpy as np
import pytest
from mdp import truth
from scipy.optimize import linprog

from tdkit import InputError
from tdkit.mdp import MDP, evaluate, plan, start_values

METHODS = "auto", "value-iteration", "policy-iteration"
KINDS = {
    "plain": {},
    "timed": {"times": (0.25, 1, 7)},
    "ending": {"ending": 0.2},
    "instant": {"times": (0, 0, 1, 3), "ending": 0.05},
}
SEEDS = 30


@pytest.mark.parametrize("epsilon", [0, 0.25])
@pytest.mark.parametrize("kind", KINDS)
def test_plans_match_brute_force(kind, epsilon):
    for seed in range(SEEDS // 3 if epsilon else SEEDS):
        mdp = truth.random_timed_model(seed, **KINDS[kind])
        best = truth.best_gains(mdp, epsilon)
        for method in METHODS:
            if not all(abs(gain) < np.inf for gain in best):
                with pytest.raises(InputError, match="no time passes"):
                    plan(mdp, "average", method=method, epsilon=epsilon)
                continue
            found = plan(mdp, "average", method=method, epsilon=epsilon).checked()
            gain, bias = truth.exact_long_run(mdp, truth.as_chances(mdp, found.actions, epsilon))
            assert found.error_bound <= 1e-9, (seed, method)
            for one, other in (found.gain, best), (found.gain, gain), (gain, best):
                assert truth.distance(one, other) <= found.error_bound, (seed, method)
            assert found.start_value == pytest.approx(mdp.start @ found.gain)
            assert truth.distance(found.v, bias) < 1e-6, (seed, method)
            if not epsilon:
                assert found.q.max(axis=1) == pytest.approx(found.v, abs=1e-6), (seed, method)


@pytest.mark.parametrize("kind", KINDS)
def test_every_policy_is_evaluated_exactly(kind):
    for seed in range(SEEDS // 2):
        mdp = truth.random_timed_model(seed, **KINDS[kind])
        policies, starts = truth.all_policies(mdp)[:8], mdp.start > 0
        for policy, value in zip(policies, start_values(mdp, policies, "average"), strict=True):
            gain, bias = truth.exact_long_run(mdp, truth.as_chances(mdp, policy))
            gain = np.where(gain == np.inf, np.nan, gain).astype(float)
            expected = mdp.start[starts] @ gain[starts]
            assert value == pytest.approx(expected, abs=1e-12, nan_ok=True), seed
            if np.isnan(expected):
                with pytest.raises(InputError, match="no time passes"):
                    evaluate(mdp, policy, "average")
                continue
            worth = evaluate(mdp, policy, "average")
            assert worth.start_value == pytest.approx(expected, abs=1e-12)
            assert worth.gain == pytest.approx(gain, abs=1e-12, nan_ok=True), seed
            if bias is not None:
                assert truth.distance(worth.v, bias) < 1e-11, seed
                assert worth.q[np.arange(mdp.n_states), policy] == pytest.approx(worth.v, abs=1e-11)


def overhaul(**options):
    hours, income = (40, 40, 100, 200), (10, 8, 3, 2)
    runs = [(wear, 0, wear + 1, 1, income[wear] * hours[wear], False) for wear in range(4)]
    repairs = [(wear, 1, 0, 1, -300 if wear == 4 else -100, False) for wear in range(5)]
    return truth.model(runs + repairs, start=0, **options), (*hours, 20, 20, 20, 20, 60)


def river(length):
    """RiverSwim. Swimming on, each state is visited 7 times as often as the one before."""
    top = length - 1
    outcomes = [(s, 0, max(s - 1, 0), 1, 0.005 * (s == 0), False) for s in range(length)]
    outcomes += [(0, 1, 1, 0.6, 0, False), (0, 1, 0, 0.4, 0, False)]
    outcomes += [(top, 1, top, 0.6, 1, False), (top, 1, top - 1, 0.4, 0, False)]
    for s in range(1, top):
        outcomes += [(s, 1, s + move, p, 0, False) for move, p in [(1, 0.35), (0, 0.6), (-1, 0.05)]]
    return truth.model(outcomes, start=0)


def linear_programme(mdp):
    """The best gain of any recurrent class, from the frequencies of its pairs."""
    pair = np.repeat(np.arange(mdp.legal.size), np.diff(mdp.offsets))
    flow = np.zeros((mdp.n_states, mdp.legal.size))
    lands = np.where(mdp.terminated[:, None], mdp.start, np.eye(mdp.n_states)[mdp.next_state])
    leaves = np.eye(mdp.n_states)[pair // mdp.n_actions]
    np.add.at(flow.T, pair, mdp.probability[:, None] * (lands - leaves))
    paid, time = (np.bincount(pair, mdp.probability * x) for x in (mdp.reward, mdp.duration))
    return -linprog(-paid, A_eq=[time, *flow], b_eq=[1] + [0] * mdp.n_states).fun


@pytest.mark.parametrize("method", METHODS)
def test_the_best_per_hour_is_not_the_best_per_event(method):
    per_event, hours = overhaul()
    per_hour, _ = overhaul(duration=hours)
    best, other = (plan(mdp, "average", method=method) for mdp in (per_hour, per_event))
    assert best.start_value == pytest.approx((400 + 320 - 100) / 100, abs=1e-9)
    assert other.start_value == pytest.approx((400 + 320 + 300 - 100) / 4, abs=1e-9)
    assert evaluate(per_hour, other.actions, "average").start_value == pytest.approx(4.6)
    assert method in ("auto", best.method)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("length", [20, 500])
def test_a_far_reward_is_found(method, length):
    found = plan(river(length), "average", method=method)
    assert found.actions.all()
    assert found.error_bound <= 1e-9
    assert found.start_value == pytest.approx(9 / 35, abs=found.error_bound + 1e-14)


def test_a_gain_is_known_though_relative_values_overflow():
    worth = evaluate(river(500), np.arange(500).clip(max=1), "average")
    assert worth.gain == pytest.approx(np.full(500, 0.005))
    assert worth.v[0] == 0
    assert np.isnan(worth.v[-1])


def test_a_round_trip_starts_where_the_chain_spends_its_time():
    # The walk drifts to either end, and spends over 10¹² times as long at the upper one. The
    # lower one is steeper, and so fills first.
    state = np.arange(60)
    up = np.where(state < 4, 0.1, 2 / 3)
    there = np.append(np.minimum(state + 1, 59), np.maximum(state - 1, 0))
    twice = np.tile(state, 2)
    mdp = MDP.from_outcomes(60, 1, twice, 0, there, np.append(up, 1 - up), twice % 3)
    share = np.append(1, np.cumprod(up[:-1] / (1 - up[1:])))
    worth = evaluate(mdp, 0 * state, "average")
    assert worth.start_value == pytest.approx(share @ (state % 3) / share.sum(), abs=1e-12)
    assert worth.q[:, 0] == pytest.approx(worth.v, abs=1e-8)


@pytest.mark.parametrize("method", METHODS)
def test_a_long_cycle(method):
    state = np.arange(300)
    mdp = MDP.from_outcomes(300, 1, state, 0, (state + 1) % 300, 1, 300 * (state == 0))
    found = plan(mdp, "average", method=method)
    bias = (state - 1) % 300 - 149.5
    assert found.gain == pytest.approx(np.ones(300), abs=1e-9)
    assert found.v == pytest.approx(bias, abs=1e-5)
    assert evaluate(mdp, 0 * state, "average").v == pytest.approx(bias, abs=1e-5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("chance", [0.05, 1e-20])
def test_the_rarest_way_out_decides_the_gain(method, chance):
    def leaking(to):
        stays = [(0, 0, 0, 1, 1, False), (1, 0, 1, 1, to, False)]
        leak = [(0, 1, 0, 1 - chance, 3 - to, False), (0, 1, 1, chance, 0, False)]
        return plan(truth.model(stays + leak, start=0), "average", method=method).checked()

    better, worse = leaking(to=3), leaking(to=0)
    assert (better.actions[0], better.start_value) == (1, pytest.approx(3))
    assert (worse.actions[0], worse.start_value) == (0, pytest.approx(1))


def test_an_action_that_changes_the_gain_has_an_infinite_value():
    fork = [(0, 0, 1, 1, 1000, False), (0, 1, 2, 1, 0, False)]
    mdp = truth.model([*fork, (1, 0, 1, 1, 1, False), (2, 0, 2, 1, 2, False)], start=[0.5, 0.5, 0])
    found = plan(mdp, "average")
    assert (found.gain.tolist(), found.start_value) == ([2, 1, 2], 1.5)
    assert found.q[0].tolist() == [-np.inf, -2]
    assert evaluate(mdp, [0, 0, 0], "average").q[0].tolist() == [999, np.inf]


@pytest.mark.parametrize("times", [(1,), (0.01, 1, 50), (0, 1, 1, 2)])
@pytest.mark.parametrize("ending", [0, 0.02])
def test_larger_models_match_a_linear_programme(times, ending):
    mdp = truth.scattered(200, ending)
    duration = np.random.default_rng(1).choice(times, 600).repeat(4)
    mdp = truth.rebuilt(mdp, duration=duration, reward=mdp.reward - 4 * (duration == 0))
    swept, *others = (plan(mdp, "average", method=method) for method in METHODS)
    assert swept.method != "policy-iteration"
    assert swept.start_value == pytest.approx(linear_programme(mdp), abs=1e-7)
    for other in others:
        assert other.error_bound <= 1e-9
        assert abs(other.gain - swept.gain).max() <= other.error_bound + swept.error_bound
        assert other.q == pytest.approx(swept.q, abs=1e-6)
    worth = evaluate(mdp, swept.actions, "average")
    assert worth.q == pytest.approx(swept.q, abs=1e-6)
    assert worth.start_value == pytest.approx(swept.start_value, abs=1e-9)
    assert start_values(mdp, [swept.actions], "average") == pytest.approx([worth.start_value])


def test_the_bias_of_a_large_model_has_a_mean_of_0():
    mdp = truth.scattered(26_000)
    found = plan(mdp, "average")
    first = mdp.offsets[np.arange(26_000) * 3 + found.actions]
    outcomes, share = (first[:, None] + np.arange(4)).ravel(), mdp.start
    for _ in range(100):
        flow = share.repeat(4) * mdp.probability[outcomes]
        share = np.bincount(mdp.next_state[outcomes], flow, 26_000)
    assert share @ found.v == pytest.approx(0, abs=1e-7)
    assert flow @ mdp.reward[outcomes] == pytest.approx(found.start_value, abs=1e-9)


@pytest.mark.parametrize("tolerance", [0, 1e-3, 1])
def test_the_bound_holds_at_any_tolerance(tolerance):
    for seed in range(20):
        mdp = truth.random_timed_model(seed, **KINDS["timed" if seed % 2 else "plain"])
        found = plan(mdp, "average", tolerance=tolerance).checked()
        earned, _ = truth.exact_long_run(mdp, truth.as_chances(mdp, found.actions))
        assert found.error_bound <= max(tolerance, 1e-10)
        for gain in found.gain, earned:
            assert truth.distance(gain, truth.best_gains(mdp)) <= found.error_bound


@pytest.mark.parametrize("gamma", ["average", 0.95, 1])
def test_starting_values_do_not_change_the_answer(gamma):
    mdp = truth.scattered(1000, ending=0.5)
    cold = plan(mdp, gamma)
    for guess in cold.v, np.where(cold.v > np.median(cold.v), np.nan, 1e3):
        assert plan(mdp, gamma, start_from=guess).v == pytest.approx(cold.v, abs=1e-7)
    with pytest.raises(InputError, match="start_from has shape"):
        plan(mdp, gamma, start_from=[0])


def test_a_policy_that_mixes_actions_mixes_their_times():
    mdp = MDP(np.ones((2, 1, 1)), [[6, 0]], duration=[[1, 5]])
    assert evaluate(mdp, [[0.5, 0.5]], "average").start_value == pytest.approx(1)


def test_a_horizon_restarts_an_evaluation_and_is_refused_by_planning():
    mdp, _ = overhaul(duration=overhaul()[1])
    policy = [0, 0, 0, 0, 1]
    assert evaluate(mdp, policy, "average", horizon=2).start_value == pytest.approx(720 / 80)
    assert start_values(mdp, [policy], "average", horizon=3) == pytest.approx([1020 / 180])
    with pytest.raises(InputError, match="takes no horizon"):
        plan(mdp, "average", horizon=2)


@pytest.mark.parametrize("method", METHODS)
def test_a_cycle_that_takes_no_time_matters_only_if_it_pays_or_cannot_be_left(method):
    def switching(pay, hours=1):
        switches = [(0, 0, 1, 1, pay, False), (1, 0, 0, 1, pay, False)]
        work = [(0, 1, 0, 1, -3, False), (1, 1, 1, 1, -2, False)]
        mdp = truth.model(switches + work, duration=[0, 0, hours, hours], state_names="ab")
        return plan(mdp, "average", method=method)

    for pay in 0, -1:
        assert switching(pay).actions.tolist() == [0, 1]
        assert switching(pay).gain == pytest.approx([-2, -2])
    with pytest.raises(InputError, match=r"state 'a'.*collect reward.*no time passes"):
        switching(1e-6)
    with pytest.raises(InputError, match=r"state 'a'.*every policy.*no time passes"):
        switching(0, hours=0)


def test_a_task_that_never_ends_is_pointed_to_the_average():
    with pytest.raises(InputError, match='gamma="average"'):
        plan(river(5), 1)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_unit_of_time_costs_no_digits(unit):
    mdp, _ = overhaul(duration=np.multiply(overhaul()[1], unit))
    assert plan(mdp, "average").checked().start_value * unit == pytest.approx(6.2, rel=1e-9)
