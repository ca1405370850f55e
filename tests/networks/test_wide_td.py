"""Training a network, on problems whose optima are known in closed form."""

import math
import pickle
import signal
from typing import NamedTuple

import cloudpickle
import numpy as np
import polars as pl
import pytest
from pytest import approx

import tdkit as td
from tdkit.cli import main

SMALL, TINY = td.Network((32, 32)), td.Network((8, 8))


@td.simulator
class Offers(NamedTuple):
    """Sell at the price on offer, or pay a fee and wait for another. Low offers may be barred."""

    fee: float = 0.0
    wait: float = 1.0
    reserve: float = 0.0
    unit: float = 1.0
    actions: tuple = ("sell", "wait")

    def reset(self, rng):
        return self.unit * rng.random()

    def legal(self, offer, action):
        return action == "wait" or offer >= self.reserve

    def step(self, offer, action, rng):
        if action == "sell":
            return offer, offer, True, 1.0
        return self.unit * rng.random(), -self.fee, False, self.wait


def threshold(policy, unit=1.0):
    offers = np.linspace(0, 1, 1001)
    return (policy(unit * offers) == "wait").mean()


@pytest.mark.parametrize(
    ("world", "gamma", "expected"),
    [
        # With a threshold t, a fresh offer is worth (1 + t²) / 2.
        (Offers(), 0.8, 0.5),
        (Offers(wait=2.0), math.sqrt(0.8), 0.5),
        (Offers(fee=0.02), 1, 0.8),
        (Offers(fee=2e7, unit=1e9), 1, 0.8),
        (Offers(reserve=0.7), 0.8, 0.7),
        # Selling starts afresh, so the reward per unit of time is (1 - t²) / (2 - t).
        (Offers(wait=0.5), "average", 2 - math.sqrt(3)),
    ],
)
def test_optimal_thresholds(world, gamma, expected):
    policy = td.train(world, gamma=gamma, features=SMALL, steps=600_000).policy()
    assert threshold(policy, world.unit) == approx(expected, abs=0.03)
    if gamma != "average" and not world.reserve:
        values = policy.action_values(0.95 * expected * world.unit) / world.unit
        assert values == approx([0.95 * expected, expected], abs=0.03)


def test_an_open_budget_stops_when_gains_stop():
    result = td.train(Offers(), "wide-td", 0.8)
    assert result.features == td.Network(inputs=1)
    assert result.finished
    assert result.steps[0] < 15_000_000
    assert threshold(result.policy()) == approx(0.5, abs=0.01)


@td.simulator
class Trek(NamedTuple):
    """Random steps hardly ever go 40 to the right, where the only reward is."""

    n_actions: int = 2
    gamma: float = 0.98
    time_limit: int = 100

    def reset(self, rng):
        return 0.0, 0

    def step(self, state, action, rng):
        place = max(state[0] + (rng.uniform(0.5, 1.5) if action else -3.0), 0.0)
        return (place, action), 1.0 * (place > 40), place > 40


def test_a_distant_reward_is_found():
    result = td.train(Trek(), features=SMALL, steps=1_000_000)
    assert result.lengths[0, -1] == approx(40.5, abs=0.5)


@td.simulator
class Stock(NamedTuple):
    """A newsvendor who keeps what is left, written with afterstates. It is best to fill up to 3."""

    n_actions: int = 5
    gamma: str = "average"

    def reset(self, rng):
        return 0

    def legal(self, stock, order):
        return stock + order <= 4

    def move(self, stock, order):
        return stock + order, 0.0

    def reply(self, stock, rng):
        demand = rng.integers(5)
        return max(stock - demand, 0), -max(stock - demand, 0) - 2.5 * max(demand - stock, 0), False


def test_afterstates_and_an_exact_grade():
    result = td.train(Stock(), features=SMALL, steps=400_000)
    assert result.policy()(np.arange(4)).tolist() == [3, 2, 1, 0]
    assert td.evaluate(Stock(), result.policy()).start_value == approx(-(6 + 2.5) / 5)


