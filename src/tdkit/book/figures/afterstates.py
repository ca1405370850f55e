"""Afterstates against Q-learning.

Tic-tac-toe as X against a random opponent, at α = ε = 0.1. Each point is the exact value of the
greedy policy. A run has learned once it first reaches 99% of the optimal value.
"""

import functools
from typing import Any

import numpy as np

import tdkit as td
from tdkit.book import Measured, Sheet, below, exactly

SOURCE, PLACE = "Section 6.8", 115

Board = tuple[int, int]
GAMES = np.geomspace(400, 409_600, 21).astype(int)
METHODS = {
    "Q-learning": td.QLearning(alpha=0.1, epsilon=0.1),
    "Afterstates": td.AfterstateTD(alpha=0.1, epsilon=0.1, symmetries=False),
    "Afterstates with symmetries": td.AfterstateTD(alpha=0.1, epsilon=0.1),
}


def draw(sheet: Sheet) -> None:
    world, [axes] = td.make("tic-tac-toe", opponent="random"), sheet.panels(1, 6.4)
    game: Any = td.make("tic-tac-toe")
    optimum, needed = exact_value(game.simulator, None), {}
    for name, method in sheet.each(METHODS.items()):
        runs = sheet.runs(61, 2)
        values: list[list[float]] = [[] for _ in range(runs)]
        for run in sheet.each(range(runs)):  # one at a time, as a result keeps every game's return
            result = td.train(world, method, episodes=GAMES[0], seed=runs * sheet.seed + run)
            for more in np.diff(GAMES, append=GAMES[-1] + 1):
                values[run].append(exact_value(game.simulator, result.policy()))
                result = result.resume(more)
        curves = np.array(values)
        sheet.curve(axes, name, GAMES, Measured.over_runs(curves))
        learned = np.column_stack([curves >= 0.99 * optimum, np.ones(runs, bool)])
        needed[name] = np.append(GAMES, np.inf)[learned.argmax(axis=1)]
    sheet.exact(axes, "Optimum", GAMES, optimum)
    axes.set(title="Learning tic-tac-toe", xlabel="Games", ylabel="Value of the greedy policy")
    axes.set(xscale="log", ylim=(0.55, 1.02))

    sheet.claim("The best value is 191/192.", "The optimum", optimum, exactly(191 / 192))
    for name, share in ("Afterstates", 1), ("Afterstates with symmetries", 0.2):
        sheet.claim(
            f"{name} need under {share:.0%} of the games that Q-learning needs.",
            "The ratio of the medians",
            ratio_of_medians(needed[name], needed["Q-learning"]),
            below(share),
        )


def exact_value(game: Any, policy: Any) -> float:
    """To X, against random replies. With no policy, X plays as well as can be."""

    @functools.cache
    def after(board: Board, cell: int, is_ours: bool) -> float:
        board, reward, over = game.reply(game.move(board, cell)[0], None)
        return (reward if is_ours else -reward) if over else worth(board, not is_ours)

    def worth(board: Board, is_ours: bool) -> float:
        free = [cell for cell in range(9) if game.legal(board, cell)]
        if not is_ours:
            return sum(after(board, cell, False) for cell in free) / len(free)
        return max(after(board, cell, True) for cell in ([policy.best(board)] if policy else free))

    return worth((0, 0), True)


def ratio_of_medians(games: np.ndarray, others: np.ndarray) -> Measured:
    """With a bootstrap interval, which a handful of runs cannot give."""
    ratio = np.median(games) / np.median(others)
    if len(games) < 10:
        return Measured(ratio, -np.inf, np.inf)
    picks = np.random.default_rng(0).integers(len(games), size=(2, 2000, len(games)))
    ratios = np.median(games[picks[0]], axis=1) / np.median(others[picks[1]], axis=1)
    return Measured(ratio, *np.quantile(ratios, [0.025, 0.975]))
