import gymnasium as gym
import numpy as np
import pytest
from pytest import approx
from support import Corridor, random_mdp

import tdkit as td

MODEL = random_mdp(1, masked=True)
BEST = td.solve(MODEL, 0.9)
POLICIES = {
    "solved": (BEST.policy, {}),
    "function": (lambda state: BEST.policy(state), {}),
    "dict": ({state: BEST.policy(state) for state in range(5)}, {}),
    "numbers": (np.asarray(BEST.policy).tolist(), {}),
    "probabilities": (MODEL.legal / MODEL.legal.sum(axis=1, keepdims=True), {}),
    "random": ("random", {}),
    "epsilon": (BEST.policy, {"epsilon": 0.4}),
    "horizon": (BEST.policy, {"horizon": 2}),
    "timed": (td.solve(MODEL, 0.9, horizon=3).policy, {}),
}


@pytest.mark.parametrize("kind", POLICIES)
def test_rollouts_agree_with_the_exact_value(kind):
    policy, options = POLICIES[kind]
    exact = td.evaluate(MODEL, policy, 0.9, **options)
    sampled = td.evaluate(td.make(MODEL, live=True), policy, 0.9, episodes=3000, **options)
    assert exact.interval is None
    assert exact.start_value == approx(exact.v @ MODEL.start)
    assert sampled.v is None
    low, high = sampled.interval
    assert abs(sampled.start_value - exact.start_value) < high - low < 0.25


def test_a_policy_that_never_ends_is_named():
    stuck = td.evaluate("cliff", lambda state: 3)
    assert (stuck.start_value, stuck.end_probability) == (-np.inf, 0)
    live = td.evaluate(td.make("cliff", live=True), lambda state: 3, 0.9)
    assert (live.start_value, live.end_probability) == (approx(-10), 0)


def test_a_policy_learned_live_is_evaluated_exactly_on_the_table():
    result = td.train(td.make("Taxi-v4", live=True), steps=300)  # most states are never seen
    assert -100 <= round(td.evaluate("Taxi-v4", result.policy()).start_value, 6) < 6


def test_a_policy_method_needs_no_brackets():
    result = td.train(MODEL, gamma=0.9, steps=2000, runs=5)
    for owner in result, td.Agent.from_result(result):
        expected = td.evaluate(MODEL, owner.policy(), 0.9)
        assert td.evaluate(MODEL, owner.policy, 0.9).v == approx(expected.v)
        predicted = td.predict(MODEL, gamma=0.9, policy=owner.policy, steps=10)
        assert predicted.exact == approx(expected.v)


def test_a_users_method_named_policy_is_a_function_of_the_state():
    class Controller:
        def policy(self, state):
            return BEST.policy(state)

    assert td.evaluate(MODEL, Controller().policy, 0.9).v == approx(BEST.v)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0, 1], "48 action numbers"),
        (np.full(48, 4), "from 0 to 3"),
        (np.full((48, 4), 0.3), "sum to 1"),
        (lambda state: 9, "not a valid action"),
        ("greedy", "random"),
        ({0: 1}, "no action for state 1"),
        (BEST, "pass its policy"),
        (BEST.policy, "its own world"),
    ],
)
def test_bad_policies(policy, message):
    with pytest.raises(td.InputError, match=message):
        td.evaluate("cliff", policy)


def test_solve_needs_a_model():
    for world in Corridor(), gym.make("Blackjack-v1"):
        with pytest.raises(td.InputError, match="no transition table"):
            td.solve(world)


def test_a_policy_may_leave_final_states_blank():
    model = td.MDP(
        [[[0, 1], [1, 0]], [[0, 1], [0, 1]]], [[1, 0], [0, 0]], layout="states-first", terminal=[1]
    )
    assert td.evaluate(model, [[0.5, 0.5], [0, 0]], gamma=0.5).start_value == pytest.approx(2 / 3)
    with pytest.raises(td.InputError, match="for state 0 sum to 0"):
        td.evaluate(model, [[0, 0], [1, 0]])
