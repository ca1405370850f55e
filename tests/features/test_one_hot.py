"""With one feature for each state, weights are a table, so every rule must give its numbers."""

from typing import NamedTuple

import numpy as np
import pytest
from support import drive, random_mdp

import tdkit as td

WORLD = td.make(random_mdp(1, 6, 3, masked=True))
ONE_HOT = td.Features(lambda state: [state], 6)
CONSTANT = {"alpha": 0.3, "epsilon": 0.2}
METHODS = [
    td.QLearning(**CONSTANT),
    td.Sarsa(**CONSTANT),
    td.ExpectedSarsa(alpha=0.3, temperature=0.5),
    td.DoubleQLearning(alpha=td.PerVisit(5), epsilon=td.PerVisit(20)),
    td.MonteCarlo(first_visit=True, **CONSTANT),
    td.NStepSarsa(n=3, **CONSTANT),
    td.TreeBackup(n=3, **CONSTANT),
    td.SarsaLambda(trace="true-online", **CONSTANT),
    td.QLambda(**CONSTANT),
]


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_control(method):
    options = {"episodes": 200, "runs": 3, "initial": 0.5}
    table, linear = (td.train(WORLD, method, features=f, **options) for f in (None, ONE_HOT))
    np.testing.assert_allclose(linear.q, table.q, rtol=0, atol=1e-12)
    assert np.array_equal(linear.visits, table.visits)
    assert np.array_equal(linear.returns, table.returns)
    assert linear.report.policy_value == table.report.policy_value


@pytest.mark.parametrize("rule", [td.TD0, td.NStepTD, td.TDLambda, td.MonteCarlo])
def test_prediction(rule):
    options = {"episodes": 50, "runs": 2, "initial": 0.5}
    table, linear = (
        td.predict("random-walk", rule(alpha=0.1), features=f, **options)
        for f in (None, td.Bins(5))
    )
    np.testing.assert_allclose(linear.v, table.v, rtol=0, atol=1e-12)
    np.testing.assert_allclose(linear.rms_error, table.rms_error, rtol=0, atol=1e-12)


@td.simulator
class Counter(NamedTuple):
    n_actions: int = 3

    def reset(self, rng):
        return 0

    def legal(self, state, action):
        return action != state % 4

    def move(self, state, action):
        return state + action, -0.1 * action

    def reply(self, afterstate, rng):
        state = afterstate + rng.integers(3)
        return state, rng.random() * (state % 3), state > 10


def test_afterstates():
    method = td.AfterstateTD(**CONSTANT)
    table, linear = (
        td.train(Counter(), method, episodes=300, features=f)
        for f in (None, td.Features(lambda afterstate: afterstate, 13))
    )
    np.testing.assert_allclose(linear.weights[0, table.states], table.q[0], rtol=0, atol=1e-12)
    for state in range(11):
        assert linear.policy()(state) == table.policy()(state)
    assert linear.report.policy_value == pytest.approx(table.report.policy_value, abs=1e-12)


def test_an_agent():
    agents = [td.Agent(td.QLearning(**CONSTANT), 6, 3, features=f) for f in (None, ONE_HOT)]
    table, linear = (drive(agent, WORLD.to_gymnasium(), 100) for agent in agents)
    assert table == linear
    legal = WORLD.model.legal
    np.testing.assert_allclose(agents[1].q[legal], agents[0].q[legal], rtol=0, atol=1e-12)


def test_what_is_kept_by_state_is_refused():
    with pytest.raises(td.InputError, match="dyna-q keeps a record for each state"):
        td.train(WORLD, td.DynaQ, features=ONE_HOT)
