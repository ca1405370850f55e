import functools
import io
import json
from typing import NamedTuple

import numpy as np
import pytest
from pytest import approx

import tdkit as td
from tdkit.cli import main

LINES = [0o7, 0o70, 0o700, 0o111, 0o222, 0o444, 0o421, 0o124]


def has_line(cells):
    return any(cells & line == line for line in LINES)


def outlook(policy, side, combine):
    """The policy's result as side 0 (X) or 1 (O), where `combine` sums up the opponent's moves."""

    @functools.cache
    def worth(board, turn):
        free = [cell for cell in range(9) if not (board[0] | board[1]) >> cell & 1]
        if has_line(board[1 - turn]) or not free:
            return has_line(board[side]) - has_line(board[1 - side])
        cells = [policy(board)] if turn == side else free
        assert set(cells) <= set(free)
        after = [tuple(own | (n == turn) << cell for n, own in enumerate(board)) for cell in cells]
        return combine([worth(position, 1 - turn) for position in after])

    return worth((0, 0), 0)


@pytest.mark.parametrize("method", [None, td.QLearning, td.TreeBackup, td.QLambda])
def test_after_self_play_it_never_loses(method):
    policy = td.train("tic-tac-toe", method, steps=None if method is None else 4_000_000).policy()
    assert (outlook(policy, 0, min), outlook(policy, 1, min)) == (0, 0)


def test_against_fixed_opponents():
    result = td.train(td.make("tic-tac-toe", opponent="random"), episodes=200_000)
    assert outlook(result.policy(), 0, np.mean) == approx(0.994792, abs=1e-6)
    assert result.report.policy_value == approx(0.994792, abs=0.002)
    perfect = td.train(td.make("tic-tac-toe", opponent="perfect", side="O"), episodes=50_000)
    assert perfect.returns.max() == 0
    assert perfect.report.policy_value == 0


def test_symmetries_leave_the_known_number_of_positions():
    def positions(symmetries):
        method = td.AfterstateTD(epsilon=1, symmetries=symmetries)
        return len(td.train("tic-tac-toe", method, episodes=100_000).values())

    assert (positions(True), positions(False)) == (765 - 1, 5478 - 1)  # all but the empty board


@td.simulator
class Toll(NamedTuple):
    """Either road, at its own toll, leads to the same town. The town then pays 10."""

    n_actions: int = 2

    def reset(self, rng):
        return 0

    def move(self, state, action):
        return (state, 1.5), -1.0 - 2 * action

    def reply(self, afterstate, rng):
        return afterstate[0] + 1, 10.0, afterstate[0] == 1


@pytest.mark.parametrize("compiled", [True, False])
def test_an_update_by_hand(compiled):
    world = td.make(Toll(), compiled=compiled)
    result = td.train(world, td.AfterstateTD(alpha=0.5, epsilon=1), 0.5, episodes=1, initial=4)
    first, second = 4 + 0.5 * (10 + 0.5 * (-1 + 4) - 4), 4 + 0.5 * (10 - 4)
    assert result.values()["value"].to_list() == [first, second]
    assert result.policy().action_values(1).tolist() == [second - 1, second - 3]
    assert td.train(world, td.QLearning, 0.5, steps=2000).q[0, 0] == approx([13.5, 11.5])


def test_afterstates_save_and_resume_within_an_episode(tmp_path):
    td.train("tic-tac-toe", steps=1001, runs=3).save(tmp_path / "game.npz")
    resumed, whole = (
        td.load(tmp_path / "game.npz").resume(steps=999),
        td.train("tic-tac-toe", steps=2000, runs=3),
    )
    assert np.array_equal(resumed.q, whole.q, equal_nan=True)


def test_play(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("0\nfive\n" + "1\n2\n3\n4\n5\n6\n7\n8\n9\n" * 5))
    assert main(["play", "tic-tac-toe", "--json"]) == 0
    out, screen = capsys.readouterr()
    assert json.loads(out)["winner"] == "O"
    assert "1: +0.00" in screen
    assert "-1.00" in screen
