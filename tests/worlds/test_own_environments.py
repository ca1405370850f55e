"""Every run, grading and trial has an environment of its own, and the user's is left alone."""

# ruff: noqa: NPY002  (environments do use the global generator)

import copy
import functools
import pickle
import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats
from support import Corridor

import tdkit as td


class Slot(gym.Env):
    """Each episode is one step, which pays `pay()`."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, start=0):
        self.pulls = start

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        self.pulls += 1
        return 0, float(self.pay()), True, False, {}

    def pay(self):
        return self.pulls


class Tally(gym.RewardWrapper):
    total = 0

    def reward(self, reward):
        self.total += reward
        return self.total


def returns(world, **options):
    return td.train(world, **{"episodes": 3, "runs": 2} | options).returns.tolist()


def connected(start=0):
    env = Slot(start)
    env.rows = (row for row in range(3))  # which nothing can copy
    return env


@pytest.mark.parametrize("source", [Slot(), Slot, lambda: Slot(), connected])
def test_every_use_starts_from_the_same_environment(source):
    world = td.make(source)
    result = td.train(world, episodes=3, runs=3)
    assert result.returns.tolist() == [[1, 2, 3]] * 3
    assert len(set(result.report.policy_values)) == 1
    assert [td.evaluate(world, "random", episodes=5).start_value for _ in range(2)] == [3, 3]
    assert td.predict(world, policy="random", episodes=2, runs=2).returns.tolist() == [[1, 2]] * 2
    study = td.sweep(source, td.QLearning, episodes=3, runs=3, threads=1)
    assert study.scores(0).tolist() == [2, 2, 2]
    assert getattr(source, "pulls", 0) == 0


def test_wrappers_are_copied_too():
    env = Tally(Slot())
    assert returns(env) == [[1, 3, 6]] * 2
    assert returns(lambda: Tally(env.env)) == [[1, 3, 6]] * 2
    assert returns(lambda: env) == [[1, 3, 6]] * 2
    assert (env.total, env.env.pulls) == (0, 0)


def test_a_result_keeps_the_environment_as_it_was_given():
    env = Slot(10)
    result = td.train(env, episodes=2)
    env.pulls = -100
    assert result.resume(episodes=1).returns.tolist() == [[11, 12, 13]]
    assert result.report.policy_value > 10


def test_the_search_for_tiles_ranges_wears_nothing_out():
    class Open(Slot):
        observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))

        def reset(self, **options):
            super().reset(**options)
            return self.np_random.normal(size=1), {}

    assert returns(Open()) == [[1, 2, 3]] * 2


def test_a_factory_takes_arguments_and_what_it_makes_is_closed(tmp_path):
    made = []

    class Closing(Slot):
        def close(self):
            self.closed = True

    def build(start):
        made.append(Closing(start))
        return made[-1]

    assert returns(td.make(build, start=5)) == [[6, 7, 8]] * 2
    assert [env.pulls for env in made[-2:]] == [8, 8]
    assert all(env.closed for env in made)
    assert returns(td.make(Slot, start=1)) == returns(functools.partial(Slot, 1)) == [[2, 3, 4]] * 2
    (tmp_path / "hall.py").write_text("from support import Corridor\ndef hall(): return Corridor()")
    assert td.make(f"{tmp_path}/hall.py:hall").n_states == 4
    assert td.make(lambda: gym.make("FrozenLake-v1")).reason is None


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (lambda size: Slot(), "missing a required argument: 'size'"),
        (lambda: None, "returned None"),
        (lambda: 3, "not a world"),
        (td.QLearning, "not a world"),
    ],
)
def test_bad_factories(source, message):
    with pytest.raises(td.InputError, match=message):
        td.make(source)


def test_a_task_that_is_drawn_when_it_is_built_is_one_task():
    [first, *others] = returns(lambda: Slot(np.random.random() + random.random()), runs=3)
    assert others == [first, first]


def test_what_cannot_be_copied_serves_one_run():
    env = connected()
    assert returns(env, runs=1) == [[1, 2, 3]]
    assert env.pulls == 3
    for several in returns, td.sweep, lambda env: returns(lambda: env):
        with pytest.raises(td.InputError, match=r"cannot be copied.*generator.*give its class"):
            several(env)
    assert env.pulls == 3


def test_an_id_is_made_again_if_it_cannot_be_copied(monkeypatch):
    def stored():
        env = Slot()
        env.database = sqlite3.connect(":memory:")
        env.close = env.database.close
        return env

    monkeypatch.setitem(
        gym.registry, "Stored-v0", gym.envs.registration.EnvSpec("Stored-v0", stored)
    )
    assert returns("Stored-v0") == [[1, 2, 3]] * 2


class Rebuilt(Slot, gym.utils.EzPickle):
    def __init__(self):
        Slot.__init__(self)
        gym.utils.EzPickle.__init__(self)


class Forgetful:
    bonus = 0

    def __getstate__(self):
        return {}


class Bonused(Slot):
    def pay(self):
        return self.pulls + self.terms.bonus


def test_a_copy_has_all_that_pickling_would_drop():
    rebuilt, bonused = Rebuilt(), Bonused()
    rebuilt.pulls, bonused.terms, bonused.lock = 50, Forgetful(), threading.RLock()
    bonused.terms.bonus = 50
    assert returns(rebuilt) == returns(bonused) == [[51, 52, 53]] * 2
    del bonused.lock
    for env in rebuilt, bonused:
        assert returns(pickle.loads(pickle.dumps(td.make(env)))) == [[51, 52, 53]] * 2
        assert returns(copy.deepcopy(td.make(env))) == [[51, 52, 53]] * 2


def test_a_sweeps_folder_sees_what_pickling_would_drop(tmp_path):
    env = Rebuilt()
    for env.pulls in 0, 50:
        study = td.sweep(env, td.QLearning, episodes=1, runs=1, threads=1, out=tmp_path)
        assert study.scores(0).tolist() == [env.pulls + 1]


class Room:
    pass


HALL, VAULT = Room(), Room()


def test_a_copy_knows_the_objects_that_its_code_names():
    class House(Slot):
        def pay(self):
            return self.rooms[self.pulls % 2] is VAULT

    env = House()
    env.rooms = [HALL, VAULT]
    assert returns(env) == [[1, 0, 1]] * 2


def test_an_altered_environment_is_not_made_again_from_its_id(tmp_path):
    env = gym.make("Blackjack-v1")
    env.unwrapped.natural = True
    td.train(env, episodes=1).save(tmp_path / "natural.npz")
    with pytest.raises(td.InputError, match="world="):
        td.load(tmp_path / "natural.npz").resume(episodes=1)


MODULE_RNG = np.random.default_rng()


class Lucky(Slot):
    """One column of draws for each place where people keep a generator."""

    def __init__(self, source):
        super().__init__()
        self.source, self.own, self.pythons = source, np.random.default_rng(7), random.Random()
        self.space, self.law = gym.spaces.Tuple([gym.spaces.Box(0, 1)]), stats.norm()

    def pay(self):
        return {
            "numpy": np.random.normal,
            "python": random.random,
            "module": MODULE_RNG.random,
            "own": self.own.random,
            "pythons": self.pythons.random,
            "space": lambda: self.space.sample()[0][0],
            "scipy": self.law.rvs,
            "gymnasium": self.np_random.random,
        }[self.source]()


SOURCES = "numpy", "python", "module", "own", "pythons", "space", "scipy", "gymnasium"


def users_generators():
    return pickle.dumps([np.random.get_state(), random.getstate(), MODULE_RNG.bit_generator.state])


@pytest.mark.parametrize("source", SOURCES)
def test_a_run_depends_only_on_the_seed_and_its_number(source):
    def meddle(share):
        np.random.normal(), random.random(), MODULE_RNG.random()

    env, before = Lucky(source), users_generators()
    result = td.train(env, episodes=3, runs=3)
    grade = td.evaluate(env, "random", episodes=3).start_value
    assert users_generators() == before
    assert len(np.unique([*result.returns, *returns(env, seed=1)])) == 15
    assert returns(Lucky(source), episodes=2, progress=meddle) == result.returns[:2, :2].tolist()
    assert td.evaluate(env, "random", episodes=3).start_value == grade
    first = td.train(env, episodes=1, runs=3)
    for _ in range(2):
        assert np.array_equal(first.resume(episodes=1).resume(episodes=1).returns, result.returns)


def test_runs_are_the_same_in_other_processes():
    worlds = {source: td.make(Lucky(source)) for source in SOURCES}
    study = td.sweep(worlds, td.QLearning, episodes=3, runs=2, threads=2)
    for cell, world in enumerate(worlds.values()):
        assert study.scores(cell) == pytest.approx(np.mean(returns(world), axis=1))


def test_a_sweep_is_reused_although_reset_draws_from_a_global_generator(tmp_path):
    class Dealt(Slot):
        def reset(self, **options):
            self.hand = np.random.random()
            return super().reset(**options)

    before = users_generators()
    studies = [td.sweep(Dealt, episodes=1, runs=2, threads=1, out=tmp_path) for _ in range(2)]
    assert [study.effort.reused for study in studies] == [0, 2]
    assert users_generators() == before


def test_threads_do_not_draw_from_each_others_streams():
    def long_run(seed):
        return returns(Lucky("numpy"), episodes=3000, seed=seed)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(long_run, range(3))) == list(map(long_run, range(3)))


def test_the_users_generators_survive_a_failure():
    env, before = Lucky("numpy"), users_generators()
    with pytest.raises(ZeroDivisionError):
        td.train(env, episodes=3, progress=lambda share: 1 / 0)
    assert users_generators() == before


@pytest.mark.parametrize("source", [Tally(Slot()), lambda: Tally(Slot())])
def test_a_resumed_run_has_its_own_environment_back(source):
    first = td.train(source, episodes=2, runs=2)
    assert first.resume(episodes=2).returns.tolist() == [[1, 3, 6, 10]] * 2
    assert first.resume(episodes=1).returns.tolist() == [[1, 3, 6]] * 2
    predicted = td.predict(source, policy="random", episodes=2, runs=2)
    assert predicted.resume(episodes=1).returns.tolist() == [[1, 3, 6]] * 2


def test_a_loaded_run_starts_from_the_environment_that_is_supplied(tmp_path):
    td.train(connected, episodes=2, runs=2).save(tmp_path / "slot.npz")
    loaded = td.load(tmp_path / "slot.npz", world=lambda: connected(2))
    assert loaded.resume(episodes=1).returns.tolist() == [[1, 2, 3]] * 2


class FourValues(Corridor):
    def step(self, action):
        return 0, 0.0, False, {}


class NoInfo(Corridor):
    def reset(self, *, seed=None, options=None):
        return 0


class NoSeed(Corridor):
    def reset(self):
        return 0


class NoneForInfo(Corridor):
    def step(self, action):
        return 0, 0.0, False, False, None


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: env,
        lambda env: gym.wrappers.TimeLimit(gym.wrappers.TransformObservation(env, abs, None), 9),
    ],
)
@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (FourValues, "four values, as in the old Gym API.*truncated"),
        (NoInfo, "no dict of info, as in the old Gym API"),
        (NoSeed, "NoSeed takes no seed, as in the old Gym API"),
        (NoneForInfo, "info is a dict"),
    ],
)
def test_a_broken_contract_is_named_before_any_work(kind, message, wrap):
    with pytest.raises(td.InputError, match=message):
        td.make(wrap(kind()))


def test_the_old_package_and_other_lookalikes_are_named():
    old_env, old_space = (type(n, (), {"__module__": "gym.core"}) for n in ("Env", "Discrete"))
    maze = type("Maze", (old_env,), {})
    cases = [
        (maze, "Maze is written for the old gym package"),
        (maze(), "Maze is written for the old gym package"),
        (lambda: maze(), "old gym package"),
        (type("Mixed", (Corridor,), {"action_space": old_space()}), "action_space .* old gym"),
        (type("Bare", (gym.Env,), {}), "observation_space of Bare is None"),
        (type("Duck", (), {"step": print, "reset": print})(), "derive it from gymnasium.Env"),
    ]
    for source, message in cases:
        with pytest.raises(td.InputError, match=message):
            td.make(source)


def test_results_on_one_world_do_not_resume_in_each_others_environments():
    class Ledger(Slot):
        def step(self, action):
            self.pulls += 10 * action
            return super().step(action)

    world, greedy = td.make(Ledger()), td.QLearning(alpha=0.001, epsilon=0)
    results = [td.train(world, greedy, episodes=2, initial=[q]) for q in ([9, 0], [0, 9])]
    resumed = [result.resume(episodes=1).returns.tolist() for result in results]
    assert resumed == [[[1, 2, 3]], [[11, 22, 33]]]
