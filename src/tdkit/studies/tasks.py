"""What a worker is sent: some spans of runs, and how long to spend on them."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tdkit.engine import queues
from tdkit.engine.pool import advance_in_slices
from tdkit.engine.queues import Job, Queue, gains_in_lanes, lane_count
from tdkit.engine.running import Progress, fresh_memory
from tdkit.jit import Memory
from tdkit.studies.grid import Cell, ParameterGrid
from tdkit.studies.pieces import OK, WORTH_A_TRIAL, Piece, Span, bytes_per_run, piece_of

_SHORTEST_SECONDS = 0.5
_SECONDS_PER_WORKER = 0.04  # a little more than one task costs a Dask scheduler
_RUNS_PER_LANE = 4  # so that few lanes stand idle while the last runs finish
_BATCH_STEPS, _BATCH_BYTES = 2**29, 2**27


class Task(NamedTuple):
    spans: Sequence[Span]
    seconds: float


def task_seconds(workers: int) -> float:
    """Short, so that little is ever in flight, but long enough for one scheduler to keep up."""
    return max(_SHORTEST_SECONDS, _SECONDS_PER_WORKER * workers)


def run_task(
    grid: ParameterGrid, task: Task, tick: Progress | None = None
) -> list[tuple[Span, Piece]]:
    """As many of its spans as fit in its time."""
    done, deadline = list[tuple[Span, Piece]](), time.monotonic() + task.seconds
    for batch in _batches(grid, task.spans):
        memories = _advanced_together(grid, batch, tick) if len(batch) > 1 else {}
        with np.errstate(all="ignore"):  # overflow is reported as divergence
            pieces = [piece_of(grid, span, tick, memories.pop(span, None)) for span in batch]
        done += zip(batch, pieces, strict=True)
        if any(piece.status != OK for piece in pieces) or time.monotonic() > deadline:
            break
    return done


def spans_per_batch(cell: Cell, runs: int) -> int:
    """How many spans of so many runs it takes to fill the lanes, and to be worth their loop."""
    steps = cell.budget.guessed_steps(cell.setup.world)
    wanted = max(_RUNS_PER_LANE * lane_count(), -(-queues.FEWEST_STEPS // steps))
    if not (runs < wanted <= WORTH_A_TRIAL and gains_in_lanes(cell.setup, cell.budget, wanted)):
        return 1
    affordable = _BATCH_STEPS // steps, _BATCH_BYTES // bytes_per_run(cell)
    return max(1, min(wanted + runs - 1, *affordable) // runs)


def _batches(grid: ParameterGrid, spans: Sequence[Span]) -> Iterator[list[Span]]:
    batch, room = list[Span](), 1.0
    for span in spans:
        share = 1 / spans_per_batch(grid.cells[span.cell], len(span.runs))
        if batch and share > room + 1e-9:
            yield batch
            batch, room = [], 1.0
        batch, room = [*batch, span], room - share
    yield batch


def _advanced_together(
    grid: ParameterGrid, spans: list[Span], tick: Progress | None
) -> dict[Span, Memory]:
    """The memory of each span. Those that gain by it have had their runs, sharing the lanes."""
    jobs = {}
    for span in spans:
        setup, budget = grid.cells[span.cell].setup, grid.cells[span.cell].budget
        jobs[span] = Job(
            setup, budget, fresh_memory(setup, budget, len(span.runs), span.runs.start)
        )
    for queue in Queue.sorted(jobs.values()):
        if queue.is_worthwhile():
            advance_in_slices(queue.bind, queue.runs, lambda: bool(tick and tick(0.0)))
    return {span: job.memory for span, job in jobs.items()}
