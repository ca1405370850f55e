"""Where each state and action has an afterstate of its own, a rule must equal its ordinary form."""

from typing import NamedTuple

import numpy as np
import pytest
from support import further

import tdkit as td

STATES, ACTIONS, LIMIT = 7, 3, 200
_rng = np.random.default_rng(0)
FEES, PRIZES = _rng.normal(size=(2, STATES, ACTIONS))
NEXT = _rng.integers(STATES, size=(STATES, ACTIONS))
ENDS = np.arange(STATES * ACTIONS).reshape(STATES, ACTIONS) == 17
LEGAL = np.arange(ACTIONS) != np.arange(STATES)[:, None] % 4


@td.simulator
class Web(NamedTuple):
    n_actions: int = ACTIONS

    def reset(self, rng):
        return 0

    def legal(self, state, action):
        return LEGAL[state, action]

    def move(self, state, action):
        return state * ACTIONS + action, FEES[state, action]

    def reply(self, afterstate, rng):
        pair = divmod(afterstate, ACTIONS)
        return NEXT[pair], PRIZES[pair], ENDS[pair]


WORLD = td.make(Web(), time_limit=LIMIT)
OUTCOMES = *np.nonzero(LEGAL), NEXT[LEGAL], 1, (FEES + PRIZES)[LEGAL]
MODEL = td.make(
    td.MDP.from_outcomes(STATES, ACTIONS, *OUTCOMES, terminated=ENDS[LEGAL], start=0),
    time_limit=LIMIT,
)
# Each weight comes twice, so that the features' shares of a step must add up.
TWICE = td.Features(lambda after: (after, after + STATES * ACTIONS), 2 * STATES * ACTIONS, active=2)


def on_afterstates(rule, **members):
    return td.rule(type(f"After{rule.__name__}", (rule,), {"on_afterstates": True} | members))


CASES = [
    (td.SarsaLambda, {"trace": "true-online"}, TWICE),
    further(td.QLambda, {}, None),
    further(td.NStepSarsa, {}, TWICE),
    (td.TreeBackup, {"target": 0.3}, None),
    (td.MonteCarlo, {"first_visit": True}, None),
    further(td.ExpectedSarsa, {}, None),
    (td.DoubleQLearning, {}, TWICE),
]


@pytest.mark.parametrize(("rule", "settings", "features"), CASES)
def test_a_rule_equals_its_ordinary_form(rule, settings, features, tmp_path):
    settings, options = settings | {"alpha": 0.3, "epsilon": 0.4}, {"gamma": 0.9, "runs": 2}
    ordinary = td.train(MODEL, rule(**settings), steps=1500, initial=FEES, **options)
    assert np.nanmax(ordinary.lengths) > 150  # so episodes outgrow the first room for their moves
    method = on_afterstates(rule)(**settings)
    td.train(WORLD, method, steps=701, features=features, **options).save(tmp_path / "half.npz")
    result = td.load(tmp_path / "half.npz", world=WORLD, features=features).resume(steps=799)
    for run in range(2):
        found = [result.policy(run).action_values(state) for state in range(STATES)]
        np.testing.assert_allclose(found, ordinary.q[run], rtol=0, atol=1e-9)


def test_a_rule_that_needs_a_table_of_states_is_refused():
    with pytest.raises(td.InputError, match=r"afterstates have no rows[^.]*.$"):
        td.train(WORLD, on_afterstates(td.DynaQ)(), steps=1)
    with pytest.raises(td.InputError, match=r"states have no numbers[^.]*.$"):
        td.train(WORLD, on_afterstates(td.ExpectedSarsa)(target=np.eye(ACTIONS)), steps=1)
