"""A run is the same bits in a lane as alone, which checks the widened code against the plain."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest

import tdkit as td
from tdkit.engine import pool, queues
from tdkit.jit import lanes
from tdkit.jit.lanes import calls
from tdkit.studies import tasks
from tests.support import random_mdp

RUNS = 21  # more than there are lanes, and not a whole number of groups


@pytest.fixture
def use_lanes(monkeypatch):
    """Call it with a width to put in lanes whatever fits them, and with None for the plain loop.

    It returns a list that gains the number of runs in each queue that is then bound.
    """
    bind, bound = queues.Queue.bind, []
    monkeypatch.setattr(queues.Queue, "bind", lambda q: bound.append(q.runs) or bind(q))

    def use(width):
        for module in queues, tasks:
            monkeypatch.setattr(module, "gains_in_lanes", lambda *_: bool(width))
        monkeypatch.setattr(queues, "FEWEST_STEPS", 0)
        monkeypatch.setattr(lanes, "native_width", lambda: width or 4)
        monkeypatch.setattr(queues, "_GROUPS", 2)
        bound.clear()
        return bound

    return use


def bits(result):
    """All that it remembers, apart from the choice that an episode's end leaves unused."""
    arrays = dict(result.training.checkpoint.arrays)
    arrays["now"] = arrays["now"][arrays["clock"]["steps"] > arrays["tally"]["began"]]
    return {name: array.tobytes() for name, array in arrays.items()}


def assert_same(use_lanes, job, width=4):
    use_lanes(None)
    alone = bits(job())
    bound = use_lanes(width)
    together = bits(job())
    assert sum(bound) >= RUNS
    assert [name for name in alone if alone[name] != together[name]] == []


def ragged_model(seed, **options):
    """Masks, noise, durations, several starts, and one pair with far more outcomes than most."""
    rng, n = np.random.default_rng(seed), 30
    pair = np.concatenate([np.repeat(np.arange(3 * n), 2), np.zeros(20, int)])
    chance = rng.random(len(pair))
    return td.MDP.from_outcomes(
        n,
        3,
        pair // 3,
        pair % 3,
        rng.integers(n, size=len(pair)),
        chance / np.bincount(pair, chance)[pair],
        rng.integers(3, size=len(pair)).astype(float),
        rng.random(len(pair)) < 0.1,
        reward_std=0.5 * (rng.random(len(pair)) < 0.3),
        duration=rng.integers(1, 4, len(pair)) / 2,
        legal=(rng.random((n, 3)) < 0.6) | (np.arange(3) == np.arange(n)[:, None] % 3),
        **options,
    )


FALLING = td.Decay(1, 0.05, steps=300)
JOBS = {  # between them, every rule, exploration, schedule, budget, objective and width
    "q-learning": (4, "cliff", td.QLearning(alpha=0.5, epsilon=0.1), {"episodes": 30}),
    "sarsa": (8, ragged_model(0), td.Sarsa(alpha=0.3, epsilon=FALLING), {"steps": 900}),
    "expected": (
        2,
        random_mdp(1, masked=True, time_limit=6),
        td.ExpectedSarsa(alpha=td.PerVisit(power=0.7), temperature=FALLING),
        {"episodes": 80},
    ),
    "double": (8, "Taxi-v4", td.DoubleQLearning(), {"steps": 1500}),
    "average": (
        4,
        ragged_model(2, time_limit=9),
        td.Sarsa(alpha=0.2, epsilon=td.Decay(0.8, 0.1, episodes=50)),
        {"steps": 700, "gamma": "average"},
    ),
}


@pytest.mark.parametrize("name", JOBS)
def test_control_is_the_same_in_lanes(use_lanes, name):
    width, world, method, options = JOBS[name]
    options = {"gamma": 0.9, "runs": RUNS, "seed": 3, "threads": 1} | options
    assert_same(use_lanes, lambda: td.train(world, method, **options), width)


def test_prediction_and_its_errors_are_the_same_in_lanes(use_lanes):
    options = {"episodes": 40, "runs": RUNS, "seed": 0, "initial": 0.5}
    assert_same(use_lanes, lambda: td.predict("random-walk", td.TD0(alpha=0.1), **options))


@pytest.mark.further
@pytest.mark.parametrize("alpha", [0.1, None])
def test_importance_ratios_are_the_same_in_lanes(use_lanes, alpha):
    options = {"policy": [0] * 5, "behaviour": [[0.05, 0.5, 0.45]] * 5, "runs": RUNS, "steps": 300}
    assert_same(use_lanes, lambda: td.predict(random_mdp(0), td.TD0(alpha=alpha), **options))


def test_any_model_slice_thread_count_and_resume_give_the_same_run(use_lanes, monkeypatch):
    rng, method = np.random.default_rng(0), td.Sarsa(alpha=0.3, epsilon=FALLING)
    for seed in range(6):
        model, (first, second) = ragged_model(seed), rng.integers(1, 300, 2).tolist()
        options = {"runs": RUNS, "seed": seed}
        monkeypatch.setattr(pool, "_SLICE_SECONDS", [0.02, 1e-9][seed % 2])  # or single steps
        use_lanes(None)
        whole = td.train(model, method, 0.9, steps=first + second, threads=1, **options)
        use_lanes(8 if seed < 4 else None)
        begun = td.train(model, method, 0.9, steps=first, threads=1 + seed % 3, **options)
        use_lanes(8 if seed > 1 else None)
        resumed = begun.resume(steps=second, threads=2)
        assert resumed.q.tobytes() == whole.q.tobytes()
        assert np.array_equal(resumed.visits, whole.visits)
        assert np.array_equal(resumed.episodes, whole.episodes)


