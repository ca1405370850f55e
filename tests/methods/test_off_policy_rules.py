"""TDC, emphatic TD and Retrace, against their equations and their fixed points."""

import functools
import itertools

import numpy as np
import pytest
from pytest import approx
from support import process_of, random_mdp

import tdkit as td

GAMMA, LAM, STATES = 0.9, 0.6, 16
MODEL, EYE = random_mdp(3, STATES), np.eye(STATES)
_rng = np.random.default_rng(0)
TARGET = _rng.dirichlet([1, 1, 1], STATES)
BEHAVIOUR = 0.4 * TARGET + 0.2
X = _rng.normal(size=(STATES, 9)) / 3  # enough to fill a vector, and too few to fit the values
OPTIONS = {"policy": TARGET, "behaviour": BEHAVIOUR, "features": td.Features(X)}
STEADY = td.Decay(0.05, 0.05, steps=1)  # compiles as the next one does
SLOWING = td.Decay(0.005, 0, steps=300_000)
RULES = td.TDC, td.EmphaticTD, td.Retrace


def fixed_point(rule, lam):
    """The values at which the rule's expected update is 0."""
    (moves, rewards), (taken, _) = process_of(MODEL, TARGET), process_of(MODEL, BEHAVIOUR)
    weights, carried = np.linalg.solve(EYE - taken.T, MODEL.start), moves
    if rule is td.EmphaticTD:
        weights = lam * weights + (1 - lam) * np.linalg.solve(EYE - GAMMA * moves.T, weights)
    if rule is td.Retrace:
        carried, _ = process_of(MODEL, np.minimum(TARGET, BEHAVIOUR))
    traces = X.T * weights @ np.linalg.inv(EYE - GAMMA * lam * carried)
    return X @ np.linalg.solve(traces @ (EYE - GAMMA * moves) @ X, traces @ rewards)


@pytest.mark.parametrize(("rule", "lam"), list(itertools.product(RULES, [0, LAM])))
def test_each_reaches_its_own_fixed_point(rule, lam):
    method = rule(alpha=SLOWING, lam=lam)
    result = td.predict(MODEL, method, GAMMA, **OPTIONS, steps=SLOWING.steps, runs=16)
    assert result.v.mean(axis=0) == approx(fixed_point(rule, lam), abs=0.03)
    assert result.fixed_point.v == approx(fixed_point(rule, lam))
    rival = td.TDC if rule is td.EmphaticTD else td.EmphaticTD
    assert fixed_point(rival, lam) != approx(fixed_point(rule, lam), abs=0.1)


@functools.cache
def witness():
    """A run of a user's rule, which lists its steps and fits their rewards by second weights."""

    @td.rule
    class Witness:
        seen = td.memory.tape(state=int, ahead=int, reward=float, discount=float, rho=float)
        mean = td.memory.weights()

        def learn(self, q, step):
            entry = self.seen.append()
            entry.state, entry.ahead = q.number(step.state), q.number(step.next_state)
            entry.reward, entry.discount, entry.rho = step.reward, step.discount, step.rho
            self.mean.move(q, step.state, 0, step.reward, 0.1)

    return td.predict(MODEL, Witness(alpha=0.1), GAMMA, **OPTIONS, steps=300)


def steps():
    """Any rule meets the same ones."""
    for state, ahead, reward, discount, rho in witness().memory["seen"][0].tolist():
        yield X[state], X[ahead], reward, discount, rho


def test_a_users_rule_has_the_ratio_and_second_weights():
    seen, mean = witness().memory["seen"][0], np.zeros(9)
    assert np.isclose(seen["rho"][:, None], (TARGET / BEHAVIOUR)[seen["state"]]).any(axis=1).all()
    for x, _, reward, _, _ in steps():
        mean += 0.1 * (reward - mean @ x) * x
    assert witness().memory["mean"][0, :, 0] == approx(mean, abs=1e-12)


