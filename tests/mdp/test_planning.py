import math

import numpy as np
import pytest
from mdp.truth import (
    all_policies,
    distance,
    exact_values,
    grid,
    model,
    optimum,
    random_model,
    scattered,
    swept,
)

from tdkit.errors import InputError
from tdkit.mdp import MDP, evaluate, plan

METHODS = "auto", "value-iteration", "policy-iteration"
each_method = pytest.mark.parametrize("method", METHODS)


def check_against_every_policy(mdp, gamma, methods, largest_bound):
    best = optimum(mdp, gamma)
    for method in methods:
        found = plan(mdp, gamma, method=method)
        earned = [x if x == x else -math.inf for x in exact_values(mdp, found.actions, gamma)]
        assert distance(found.v, best) <= found.error_bound <= largest_bound
        assert distance(found.v, earned) <= found.error_bound
        assert found.q.max(axis=1) == pytest.approx(found.v, abs=2 * found.error_bound)
        assert (found.q[~mdp.legal] == -np.inf).all()


@pytest.mark.parametrize("gamma", [0, 0.5, 0.95])
def test_discounted_plans_match_brute_force(gamma):
    for seed in range(60):
        check_against_every_policy(random_model(seed), gamma, METHODS, 1e-9)


@pytest.mark.parametrize("gamma", [1 - 1e-6, 1 - 1e-12, np.nextafter(1, 0)])
def test_the_bound_holds_when_gamma_is_nearly_one(gamma):
    for seed in range(60):
        check_against_every_policy(random_model(seed), gamma, ["auto"], math.inf)


@pytest.mark.parametrize("ending", [0, 0.15, 0.4])
@pytest.mark.parametrize("rewards", [(0,), (-1, 0, 0), (-1, 1), (-2, -1, 0, 0, 0, 0, 1)])
def test_undiscounted_plans_match_brute_force(rewards, ending):
    for seed in range(100):
        check_against_every_policy(random_model(seed, rewards, ending), 1, METHODS, 1e-9)


@pytest.mark.parametrize("gamma", [0, 0.95, 1])
def test_the_methods_for_large_models_match_brute_force(gamma, monkeypatch):
    monkeypatch.setattr("tdkit.mdp.planning.discounted.FEW_OUTCOMES", 0)
    monkeypatch.setattr("tdkit.mdp.planning.policy_iteration._FEW_STATES", 0)
    monkeypatch.setattr("tdkit.mdp.evaluation.chains._SMALL", 1)
    for seed in range(100, 200):
        check_against_every_policy(random_model(seed), gamma, ["auto"], 1e-9)


@each_method
@pytest.mark.parametrize("tolerance", [1, 1e-3, 0])
def test_the_bound_holds_at_any_tolerance(method, tolerance):
    mdp = scattered(30)
    found, best = plan(mdp, 0.9, method=method, tolerance=tolerance), swept(mdp, 0.9, 500)
    assert abs(found.v - best).max() <= found.error_bound <= max(tolerance, 1e-12)
    assert abs(found.v - evaluate(mdp, found.actions, 0.9).v).max() <= found.error_bound


@each_method
@pytest.mark.parametrize(
    ("mdp", "gamma", "sweeps"),
    [
        (grid(33), 0.99, 300),
        (grid(33), 1, 300),
        (grid(33, slip=2 / 3, seed=1), 1, 1000),
        (grid(33, step=0, prize=1), 0.9, 400),
        (scattered(1200), 0.9, 400),
        (scattered(1200, ending=0.02), 0.95, 700),
        (scattered(1200, ending=0.3), 1, 1000),
    ],
)
def test_larger_models_match_plain_value_iteration(mdp, gamma, sweeps, method):
    found = plan(mdp, gamma, method=method)
    assert abs(found.v - swept(mdp, gamma, sweeps)).max() <= found.error_bound <= 1e-9
    assert abs(found.v - evaluate(mdp, found.actions, gamma).v).max() <= found.error_bound


