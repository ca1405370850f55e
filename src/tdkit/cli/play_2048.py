"""Watching a trained player's game of 2048."""

import time

import numpy as np
from rich.console import Console
from rich.live import Live

from tdkit.errors import check_count
from tdkit.policies.policy import Policy
from tdkit.worlds.builtin.game_2048 import tiles_of
from tdkit.worlds.simulated.world import SimulatorWorld


def watch(policy: Policy, screen: Console, seed: int, pause: float) -> dict:
    """A terminal shows every move; anything else gets the final board."""
    assert isinstance(policy.world, SimulatorWorld)
    game, rng = policy.world.checked(), np.random.default_rng(check_count("seed", seed, 0, 2**128))
    board, score, is_over, moves = game.reset(rng), 0, False, []
    with Live(console=screen, auto_refresh=False) as view:
        while not is_over:
            values = policy.action_values(board)
            board, points, is_over, _ = game.step(board, action := int(values.argmax()), rng)
            name, expected = policy.world.actions.label(action), score + float(values[action])
            score += int(points)
            moves.append({"move": name, "score": score, "expected_score": expected})
            outlook = "The game is over." if is_over else f"It expects to reach {expected:,.0f}."
            news = f"Move {len(moves):,} is {name}, for a score of {score:,}. {outlook}"
            view.update(f"{_drawn(tiles_of(board))}\n{news}", refresh=screen.is_terminal)
            time.sleep(pause * screen.is_terminal)
    if not screen.is_terminal:
        screen.print()
    return {"moves": moves, "score": score, "largest_tile": int(tiles_of(board).max())}


def _drawn(tiles: np.ndarray) -> str:
    rule = "+".join(["", *["-" * 7] * 4, "\n"])
    rows = ("|".join(["", *(f"{tile or '':^7}" for tile in row), "\n"]) for row in tiles.tolist())
    return rule + rule.join(rows) + rule
