"""Rollouts under durations and the average reward, against closed forms."""

from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx
from support import random_mdp

import tdkit as td
from tdkit.grading import compiled_play
from tdkit.grading.play import Draws, Task
from tdkit.grading.rollouts import doubts, player_of, roll_out, summarised
from tdkit.policies.given import as_policy


@td.simulator
class Queue(NamedTuple):
    """Each step one job comes or one goes, and each job held costs 1. Action 1 draws twice more."""

    up: float
    start: int = 0
    n_actions: int = 2

    def reset(self, rng):
        return self.start

    def step(self, jobs, action, rng):
        after = jobs + 1 if rng.random() < self.up else max(jobs - 1, 0)
        waste = rng.random() + rng.random() if action else 0.0
        return after, 0 * waste - jobs, False


@td.simulator
class Shifts(NamedTuple):
    """Stage k pays k + 1 and lasts `hours` times k + 1, or on average so. The last may end it."""

    stages: int = 3
    hours: float = 1.0
    is_random: int = 0
    ends: int = 0
    n_actions: int = 1

    def reset(self, rng):
        return 0

    def step(self, stage, action, rng):
        mean, is_last = self.hours * (stage + 1), stage == self.stages - 1
        hours = rng.exponential(mean) if self.is_random else mean
        return 0 if is_last else stage + 1, (stage + 1.0) ** 2, is_last and self.ends == 1, hours


def first(state):
    return 0


def player(source, gamma, policy=first, horizon=None):
    world = td.make(source)
    return player_of(Task(world, world.objective(gamma), horizon), as_policy(world, policy), 0)


def covers(played, truth):
    low, high = summarised(played.samples)[1]
    return low <= truth <= high


@pytest.mark.parametrize(("up", "start"), [(0.4, 0), (0.47, 0), (0.45, 300)])
def test_the_interval_covers_a_queues_long_run_cost(up, start):
    queue, load = player(Queue(up, start), "average"), up / (1 - up)
    hits = [covers(roll_out(queue, seed, share=0.015), -load / (1 - load)) for seed in range(100)]
    assert 89 <= sum(hits) < 100


def test_a_slow_start_gets_a_longer_warm_up():
    """It takes 100,000 steps to drain, which is more than the first warm-up."""
    queue = player(Queue(0.45, 10_000), "average")
    played = roll_out(queue, 0)
    assert played.samples.mean() == approx(-4.5, rel=0.02)
    assert doubts(queue.task, [played], -4.5) == []


def test_a_queue_that_grows_for_ever_is_named():
    queue = player(Queue(0.51), "average")
    assert "still falling" in doubts(queue.task, [roll_out(queue, 0, share=0.005)], -1)[0]


@pytest.mark.parametrize("ends", [0, 1])
@pytest.mark.parametrize("stages", [2, 3, 7])
def test_a_cycle_earns_its_reward_over_its_time(stages, ends):
    shifts = player(Shifts(stages, 0.5, ends=ends), "average")
    rate = (2 * stages + 1) / 3 / 0.5  # the sum of squares over the sum
    played = [roll_out(shifts, seed, share=0.005) for seed in range(20)]
    assert sum(covers(each, rate) for each in played) >= 17
    assert played[0].samples.mean() == approx(rate, rel=1e-3)
    assert played[0].ended.all() == ends


def test_a_horizon_starts_the_episode_again():
    played = roll_out(player(Shifts(5), "average", horizon=2), 0, share=0.005)
    assert played.samples.mean() == approx((1 + 4) / (1 + 2), rel=1e-3)


@pytest.mark.parametrize("hours", [1e-5, 0.01, 2.5])
def test_a_step_discounts_by_its_duration(hours):
    played = roll_out(player(Shifts(2, hours), 0.9), 0, 2)
    assert played.samples == approx((1 + 4 * 0.9**hours) / (1 - 0.9 ** (3 * hours)), rel=1e-4)


def test_random_durations_discount_by_their_transform():
    first_discount, second_discount = (1 / (1 - mean * np.log(0.9)) for mean in (1, 2))
    truth = (1 + 4 * first_discount) / (1 - first_discount * second_discount)
    shifts = player(Shifts(2, is_random=1), 0.9)
    assert roll_out(shifts, 0, 20_000).samples.mean() == approx(truth, rel=0.005)
    draws = Draws(Draws.of(0, "any", 100_000).keys, least_discount=0.3)
    assert shifts.play(draws).samples.mean() == approx(truth, rel=0.005)


@pytest.mark.parametrize(("gamma", "length"), [(0.9, 0), ("average", 2000)])
def test_paired_policies_stay_on_the_same_draws_however_many_they_use(gamma, length):
    draws = Draws.of(0, "any", 20, length)
    one, other = (player(Queue(0.4), gamma, lambda _, a=a: a).play(draws) for a in (0, 1))
    assert one.samples.tolist() == other.samples.tolist()
    assert len(set(one.samples)) == 20


def test_a_policy_in_python_is_asked_only_so_often():
    asked = []
    queue = player(Queue(1.0), 0.9, lambda jobs: asked.append(jobs) or 0)
    roll_out(queue, 0, share=0.1)
    assert len(asked) < 4000  # each of the 1,000 states, and again as the cache grows
    spread = player(Queue(1.0), "average", lambda jobs: asked.append(jobs) or 0)
    assert spread.play(Draws.of(0, "any", 2, 5000)).work > 4000 * compiled_play.PYTHON_CALL


def test_states_that_are_forgotten_change_nothing(monkeypatch):
    draws = Draws.of(0, "any", 3, 20_000)
    whole = player(Queue(0.6), "average").play(draws).samples
    monkeypatch.setattr(compiled_play, "_MOST_REMEMBERED", 100)
    assert player(Queue(0.6), "average").play(draws).samples.tolist() == whole.tolist()


@pytest.mark.parametrize("horizon", [None, 3])
def test_a_live_long_run_agrees_with_the_table(horizon):
    model = random_mdp(1, masked=True)
    exact = td.evaluate(model, "random", "average", horizon=horizon)
    played = roll_out(player(td.make(model, live=True), "average", "random", horizon), 0, share=0.1)
    low, high = summarised(played.samples)[1]
    assert abs(played.samples.mean() - exact.start_value) < high - low < 0.1
    assert exact.gamma == "average"
    assert "average" in repr(exact)


class Meter(gym.Env):
    """It pays the number of steps since it was reset."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 0, float(self.steps), False, False, {}


def test_a_live_time_limit_restarts_the_long_run_and_is_named():
    worth = td.evaluate(td.make(Meter(), time_limit=9), first, "average")
    assert worth.start_value == approx(5, abs=0.01)
    assert (worth.gamma, worth.episodes) == ("average", 32)
    assert "starts again every 9 steps" in repr(worth)


def test_gamma_1_on_a_task_that_never_ends_names_the_average():
    endless = td.MDP.from_outcomes(1, 1, [0], [0], 0, 1, 2.0)
    for world in endless, td.make(Meter(), live=True):
        assert 'gamma="average"' in td.evaluate(world, first, 1, episodes=2).notes[0]
    with pytest.raises(td.InputError, match='gamma="average"'):
        td.train(endless, gamma=1, steps=10)
