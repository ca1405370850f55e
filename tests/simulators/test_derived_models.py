"""Models from `step` alone, against hand-listed outcomes and closed forms."""

import itertools
import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import tdkit as td
from tdkit.worlds.simulated.parameters import user_part

STATES, ACTIONS = 6, 3


@td.simulator
class Tangle(NamedTuple):
    """Every kind of discrete draw, with parameters and effects that come from tables."""

    bars: np.ndarray
    weights: np.ndarray
    leads: np.ndarray
    pays: np.ndarray
    allowed: np.ndarray
    n_actions: int = ACTIONS
    gamma: float = 0.9

    def reset(self, rng):
        return rng.integers(1, 3)

    def legal(self, state, action):
        return self.allowed[state, action]

    def step(self, state, action, rng):
        bar = self.bars[state, action]
        if 3 * rng.random() - 1 < 3 * bar - 1:
            count = rng.poisson(4 * bar) + rng.choice(3, p=self.weights[state])
        elif action == 0:
            count = rng.geometric(0.2 + bar / 2)
        else:
            count = rng.binomial(state + 2, bar) + rng.integers(2)
        return self.then(state, action, count)

    def then(self, state, action, count):
        return self.leads[state, action, count % 4], self.pays[state, action] * count, count == 5


def outcomes(simulator, state, action):
    if not simulator.legal(state, action):
        return
    bar, counts = simulator.bars[state, action], range(200)
    first = np.convolve(stats.poisson.pmf(counts, 4 * bar), simulator.weights[state])[:200]
    other = np.convolve(stats.binom.pmf(counts, state + 2, bar), [0.5, 0.5])[:200]
    other = other if action else stats.geom.pmf(counts, 0.2 + bar / 2)
    for count, chance in enumerate(bar * first + (1 - bar) * other):
        yield chance, *simulator.then(state, action, count)


def tangle(seed):
    rng, pairs = np.random.default_rng(seed), (STATES, ACTIONS)
    allowed = rng.random(pairs) < 0.7
    allowed[np.arange(STATES), rng.integers(ACTIONS, size=STATES)] = True
    leads = rng.integers(STATES, size=(*pairs, 4))
    weights = rng.dirichlet(np.ones(3), STATES)
    return Tangle(rng.random(pairs), weights, leads, rng.normal(size=pairs), allowed)


def listed(simulator):
    return td.explore(
        partial(outcomes, simulator), {1: 0.5, 2: 0.5}, ACTIONS, gamma=simulator.gamma
    )


def dense(model):
    """The chance of each next state or of ending, and the mean reward, by the states' names."""
    names, table = np.array(model.state_names), np.zeros((STATES, ACTIONS, STATES + 2))
    state, action = np.divmod(
        np.repeat(np.arange(model.legal.size), np.diff(model.offsets)), ACTIONS
    )
    there = np.where(model.terminated, STATES, names[model.next_state])
    np.add.at(table, (names[state], action, there), model.probability)
    np.add.at(table, (names[state], action, -1), model.probability * model.reward)
    return table, dict(zip(model.state_names, model.start, strict=True))


@pytest.mark.parametrize("seed", range(8))
def test_a_derived_model_equals_the_hand_listed_one(seed):
    simulator = tangle(seed)
    (ours, start), (theirs, true_start) = dense(td.explore(simulator)), dense(listed(simulator))
    assert ours == approx(theirs, abs=1e-9)
    assert start == approx(true_start)


@pytest.mark.parametrize(("seed", "gamma"), [*itertools.product(range(3), [0.9, 1, "average"])])
def test_the_bound_covers_the_tails_that_were_cut(seed, gamma):
    simulator = tangle(seed)
    solved, truth = td.solve(simulator, gamma), td.solve(listed(simulator), gamma, tolerance=1e-13)
    assert solved.exact
    assert abs(solved.start_value - truth.start_value) <= solved.error_bound + truth.error_bound
    assert solved.error_bound < 1e-3
    assert solved.states == sorted(truth.states)
    assert [solved.policy(s) for s in truth.states] == [truth.policy(s) for s in truth.states]


def test_a_horizon_gives_a_policy_that_takes_the_time():
    solved, truth = (td.solve(world, 1, horizon=4) for world in (tangle(0), listed(tangle(0))))
    assert solved.start_value == approx(truth.start_value)
    assert all(solved.policy(s, t) == truth.policy(s, t) for s in truth.states for t in range(4))


def is_below(draw, bar):
    return draw < bar


@td.simulator
class Comparisons(NamedTuple):
    """Each action uses a uniform draw in another way, and pays what comes of it."""

    n_actions: int = 10
    edges: np.ndarray = np.array([0.2, 0.5, 1.0])

    def reset(self, rng):
        return 0

    def step(self, state, way, rng):
        draw, paid = rng.random(), 0
        if way == 0:
            paid = int(draw * 6)
        elif way == 1:
            paid = np.searchsorted(self.edges, draw, side="right")
        elif way == 2:
            paid = int(is_below(1 - rng.uniform(0, 2) / 4, 0.7))
        elif way == 3:
            while rng.random() < 0.75:
                paid += 1
        elif way == 4:
            paid = (draw > self.edges).sum()
        elif way == 5:
            paid = round(2 * draw - 1) + math.ceil(-draw * 2)
        elif way == 6:
            paid = self.first_to_finish(draw * (0.1 + 0.2 + 0.7))
        elif way == 7:
            paid = 10**12 * (0.3 < draw <= 0.3 + 1e-9)
        elif way == 8:
            paid = rng.permutation(3)[0] + rng.integers(1, 3, 2).sum()
        else:
            paid = rng.poisson(2000) * (draw != 0.5)
        return 0, paid, True

    def first_to_finish(self, draw):
        for server, rate in enumerate((0.1, 0.2, 0.7)):
            if 0 <= draw < rate:
                return server
            draw -= rate
        raise ValueError("rounding left a sliver")


