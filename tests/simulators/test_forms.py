"""States, actions and parameters in the forms in which people write them."""

import pickle
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from pytest import approx

import tdkit as td


class Truck(NamedTuple):
    fuel: float
    loaded: bool
    route: np.ndarray
    value: int = 0

    @property
    def stops(self):
        return self.route.sum()

    def can(self, litres):
        return self.fuel + litres >= 0


class Order(NamedTuple):
    verb: str
    litres: int


@dataclass(frozen=True)
class Tariff:
    base: float = 2

    def of(self, litres):
        return self.base * litres


PARKED = Truck(0, False, np.zeros((2, 2), bool))


@td.simulator
@dataclass
class Haulage:
    """Uses most of the forms at once. Training first compares its compiled code with Python."""

    actions: list = field(default_factory=lambda: [Order("fill", 2), Order("drive", -1)])
    costs: dict = field(default_factory=lambda: {"fill": 1, "drive": 0.5})
    limits: dict = field(default_factory=lambda: {"tank": 4, "name": "van", "tolls": [1, 2.5]})
    bonus: dict = field(default_factory=lambda: {0: 1.0, 3: 7.0})
    roads: dict = field(default_factory=lambda: {("fill", 2): 0, ("drive", -1): 3})
    links: list = field(default_factory=lambda: [[1, 2], [0], [0, 1, 3], [2]])
    tariff: Tariff = Tariff()
    depot: Truck = PARKED
    gamma: float = 0.5

    def __post_init__(self):
        self.span = len(self.links)

    @cached_property
    def tank(self):
        return self.limits["tank"]

    def reset(self, rng):
        return PARKED

    def legal(self, truck, order):
        truck.route[:] = True  # which must reach nothing else
        return truck.can(order.litres) and truck.fuel + order.litres <= self.tank

    def step(self, truck, order, rng):
        verb, litres = order
        cost = self.costs[verb] + self.tariff.of(litres) + self.limits["tolls"][truck.value % 2]
        cost += sum(self.costs.values()) + len(self.bonus) + self.roads[verb, litres]
        for place, amount in self.bonus.items():
            cost -= amount * (place == truck.value)
        for name in self.costs:
            cost += self.costs[name] + self.bonus.get(truck.value, 0.25) + (3 in self.bonus)
        cost += sum(self.limits["tolls"][: truck.value]) + float(truck.loaded)
        if verb == "fill":
            return truck._replace(fuel=truck.fuel + litres, loaded=True), -cost, False, 0
        if (stops := truck.stops) >= self.limits["tank"] - 1:
            return Truck(0, False, np.zeros((2, 2), np.bool_)), stops, True, 1.5
        if truck.value == 2:
            return self.depot, -cost, False, 2
        truck.route[rng.integers(2), 1] = not truck.loaded
        place = rng.choice(self.links[truck.value]) % self.span
        return Truck(truck.fuel - 1, False, truck.route, place), -cost, False, rng.uniform(1, 2)


@pytest.fixture(scope="module")
def hauled():
    return td.train(Haulage, "q-learning", steps=3000)


def test_compiled_code_and_python_learn_the_same(hauled):
    plain = td.train(td.make(Haulage, compiled=False), "q-learning", steps=3000)
    assert hauled.world.timed
    assert np.array_equal(plain.q, hauled.q)
    first = hauled.states[0]
    assert (type(first), first.fuel, first.loaded) == (Truck, 0.0, False)
    assert (first.route.dtype, first.route.shape) == (bool, (2, 2))
    assert hauled.policy()(PARKED) == Order("fill", 2)


def test_a_table_has_a_column_for_each_named_part(hauled):
    table = hauled.values(states=[PARKED])
    routes = [f"route_{row}_{column}" for row in (0, 1) for column in (0, 1)]
    assert table.columns[:8] == ["fuel", "loaded", *routes, "state_value", "action"]
    assert table.dtypes[:2] == [pl.Float64, pl.Boolean]
    assert table.row(0)[:7] == (0.0, *[False] * 5, 0)


