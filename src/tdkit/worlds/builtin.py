"""The built-in tasks. The first line of each docstring is what `tdkit list` shows."""

from collections.abc import Callable

import numpy as np

from tdkit.errors import check_count
from tdkit.mdp import MDP
from tdkit.worlds.gridworld import COMPASS, KING, Map
from tdkit.worlds.numbering import Range
from tdkit.worlds.world import TableWorld


def windy(king: bool = False, stay: bool = False, random_wind: bool = False) -> TableWorld:
    """Cross a grid against an upward wind (Sutton and Barto, example 6.5).

    `king` adds diagonal moves and `stay` a move that only drifts. With `random_wind`, the wind in
    a windy column is one stronger or one weaker, each a third of the time.
    """
    moves = (KING if king else COMPASS) | ({"stay": (0, 0)} if stay else {})
    cells = Map(["." * 10] * 3 + ["S......G.."] + ["." * 10] * 3, moves)
    wind = np.array([0, 0, 0, 1, 1, 1, 2, 2, 1, 0])[cells.state % cells.width]
    gusts = np.array([-1, 0, 1] if random_wind else [0])
    there = cells.destination(wind + gusts * (wind > 0))
    return cells.world("windy", there, -1, terminal=cells.marks == "G", gamma=1)


def cliff() -> TableWorld:
    """Walk along a cliff; a fall costs 100 and returns to the start (example 6.6)."""
    cells = Map(["." * 12] * 3 + ["S" + "H" * 10 + "G"])
    there = cells.destination()
    falls = cells.marks[there] == "H"
    there, reward = np.where(falls, cells.start, there), np.where(falls, -100, -1)
    return cells.world("cliff", there, reward, terminal=cells.marks == "G", gamma=1)


def max_bias(actions: int = 10) -> TableWorld:
    """Stop at once, or go left to many noisy actions that all lose a little (example 6.7)."""
    actions = check_count("actions", actions, 2, 100_000)
    left, right, a, b = 0, 1, 0, 1
    outcomes = [(a, left, b, 1, 0.0, False, 0), (a, right, a, 1, 0.0, True, 0)]
    outcomes += [(b, action, b, 1, -0.1, True, 1) for action in range(actions)]
    model = MDP.from_outcomes(2, actions, *zip(*outcomes, strict=True), start=a, gamma=1)
    return TableWorld.of(model, "max-bias", states=Range(2, labels=("A", "B")))


def noisy_grid() -> TableWorld:
    """A 3 × 3 grid whose steps pay −12 or +10 (van Hasselt, Double Q-learning, 2010)."""
    cells = Map(["..G", "...", "S.."])
    at_goal = cells.marks[cells.state] == "G"
    reward = np.where(at_goal, 5, np.array([-12, 10]))
    return cells.world("noisy-grid", cells.destination(), reward, at_goal, gamma=0.95)


BUILT_IN: dict[str, Callable[..., TableWorld]] = {
    "windy": windy,
    "cliff": cliff,
    "max-bias": max_bias,
    "noisy-grid": noisy_grid,
}
