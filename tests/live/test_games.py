"""PettingZoo's turn-based games, learned by self-play and checked by exhaustive search."""

import copy
import functools
import json
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pettingzoo
import pytest
from pettingzoo.classic.tictactoe import tictactoe
from pytest import approx
from support import further

import tdkit as td
from tdkit.cli import main

EXACT = td.QLearning(alpha=1, epsilon=1)  # enough random play gives a certain game's true values


class Tug(pettingzoo.AECEnv):
    """A token is pulled towards one's own end, and the observation is only where it is.

    Each player has the moves left and right. To arrive at 0 or 6 pays "west" or "east" a point.
    Whoever lands on 3 pays a toll and moves again. "east" starts, from any inner cell.
    """

    metadata, possible_agents = {"name": "tug"}, ["west", "east"]

    def __init__(self, toll=0.125, loser_gets=-1):
        self.toll, self.loser_gets = toll, loser_gets

    def observation_space(self, agent):
        return gym.spaces.Discrete(7)

    def action_space(self, agent):
        return gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents, self.agent_selection = self.possible_agents[:], "east"
        self.cell, self.moves = int(self.rng.integers(1, 6)), 0
        self.terminations = self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {agent: {"action_mask": [1, 1]} for agent in self.agents}

    def observe(self, agent):
        return self.cell

    def step(self, action):
        mover, other = sorted(self.agents, key=self.agent_selection.__ne__)
        self.cell, self.moves = self.cell + (1 if action else -1), self.moves + 1
        toll = self.toll * (self.cell == 3)
        self.rewards = {mover: -toll, other: toll}
        if self.cell in (0, 6):
            winner, loser = self.agents[:: 1 if self.cell == 0 else -1]
            self.rewards = {winner: 1, loser: self.loser_gets}
            self.terminations = dict.fromkeys(self.agents, True)
        elif self.moves == 12:
            self.truncations = dict.fromkeys(self.agents, True)
            self.infos = {agent: {"action_mask": [0, 0]} for agent in self.agents}
        self.agent_selection = mover if self.cell == 3 else other


@functools.cache
def tug_values(cell, east, depth=200):
    """Of both moves, to the mover, by minimax at a discount of 0.9."""

    def value(after):
        if after in (0, 6):
            return 1 if (after == 6) == east else -1
        if after == 3:
            return -0.125 + 0.9 * max(tug_values(3, east, depth - 1))
        return -0.9 * max(tug_values(after, not east, depth - 1))

    return (value(cell - 1), value(cell + 1)) if depth else (0, 0)


@pytest.fixture(scope="module")
def tug():
    return td.train(Tug, EXACT, 0.9, steps=20_000)


def test_the_values_are_minimax_though_the_turn_is_not_shown(tug):
    policy = tug.policy()
    for cell in range(1, 6):
        for number, player in enumerate(Tug.possible_agents):
            truth = tug_values(cell, player == "east")
            assert policy.action_values(cell, player) == approx(truth, abs=1e-6)
            assert policy(cell, player=number) == np.argmax(truth)
    with pytest.raises(td.InputError, match="player=agent"):
        policy(1)
    with pytest.raises(td.InputError, match="give west or east"):
        policy(1, player="north")


def test_results_are_the_first_players():
    class Given(Tug):
        def reset(self, seed=None, options=None):
            super().reset(seed, options)
            self.cell = 2

    def leftwards(cell):
        assert cell in (1, 2)  # a function sees the game's own observation
        return 0

    # East moves to 1, and then west moves to 0 and wins.
    assert td.evaluate(Given, leftwards, 0.5, episodes=3).start_value == -0.5
    returns = td.train(Given, EXACT, episodes=200).returns
    assert (returns < -0.5).mean() > 0.5  # west's end is the nearer
    assert (returns > 0.5).any()


def test_a_game_is_saved_and_resumed(tug, tmp_path):
    tug.save(path := tmp_path / "tug.npz")
    assert td.load(path).policy()(5, player="east") == 1
    assert td.load(path, world=Tug()).resume(steps=500).q == approx(tug.q, abs=1e-6)
    with pytest.raises(td.InputError, match="both sides"):
        td.Agent.from_result(tug)


def test_a_game_that_is_the_same_for_both_needs_no_player():
    class Nim(Tug):
        """Take one or two counters. Whoever takes the last wins."""

        def step(self, action):
            mover, other = sorted(self.agents, key=self.agent_selection.__ne__)
            self.cell = max(0, self.cell - 1 - action)
            self.rewards = {mover: int(not self.cell), other: -int(not self.cell)}
            self.terminations = dict.fromkeys(self.agents, not self.cell)
            self.agent_selection = other

    policy = td.train(Nim(), EXACT, steps=1000).policy()
    assert [policy(heap) for heap in (2, 4, 5)] == [1, 0, 1]


def worst_result(policy, game, me):
    """Over every way in which the opponent can play."""
    if any(game.terminations.values()):
        return game.rewards[me]
    observation = game.observe(mover := game.agent_selection)
    moves = [policy(observation)] if mover == me else np.flatnonzero(observation["action_mask"])
    results = []
    for move in moves:
        assert observation["action_mask"][move]
        spaces = {id(space): space for space in (game.observation_spaces, game.action_spaces)}
        (after := copy.deepcopy(game, spaces)).step(move)
        results.append(worst_result(policy, after, me))
    return min(results)


def test_tic_tac_toe_learns_not_to_lose():
    result = td.train(tictactoe.env())
    (game := tictactoe.raw_env()).reset()
    assert [worst_result(result.policy(), game, me) for me in game.agents] == [0, 0]
    assert (result.report.optimal_value, result.report.shortfall) == (0, (0, 0))


@pytest.mark.parametrize(
    "name",
    ["pettingzoo:classic/tictactoe-v3", further("pettingzoo.classic.tictactoe.tictactoe:env")],
)
def test_the_command_takes_a_game(name, capsys):
    assert main(["train", name, "--steps", "200", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["world"] == "tictactoe_v3"


def changed(**attributes):
    return type("Other", (Tug,), attributes)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (lambda: pettingzoo.make("parallel", "classic/rps-v2"), "all move at once"),
        ("pettingzoo:classic/rps-v2", "neither player sees the other's move"),
        ("pettingzoo:classic/tictactoe-v9", "did you mean"),
        (changed(possible_agents=[1, 2, 3]), "has 3 possible_agents"),
        (changed(action_space=lambda _, name: gym.spaces.Discrete(ord(name[0]))), "different"),
        (Tug(loser_gets=0), "paid . to west and . to east.*sum to zero"),
    ],
)
def test_other_games_are_refused_before_any_work(source, message):
    with pytest.raises(td.InputError, match=message):
        td.make(source)


def test_the_games_libraries_are_not_imported():
    check = "import sys, tdkit; tdkit.make('cliff'); tdkit.train; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", check], text=True).split()
    assert "tdkit.worlds.live.game" in modules
    assert not {"pettingzoo", "minigrid"} & {*modules}