def test_a_saved_result_shows_the_same_without_its_simulator(hauled, tmp_path):
    hauled.save(tmp_path / "hauled.npz")
    bare = td.load(tmp_path / "hauled.npz")
    assert bare.values().equals(hauled.values())
    assert bare.world.timed
    assert bare.states[0]._fields == Truck._fields
    assert bare.policy()(PARKED) == ("fill", 2)
    again = td.load(tmp_path / "hauled.npz", Haulage())
    assert np.array_equal(again.resume(steps=99).q, hauled.resume(steps=99).q)
    assert pickle.loads(pickle.dumps(hauled)).values().equals(hauled.values())


@pytest.mark.parametrize(
    "edit", [{"costs": {"fill": 1, "drive": 0.6}}, {"tariff": Tariff(3)}, {"bonus": {1: 1.0}}]
)
def test_a_saved_result_refuses_an_edited_field(hauled, tmp_path, edit):
    hauled.save(tmp_path / "hauled.npz")
    with pytest.raises(td.InputError, match=f"trained with {min(edit)}="):
        td.load(tmp_path / "hauled.npz", Haulage(**edit))


@td.simulator
@dataclass(frozen=True, slots=True)
class Belt:
    """What is put on earns its weight when it falls off, two steps later."""

    length: int = 2
    actions: tuple = (1, 5, 3)
    prices: dict = field(default_factory=lambda: {1: 0.0, 5: 2.0, 3: 0.25})
    gamma: float = 0.5

    def reset(self, rng):
        return np.zeros(self.length, np.int8)

    def step(self, belt, weight, rng):
        return np.append(belt[1:], weight), belt[0] - self.prices[weight], False


def test_an_array_state_and_listed_actions_reach_the_optimum():
    result = td.train(td.make(Belt, time_limit=5), td.QLearning(alpha=1, epsilon=1), steps=5000)
    policy, worth = result.policy(), 2 * (3 / 4 - 0.25)
    assert {policy(state) for state in (np.array([0, 0]), [0, 0], (5, 1))} == {3}
    assert policy.action_values(np.zeros(2, int)) == approx(
        worth / 2 + np.array([0.25, -0.75, 0.5])
    )
    assert result.values().columns[:2] == ["state", "action"]
    assert result.states[1].dtype == np.int8


def test_users_functions_take_states_and_give_actions_as_they_write_them():
    def rule(belt):
        assert belt.dtype == np.int8
        return 5 if belt.sum() == 0 else 1

    worth = (-2 + 5 / 4) + 1 / 4  # and 1 for every step from the fourth on
    by_tuple = {(a, b): 1 for a in (0, 1, 5) for b in (1, 5)} | {(0, 0): np.int64(5)}
    for policy in rule, by_tuple:
        assert td.evaluate(Belt(), policy, episodes=2).start_value == approx(worth, abs=1e-4)
    with pytest.raises(td.InputError, match="2 is not a valid action; choose one of 1, 5, 3"):
        td.evaluate(Belt(), lambda belt: 2)


@pytest.mark.parametrize("compiled", [True, False])
def test_a_feature_function_takes_the_users_form(compiled, tmp_path):
    features = td.Features(lambda belt: [belt.astype(np.int64).sum() + 5 * belt[0]], 36)
    method = td.QLearning(alpha=1, epsilon=1)
    result = td.train(
        td.make(Belt, compiled=compiled, time_limit=5), method, steps=5000, features=features
    )
    result.save(tmp_path / "belt.npz")
    for each in result, td.load(tmp_path / "belt.npz", features=features):
        assert each.policy().action_values((0, 0)) == approx([0.75, -0.25, 1])


def test_keywords_set_fields_and_the_world_keeps_its_own_copy():
    given = Belt()
    world = td.make(given, length=3)
    given.prices[1] = 9.0
    assert (world.simulator.length, world.simulator.prices[1]) == (3, 0.0)
    assert td.make(Belt, gamma="average").objective(None).is_average
    with pytest.raises(td.InputError, match="its fields are length, actions, prices, gamma"):
        td.make(given, width=3)


