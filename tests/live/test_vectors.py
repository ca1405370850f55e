"""One run learns from all the sub-environments of a vector environment."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from pytest import approx
from support import Corridor, same_results

import tdkit as td

EXACT = td.QLearning(alpha=1, epsilon=1)  # enough random play gives a certain world's true values
MODES = list(AutoresetMode)


class Hall(Corridor):
    """Each step costs 1. A third action is never legal, and must never be taken."""

    action_space = gym.spaces.Discrete(3)

    def step(self, action):
        assert action != 2
        cell, _, *rest = super().step(action)
        return cell, -1.0, *rest

    def info(self):
        return {"action_mask": np.array([1, 1, 0], np.int8)}


HALL_Q = np.array([[-4, -3, -np.inf], [-4, -2, -np.inf], [-3, -1, -np.inf]])


def limited():
    return gym.wrappers.TimeLimit(Hall(), 5)


def plainly_wrapped(*arguments, **keywords):
    """A wrapper leaves it open whether some can be reset without the others."""
    return gym.vector.VectorWrapper(SyncVectorEnv(*arguments, **keywords))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("kind", "env", "time_limit"),
    [
        (SyncVectorEnv, limited, None),
        (SyncVectorEnv, Hall, 5),
        (plainly_wrapped, Hall, 5),
        (AsyncVectorEnv, limited, None),
        (functools.partial(AsyncVectorEnv, shared_memory=False), limited, 4),
    ],
)
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_no_reset_is_taken_for_a_step(kind, env, time_limit, mode):
    envs = kind([env] * 3, autoreset_mode=mode)
    result = td.train(td.make(envs, time_limit=time_limit), EXACT, 1, steps=601)
    assert np.array_equal(result.q[0, :3], HALL_Q)
    assert result.steps == result.visits.sum() == 601
    assert not result.visits[0, 3].any()
    assert result.world.time_limit == (time_limit or 5)
    assert np.nanmax(result.lengths) == result.world.time_limit
    assert td.evaluate(result.world, result.policy(), 1, episodes=7).start_value == -3
    assert result.resume(steps=9).steps == 610
    envs.close()


class Track(gym.Env):
    """Its steps pay 1, 2, 3 and so on, whatever is done. Each length has states of its own."""

    observation_space, action_space = gym.spaces.Discrete(100), gym.spaces.Discrete(2)

    def __init__(self, length):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return 10 * self.length, {"action_mask": [1, 0]}

    def step(self, action):
        self.t += 1
        return (
            10 * self.length + self.t,
            self.t,
            self.t == self.length,
            False,
            {"action_mask": [1, 0]},
        )


def tracks(*lengths):
    return SyncVectorEnv([functools.partial(Track, length) for length in lengths])


@pytest.mark.parametrize("method", [EXACT, td.SarsaLambda(alpha=1, lam=1, epsilon=1)])
def test_episodes_are_kept_apart(method):
    result = td.train(tracks(3, 4, 6), method, 1, episodes=3)
    assert result.returns.tolist() == [[6, 10, 21]]
    assert result.lengths.tolist() == [[3, 4, 6]]
    if method is not EXACT:  # one episode of it gives each state its whole return
        assert result.q[0, 60:66, 0].tolist() == [21, 20, 18, 15, 11, 6]
        assert result.q[0, 40:44, 0].tolist() == [10, 9, 7, 4]


def test_traces_follow_the_actions_that_were_taken():
    """At lam = 1 the errors add up to the return only if each next action is the real one."""

    class Chain(Track):
        def reset(self, **options):
            return super().reset(**options)[0], {}

        def step(self, action):
            cell, _, *ends, _ = super().step(action)
            return cell, 1.0, *ends, {}

    initial = np.random.default_rng(0).normal(size=(100, 2))
    envs = SyncVectorEnv([functools.partial(Chain, length) for length in (8, 9)])
    method = td.SarsaLambda(alpha=1, lam=1, epsilon=1)
    result = td.train(envs, method, 1, episodes=1, initial=initial)
    assert result.q[0, 80:88][result.visits[0, 80:88] > 0] == approx(np.arange(8, 0, -1))


@pytest.mark.further
def test_long_episodes_are_learned_from_as_they_go():
    class Long(Hall):
        length = 30
        observation_space = gym.spaces.Discrete(length)

    # Without the costs that it learns on the way, a greedy walker would never get there.
    method = td.SarsaLambda(alpha=0.5, epsilon=0)
    result = td.train(SyncVectorEnv([Long] * 4), method, episodes=150)
    assert result.lengths[0, -1] < 40
    assert np.array_equal(result.returns, -result.lengths)


def test_grading_does_not_favour_short_episodes():
    class Lottery(Track):
        def reset(self, *, seed=None, options=None):
            gym.Env.reset(self, seed=seed)
            self.length = self.np_random.choice([1, 9])
            return super().reset()

    envs = SyncVectorEnv([functools.partial(Lottery, 1)] * 100)
    assert td.evaluate(envs, "random", 1, episodes=100).start_value == approx(23, abs=7)


@pytest.mark.further
def test_the_average_reward():
    result = td.train(SyncVectorEnv([Corridor] * 3), "q-learning", "average", steps=20_000)
    assert result.reward_rate == approx(1 / 3, abs=0.01)
    assert np.nanmean(result.returns[0, -10:]) == approx(0.3, abs=0.04)


def test_a_task_that_never_ends_has_its_rate():
    class Mill(Track):
        def step(self, action):
            return 0, self.length, False, False, {}

    envs = SyncVectorEnv([functools.partial(Mill, pay) for pay in (1, 5)])
    result = td.train(envs, EXACT, steps=1000)
    assert result.is_rate
    assert result.returns.tolist() == [[3] * 100]
    assert td.evaluate(envs, "random", 0.5, episodes=4).start_value == approx(6)


def test_masks_come_from_methods_and_from_observations():
    class Asked(Hall):
        info = Corridor.info

        def action_masks(self):
            return [True, True, False]

    class Shown(Hall):
        info = Corridor.info
        observation_space = gym.spaces.Dict(
            cell=Hall.observation_space, action_mask=gym.spaces.MultiBinary(3)
        )

        def show(self, cell):
            return {"cell": cell, "action_mask": np.array([1, 1, 0], np.int8)}

    for env in Asked, Shown:
        result = td.train(SyncVectorEnv([env] * 2, copy=False), EXACT, 1, steps=500)
        assert np.array_equal(result.q[0, :3], HALL_Q)


def test_each_run_has_its_own_vector():
    envs = SyncVectorEnv([limited] * 2)
    first, second = (td.train(source, EXACT, steps=50, runs=2) for source in (envs, lambda: envs))
    assert same_results(first, second)
    assert same_results(first, td.train(lambda: SyncVectorEnv([limited] * 2), EXACT, steps=50), [0])
    assert not np.array_equal(*first.visits)
    assert not hasattr(envs.envs[0].unwrapped, "cell")


def test_a_failure_keeps_the_steps_that_were_waiting():
    class Snapping(Track):
        def step(self, action):
            if self.t == 5:
                raise OSError("snapped")
            return super().step(action)

    envs = SyncVectorEnv([functools.partial(Snapping, 9)] * 3)
    with pytest.raises(OSError, match="snapped") as caught:
        td.train(envs, td.SarsaLambda(alpha=1, lam=1, epsilon=1), 1, steps=100)
    assert caught.value.result.steps == caught.value.result.visits.sum() == 15


@pytest.mark.further
def test_a_natively_vectorised_pole_is_balanced_on_tiles():
    result = td.train(gym.make_vec("CartPole-v1", 8), steps=30_000)
    assert (result.world.time_limit, result.method.name) == (500, "sarsa-lambda")
    assert td.evaluate("CartPole-v1", result.policy(), 1, episodes=10).start_value > 100
