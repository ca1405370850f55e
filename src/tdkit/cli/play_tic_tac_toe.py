"""A game of tic-tac-toe against a trained player, who shows what it thinks of each move."""

import numpy as np
import typer
from rich.console import Console

from tdkit.policies.policy import Policy
from tdkit.worlds.builtin.tic_tac_toe import Board, is_over, is_won, place


def play(policy: Policy, screen: Console, side: str) -> dict:
    """The user takes `side`. Gives the moves and the winner."""
    board = 0, 0
    moves: list[dict] = []
    screen.print("Each free cell shows its number and the move's value: +1 wins, -1 loses.")
    while not is_over(board):
        mover, values = "XO"[len(moves) % 2], policy.action_values(board)
        screen.print(_drawn(board, values))
        cell = _ask(screen, values) if mover == side else policy.best(board)
        screen.print(f"{mover} takes {cell + 1}.")
        moves.append({"player": mover, "cell": cell + 1, "value": float(values[cell])})
        board = place(board, cell)
    winner = moves[-1]["player"] if is_won(board) else None
    screen.print(_drawn(board, None), f"{winner} wins." if winner else "A draw.", sep="\n")
    return {"moves": moves, "winner": winner}


def _drawn(board: Board, values: np.ndarray | None) -> str:
    def shown(cell: int) -> str:
        marks = [mark for mark, cells in zip("XO", board, strict=True) if cells >> cell & 1]
        if marks or values is None:
            return "".join(marks).center(10)
        return f" {cell + 1}: {round(values[cell], 2) + 0.0:+.2f} "

    rows = ("|".join(shown(3 * row + column) for column in range(3)) for row in range(3))
    return "\n" + f"\n{'+'.join(['-' * 10] * 3)}\n".join(rows) + "\n"


def _ask(screen: Console, values: np.ndarray) -> int:
    free = [str(cell + 1) for cell in range(9) if values[cell] > float("-inf")]
    try:
        while (answer := screen.input(f"Your move ({' '.join(free)}, or q): ").strip()) not in free:
            if answer.lower() in ("q", "quit"):
                raise typer.Exit
    except EOFError:
        raise typer.Exit from None
    return int(answer) - 1
