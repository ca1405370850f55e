"""Durations: how they get into a model, and how they discount."""

import numpy as np
import pytest

import tdkit as td
from tdkit.mdp import MDP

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