def test_comparisons_of_a_uniform_draw_are_exact():
    solved = td.solve(Comparisons())
    assert solved.exact
    assert solved.q[0] == approx([2.5, 1.3, 0.4, 3, 1.3, -0.5, 1.6, 1000, 4, 2000], rel=1e-6)


@td.simulator
class Amounts(NamedTuple):
    """Each action uses a draw as a number."""

    n_actions: int = 6

    def reset(self, rng):
        return 0

    def step(self, state, way, rng):
        draw = rng.random()
        if way == 0:
            return 0, draw, True
        if way == 1:
            return 0, math.sqrt(draw) if draw < 0.25 else 0, True
        if way == 2:
            return 0, 1.0 * (draw * draw < rng.random()), True
        if way == 3:
            return 0, min(draw, 0.5), True
        if way == 4:
            return 0, rng.normal(1e6, 1) if draw < 1e-7 else 0.0, True
        return 0, rng.gamma(0.5, 2) if draw < 0.5 else rng.gamma(3) / 3, True


def test_continuous_draws_are_sampled_and_never_called_exact():
    solved = td.solve(Amounts())
    assert solved.q[0] == approx([1 / 2, 1 / 12, 2 / 3, 3 / 8, 0.1, 1], rel=2e-3)
    assert abs(solved.start_value - 1) <= solved.error_bound < 0.01
    assert not solved.exact
    assert "not exact" in repr(solved)
    assert "sampled" in repr(model := td.explore(Amounts()))
    assert not td.solve(model).exact


@td.simulator
class Queue(NamedTuple):
    """Jobs come at rate 1. Serving at rate 2 costs `price` more a unit of time than at 1.25."""

    room: int = 10**9
    price: float = 4.0
    actions: tuple = (1.25, 2.0)
    gamma: str = "average"

    def reset(self, rng):
        return 0

    def step(self, jobs, speed, rng):
        rate = 1 + speed * (jobs > 0)
        time = rng.exponential(1 / rate)
        after = min(jobs + 1, self.room) if rng.random() * rate < 1 else jobs - 1
        return after, -time * (jobs + self.price * (speed == 2)), False, time


def queue_cost(is_fast, price=4.0):
    """Of serving fast with these numbers of jobs, by the balance equations."""
    shares = np.cumprod(np.where(is_fast, 1 / 2, 1 / 1.25))
    return shares @ (np.arange(len(shares)) + price * np.array(is_fast)) / shares.sum()


def test_durations_count_in_the_average():
    best = min(map(queue_cost, itertools.product([False, True], repeat=9)))
    solved = td.solve(Queue(room=8))
    assert abs(solved.start_value + best) <= solved.error_bound < 0.002 * best


def test_a_discount_applies_to_each_sampled_duration():
    """With no room, a step of length T pays -price T, and then all begins again."""
    decay = -math.log(0.5)
    fast = td.solve(Queue(room=0, price=-1.0), 0.5)
    assert fast.start_value == approx(1 / (1 - 1 / (1 + decay)), rel=1e-3)
    assert td.solve(td.explore(Queue(room=0, price=-1.0)), 0.5).start_value == approx(
        fast.start_value, rel=1e-9
    )


def test_an_unbounded_world_is_refused_with_the_remedy():
    with pytest.raises(td.InputError, match=r"more than 500 states can be reached.*use train"):
        td.explore(Queue(), max_states=500)


@td.simulator
class Ticket(NamedTuple):
    n_actions: int = 1

    def reset(self, rng):
        return 0

    def step(self, state, action, rng):
        return 0 if state else rng.integers(1, 2**40), 0.0, False


def test_samples_do_not_pass_for_all_the_states():
    """On common draws the same tickets come again and again, but fresh draws give new ones."""
    with pytest.raises(td.InputError, match="fresh draws keep reaching new states"):
        td.solve(Ticket())


def test_python_code_is_sampled():
    simulator = tangle(1)
    solved = td.solve(td.make(simulator, compiled=False))
    assert not solved.exact
    assert abs(solved.start_value - td.solve(simulator).start_value) <= solved.error_bound


@td.simulator
@dataclass
class Prepared:
    n_actions: int = 1

    def __post_init__(self):
        self.chances = self.tabulate()

    def tabulate(self):
        return stats.binom.pmf(range(4), 3, 0.4)

    def reset(self, rng):
        return 0

    def step(self, state, action, rng):
        return 0, self.draw(rng), True

    def draw(self, rng):
        return rng.choice(4, p=self.chances)


def test_a_method_that_only_python_calls_is_not_compiled():
    assert {"step", "draw"} <= (members := set(dir(user_part(Prepared(), {}))))
    assert "tabulate" not in members
    assert td.solve(Prepared()).start_value == approx(1.2)
