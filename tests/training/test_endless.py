"""Tasks that never end: their curves, their sweeps, and a gamma of 1."""

import os
import signal
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx
from support import Corridor

import tdkit as td


def ring(*rewards, **options):
    states = np.arange(len(rewards))
    return td.MDP.from_outcomes(
        len(states), 1, states, 0, np.roll(states, -1), 1, rewards, start=0, **options
    )


class Meter(gym.Env):
    """Its nth step pays n."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return 0, {}

    def step(self, action):
        self.count += 1
        return 0, float(self.count), False, False, {}


@td.simulator
class Belt(NamedTuple):
    """Action 0 pays `idle`, and action 1 costs 1. It ends after `length` steps, if that is set."""

    idle: float
    length: int = 0
    n_actions: int = 2

    def reset(self, rng):
        return 0

    def step(self, state, action, rng):
        return state + (self.length > 0), -1.0 if action else self.idle, state + 1 == self.length


@pytest.mark.parametrize("steps", [1, 7, 99, 100, 250, 1234])
def test_each_bin_holds_the_mean_reward_of_its_steps(steps):
    rewards = np.arange(1.0, 2001)
    result = td.predict(ring(*rewards), gamma=0.9, steps=steps)
    last = result.curve("returns")["step"].to_numpy()
    first = np.array([last[last < each].max(initial=0) + 1 for each in last])
    assert result.is_rate
    assert result.returns[0] == approx((first + last) / 2)
    assert np.isfinite(result.rms_error).all()
    assert result.rms_error[0, -1] == approx(np.sqrt(np.mean((result.v - result.exact) ** 2)))
    assert td.train(Meter(), "q-learning", steps=steps).returns[0] == approx((first + last) / 2)


def test_the_curve_runs_through_restarts_and_resumes(tmp_path):
    td.predict(ring(1.0, 3.0), gamma=0.9, steps=250_000).save(tmp_path / "r.npz")
    loaded = td.load(tmp_path / "r.npz")
    assert loaded.is_rate
    assert loaded.returns == approx(2)
    for more in 1, 30_001, 10**7:
        assert loaded.resume(steps=more).returns == approx(2, abs=1e-3)
    assert loaded.resume(episodes=1).returns[0] == approx([2 * 100_000])
    assert loaded.resume(episodes=1).resume(steps=200).returns == approx(2)


def test_a_stopped_run_has_a_curve_as_far_as_it_got():
    shares = [0]

    def stop(share):
        if share > 0 and not max(shares):
            shares.append(share)
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(td.Interrupted) as stopped:
        td.predict(ring(2.0, 2.0), gamma=0.9, steps=10**14, progress=stop)
    [returns] = stopped.value.result.returns
    assert returns[0] == 2
    assert np.isnan(returns[1:]).all()


def test_with_durations_it_is_reward_per_unit_of_time():
    world = ring(1.0, 5.0, duration=[0.5, 2.5])
    assert td.predict(world, gamma=0.9, steps=1000).returns == approx(2)
    study = td.sweep(world, gamma=0.9, steps=1000, runs=2, measure="reward")
    assert study.scores(0) == approx(2)
    assert study.meaning(0) == "Reward per unit of time while learning"


def test_episodes_that_end_keep_their_returns():
    class Brief(Meter):
        def step(self, action):
            observation, reward, *_ = super().step(action)
            return observation, reward, False, self.count == 4, {}

    for world, each in (Brief(), 10), (Corridor(), 1), (td.make(Meter(), time_limit=3), 6):
        result = td.train(world, "q-learning", steps=500)
        assert not result.is_rate
        assert np.nanmean(result.returns) == each


def test_a_sweep_scores_and_labels_rates(tmp_path):
    options = {"gamma": [0.9, "average"], "steps": 300, "runs": 2, "out": tmp_path}
    for _ in range(2):
        study = td.sweep(Belt(-1.0), "q-learning", **options)
        assert study.table["gamma"].to_list() == ["0.9", "average"]
        assert study.table["mean"].to_list() == [-1, -1]
        assert study.contests == [[0, 1]]
        assert study.plot(kind="curves").axes[0].get_ylabel() == "Reward per step while learning"
    assert study.effort.computed == 0
    options["gamma"] = 1
    assert td.sweep(Belt(-1.0), "q-learning", **options).effort.reused == 0


def test_a_sweep_never_sets_a_rate_against_a_return():
    apart = td.sweep(Belt(-1.0, 5), "q-learning", [1, "average"], steps=300, runs=2)
    assert apart.table["mean"].to_list() == [-5, -1]
    assert apart.contests == [[0], [1]]
    door = td.MDP.from_outcomes(1, 2, [0, 0], [0, 1], 0, 1, [-1.0, -9.0], [False, True], gamma=0.9)
    study = td.sweep(
        door, "q-learning", epsilon=[0, 1], initial=np.array([[0, -99]]), steps=50, runs=2
    )
    assert study.table["status"].to_list() == ["never ends", "ok"]


@pytest.mark.parametrize(
    "work",
    [
        lambda: td.train(ring(1.0, 0.0), "q-learning", 1, steps=10),
        lambda: td.predict(ring(1.0, 0.0), gamma=1, steps=10),
        lambda: td.train(Belt(1.0), "q-learning", 1, steps=100_000),
        lambda: td.train(Belt(-1.0), "q-learning", 1, steps=10**14),
        lambda: td.train(Belt(-1.0), "q-learning", 1, episodes=100),
        lambda: td.predict(Belt(0.0), gamma=1, policy="random", steps=100_000),
    ],
)
def test_a_gamma_of_1_names_the_average(work):
    with pytest.raises(td.InputError, match='gamma="average"'):
        work()


def test_a_gamma_of_1_stands_where_the_values_are_finite():
    assert td.train(Belt(0.0), "q-learning", 1, steps=300_000).q[0, 0].tolist() == [0, -1]
    settles = td.MDP.from_outcomes(3, 1, [0, 1, 2], 0, [1, 2, 1], 1, [5.0, 0, 0], start=0)
    assert td.train(settles, "q-learning", 1, steps=300_000).q[0, :, 0].tolist() == [5, 0, 0]
