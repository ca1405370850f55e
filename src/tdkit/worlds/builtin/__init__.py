"""The built-in tasks. Example numbers are those of Sutton and Barto's second edition.

The first line of each docstring is what `tdkit list` shows.
"""

import string
from collections.abc import Callable

import gymnasium as gym
import numpy as np

from tdkit.errors import InputError, check_count, check_number
from tdkit.mdp import MDP
from tdkit.worlds.builtin.classic_control import cart_pole, mountain_car
from tdkit.worlds.builtin.game_2048 import game_2048
from tdkit.worlds.builtin.tic_tac_toe import tic_tac_toe
from tdkit.worlds.numbering import Range
from tdkit.worlds.tabular.gridworld import COMPASS, KING, Map
from tdkit.worlds.tabular.world import TableWorld
from tdkit.worlds.world import World


def random_walk(states: int = 5, left_reward: float = 0.0, jump: int = 1) -> TableWorld:
    """Step left or right at random from the middle; the right end pays 1 (example 6.2).

    A step goes up to `jump` states. The book's 19-state walk is `states=19, left_reward=-1`, and
    its 1,000-state walk has `jump=100` too.
    """
    n, left = check_count("states", states, 1, 10**7), check_number("left_reward", left_reward)
    jump = check_count("jump", jump, 1, 10**7 // n)
    state = np.repeat(np.arange(n), 2 * jump)
    there = state + np.tile(np.r_[-jump:0, 1 : jump + 1], n)
    reward, ends = np.select([there < 0, there >= n], [left, 1]), (there < 0) | (there >= n)
    outcomes = state, 0, there.clip(0, n - 1), 0.5 / jump, reward, ends
    model = MDP.from_outcomes(n, 1, *outcomes, start=n // 2, gamma=1)
    letters = tuple(string.ascii_uppercase[:n]) if n <= 26 else ()
    return TableWorld.of(model, "random-walk", states=Range(n, labels=letters))


def driving_home() -> TableWorld:
    """One drive home; rewards are minutes, so a value is the time to go (example 6.1)."""
    legs = {
        "leaving office": 5,
        "reach car": 15,
        "exiting highway": 10,
        "behind truck": 10,
        "home street": 3,
    }
    state = np.arange(len(legs))
    outcomes = state, 0, (state + 1).clip(max=4), 1, list(legs.values()), state == 4
    model = MDP.from_outcomes(len(legs), 1, *outcomes, start=0, gamma=1)
    return TableWorld.of(model, "driving-home", states=Range(len(legs), labels=tuple(legs)))


def windy(king: bool = False, stay: bool = False, random_wind: bool = False) -> TableWorld:
    """Cross a grid against an upward wind (example 6.5).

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
    there, reward = np.where(falls, np.argmax(cells.marks == "S"), there), np.where(falls, -100, -1)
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


def maze() -> TableWorld:
    """Find the way round some walls; only the goal pays (example 8.1)."""
    cells = Map([".......#G", "..#....#.", "S.#....#.", "..#......", ".....#...", "........."])
    there = cells.destination()
    ends = np.isin(cells.marks, ["G", "#"])
    return cells.world("maze", there, cells.marks[there] == "G", terminal=ends, gamma=0.95)


BUILT_IN: dict[str, Callable[..., World]] = {
    "random-walk": random_walk,
    "driving-home": driving_home,
    "windy": windy,
    "cliff": cliff,
    "max-bias": max_bias,
    "noisy-grid": noisy_grid,
    "maze": maze,
    "tic-tac-toe": tic_tac_toe,
    "mountain-car": mountain_car,
    "cart-pole": cart_pole,
    "2048": game_2048,
}


def built_in_env(name: str, render_mode: str | None = None, **keywords: object) -> gym.Env:
    """The entry point of the Gymnasium registrations."""
    if render_mode is not None:
        raise InputError(f"{name} has no render_mode {render_mode!r}; plot a result to see it.")
    return BUILT_IN[name](**keywords).to_gymnasium()
