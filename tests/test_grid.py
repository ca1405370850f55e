"""Every method on every kind of world and value store: it works, or is refused in a sentence.

With one feature for each state, weights are a table, so each store must give the table's numbers.
"""

import functools
from typing import NamedTuple

import numpy as np
import pytest
from support import drive, further, random_mdp

import tdkit as td
from tdkit.methods import RULES

STATES = 13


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


MODEL = random_mdp(1, STATES, 3, masked=True)
WORLDS = {"model": td.make(MODEL), "live": td.make(MODEL, live=True), "simulator": td.make(Counter)}
STORES = {
    "bins": td.Bins(STATES, low=-0.5, high=STATES - 0.5),
    "n-tuples": td.NTuples([(0,)], STATES, dtype="float64"),
    "own": td.Features(lambda state: state, STATES),
}
BUILT_IN = {
    name: rule for name, rule in RULES.items() if rule.__module__.startswith("tdkit.methods")
}
OPTIONS = {"episodes": 60, "runs": 2, "initial": 0.5, "threads": 1}


@functools.cache
def learn(world, method, store=None):
    rule, options = BUILT_IN[method], OPTIONS | {"features": STORES.get(store)}
    if rule.controls:
        alpha = None if rule is td.PrioritizedSweeping else 0.3
        return td.train(WORLDS[world], rule(alpha=alpha, epsilon=0.2), **options)
    return td.predict(WORLDS[world], rule(alpha=0.3), policy="random", **options)


def same_numbers(linear, table):
    values = table.q if isinstance(table, td.Result) else table.v[..., None]
    known, weights = np.isfinite(values), linear.weights[:, table.states]
    assert np.abs(values[known] - 0.5).max() > 0.1
    np.testing.assert_allclose(weights[known], values[known], rtol=0, atol=1e-12)
    assert np.array_equal(linear.returns, table.returns)


# Each method meets a table on each world in other files. Here it has one world of its own, where it
# meets each store. A simulator's features are compiled in, so there a method has one store too.
HOMES = {name: ["live", "model"][number % 2] for number, name in enumerate(BUILT_IN)}
HOMES |= {"td0": "model", "double-q-learning": "model", "tree-backup": "live"}
SIMULATED = {"afterstate-td": "bins", "n-step-td": "n-tuples", "double-q-learning": "own"}
GRID = [
    further(
        world,
        store,
        method,
        unless=SIMULATED.get(method) == store if world == "simulator" else HOMES[method] == world,
    )
    for world in WORLDS
    for store in STORES
    for method in BUILT_IN
]


@pytest.mark.parametrize(("world", "store", "method"), GRID)
def test_every_combination(world, store, method):
    if method == "afterstate-td" and world != "simulator":
        for features in None, store:
            with pytest.raises(
                td.InputError, match=r"needs a simulator with move and reply[^.]*.$"
            ):
                learn(world, method, features)
    elif updates := {"dyna-q": 11, "prioritized-sweeping": 1}.get(method):
        assert learn(world, method).visits.sum() == updates * learn(world, method).steps.sum()
        with pytest.raises(td.InputError, match=r"keeps a record for each state[^.]*.$"):
            learn(world, method, store)
    else:
        same_numbers(learn(world, method, store), learn(world, method))


@pytest.mark.parametrize(
    "method",
    [
        td.DoubleQLearning(alpha=td.PerVisit(5), epsilon=td.PerVisit(20)),
        td.MonteCarlo(first_visit=True, alpha=0.3, epsilon=0.2),
        td.SarsaLambda(trace="true-online", alpha=0.3, epsilon=0.2),
    ],
    ids=lambda method: method.name,
)
def test_other_settings(method):
    table, linear = (td.train(MODEL, method, features=f, **OPTIONS) for f in (None, STORES["own"]))
    same_numbers(linear, table)
    assert np.array_equal(linear.q, table.q)
    assert np.array_equal(linear.visits, table.visits)


def test_errors_and_grades_are_the_same_too():
    linear, table = (learn("model", "td0", store) for store in ("own", None))
    np.testing.assert_allclose(linear.rms_error, table.rms_error, rtol=0, atol=1e-12)
    linear, table = (
        learn("simulator", "afterstate-td", store).policy() for store in ("bins", None)
    )
    assert [linear(state) for state in range(11)] == [table(state) for state in range(11)]
    worths = [
        td.evaluate(WORLDS["simulator"], policy, episodes=200).start_value
        for policy in (linear, table, table.__call__)  # the last is asked in Python
    ]
    assert worths == pytest.approx([worths[-1]] * 3, abs=1e-12)


def test_an_agent():
    method = td.QLearning(alpha=0.3, epsilon=0.2)
    agents = [td.Agent(method, STATES, 3, features=f) for f in (None, STORES["own"])]
    table, linear = (drive(agent, WORLDS["model"].to_gymnasium(), 100) for agent in agents)
    assert table == linear
    assert np.array_equal(agents[1].q[MODEL.legal], agents[0].q[MODEL.legal])


@pytest.mark.parametrize("store", STORES)
def test_each_kind_of_features_is_saved(store, tmp_path):
    (result := learn("model", "double-q-learning", store)).save(tmp_path / "result.npz")
    loaded = td.load(tmp_path / "result.npz", features=STORES[store] if store == "own" else None)
    assert (loaded.features, loaded.method.settings) == (result.features, result.method.settings)
    assert np.array_equal(loaded.resume(episodes=9).q, result.resume(episodes=9).q)


@pytest.mark.parametrize(
    ("method", "store"), [("double-q-learning", None), ("afterstate-td", "bins")]
)
def test_values_are_read_rightly_without_their_rule(method, store, tmp_path, monkeypatch):
    (result := learn("simulator", method, store)).save(tmp_path / "result.npz")
    monkeypatch.delitem(RULES, method)
    policy = td.load(tmp_path / "result.npz", world=Counter).policy(1)
    assert np.array_equal(policy.action_values(3), result.policy(1).action_values(3))


@pytest.mark.parametrize(
    ("world", "method", "store"),
    [
        ("live", "tree-backup", "bins"),
        ("model", "double-q-learning", "n-tuples"),
        ("simulator", "double-q-learning", "own"),
        further("model", "tree-backup", "bins"),
        further("simulator", "tree-backup", "n-tuples"),
    ],
)
def test_an_agent_carries_on_from_weights(world, method, store, tmp_path):
    result = learn(world, method, store).resume(steps=2)
    td.Agent.from_result(result).save(tmp_path / "agent.npz")
    agent = td.load(tmp_path / "agent.npz", features=STORES[store] if store == "own" else None)
    assert agent.weights == pytest.approx(result.weights[0], abs=2)
    assert agent.act(0, [0, 1, 0]) == 1
