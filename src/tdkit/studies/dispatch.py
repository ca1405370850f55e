"""Getting runs done: from the folder if they are there, and otherwise from the workers."""

import contextlib
import queue
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future

from tdkit.engine.running import Progress
from tdkit.studies.folder import Folder
from tdkit.studies.grid import ParameterGrid
from tdkit.studies.pieces import Piece, Span, runs_per_piece
from tdkit.studies.series import Series
from tdkit.studies.tasks import Task, spans_per_batch, task_seconds
from tdkit.studies.workers import Workers

_TASKS_PER_WORKER = 2  # one at work and one waiting
_FIRST_SPANS = 32  # in a task, until one shows that it has time for more
_TICK_SECONDS, _RECOUNT_SECONDS = 0.1, 2.0


class Dispatcher:
    def __init__(
        self,
        grid: ParameterGrid,
        workers: Workers,
        folder: Folder | None,
        progress: Progress | None,
    ) -> None:
        self._grid, self._workers, self._folder = grid, workers, folder
        self.report = progress or (lambda share: None)
        self.computed = self.reused = 0  # runs
        self._count, self._counted = 1, -_RECOUNT_SECONDS
        self._most_spans = _FIRST_SPANS

    def fill(self, wanted: dict[Series, int], later: int = 0) -> None:
        """Bring each series to so many runs. About `later` more will be asked for afterwards."""
        by_cell = {series.cell: series for series in wanted}
        todo = deque(span for item in wanted.items() for span in self._missing(*item))
        total = self.computed + sum(len(span.runs) for span in todo) + later
        pending: dict[Future, list[Span]] = {}
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()

        def send(spans: list[Span], with_grid: bool) -> None:
            if spans := [span for span in spans if by_cell[span.cell].ok]:
                task = Task(spans, task_seconds(self._worker_count()))
                pending[future := self._workers.submit(task, with_grid)] = spans
                future.add_done_callback(finished.put)

        while todo or pending:
            while todo and len(pending) < (room := _TASKS_PER_WORKER * self._worker_count()):
                send([todo.popleft() for _ in range(self._task_size(todo, room))], False)
            with contextlib.suppress(queue.Empty):
                future = finished.get(timeout=_TICK_SECONDS)
                spans, done = pending.pop(future), future.result()
                if done:
                    self._accept(done, by_cell)
                    todo.extendleft(reversed(spans[len(done) :]))
                else:
                    send(spans, True)
            self.report(self.computed / total)

    def _task_size(self, todo: deque[Span], room: int) -> int:
        """Tasks shrink towards the end, so that all workers finish together, but fill the lanes."""
        batch = spans_per_batch(self._grid.cells[todo[0].cell], len(todo[0].runs))
        size = min(len(todo) // (2 * room), self._most_spans)
        return max(1, size, min(batch, -(-len(todo) // room)))

    def _accept(self, done: list[tuple[Span, Piece]], by_cell: dict[int, Series]) -> None:
        self._most_spans = max(_FIRST_SPANS, 2 * len(done))
        if self._folder:
            self._folder.keep(done)
        for span, piece in done:
            by_cell[span.cell].add(span.runs, piece)
            self.computed += len(span.runs)

    def _missing(self, series: Series, runs: int) -> Iterator[Span]:
        """Adds to the series what the folder has, and gives the spans between."""
        start, end = series.end, series.first + runs
        size = runs_per_piece(self._grid.cells[series.cell])
        kept = self._folder.ranges(series.cell) if self._folder else []
        longest = {r.start: r for r in sorted(kept, key=len) if r.stop <= end}
        while start < end and series.ok:
            if self._folder and start in longest:
                span = Span(series.cell, longest[start])
                series.add(span.runs, self._folder.load(span))
                self.reused += len(span.runs)
            else:
                stop = min(end, start + size - (start - series.first) % size)
                stop = min(longest.keys() & range(start, stop), default=stop)
                yield (span := Span(series.cell, range(start, stop)))
            start = span.runs.stop

    def _worker_count(self) -> int:
        if time.monotonic() > self._counted + _RECOUNT_SECONDS:
            self._count, self._counted = self._workers.size(), time.monotonic()
        return self._count