@pytest.fixture
def widened(monkeypatch):
    """Gains True for each stage that is widened, and False for each whose lanes take turns."""
    found, widen = [], calls.widened

    def spy(*arguments):
        found.append(False)
        text = widen(*arguments)
        found[-1] = True
        return text

    monkeypatch.setattr(calls, "widened", spy)
    monkeypatch.setattr(queues.run_lanes._cache, "load_overload", lambda *_: None)
    return found


def test_a_users_rule_with_memory_branches_and_draws_is_the_same_in_lanes(use_lanes, widened):
    @td.rule
    class Cautious:
        wrong_at: int = -1
        counts: np.ndarray = td.memory.table(np.int32)
        seen: object = td.memory.scalars(steps=int, worst=float)

        def learn(self, q, step):
            self.seen.steps += 1
            self.counts[step.state, step.action] += 1
            error = step.reward + step.discount * q.best(step.next_state)
            if error < q.value(step.state, step.action):
                error -= math.exp(-(self.counts[step.state, step.action] // 3)) * step.rng.random()
                self.seen.worst = min(self.seen.worst, error)
            is_wrong = self.seen.steps == self.wrong_at and step.action == 1
            q.move(step.state + (10**9 if is_wrong else 0), step.action, error)

    def job(**settings):
        method = Cautious(alpha=0.3, epsilon=0.5, **settings)
        return td.train(random_mdp(0), method, 0.9, steps=400, runs=RUNS, seed=0, threads=1)

    assert_same(use_lanes, job)
    assert set(widened) == {True}
    with pytest.raises(td.InputError, match="a state that is not in the table"):
        job(wrong_at=50)


def test_lanes_take_turns_at_what_has_no_form_for_vectors(use_lanes, widened, capfd):
    @td.rule
    class Talkative:
        def learn(self, q, step):
            if step.terminated:
                print("ended")
            q.move(step.state, step.action, step.reward + step.discount * q.best(step.next_state))

    options = {"episodes": 3, "runs": RUNS, "seed": 0, "threads": 1}
    assert_same(use_lanes, lambda: td.train(random_mdp(0), Talkative(), 0.9, **options))
    assert set(widened) == {True, False}
    assert capfd.readouterr().out.count("ended") == 2 * 3 * RUNS


def test_a_sweep_fills_lanes_across_settings(use_lanes):
    def swept():
        settings = {"alpha": np.linspace(0.1, 1, 8), "epsilon": [0.1, 0.3], "rerun": False}
        return td.sweep("cliff", td.QLearning, episodes=20, runs=3, threads=1, **settings)

    use_lanes(None)
    alone = swept()
    bound = use_lanes(4)
    together = swept()
    assert max(bound) > 3 * 4
    assert together.table.equals(alone.table)
    assert together.curves().equals(alone.curves())


@pytest.mark.parametrize(
    ("world", "method", "fits"),
    [
        ("Taxi-v4", td.ExpectedSarsa(), True),
        ("cliff", td.DynaQ(), False),
        ("cliff", td.SarsaLambda(), False),
        ("cliff", td.MonteCarlo(), False),
        ("max-bias", td.QLearning(), False),
        ("tic-tac-toe", td.QLearning(), False),
        ("mountain-car", td.Sarsa(), False),
        ("Blackjack-v1", td.QLearning(), False),
    ],
)
def test_everything_else_takes_the_plain_loop(world, method, fits):
    setup = queues.Setup.checked(td.make(world), method, None, 0, 0.0)
    assert queues.fits_lanes(setup) == fits


@pytest.mark.parametrize(("runs", "steps", "in_lanes"), [(64, 20_000, True), (1, 2 * 10**6, False)])
def test_a_large_job_goes_in_lanes_unasked(monkeypatch, runs, steps, in_lanes):
    bind, bound = queues.Queue.bind, []
    monkeypatch.setattr(queues.Queue, "bind", lambda q: bound.append(q.runs) or bind(q))
    monkeypatch.setattr(lanes, "native_width", lambda: 4)
    td.train(
        "cliff", td.QLearning(alpha=0.5, epsilon=0.1), episodes=steps // 58, runs=runs, threads=1
    )
    assert sum(bound) == runs * in_lanes


def test_lanes_give_the_same_bits_on_a_processor_with_no_wide_vectors(tmp_path):
    script = (
        "import sys, tdkit as td; from tdkit.engine import queues;"
        "queues.gains_in_lanes = lambda *_: True; queues.FEWEST_STEPS = 0;"
        "method = td.QLearning(alpha=0.5, epsilon=0.1);"
        "result = td.train('cliff', method, episodes=30, runs=9, seed=3);"
        "assert queues.run_lanes.signatures; result.q.tofile(sys.argv[1])"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    subprocess.run([sys.executable, "-c", script, tmp_path / "q"], check=True, env=environment)
    here = td.train("cliff", td.QLearning(alpha=0.5, epsilon=0.1), episodes=30, runs=9, seed=3)
    assert (tmp_path / "q").read_bytes() == here.q.tobytes()
