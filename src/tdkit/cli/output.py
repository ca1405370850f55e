"""What commands print: tables for people, JSON for programs, and progress on standard error."""

import contextlib
import json
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from tdkit import lazy_polars as pl
from tdkit.tables.cells import cell

if TYPE_CHECKING:
    from rich.console import Console

    from tdkit.policies.policy import Policy

_QUIET_SECONDS = 2.0
_LOG_SECONDS = 5.0
_WIDEST_GRID = 40
_ARROWS = dict(zip([(d, r) for d in (-1, 0, 1) for r in (-1, 0, 1)], "↖↑↗←○→↙↓↘", strict=True))


def console(stderr: bool = False, width: int | None = None) -> "Console":
    from rich.console import Console

    # Names stay text.
    return Console(markup=False, highlight=False, emoji=False, stderr=stderr, width=width)


def show_json(facts: Mapping[str, object]) -> None:
    print(json.dumps(_finite(facts), indent=2, allow_nan=False, default=str))


def show_facts(facts: Mapping[str, str | None]) -> None:
    """A label and a text on each line. Those without a text are left out."""
    show_rows([(label, text) for label, text in facts.items() if text])


def show_paragraphs(paragraphs: Iterable[str]) -> None:
    console().print("\n\n".join(map(cell, paragraphs)))


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        console().print(f"\n{note}", style="yellow")


def show_rows(rows: Iterable[Sequence[object]], header: Sequence[str] | None = None) -> None:
    from rich.table import Table

    table = Table(*header or (), box=None, show_header=bool(header), pad_edge=False)
    for row in rows:
        table.add_row(*map(cell, row))
    for column in table.columns:
        column.overflow = "fold"
    screen = console(width=None if sys.stdout.isatty() else 160)
    with screen.capture() as capture:
        screen.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))


def show_frame(
    frame: "pl.DataFrame",
    most: int | None = None,
    total: int = 0,
    rest: str = "more rows",
    gap: str = "",
) -> None:
    """The first rows of a table, which may itself be part of `total`. `gap` stands for null."""
    shown, total = frame[:most], max(total, len(frame))
    print()
    show_rows([[gap if x is None else x for x in row] for row in shown.rows()], frame.columns)
    if total > len(shown):
        print(f"... and {total - len(shown):,} {rest}; --out writes them all.")


def show_arrows(policy: "Policy") -> None:
    """On a grid. A dot is a cell that the agent never saw."""
    grid = policy.world.grid
    if grid is None or max(len(grid.rows), len(grid.rows[0])) > _WIDEST_GRID:
        return
    print()
    table = policy.values.table()
    for down, marks in enumerate(grid.rows):
        symbols = []
        for state, mark in enumerate(marks, down * len(marks)):
            seen = table.visits is None or table.visits[state]
            arrow = _ARROWS[grid.moves[table.actions[state]]] if seen else "·"
            symbols.append(f" {mark}" if mark in "GH#" else f"{'S' if mark == 'S' else ' '}{arrow}")
        print(" ".join(symbols))


@contextlib.contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """Silent while the work is short. Then a bar on a terminal, or an occasional line."""
    from rich.progress import Progress

    bar = Progress(console=console(stderr=True), transient=True)
    task = bar.add_task(label, total=1)
    due = 0.0

    def update(share: float) -> None:
        nonlocal due
        due = due or time.monotonic() + _QUIET_SECONDS  # from the first news, after compiling
        if time.monotonic() < due:
            return
        if bar.console.is_terminal:
            with contextlib.suppress(OSError):
                bar.start()
                bar.update(task, completed=share)
        else:
            tell(f"{label}: {share:.0%}")
            due = time.monotonic() + _LOG_SECONDS

    try:
        yield update
    finally:
        if bar.live.is_started:
            with contextlib.suppress(OSError):
                bar.stop()


def tell(news: str) -> None:
    """A line on standard error. A terminal that has closed is no reason to lose work."""
    with contextlib.suppress(OSError):
        print(news, file=sys.stderr, flush=True)


def _finite(data: object) -> object:
    """JSON has no infinity or NaN, so they become null."""
    data = data.tolist() if hasattr(data, "tolist") else data
    if isinstance(data, Mapping):
        return {key: _finite(item) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return [_finite(item) for item in data]
    return None if isinstance(data, float) and not math.isfinite(data) else data
