"""Runs carry on in a world that has changed on purpose, and in no other."""

from typing import NamedTuple

import numpy as np
import pytest
from support import random_mdp, same_results

import tdkit as td
from tdkit.cli import main


def chain(pay, **options):
    """Action 0 walks along three states for `pay` a step, and action 1 stays put at a cost."""
    state, action = np.indices((3, 2)).reshape(2, -1)
    there, ends = (state + 1 - action).clip(max=2), (state == 2) & (action == 0)
    outcomes = state, action, there, 1, np.where(action, -9, pay), ends
    return td.MDP.from_outcomes(3, 2, *outcomes, start=0, gamma=1, **options)


@td.simulator
class Road(NamedTuple):
    toll: float = 1.0
    closed: int = 2
    n_actions: int = 3

    def reset(self, rng):
        return 0

    def legal(self, state, action):
        return action != self.closed

    def step(self, state, action, rng):
        return state + 1, action - self.toll, state == 4


def test_values_counts_schedules_and_curve_carry_on():
    method = td.QLearning(alpha=td.PerVisit(), epsilon=td.PerVisit(start=0))
    start = np.array([0, -99.0]) * np.ones((3, 1))
    before = td.train(chain(1), method, episodes=4, runs=2, initial=start)
    after = before.resume(episodes=12, world=chain(5))
    assert after.returns.tolist() == [[3] * 4 + [15] * 12] * 2
    assert after.q[:, 2, 0] == pytest.approx([(4 * 1 + 12 * 5) / 16] * 2)  # one sample average
    assert after.report.optimal_value == 15
    assert "until step 12" in after.summary()["Earlier worlds"]
    assert before.q[0, 2, 0] == 1


def test_the_same_world_changes_nothing_between_episodes():
    before = td.train(chain(1), "q-learning", episodes=30, runs=3)
    assert same_results(before.resume(episodes=9, world=chain(1)), before.resume(episodes=9))


@pytest.mark.further
def test_an_episode_in_progress_is_ended_by_the_rule_and_left():
    start = np.array([0, -99.0]) * np.ones((3, 1))
    before = td.train(chain(1), td.MonteCarlo(alpha=1, epsilon=0), steps=2, initial=start)
    assert len(before.memory["episode"][0]) == 2
    changed = before.with_world(chain(5))
    assert len(changed.memory["episode"][0]) == 0
    assert changed.q[0, :, 0].tolist() == [2, 1, 0]
    after = changed.resume(episodes=1)
    assert (after.returns.tolist(), after.lengths.tolist()) == ([[15]], [[3]])


def test_a_simulator_may_change_its_fields_and_its_masks(tmp_path):
    td.train(Road(), "q-learning", 1, steps=2002, runs=2).save(tmp_path / "road.npz")
    with pytest.raises(td.InputError, match=r"toll=1\.0.*--changed-world"):
        td.load(tmp_path / "road.npz", Road(toll=3.0))
    changed = td.load(tmp_path / "road.npz").with_world(Road(toll=3.0, closed=1))
    assert changed.policy()(0) != 1
    assert (changed.q[:, :5, 1] == -np.inf).all()
    after = changed.resume(steps=4000)
    assert np.array_equal(after.visits[..., 1], changed.visits[..., 1])
    assert after.q[:, 0, 2] == pytest.approx([5 * (2 - 3)] * 2, abs=1e-3)
    after.save(tmp_path / "after.npz")
    assert td.load(tmp_path / "after.npz", Road(toll=3.0, closed=1)).summary() == after.summary()


@pytest.mark.further
def test_a_prediction_is_measured_against_the_new_truth():
    before = td.predict(chain(1), td.TD0(alpha=1), policy=[0, 0, 0], episodes=3)
    after = before.with_world(chain(2), [0, 0, 0]).resume(episodes=3)
    assert after.exact.tolist() == after.v[0].tolist() == [6, 4, 2]
    assert after.rms_error[0, 2:] == pytest.approx(np.sqrt([0, 5 / 3, 1 / 3, 0]))
    with pytest.raises(td.InputError, match="give the policy"):
        before.resume(episodes=1, world=chain(2))
    with pytest.raises(td.InputError, match="across worlds"):
        after.td_errors()


@pytest.mark.further
def test_a_simulators_true_values_stay_matched_with_its_rows():
    before = td.predict(Road(), td.TD0(alpha=1), 1, policy=lambda state: 1, episodes=5)
    after = before.with_world(Road(toll=3.0), lambda state: 1).resume(episodes=5)
    assert after.exact[:5].tolist() == after.v[0, :5].tolist() == [-10, -8, -6, -4, -2]
    assert after.rms_error[0, [4, 5, 9]] == pytest.approx([0, np.sqrt(24), 0])


@pytest.mark.further
@pytest.mark.parametrize("how", ["features", "average", "live"])
def test_other_kinds_of_run_adapt_too(how):
    old, new = (td.make(random_mdp(seed), live=how == "live" or None) for seed in (0, 1))
    gamma = "average" if how == "average" else 0.9
    options = {"features": td.Features(np.eye(5)) if how == "features" else None}
    before = td.train(old, td.QLearning(alpha=0.01, epsilon=1), gamma, steps=5001, **options)
    best = td.solve(random_mdp(1), gamma).policy.actions
    assert not np.array_equal(before.policy().actions, best)
    assert np.array_equal(before.resume(steps=40_000, world=new).policy().actions, best)


@pytest.mark.further
def test_a_model_that_mixes_two_worlds_gives_no_grade():
    old, new = (td.make(random_mdp(seed), live=True) for seed in (0, 1))
    after = td.train(old, "prioritized-sweeping", steps=3000).resume(steps=3000, world=new)
    assert (after.report.basis, after.report.optimal_value) == ("by rollouts", None)


@pytest.mark.parametrize(
    ("world", "message"),
    [
        (random_mdp(0, 4, 2), r"their states.*3 states.*4 states"),
        (random_mdp(0, 3, 3), "their actions"),
        (chain(1, state_names=list("abc")), "their states"),
        (chain(1, time_limit=9), "time limit"),
        (chain(1, duration=2), "durations"),
        (Road(), "one is a model and the other is a simulator"),
        (td.make(chain(1), live=True), "stepped live"),
    ],
)
def test_a_world_that_does_not_fit_is_refused(world, message):
    with pytest.raises(td.InputError, match=message):
        td.train(chain(1), "q-learning", episodes=1).resume(episodes=1, world=world)


@pytest.mark.further
def test_a_planner_is_refused():
    with pytest.raises(td.InputError, match="no experience to carry over"):
        td.train(chain(1), "model-planning").with_world(chain(2))


@pytest.mark.further
def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "open.txt").write_text("S...\n.##.\nG...")
    (tmp_path / "shut.txt").write_text("S...\n###.\nG...")
    assert main(["train", "open.txt", "--episodes", "50", "--out", "a.npz"]) == 0
    again = ["train", "shut.txt", "--resume", "a.npz", "--episodes", "300", "--out", "b.npz"]
    assert main(again) == 2
    assert "--changed-world" in capsys.readouterr().err
    assert main([*again, "--changed-world"]) == 0
    result = td.load("b.npz")
    assert np.array_equal(result.lengths[:, :50], td.load("a.npz").lengths)
    assert result.report.policy_value == pytest.approx(-(1 - 0.99**8) / 0.01)
    assert main(["train", "--resume", "a.npz", "--changed-world"]) == 2
