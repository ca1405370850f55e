"""Run i depends only on the seed and i."""

import os
import signal
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from support import drive, further, random_mdp, same_results

import tdkit as td
from tdkit.methods import RULES
from tdkit.worlds.tabular.environment import ModelEnv

CONTROL = [
    rule
    for rule in RULES.values()
    if rule.controls and not rule.on_afterstates and rule.__module__.startswith("tdkit.methods")
]
# As in test_convergence.py, so that the loops are compiled once for both.
SETTINGS = {"alpha": td.PerVisit(10), "epsilon": 0.4}
BY_DEFAULT = td.QLearning, td.PrioritizedSweeping  # the second takes no alpha
every_rule = pytest.mark.parametrize(
    "rule",
    [
        *(partial(rule, **SETTINGS) for rule in CONTROL if rule is not td.PrioritizedSweeping),
        *(further(rule, unless=rule in BY_DEFAULT) for rule in CONTROL),
    ],
    ids=lambda rule: rule().name,
)
WORLD = td.make(random_mdp(0, masked=True, time_limit=6))


@every_rule
def test_threads_and_the_number_of_runs_do_not_matter(rule):
    many = td.train(WORLD, rule(), episodes=300, runs=70, threads=3)
    few = td.train(WORLD, rule(), episodes=300, runs=5, threads=1)
    assert same_results(many, few, slice(5))
    assert np.array_equal(many.returns[:5], few.returns)
    assert len(np.unique(many.returns.sum(axis=1))) == 70
    other_seed = td.train(WORLD, rule(), episodes=300, runs=70, seed=1)
    assert not np.intersect1d(many.returns.sum(axis=1), other_seed.returns.sum(axis=1)).size


@every_rule
@pytest.mark.parametrize("unit", ["episodes", "steps"])
def test_saving_and_resuming_changes_nothing(rule, unit, tmp_path):
    whole = td.train(WORLD, rule(), runs=20, **{unit: 1000})
    half = td.train(WORLD, rule(), runs=20, **{unit: 500})
    before = half.q.copy()
    half.save(tmp_path / "half.npz")
    for resumed in half.resume(**{unit: 500}), td.load(tmp_path / "half.npz").resume(**{unit: 500}):
        assert same_results(whole, resumed)
        np.testing.assert_allclose(resumed.returns, whole.returns, atol=1e-12)
    assert np.array_equal(half.q, before)


def test_resuming_in_another_unit_starts_a_new_curve():
    first = td.train(WORLD, steps=1001, runs=4)
    second = first.resume(episodes=50)
    assert second.returns.shape == (4, 50)
    assert np.array_equal(second.episodes, first.episodes + 50)
    third = second.resume(steps=300)
    assert np.array_equal(third.steps, second.steps + 300)
    direct = td.train(WORLD, steps=int(third.steps[0]))
    assert same_results(third, direct, 0)


# An agent runs these in test_identities.py, and they are driven as the other rules are.
ALIKE = td.ExpectedSarsa, td.QLambda, td.TreeBackup, td.NStepSarsa


@pytest.mark.parametrize(
    "rule", [further(rule, unless=rule not in ALIKE) for rule in CONTROL], ids=lambda r: r.name
)
def test_an_agent_makes_the_compiled_loops_updates(rule):
    """The world is deterministic, with masks and a time limit, so only the agent draws."""
    rng = np.random.default_rng(0)
    state, action = np.indices((12, 4)).reshape(2, -1)
    legal = (rng.random((12, 4)) < 0.6) | (np.arange(4) == 1)
    outcomes = (
        state,
        action,
        rng.integers(12, size=48),
        1,
        rng.normal(size=48),
        rng.random(48) < 0.1,
    )
    world = td.make(td.MDP.from_outcomes(12, 4, *outcomes, legal=legal, start=0, time_limit=15))
    env = gym.wrappers.TimeLimit(ModelEnv(world), 15)
    compiled = td.train(world, rule(), episodes=200, seed=3)
    agent = td.Agent(rule(), env.observation_space, env.action_space, seed=3)
    assert drive(agent, env, 200) == compiled.returns[0].tolist()
    live = td.train(td.make(env, live=True), rule(), episodes=200, seed=3)
    assert np.array_equal(live.returns, compiled.returns)
    seen = compiled.visits[0].any(axis=1)
    assert np.array_equal(agent.q[seen], compiled.q[0, seen])
    if rule is td.PrioritizedSweeping:  # a live run ends by solving its model, here the true one
        assert np.array_equal(live.visits, compiled.visits)
        np.testing.assert_allclose(live.q[0, seen], td.solve(world).q[seen], rtol=1e-8)
    else:
        assert np.array_equal(live.q[0, seen], compiled.q[0, seen])


def test_live_runs_resume_exactly(tmp_path):
    whole = td.train("Blackjack-v1", episodes=400, runs=3)
    assert same_results(whole, td.train("Blackjack-v1", episodes=400), 0)
    td.train("Blackjack-v1", episodes=150, runs=3).save(tmp_path / "part.npz")
    for world in None, "Blackjack-v1", gym.make("Blackjack-v1"):
        resumed = td.load(tmp_path / "part.npz", world=world).resume(episodes=250)
        assert same_results(whole, resumed)
        assert np.array_equal(whole.returns, resumed.returns)


def test_a_live_budget_of_steps_is_exact():
    result = td.train(td.make("cliff", live=True), td.MonteCarlo(), steps=777, runs=2)
    assert result.steps.tolist() == [777, 777]
    assert result.visits.sum(axis=(1, 2)).tolist() == [777, 777]
    assert result.resume(steps=100).steps.tolist() == [877, 877]


@pytest.mark.parametrize(
    ("world", "budget"),
    [(WORLD, {"steps": 30_000_000, "runs": 3}), ("Blackjack-v1", {"episodes": 4000, "runs": 2})],
)
def test_ctrl_c_keeps_the_work(world, budget, tmp_path):
    pressed = []

    def press_once(share):
        if not pressed:
            pressed.append(share)
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt) as caught:
        td.train(world, **budget, threads=1, progress=press_once)
    stopped = caught.value.result
    assert not stopped.finished
    assert stopped.steps.sum() > 0
    assert np.isnan(stopped.returns[-1, -1])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    stopped.save(tmp_path / "partial.npz")
    assert same_results(td.load(tmp_path / "partial.npz").resume(), td.train(world, **budget))