@each_method
@pytest.mark.parametrize("slip", [0, 2 / 3])
def test_the_policy_arrives_when_every_action_ties(method, slip):
    mdp = grid(20, slip=slip, step=0, prize=1)
    found = plan(mdp, 1, method=method)
    assert abs(found.start_value - 1) <= found.error_bound < 1e-12
    assert swept(mdp, 1, 4000, np.eye(4)[found.actions])[0] == pytest.approx(1)


@each_method
def test_a_long_fair_gamble_with_the_right_to_wait(method):
    n = 1100
    bets = [(s, 1, s + d, 0.5, s + d == n, False) for s in range(1, n) for d in (-1, 1)]
    waits = [(s, 0, s, 1, 0, False) for s in range(n + 1)]
    found = plan(model(bets + waits), 1, method=method)
    assert abs(found.v[:n] - np.arange(n) / n).max() <= found.error_bound < 1e-6
    assert (found.actions[1:n] == 1).all()


@each_method
def test_shaping_rewards_that_cancel_around_cycles_only_shift_the_values(method):
    plain = grid(6, step=0, prize=1)
    potential = np.append(np.random.default_rng(0).random(35), 0)
    state, action = np.divmod(np.repeat(np.arange(36 * 4), np.diff(plain.offsets)), 4)
    reward = plain.reward + potential[plain.next_state] - potential[state]
    columns = state, action, plain.next_state, plain.probability, reward
    shaped = MDP.from_outcomes(36, 4, *columns, terminal=[35])
    found = plan(shaped, 1, method=method)
    assert abs(found.v - (1 - potential))[:-1].max() <= found.error_bound < 1e-9
    assert evaluate(shaped, found.actions, 1).end_probability == 1


def test_the_bound_stays_small_when_tied_policies_can_take_almost_for_ever():
    n = 200
    walks = [
        (s, a, max(s + d, 0), 0.875 if (d > 0) == a else 0.125, s + d == n, False)
        for s in range(n)
        for a in (0, 1)
        for d in (-1, 1)
    ]
    found = plan(model(walks, terminal=[n]), 1)
    assert abs(found.v[:n] - 1).max() <= found.error_bound < 1e-9


def test_a_gain_that_rounding_hides_is_still_within_the_bound():
    n = 60  # walking on is sure to pay 1, but only after some 7**60 steps
    up = [(s, 1, s + 1, 0.125, s + 1 == n, False) for s in range(n)]
    down = [(s, 1, max(s - 1, 0), 0.875, 0, False) for s in range(n)]
    quit_ = [(s, 0, s, 1, 0.5, True) for s in range(n)]
    found = plan(model(up + down + quit_, terminal=[n]), 1)
    assert abs(found.v[:n] - 1).max() <= found.error_bound


def test_a_fair_bet_is_not_a_profit_through_rounding():
    bet = [(0, 0, 0, 0.1, 3, False), (0, 0, 0, 0.3, -1, False), (0, 0, 0, 0.6, 0, False)]
    assert plan(model([*bet, (0, 1, 0, 1, -1, True)]), 1).start_value == 0


def test_an_episodic_model_stays_accurate_when_gamma_is_nearly_one():
    mdp = grid(5, slip=0, step=0, prize=1)
    found = plan(mdp, 1 - 1e-12)
    assert abs(found.start_value - (1 - 1e-12) ** 7) <= found.error_bound < 1e-12


@each_method
def test_a_huge_penalty_on_a_bad_action_costs_no_accuracy(method):
    found = plan(model([(0, 0, 0, 1, -1e15, False), (0, 1, 0, 1, 1, False)]), 0.5, method=method)
    assert abs(found.start_value - 2) <= found.error_bound <= 1e-9


@pytest.mark.parametrize(("reward", "cause"), [(1, "collect reward"), (-1, "lose reward")])
def test_unbounded_values_are_an_error_only_where_episodes_start(reward, cause):
    outcomes = [(0, 0, 0, 1, 5, True), (1, 0, 1, 1, reward, False)]
    with pytest.raises(InputError, match=f"state 'loop'.*{cause}.*gamma below 1"):
        plan(model(outcomes, state_names=["exit", "loop"]), 1)
    assert plan(model(outcomes, start=0), 1).v.tolist() == [5, reward * np.inf]