@td.simulator
class Lock(NamedTuple):
    """Only the right one of ten keys turns each of 30 wards, and a wrong one ends the episode."""

    n_actions: int = 10
    gamma: float = 1.0

    def reset(self, rng):
        return 0

    def step(self, ward, key, rng):
        turns = key == ward // 6 * 2
        return ward + 1, 1.0 * (turns and ward == 29), ward == 29 or not turns


def test_the_best_baseline_is_matched_and_outlives_saving(tmp_path):
    rules = {"right": lambda ward: ward // 6 * 2, "wrong": lambda ward: 1}
    td.train(Lock(), features=SMALL, steps=500_000, baseline=rules).save(tmp_path / "lock.npz")
    assert td.load(tmp_path / "lock.npz").policy()(np.arange(30)).tolist() == [
        *np.arange(30) // 6 * 2
    ]


def test_a_poor_baseline_is_improved_on():
    result = td.train(Offers(), gamma=0.8, features=SMALL, steps=600_000, baseline=lambda _: "sell")
    assert threshold(result.policy()) == approx(0.5, abs=0.03)


QUICK = {"gamma": 0.8, "features": TINY, "steps": 30_000}


@pytest.fixture(scope="module")
def quick():
    return td.train(Offers(reserve=0.7), **QUICK, threads=1)


def test_a_run_depends_only_on_its_seed_and_number(quick):
    two = td.train(Offers(reserve=0.7), **QUICK, threads=3, runs=2)
    assert (two.weights[0] == quick.weights[0]).all()
    assert (two.weights[1] != quick.weights[0]).any()
    assert 29_500 < quick.steps[0] <= 30_000


def test_an_uncompiled_simulator_learns_the_same(quick):
    plain = td.train(td.make(Offers(reserve=0.7), compiled=False), **QUICK)
    assert (plain.weights == quick.weights).all()
    policy = plain.policy()
    assert policy.action_values(0.6)[0] == -np.inf
    assert policy([0.6, 0.99]).tolist() == ["wait", "sell"]


def test_a_policy_that_has_been_used_can_be_sent_to_another_process(quick):
    assert (policy := quick.policy())(0.6) == "wait"
    assert pickle.loads(cloudpickle.dumps(policy))(0.6) == "wait"


@pytest.mark.parametrize("share", [0.1, 0.42, 0.9])
def test_an_interrupted_run_is_saved_and_finished(quick, share, tmp_path):
    def progress(done):
        if done > share:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(td.Interrupted) as stopped:
        td.train(Offers(reserve=0.7), **QUICK, progress=progress)
    assert not stopped.value.result.finished
    stopped.value.result.save(path := tmp_path / "part.npz")
    whole = td.load(path, Offers(reserve=0.7)).resume()
    assert (whole.weights == quick.weights).all()
    assert (whole.returns == quick.returns).all()


def test_a_finished_run_takes_more_steps(quick):
    assert 59_000 < quick.resume(steps=30_000).steps[0] <= 60_000


def test_a_policy_answers_without_its_simulator(quick, tmp_path):
    quick.save(tmp_path / "offers.npz")
    policy, offers = td.load(tmp_path / "offers.npz").policy(), np.linspace(-1, 2, 61)
    masks = np.stack([offers >= 0.7, offers < 9], axis=1)
    expected = [quick.policy()(offer) for offer in offers]
    assert expected[:34] == ["wait"] * 34
    assert [policy(*each) for each in zip(offers, masks, strict=True)] == expected
    assert policy(offers, masks).tolist() == quick.policy()(offers).tolist() == expected
    assert policy(0.99, [False, True]) == "wait"
    assert policy.seen(0.5)
    assert not policy.seen(1.5)
    for bad, mask in (np.nan, None), (np.array([0, np.inf]), None), (offers, masks[1:]):
        with pytest.raises(td.InputError):
            policy(bad, mask)


def test_a_table_takes_a_batch_too():
    assert td.train(Stock()).policy()([0, 2]).tolist() == [3, 1]


def test_rollouts_take_the_same_actions_as_the_policy(quick):
    policy, world = quick.policy(), Offers(reserve=0.7)
    compiled, asked = (
        td.evaluate(world, p, 0.8, episodes=300) for p in (policy, lambda s: policy(s))
    )
    assert compiled.start_value == approx(asked.start_value)


def test_tables_and_plots(quick, tmp_path):
    result = td.train(Trek(), features=TINY, steps=30_000)
    result.policy().to_csv(tmp_path / "trek.csv")
    assert pl.read_csv(tmp_path / "trek.csv").height == 64 * 2
    states = [(1.0, 0), (2.5, 1)]
    assert (
        result.values(states=states)["action"].to_list()
        == result.policy()(np.array(states)).tolist()
    )
    for figure, across in (result.plot(axes=(1, 0)), "State [1]"), (quick.plot(), "State [0]"):
        assert [axes.get_xlabel() for axes in figure.axes[1:3]] == [across] * 2


def test_sweeps_and_the_command(tmp_path):
    sizes = {"tiny": TINY, "small": SMALL}
    study = td.sweep(Trek(), features=sizes, steps=10_000, runs=2, rerun=False)
    assert study.table["features"].to_list() == [*sizes]
    options = ["--features", "Network((8, 8))", "--steps", "10000", "--out", f"{tmp_path}/car.npz"]
    assert main(["train", "mountain-car", *options]) == 0
    assert td.load(tmp_path / "car.npz").features.hidden == (8, 8)


@td.simulator
class Wild(NamedTuple):
    growth: float = 1.0
    push: float = 0.0
    cost: float = 1.0
    late_state: float = 0.0
    late_reward: float = 0.0
    n_actions: int = 2

    def reset(self, rng):
        return 1.0, 0

    def step(self, state, action, rng):
        x, age = (
            self.growth * state[0] + self.push * (action - 0.5) * 4 + rng.normal(),
            state[1] + 1,
        )
        if age == 300:
            x += self.late_state
        is_timed = self.late_state != 0 or self.late_reward != 0
        reward = -self.cost * abs(x) + (self.late_reward if age == 300 else 0.0)
        return (x, age * is_timed), reward, False


@pytest.mark.parametrize(
    ("world", "gamma", "message"),
    [
        (Wild(growth=2.0), 0.99, "states run away|diverged"),
        (Wild(growth=1.001, cost=1e-3), "average", "states run away"),
        (Wild(growth=0.5), 1, "never ends an episode"),
        (Wild(growth=0.5, cost=1e300), 0.9, "diverged"),
        (Wild(growth=0.5, late_reward=math.nan), "average", "NaN"),
        (Wild(growth=0.5, late_state=math.nan), "average", "NaN"),
    ],
)
def test_what_has_no_value_stops_and_keeps_a_policy(world, gamma, message):
    with pytest.raises(td.Diverged, match=message) as caught:
        td.train(world, gamma=gamma, features=TINY)
    assert caught.value.result.policy()((0.0, 0)) in (0, 1)


def test_an_unstable_system_is_brought_under_control():
    result = td.train(Wild(growth=1.2, push=1.0), gamma="average", features=SMALL, steps=1_000_000)
    assert result.policy()(np.array([[-4.0, 0], [-1, 0], [1, 0], [4, 0]])).tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("world", "options", "message"),
    [
        ("cliff", {"features": SMALL}, "simulator of one player"),
        ("CartPole-v1", {"method": "wide-td"}, "simulator of one player"),
        ("tic-tac-toe", {"features": SMALL}, "simulator of one player"),
        (Trek(), {"method": "sarsa", "features": SMALL}, "cannot train a Network"),
        (Trek(), {"method": td.WideTD, "features": td.Tiles()}, "trains a Network"),
        (Trek(), {"features": SMALL, "episodes": 10}, "plays no episodes"),
        (Trek(), {"features": SMALL, "initial": 1}, "no starting values"),
    ],
)
def test_what_does_not_go_together(world, options, message):
    with pytest.raises(td.InputError, match=message):
        td.train(world, **options)
