"""Durations: how they get into a model, and how they discount."""

import numpy as np
import pytest
from mdp import truth

import tdkit as td
from tdkit.mdp import MDP, evaluate, plan, start_values
from tdkit.policies.given import as_policy

SWAP = np.array([[[0, 1], [1, 0]], [[1, 0], [0, 1]], [[0.5, 0.5], [0.5, 0.5]]])  # (A, S, S)


@pytest.mark.parametrize(
    ("duration", "stored"),
    [
        (2, [2] * 8),
        ([0, 3], [0] * 4 + [3] * 4),
        ([[1, 2, 3], [4, 5, 6]], [1, 2, 3, 3, 4, 5, 6, 6]),
        (np.arange(12).reshape(3, 2, 2), [1, 4, 8, 9, 2, 7, 10, 11]),
    ],
)
def test_durations_are_shaped_like_rewards(duration, stored):
    assert MDP(SWAP, 0, duration=duration).duration.tolist() == stored
    assert MDP(SWAP, 0).duration is None


@pytest.mark.parametrize("bad", [-1, np.nan, np.inf])
def test_a_bad_duration_is_refused(bad):
    with pytest.raises(td.InputError, match=r"duration of action 0 in state 1 is .*at least 0"):
        MDP(SWAP, 0, duration=[1, bad])


def test_a_listed_outcome_may_have_a_duration():
    def outcomes(state, action):
        return [(1, 1, 0, False)] if state == 0 else [(1, 0, 6, False, 2.5)]

    model = td.explore(outcomes, 0, 1, gamma="average")
    assert (model.duration.tolist(), model.gamma) == ([1, 2.5], "average")
    assert td.explore(lambda *_: [(1, 0, 0, False)], 0, 1).duration is None
    with pytest.raises(td.InputError, match="perhaps a duration"):
        td.explore(lambda *_: [(1, 0, 0, False, 1, 1)], 0, 1)


def test_files_hold_durations(tmp_path):
    table, arrays = tmp_path / "shift.csv", tmp_path / "shift.npz"
    table.write_text("state,next_state,probability,reward,duration\na,b,1,4,8\nb,a,1,0,0.5\n")
    np.savez(arrays, transitions=SWAP[0], rewards=[4, 0], duration=[8, 0.5], gamma="average")
    for world in td.make(table), td.make(arrays):
        assert world.timed
        fields = {"name": world.name, "states": world.states, "actions": world.actions}
        restored = world.restored(fields, *world.facts(), None, td.make)
        assert restored.model.duration.tolist() == [8, 0.5]
    assert world.gamma == "average"
    assert not td.make("cliff").timed


def test_rows_are_adopted_without_copies():
    arrays = np.array([0, 2, 2]), np.zeros(2, np.int32), np.full(2, 0.5), np.array([1.0, 3.0])
    model = MDP.from_rows(2, *arrays, np.broadcast_to(False, 2), None, np.ones(1))
    assert model.reward is arrays[-1]
    assert model.legal.tolist() == [[True, False]]
    assert td.solve(model, 0.5).start_value == pytest.approx(4)


@pytest.mark.parametrize("gamma", [0, 0.25, 0.9, 1 - 2**-30])
@pytest.mark.parametrize("times", [(1, 2, 9), (0, 0, 1, 3)])
def test_discounted_plans_match_brute_force(gamma, times):
    for seed in range(25):
        mdp = truth.random_timed_model(seed, times, ending=0.05)
        best = truth.optimum(mdp, gamma)
        for method in "auto", "value-iteration":
            if not all(abs(best[state]) < np.inf for state in np.flatnonzero(mdp.start)):
                with pytest.raises(td.InputError, match="no time passes"):
                    plan(mdp, gamma, method=method)
                continue
            if gamma > 0.9 and method != "auto":
                continue
            found = plan(mdp, gamma, method=method).checked()
            earned = truth.exact_values(mdp, found.actions, gamma)
            assert truth.distance(found.v, best) <= found.error_bound, (seed, method)
            if np.isfinite(found.v).all():
                assert truth.distance(found.v, earned) <= found.error_bound, (seed, method)
                close = pytest.approx(found.start_value, rel=1e-6, abs=1e-8)
                assert evaluate(mdp, found.actions, gamma).start_value == close
                assert start_values(mdp, [found.actions], gamma)[0] == close


def test_a_step_discounts_what_follows_but_not_its_own_reward():
    mdp = MDP(SWAP[0], [4, 1], duration=[0.5, 1.5], start=0)
    assert plan(mdp, 0.25).start_value == pytest.approx((4 + 0.5) / (1 - 0.25**2))
    assert plan(mdp, 0.25, horizon=3).start_value == pytest.approx(4 + 0.5 + 4 / 16)
    assert evaluate(mdp, [0, 0], 0.25, horizon=2).start_value == pytest.approx(4.5)
    assert evaluate(mdp, [[0, 0]] * 2, 0.25, timed=True).start_value == pytest.approx(4.5)
    assert plan(mdp, 1, horizon=3).start_value == 9


def test_discounting_is_not_termination():
    outcomes = [(0, 0, 0, 0.5, 1, True), (0, 0, 1, 0.5, 1, False), (1, 0, 1, 1, 0, False)]
    mdp = truth.model(outcomes, duration=[1, 2, 3], start=0)
    assert evaluate(mdp, [0, 0], 0.5).end_probability == 0.5
    assert evaluate(mdp, [[0, 0]] * 3, 0.5, timed=True).end_probability == 0.5


@pytest.mark.parametrize("epsilon", [0, 0.2])
def test_a_constant_duration_is_another_discount(epsilon):
    plain = truth.scattered(1500)
    slow = truth.rebuilt(plain, duration=2.5)
    found, expected = plan(slow, 0.98, epsilon=epsilon), plan(plain, 0.98**2.5, epsilon=epsilon)
    assert found.error_bound <= 1e-9
    assert found.q == pytest.approx(expected.q, abs=1e-8)


def test_a_fixed_policy_keeps_the_durations():
    mdp = MDP(SWAP, [[4, 0, 0], [0, 0, 0]], duration=[[8, 1, 1], [2, 1, 1]], start=0)
    world = td.make(mdp)
    followed = world.following(as_policy(world, [0, 0], 0.0))
    assert evaluate(followed.model, [0, 0], "average").start_value == pytest.approx(0.4)
    env = world.to_gymnasium()
    env.reset(seed=0)
    assert env.step(0)[-1]["duration"] == 8
