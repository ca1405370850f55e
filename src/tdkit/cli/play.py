from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tdkit.cli import options as o
from tdkit.cli import output
from tdkit.errors import InputError

if TYPE_CHECKING:
    from tdkit.worlds.tic_tac_toe import Board

_TRAINING_GAMES = 200_000


def play(
    game: Annotated[str, typer.Argument(help="tic-tac-toe")],
    side: Annotated[str, typer.Option(help="Yours: X moves first, O second.")] = "X",
    player: Annotated[
        Path | None, o.out_option("A saved result to play against. [default: train one]")
    ] = None,
    seed: o.Seed = 0,
    out: Annotated[Path | None, o.out_option("Write the moves as a table.")] = None,
    as_json: o.Json = False,
) -> None:
    """Play against a trained player, and see what it thinks of each move."""
    import tdkit as td
    from tdkit.worlds.tic_tac_toe import is_over, is_won, place

    if game.lower() != "tic-tac-toe" or side.upper() not in ("X", "O"):
        raise InputError("The game must be tic-tac-toe, and your side X or O.")
    o.check_outputs(out)
    result = td.load(player) if player else td.train(game, episodes=_TRAINING_GAMES, seed=seed)
    if not isinstance(result, td.Result) or result.world.name != "tic-tac-toe":
        raise InputError(f"{player} is no tic-tac-toe player; save one with `tdkit train`.")
    policy: Any = result.policy()
    screen, board = output.console(stderr=as_json), (0, 0)
    moves: list[dict[str, Any]] = []
    screen.print("Each free cell shows its number and the move's value: +1 wins, -1 loses.")
    while not is_over(board):
        mover, values = "XO"[len(moves) % 2], policy.action_values(board)
        screen.print(_drawn(board, values))
        cell = _ask(screen, values) if mover == side.upper() else policy(board)
        screen.print(f"{mover} takes {cell + 1}.")
        moves.append({"player": mover, "cell": cell + 1, "value": float(values[cell])})
        board = place(board, cell)
    winner = moves[-1]["player"] if is_won(board) else None
    screen.print(_drawn(board, None), f"{winner} wins." if winner else "A draw.", sep="\n")
    if out:
        import polars as pl

        from tdkit.tables import write_table

        write_table(pl.DataFrame(moves), out)
    if as_json:
        output.show_json({"moves": moves, "winner": winner, "gamma": result.gamma})


def _drawn(board: "Board", values: Any) -> str:
    def shown(cell: int) -> str:
        marks = [mark for mark, cells in zip("XO", board, strict=True) if cells >> cell & 1]
        if marks or values is None:
            return "".join(marks).center(10)
        return f" {cell + 1}: {round(values[cell], 2) + 0.0:+.2f} "

    rows = ("|".join(shown(3 * row + column) for column in range(3)) for row in range(3))
    return "\n" + f"\n{'+'.join(['-' * 10] * 3)}\n".join(rows) + "\n"


def _ask(screen: Any, values: Any) -> int:
    free = [str(cell + 1) for cell in range(9) if values[cell] > float("-inf")]
    try:
        while (answer := screen.input(f"Your move ({' '.join(free)}, or q): ").strip()) not in free:
            if answer.lower() in ("q", "quit"):
                raise typer.Exit
    except EOFError:
        raise typer.Exit from None
    return int(answer) - 1
