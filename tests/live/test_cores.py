"""Several runs of a live world go to worker processes, and nothing else about them changes."""

# ruff: noqa: NPY002  (environments do use the global generator)

import os
import signal
import threading
import time
import traceback

import gymnasium as gym
import numpy as np
import psutil
import pytest
from support import Corridor, further, same_results

import tdkit as td
from tdkit.engine import live_workers

HERE = os.getpid()
MODULE_RNG = np.random.default_rng()


class Jam(Exception):
    def __init__(self, place, code):
        super().__init__(f"jam {code} at {place}")
        self.code = code


class Restless(Corridor):
    """It wears out, and draws from generators of every kind."""

    def __init__(self, away=None):
        self.wear, self.own, self.away = 0, np.random.default_rng(1), away

    def step(self, action):
        self.wear += 1
        if self.away and self.wear > 150 and os.getpid() != HERE:
            self.away()
        cell, _, *rest = super().step(action)
        luck = self.np_random.random() + np.random.random() + MODULE_RNG.random()
        return cell, luck + self.own.random() - self.wear, *rest


def locking():
    (env := Restless()).lock = threading.Lock()
    return env


@pytest.fixture(autouse=True)
def handed_out(monkeypatch):
    """Workers start at once, and this process waits for them. Gives the runs that they take."""
    start, hand_out, places = (
        live_workers.LiveWorkers.start,
        live_workers.Stage._hand_out,
        [],
    )

    def start_and_wait(self, *counts):
        start(self, *counts)
        live_workers.wait(self._preparing)

    def note(self):
        hand_out(self)
        places.extend(list(self._tasks.values())[-1])

    monkeypatch.setattr(live_workers, "WATCHED_SECONDS", 0)
    monkeypatch.setattr(live_workers, "START_SECONDS", 1e-9)
    monkeypatch.setattr(live_workers.LiveWorkers, "start", start_and_wait)
    monkeypatch.setattr(live_workers.Stage, "_hand_out", note)
    before = {child.pid for child in psutil.Process().children()}
    yield places
    left = [child for child in psutil.Process().children() if child.pid not in before]
    assert not [child for child in left if "popen_loky" in " ".join(child.cmdline())]


def train(source, threads=2, **options):
    return td.train(source, "q-learning", threads=threads, **{"steps": 200, "runs": 3} | options)


@pytest.mark.parametrize("source", [locking, further(Restless())], ids=["function", "copies"])
def test_the_results_are_those_of_one_core(source, handed_out):
    alone = train(source, threads=1)
    assert not handed_out
    shared = train(source)
    assert same_results(shared, alone)
    assert np.array_equal(shared.returns, alone.returns, equal_nan=True)
    assert 1 in handed_out
    handed_out.clear()
    # Each run has its own worn environment back, in whichever process it goes on.
    further = alone.resume(steps=50, threads=1)
    assert same_results(shared.resume(steps=50, threads=1), further)
    assert same_results(shared.resume(steps=50, threads=2), further)
    assert 1 in handed_out


@pytest.mark.further
def test_a_table_that_grows_in_an_environment_that_the_script_registered(handed_out, monkeypatch):
    class Wide(Corridor):
        length = 400
        observation_space = gym.spaces.Discrete(10**12)

        def is_right(self, action):
            return self.np_random.random() < 0.9

    monkeypatch.setitem(gym.registry, "Wide-v0", gym.envs.registration.EnvSpec("Wide-v0", Wide))
    world = td.make(lambda: gym.make("Wide-v0"))
    shared, alone = (train(world, threads, features=False) for threads in (2, 1))
    assert handed_out
    assert np.array_equal(shared.q, alone.q, equal_nan=True)
    assert shared.states == alone.states


def test_what_writes_outside_itself_stays_in_this_process(handed_out):
    class Logging(Restless):
        def step(self, action):
            if self.wear >= 500:  # which is later than any trial looks
                log.append(action)
            return super().step(action)

    def recorded():
        made.append(gym.wrappers.RecordEpisodeStatistics(Corridor()))
        return made[-1]

    made, log = [], []
    result = train(recorded)
    assert [env.episode_count for env in made[-3:]] == result.episodes.tolist()
    assert not handed_out
    assert train(Logging, steps=600).finished
    assert (len(log), handed_out) == (300, [1])


@pytest.mark.further
def test_what_would_differ_in_another_process_stays_in_this_one(handed_out, monkeypatch):
    monkeypatch.setattr(gym.envs.toy_text.blackjack, "deck", [9, 10])
    assert same_results(train("Blackjack-v1"), train("Blackjack-v1", threads=1))
    assert not handed_out


def test_a_workers_error_is_the_users_own_and_keeps_the_work():
    def jam():
        raise Jam("the door", 7)

    with pytest.raises(Jam, match="jam 7 at the door") as caught:
        train(Restless(jam), runs=2)
    assert caught.value.code == 7
    assert 'raise Jam("the door", 7)' in "".join(traceback.format_exception(caught.value))
    result = caught.value.result
    assert result.steps.tolist() == result.visits.sum(axis=(1, 2)).tolist() == [200, 150]
    assert result.resume().steps.tolist() == [200, 200]


@pytest.mark.further
def test_a_worker_that_dies_loses_only_its_own_run():
    with pytest.raises(td.InputError, match="worker process died") as caught:
        train(Restless(lambda: os._exit(1)), runs=2)
    assert caught.value.result.steps.tolist() == [200, 0]
    assert same_results(caught.value.result.resume(), train(Restless(), 1, runs=2))


def test_progress_counts_the_workers_and_ctrl_c_brings_their_work_back():
    def progress(share):
        if share > 0.5 + 160 / 2e4 and not sent:  # which this process cannot reach alone
            sent.append(signal.raise_signal(signal.SIGINT))

    sent = []
    with pytest.raises(td.Interrupted) as caught:
        train(Restless(lambda: time.sleep(0.01)), runs=2, steps=10**4, progress=progress)
    result = caught.value.result
    assert result.steps[0] == 10**4 > result.steps[1] == result.visits[1].sum() > 160
    assert same_results(result.resume(), train(Restless(), 1, runs=2, steps=10**4))


def test_a_job_that_is_shorter_than_a_workers_start_has_none(monkeypatch):
    monkeypatch.setattr(live_workers, "START_SECONDS", 1e9)
    monkeypatch.delattr(live_workers.LiveWorkers, "start")
    assert train(Restless).finished