def test_a_trap_is_avoided_however_unlikely_it_is():
    risk = [(0, 0, 0, 1 - 1e-9, 100, True), (0, 0, 1, 1e-9, 0, False), (1, 0, 1, 1, -1, False)]
    found = plan(model([*risk, (0, 1, 0, 1, -3, True)], start=0), 1)
    assert (found.start_value, found.q[0].tolist()) == (-3, [-np.inf, -3])


def test_a_profitable_cycle_is_found_in_a_large_model():
    with pytest.raises(InputError, match="collect reward"):
        plan(scattered(1500), 1)


def test_a_profitable_cycle_that_the_search_misses_is_still_found(monkeypatch):
    def find_none(graph):
        return np.zeros(graph.process.sink + 1, bool), graph.process.first_rows()

    monkeypatch.setattr("tdkit.mdp.planning.undiscounted._profitable_cycles", find_none)
    outcomes = [(0, 0, 0, 1, 5, True), (1, 0, 1, 1, 0, True), (1, 1, 1, 1, 1, False)]
    found = plan(model(outcomes, start=0), 1)
    assert (found.v.tolist(), found.actions.tolist()) == ([5, np.inf], [0, 1])


@pytest.mark.parametrize("gamma", [0, 0.9, 1])
@pytest.mark.parametrize("horizon", [1, 7])
def test_backward_induction(gamma, horizon):
    for seed in range(20):
        mdp = random_model(seed)
        found = plan(mdp, gamma, horizon=horizon)
        earned = evaluate(mdp, found.actions, gamma, timed=True)
        assert found.actions.shape == (horizon, mdp.n_states)
        assert abs(found.v - swept(mdp, gamma, horizon)).max() <= found.error_bound < 1e-12
        assert earned.v == pytest.approx(found.v)
        assert earned.q == pytest.approx(found.q)


def test_a_timed_policy_cashes_in_at_the_last_step():
    mdp = model([(0, 0, 0, 1, 1, False), (0, 1, 0, 1, 5, True)])
    found = plan(mdp, 1, horizon=3)
    assert (found.start_value, found.actions.ravel().tolist()) == (7, [0, 0, 1])


def test_a_timed_policy_does_not_dawdle():
    mdp = grid(4, slip=0, step=0, prize=1)
    actions = plan(mdp, 1, horizon=50).actions
    assert evaluate(mdp, actions, 1, horizon=6, timed=True).start_value == 1


def test_the_best_epsilon_greedy_policy_matches_brute_force():
    def soften(actions, legal):
        return 0.8 * np.eye(legal.shape[1])[actions] + 0.2 * legal / legal.sum(axis=1)[:, None]

    for seed in range(15):
        mdp = random_model(seed)
        found = plan(mdp, 0.5, epsilon=0.2)
        softened = [soften(np.array(actions), mdp.legal) for actions in all_policies(mdp)]
        best = np.max([swept(mdp, 0.5, 50, policy) for policy in softened], axis=0)
        earned = evaluate(mdp, soften(found.actions, mdp.legal), 0.5)
        assert found.v == pytest.approx(best, abs=1e-9)
        assert found.q == pytest.approx(earned.q, abs=1e-9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gamma": 1.1}, "gamma"),
        ({"gamma": np.nan}, "gamma"),
        ({"method": "value_iteration"}, "did you mean 'value-iteration'"),
        ({"tolerance": -1}, "tolerance"),
        ({"horizon": 0}, "horizon"),
        ({"horizon": 10**14}, "memory"),
        ({"epsilon": 2}, "epsilon"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        plan(grid(2), **{"gamma": 0.9} | settings)


def test_rewards_that_would_overflow():
    with pytest.raises(InputError, match="scale them down"):
        plan(MDP([[1]], [1e308]), 0.9)
