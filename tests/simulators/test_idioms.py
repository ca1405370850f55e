"""Everyday Python and NumPy give the same answers compiled. Each reward is one expression's."""

import time
from dataclasses import dataclass, field

import numpy as np
import pytest

import tdkit as td

COSTS, PRICES = {"hold": 2, "lose": 0.5}, [1, 2.5]


def doubled(number):
    return 2 * number


@td.simulator
@dataclass
class Idioms:
    long: list = field(default_factory=lambda: list(range(200)))
    wide: list = field(default_factory=lambda: np.arange(150).reshape(3, 50).tolist())
    ragged: list = field(default_factory=lambda: [[0], [], [4, 5]])
    machines: tuple = ((2, 0.5), (3, 1.5))
    rule: object = doubled
    n_actions: int = 1

    @staticmethod
    def square(number):
        return number * number

    def reset(self, rng):
        return np.array([0, 2, 3], dtype=int)

    def step(self, state, action, rng):
        at, own = state[0], np.array(state)
        rewards = [
            1.0 * np.concatenate([state[1:], [7]])[2],
            np.hstack((state, 0.5))[3],
            1.0 * (state > 1).astype(int).sum() + np.ones(3, bool).sum(),
            1.0 * np.clip(at, 0, 2) + state[1:] @ state[1:],
            np.dot(state[1:], PRICES) + np.sum(PRICES) + state.tolist()[1],
            COSTS["hold"] + COSTS["lose"] + self.rule(4) + self.square(3),
            1.0 * self.long[-1] + len(self.long[at:]) + self.long.index(9) + (5 in self.long),
            1.0 * self.wide[2][1] + sum(self.wide[0]) + max(self.long),
            sum([float(bool(row)) + len(row) for row in self.ragged]) + (not self.ragged[1]),
            1.0 * rng.choice(self.ragged[0]) + rng.poisson(self.ragged[0])[0],
            sum([price for count, price in self.machines for _ in range(count)]),
        ]
        own[0] += 1
        return own, rewards[at], at == len(rewards) - 1


def test_each_gives_pythons_answer():
    result = td.train(Idioms, td.QLearning(alpha=1), gamma=0, episodes=1)
    assert result.q[0, :11, 0].tolist() == [7, 0.5, 6, 15, 15, 19.5, 403, 1525, 6, 0, 5.5]


def test_the_clock_is_refused():
    class Late(Idioms):
        def step(self, state, action, rng):
            return state, time.time() // 3600, False

    with pytest.raises(td.InputError, match="reads the clock"):
        td.make(Late, compiled=False)