def test_as_an_environment_it_numbers_its_actions():
    env = td.make(Belt).to_gymnasium()
    env.reset(seed=0)
    assert env.step(1)[0].tolist() == [0, 5]
    env = td.make(Haulage).to_gymnasium()
    assert env.reset(seed=0)[0] in env.observation_space
    assert env.step(0)[-1]["duration"] == 0


def test_a_policy_goes_by_the_values_of_actions_in_another_world():
    policy = td.train(
        td.make(Belt, time_limit=5), td.QLearning(alpha=1, epsilon=1), steps=5000
    ).policy()
    assert td.evaluate(Belt(actions=(3, 1, 5)), policy, episodes=2).start_value == approx(1, 1e-3)


RARE = 3000  # a step that the trial does not reach


@dataclass
class Faulty:
    fault: str
    when: int
    n_actions: int = 1

    def reset(self, rng):
        return np.zeros(2, np.int64)

    def step(self, state, action, rng):
        fault = self.fault if state[0] == self.when else ""
        duration = -1.0 if fault == "negative" else np.nan if fault == "nan" else 0.0
        return np.full(3 if fault == "longer" else 2, state[0] + 1), 0.0, False, duration


class Shortens(Faulty):
    def step(self, state, action, rng):
        if state[0] == self.when:
            return state, 0.0, False
        return state + 1, 0.0, False, 1.0


class Mutates(Faulty):
    def step(self, state, action, rng):
        if state[0] == self.when:
            self.when = -1
        return state + 1, 0.0, False


@pytest.mark.parametrize(("when", "compiled"), [(3, True), (RARE, True), (RARE, False)])
@pytest.mark.parametrize(
    ("cls", "fault", "message"),
    [
        (Faulty, "negative", "duration"),
        (Faulty, "nan", "duration"),
        (Faulty, "longer", "shape"),
        (Shortens, "", "duration on some paths only"),
        (Mutates, "", "fields are parameters"),
    ],
)
def test_a_fault_is_named_whenever_it_comes(cls, fault, message, when, compiled):
    simulator = td.simulator(cls)(fault, when)
    with pytest.raises(td.InputError, match=message) as caught:
        td.train(td.make(simulator, compiled=compiled), "q-learning", 0.5, steps=2 * RARE)
    assert len(str(caught.value)) < 450


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ((), "one or more"),
        ("ab", "one or more"),
        ({1, 3}, "in order"),
        ([1, 3, 1.0], r"action 1(\.0)? is listed twice"),
        ([1, np.nan], "is no value"),
    ],
)
def test_bad_actions_are_refused(actions, message):
    with pytest.raises(td.InputError, match=message):
        td.make(Belt(actions=actions))


DAY = [0]


def test_a_clock_that_reset_winds_back_is_found():
    @td.simulator
    class Clocked(NamedTuple):
        n_actions: int = 1

        def reset(self, rng):
            DAY[0] = 0
            return 0

        def step(self, state, action, rng):
            DAY[0] += 1
            return 0, DAY[0] % 5, False

    with pytest.raises(td.InputError, match="remembers something"):
        td.make(Clocked)


def test_a_file_of_classes_is_swept(tmp_path):
    (tmp_path / "tank.py").write_text(
        "from dataclasses import dataclass, field\nfrom typing import NamedTuple\n"
        "import tdkit as td\n"
        "class Level(NamedTuple):\n    litres: int\n"
        "@dataclass\n@td.simulator\nclass Tank:\n"
        "    pay: dict = field(default_factory=lambda: {'wait': 1, 'pour': 3})\n"
        "    actions = 'wait', 'pour'\n    gamma: float = 0.5\n"
        "    def reset(self, rng):\n        return Level(0)\n"
        "    def step(self, level, action, rng):\n"
        "        return Level(level.litres + 1), self.pay[action], level.litres == 1\n"
    )
    world = td.make(f"{tmp_path}/tank.py:Tank", pay={"wait": 2, "pour": 2})
    study = td.sweep(world, "q-learning", alpha=[0.1, 0.5], episodes=5, runs=2)
    assert study.table["mean"].to_list() == [4, 4]
