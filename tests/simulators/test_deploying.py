"""A simulator's policy outside training: unseen states, fallbacks and tables that are read back."""

import json

import numpy as np
import pytest
from pytest import approx

import tdkit as td
from tdkit.cli import main
from tdkit.jit.keys import key_dtype
from tdkit.policies.file import read_policy
from tdkit.worlds.key_numbering import Keys

SOURCE = """
from typing import NamedTuple
import tdkit as td

@td.simulator
class Stairs(NamedTuple):
    steps: int = 2
    actions: tuple = ((0, 0.5), (1, -1.5), (2, 3.0))
    state_names: tuple = ("floor", "action")
    gamma: float = 1.0

    def reset(self, rng):
        return 0, 0.1

    def legal(self, state, action):
        return action[0] > 0

    def step(self, state, action, rng):
        return (state[0] + 1, state[1] * 3), action[1], state[0] + 1 == self.steps
"""
LOW, HIGH, FAR = (1, -1.5), (2, 3.0), (7, 0.5)


@pytest.fixture(scope="module")
def name(tmp_path_factory):
    (path := tmp_path_factory.mktemp("stairs") / "stairs.py").write_text(SOURCE)
    return f"{path}:Stairs"


@pytest.fixture(scope="module")
def result(name):
    return td.train(name, "q-learning", episodes=500)


def test_an_unseen_state_warns_once(result):
    policy = result.policy()
    assert policy((0, 0.1)) == HIGH
    with pytest.warns(td.UnseenStateWarning, match=r"state \(7, 0.5\).*with_fallback") as caught:
        assert policy(FAR) == policy((8, 0.5)) == LOW
    assert [each.filename for each in caught] == [__file__]


def test_a_fallback_acts_only_where_the_policy_has_no_experience(result, name):
    policy, longer = result.policy(), td.make(name, steps=5)
    assert policy.with_fallback({FAR: HIGH})(FAR) == HIGH
    assert policy.with_fallback({})((0, 0.1)) == HIGH
    at_random = policy.with_fallback("random")
    assert {at_random(FAR) for _ in range(50)} == {LOW, HIGH}
    assert at_random.probabilities(FAR) == approx([0, 0.5, 0.5])
    assert td.evaluate(longer, policy).start_value == approx(6 - 3 * 1.5)
    assert td.evaluate(longer, policy.with_fallback(lambda state: HIGH)).start_value == approx(15)
    assert td.evaluate(longer, at_random, episodes=9999).start_value == approx(8.25, abs=0.2)
    predicted = td.predict(longer, policy=policy.with_fallback(lambda state: HIGH), episodes=3)
    assert predicted.returns.tolist() == [[15] * 3]


def test_a_fallback_fills_in_the_unvisited_states_of_a_model():
    policy = td.train("cliff", "q-learning", steps=3).policy()
    unseen = ~policy.table()["seen"].to_numpy()
    backed = policy.with_fallback(np.full(48, 2))
    assert np.array_equal(backed.actions, np.where(unseen, 2, policy.actions))
    assert np.array_equal(backed.matrix(policy.world.model.legal).argmax(axis=1), backed.actions)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("names", [("floor", "action"), ()])
def test_a_table_is_read_back(name, tmp_path, suffix, names):
    world = td.make(name, state_names=names)
    policy = td.train(world, "q-learning", episodes=500).policy()
    policy.to_csv(path := tmp_path / f"policy.{suffix}")
    assert policy.table().columns[:-4] == (["floor", "state_action"] if names else ["state"])
    assert td.evaluate(world, read_policy(path, world)).start_value == approx(6)


def test_the_command_says_when_a_table_lacks_a_state(name, tmp_path, capsys):
    (path := tmp_path / "policy.csv").write_text('floor,state_action,action\n0,0.1,"(2, 3.0)"\n')
    assert main(["evaluate", name, str(path), "--json"]) == 0
    said = capsys.readouterr()
    assert json.loads(said.out)["start_value"] == approx(1.5)
    assert said.err.count("has no row for state (1, 0.3") == 1


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ('0,0.1,"(2, 3.0)"\n0,0.1,"(2, 3.0)"', "two rows for state"),
        ('0.5,0.1,"(2, 3.0)"', "'floor' has '0.5' in row 2.*whole number"),
        ("0,0.1,up", "unknown 'up'"),
        ('0,0.1,"(0, 0.5)"', "illegal"),
    ],
)
def test_a_faulty_table_is_refused(name, tmp_path, rows, message):
    (path := tmp_path / "policy.csv").write_text(f"floor,state_action,action\n{rows}\n")
    with pytest.raises(td.InputError, match=message):
        td.evaluate(name, read_policy(path, td.make(name)))


@pytest.mark.parametrize("width", [1, 3, 40])
def test_many_keys_are_found_at_once(width):
    rng, dtype = np.random.default_rng(width), key_dtype("f" + "i" * width, True)
    rows = rng.integers(-3, 4, (300, width + 1))
    asked = np.array([tuple(row) for row in rows], dtype)
    keys = Keys(asked[:150])
    numbers = {key: number for number, key in enumerate(keys.keys.tolist())}
    assert keys.find(asked).tolist() == [numbers.get(key, -1) for key in asked.tolist()]


@pytest.mark.parametrize("epsilon", [0, 0.3])
def test_the_shares_of_many_states_are_those_of_each(result, epsilon):
    states = Keys(
        np.array([(0, 0.1), FAR, (1, 0.1 * 3), (2, 0.1 * 3 * 3)], result.world.state_dtype)
    )
    legal = np.tile([False, True, True], (4, 1))
    for policy in result.policy(), result.policy().with_fallback(lambda state: HIGH):
        each = [policy.values.shares(states.value(n), legal[n], epsilon > 0) for n in range(4)]
        assert np.array_equal(policy.values.share_table(states, legal, epsilon > 0), each)
