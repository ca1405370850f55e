"""The recipes in docs/architecture.md: a kind of world and a store, each written outside tdkit."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pytest
from pytest import approx

import tdkit as td
from tdkit.jit import Record, Stream, u64
from tdkit.jit.memory import shared
from tdkit.jit.rows import RowAllocator
from tdkit.methods.schedules import schedule_part
from tdkit.stores import Store
from tdkit.values import scanning
from tdkit.worlds.numbering import Range
from tdkit.worlds.world import World

RUNGS = 5


class Climbing(NamedTuple):
    chances: np.ndarray  # of climbing, for each rung and action. Each step costs 1.
    place: Record
    rng: Stream

    def prepare(self):
        pass

    def reseed(self, key):
        self.rng.counter.word = key

    def reset(self):
        self.place.rung = 0
        return self.place.rung

    def step(self, action):
        self.place.rung += self.rng.chance(self.chances[self.place.rung, action])
        return self.place.rung, -1.0, self.place.rung == RUNGS, 1.0, -1.0, 1.0


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Ladder(World):
    chances: np.ndarray

    kind = "ladder"

    def dynamics(self, memory, clock, seed, rules, ends_at_rest):
        memory.bound("place", RUNGS + 1, "rung")
        place, rng = memory.record("place", rung=int), Stream.create(memory, "world_rng", seed)
        return Climbing(shared(self.chances), place, rng)

    def following(self, guide):
        mixed = (guide.matrix(np.ones((RUNGS, 2), bool)) * self.chances).sum(axis=1, keepdims=True)
        return dataclasses.replace(self, chances=mixed, actions=Range(1))

    def facts(self):
        return {}, {"chances": self.chances}

    @classmethod
    def restored(cls, fields, facts, arrays, given, make):
        return cls(**fields, chances=arrays["chances"])


CHANCES = np.tile([0, 0.5], (RUNGS, 1))
LADDER = Ladder(name="ladder", states=Range(RUNGS), actions=Range(2), gamma=1.0, chances=CHANCES)


def test_a_new_kind_of_world_is_learned_graded_saved_and_swept(tmp_path):
    result = td.train(LADDER, steps=50_000)
    assert result.q[0, :, 1] == approx(-2 * np.arange(RUNGS, 0, -1), rel=0.1)
    assert result.report.policy_value == approx(-2 * RUNGS, rel=0.02)
    assert td.predict(LADDER, policy="random", steps=50_000).v[0, 0] == approx(-4 * RUNGS, rel=0.1)
    result.save(tmp_path / "ladder.npz")
    resumed = td.load(tmp_path / "ladder.npz").resume(steps=100)
    assert np.array_equal(resumed.q, td.train(LADDER, steps=50_100).q)
    study = td.sweep(LADDER, steps=50_000, runs=2, measure="value", threads=1)
    assert study.table["mean"][0] == approx(-2 * RUNGS, rel=0.05)


class Halves(NamedTuple):
    """A value is twice its weight, so each pair has one feature whose size is not 1."""

    weights: np.ndarray
    visits: np.ndarray
    alpha: object

    def greedy(self, state, rng):
        return scanning.greedy(self, state, rng)

    def value(self, state, action):
        return 2 * self.weights[state, action]

    def move(self, state, action, target):
        change = self.step_size(state, action) * (target - self.value(state, action))
        self.nudge(state, action, change / 2)

    def n_legal(self, state):
        return self.weights.shape[1]

    def nth_legal(self, state, index):
        return index

    def state_visits(self, state):
        return self.visits[state].sum()

    def n_weights(self, state, action):
        return 1

    def gradient(self, state, action, index):
        return u64(state), u64(action), 2.0

    def step_share(self, state, action):
        return 1 / 4

    def count_visit(self, state, action):
        pass

    def step_size(self, row, column):
        self.visits[row, column] += 1
        return self.alpha.at(self.visits[row, column] - 1)

    def nudge(self, row, column, amount):
        self.weights[row, column] += amount

    def locate(self, position):
        return u64(position)

    def prepare(self):
        pass

    def forget(self):
        pass

    def rms_error(self):
        return 0.0

    def largest_known_reward(self, state):
        return 0.0


class HalfStore(Store):
    def _part(self, memory, clock, rules):
        rows = RowAllocator(memory, self.n_rows, self.layers)
        weights, visits = (
            rows.array(n, self.columns, t) for n, t in [("q", float), ("visits", int)]
        )
        return Halves(weights, visits, schedule_part(self.method.settings["alpha"], clock)), rows

    def cells(self, arrays, name, index):
        return arrays[name][index] * (2 if name == "values" else 1)


@pytest.mark.parametrize("trace", ["accumulating", "true-online"])
def test_a_new_store_with_real_valued_features_learns_as_a_table_does(trace, monkeypatch, tmp_path):
    method = td.SarsaLambda(alpha=0.1, epsilon=0.2, trace=trace)
    expected = td.train(LADDER, method, steps=600).q
    monkeypatch.setattr(
        "tdkit.engine.setup.store_for",
        lambda world, method, features, initial, truth: HalfStore(
            world, method, initial, truth, None
        ),
    )
    td.train(LADDER, method, steps=300).save(tmp_path / "halves.npz")
    result = td.load(tmp_path / "halves.npz").resume(steps=300)
    assert result.q == approx(expected)
    assert result.training.checkpoint.arrays["q"] == approx(expected / 2)