@pytest.mark.parametrize("rule", RULES)
def test_each_follows_its_equation(rule):
    (w, h, z), follow_on, alpha = np.zeros((3, 9)), 1, STEADY.end
    for x, ahead, reward, discount, rho in steps():
        error = reward + discount * w @ ahead - w @ x
        if rule is td.TDC:
            z = rho * (z + x)
            w = w + alpha * (error * z - discount * (1 - LAM) * (z @ h) * ahead)
            h = h + 3 * alpha * (error * z - (h @ x) * x)
        elif rule is td.EmphaticTD:
            z = rho * (z + (LAM + (1 - LAM) * follow_on) * x)
            w, follow_on = w + alpha * error * z, 1 + discount * rho * follow_on
        else:
            w, z = w + alpha * rho * error * (z + x), min(1, rho) * (z + x)
        z = discount * LAM * z
    method = rule(alpha=STEADY, lam=LAM, **{"eta": 3} if rule is td.TDC else {})
    result = td.predict(MODEL, method, GAMMA, **OPTIONS, steps=150).resume(steps=150)
    assert result.weights[0, :, 0] == approx(w, abs=1e-12)
    if rule is td.TDC:
        assert result.memory["h"][0, :, 0] == approx(h, abs=1e-12)


@pytest.mark.further
def test_listed_traces_are_the_same_as_dense_ones():
    """Zeros make the features sparse."""
    method = td.TDC(alpha=STEADY, lam=LAM)
    dense, sparse = (
        td.predict(MODEL, method, GAMMA, **OPTIONS | {"features": td.Features(x)}, steps=300)
        for x in (X, np.hstack([X, np.zeros((STATES, 40))]))
    )
    assert sparse.v == approx(dense.v, abs=1e-5)  # faded traces are dropped from a list


def test_retrace_learns_the_action_values_of_its_target():
    method = td.Retrace(alpha=SLOWING, epsilon=0.8, lam=1, target=TARGET)
    result = td.train(MODEL, method, GAMMA, steps=SLOWING.steps, runs=16)
    moves, rewards = process_of(MODEL, TARGET)
    v = np.linalg.solve(EYE - GAMMA * moves, rewards)
    pairs = [process_of(MODEL, np.tile(action, (STATES, 1))) for action in np.eye(3)]
    q = np.column_stack([reward + GAMMA * after @ v for after, reward in pairs])
    assert result.q.mean(axis=0) == approx(q, abs=0.03)


@pytest.mark.further
def test_retrace_cuts_its_traces_by_the_ratio():
    """Three steps down a chain, of which the last pays 1. The behaviour is uniform."""
    state, action = np.indices((3, 2)).reshape(2, -1)
    chain = td.MDP.from_outcomes(
        3, 2, state, action, (state + 1) % 3, 1, state == 2, state == 2, start=0
    )
    method = td.Retrace(alpha=0.5, epsilon=1, lam=0.8, target=[[0.9, 0.1]] * 3)
    result = td.train(chain, method, 1, episodes=1, runs=7)
    cuts = 0.8 * np.array([1, 0.2])[result.visits.argmax(axis=2)]
    expected = 0.5 * np.column_stack([cuts[:, 1] * cuts[:, 2], cuts[:, 2], np.ones(7)])
    assert len(np.unique(cuts)) == 2
    assert result.q.sum(axis=2) == approx(expected)


def test_bad_input():
    class Choosing(td.Retrace):
        def choose(self, q, state, rng):
            return 0

    with pytest.raises(td.InputError, match=r"step\.rho is unknown"):
        td.train(MODEL, td.rule(Choosing))
    with pytest.raises(td.InputError, match="grows without limit"):
        td.predict(MODEL, td.EmphaticTD, "average", policy=TARGET)
    with pytest.raises(td.InputError, match="eta"):
        td.TDC(eta=-1)
    with pytest.raises(td.InputError, match="retrace has no true-online form"):
        td.Retrace(trace="true-online")
