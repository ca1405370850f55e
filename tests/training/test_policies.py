"""Every form of policy gives its probabilities, and several can meet the same luck."""

from typing import NamedTuple

import numpy as np
import pytest
from pytest import approx
from support import random_mdp

import tdkit as td
from tdkit.grading.play import Draws, Task
from tdkit.grading.rollouts import player_of
from tdkit.policies.given import as_policy
from tdkit.policies.policy import Policy
from tdkit.stores import TableValues

MODEL = random_mdp(1, masked=True)


def test_exploring_shares_ties_and_skips_illegal_actions():
    world = td.make(random_mdp(0, 2, 3))
    values = TableValues(world, world.states, np.array([[0.0, 1, 9], [4, 4, 0]]), np.array([2, 0]))
    exploring, legal = Policy(world, values, 0.3), np.array([[1, 1, 0], [1, 1, 1]], bool)
    by_hand = np.array([[0.15, 0.85, 0], [0.45, 0.45, 0.1]])
    assert exploring.matrix(legal) == approx(by_hand)
    assert exploring.probabilities(0, legal[0]) == approx(by_hand[0])
    assert Policy(world, values).probabilities(1).tolist() == [1, 0, 0]


@pytest.mark.parametrize("epsilon", [0, 0.4])
@pytest.mark.parametrize(
    "given",
    [
        lambda: "random",
        lambda: td.solve(MODEL, 0.9).policy,
        lambda: td.train(MODEL, steps=30).policy(),
        lambda: lambda state: int(MODEL.legal[state].argmax()),
        lambda: MODEL.legal.argmax(axis=1),
        lambda: MODEL.legal / MODEL.legal.sum(axis=1, keepdims=True),
    ],
)
def test_probabilities_are_those_of_the_draws_and_of_exact_evaluation(given, epsilon):
    policy, rng = as_policy(td.make(MODEL), given(), epsilon), np.random.default_rng(0)
    for state, mask in enumerate(MODEL.legal):
        chances = policy.probabilities(state)
        drawn = np.bincount([policy.draw(state, mask, rng) for _ in range(1000)], minlength=3)
        assert chances == approx(drawn / 1000, abs=0.06)
        assert chances == approx(policy.matrix(MODEL.legal)[state])


@td.simulator
class Weather(NamedTuple):
    """The second action earns 1 more, and takes one more draw before the episode ends."""

    n_actions: int = 2

    def reset(self, rng):
        return 0

    def step(self, state, action, rng):
        reward = 100 * rng.random() + action
        return 1, reward + (0 * rng.random() if action else 0), True


@pytest.mark.parametrize("live", [False, True])
def test_policies_that_are_played_together_meet_the_same_luck(live):
    world = td.make(Weather)
    world = td.make(world.to_gymnasium()) if live else world
    policies = [as_policy(world, lambda state: 0), as_policy(world, lambda state: 1)]
    task, draws = Task(world, world.objective(1)), Draws.of(0, "episodes", 200)
    low, high = (player_of(task, policy, 0).play(draws).rows for policy in policies)
    assert high["discounted"] - low["discounted"] == approx(1)
    assert low["discounted"].std() == approx(100 / 12**0.5, rel=0.15)
