"""Sharing the runs of a live world with worker processes, once that is seen to save time.

This process plays runs from the first moment, and workers join in when they are ready, so no job
waits for them to start. Wherever they could give other results, it plays all the runs itself.
"""

import contextlib
import dataclasses
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from functools import cached_property
from pathlib import Path
from typing import Self

import gymnasium as gym
import numpy as np

from tdkit.engine import live_task
from tdkit.engine.curve import Budget
from tdkit.engine.live_run import LiveRuns
from tdkit.engine.live_task import STOP, TRIAL_SECONDS, Check, Job, Standing, WorkerTraceback, agree
from tdkit.engine.processes import process_pool
from tdkit.engine.setup import Setup
from tdkit.signals import Stop
from tdkit.worlds.live.sending import Shipment

WATCHED_SECONDS = 0.5  # before the pace is trusted
START_SECONDS = 1.5  # about what a worker takes to be ready
_TASK_SECONDS, _TICK_SECONDS = 1.0, 0.1


class LiveWorkers:
    """While entered, they take waiting runs at each `tick`."""

    def __init__(
        self,
        setup: Setup,
        budget: Budget,
        runs: LiveRuns,
        check: Check,
        stop: Stop,
        most: int,
        tick: Callable[[], None],
    ) -> None:
        self._setup, self._budget, self._runs = setup, budget, runs
        self._check, self._stop, self._most, self._tick = check, stop, most, tick
        self._exits = contextlib.ExitStack()
        self._preparing: list[Future] = []
        self._tasks: dict[Future, dict[int, int]] = {}  # where each run's count stood, by place
        self._idle, self._are_fit, self._failure = 0, True, list[BaseException]()
        self._may_start = True

    def __enter__(self) -> Self:
        self._own = list(self._runs.waiting)
        self._began, self._spent_before = time.monotonic(), self._spent()
        return self

    def __exit__(self, *error: object) -> None:
        """Even after an error, the runs that are with workers are brought back."""
        with self._exits:
            try:
                if self._tasks and not isinstance(error[1], KeyboardInterrupt):
                    self._stop.request()
                    self._tick = lambda: None
                    self.finish()
            finally:
                for task in list(self._tasks):
                    self._give_up(task)
            if self._failure and not error[1]:
                raise self._failure[0]

    def tick(self) -> None:
        self._attend()
        self._tick()

    def finish(self) -> None:
        while self._tasks:
            wait(self._tasks, _TICK_SECONDS, FIRST_COMPLETED)
            self.tick()

    def _attend(self) -> None:
        if self._may_start and self._runs.waiting and (count := self._worthwhile()):
            self._may_start = False
            self._start(count)
        for task in [task for task in self._preparing if task.done()]:
            self._preparing.remove(task)
            self._are_fit = self._are_fit and not task.exception() and self._agrees(task.result())
            self._idle += 1
        for task in list(self._tasks):
            if task.done():
                self._take_back(task)
            else:
                self._set_counts({place: self._board[place] for place in self._tasks[task]})
        if self._tasks and self._stop.requested:
            self._board[STOP] = True
        while self._idle and self._are_fit and self._runs.waiting and not self._stop.requested:
            self._hand_out()

    def _spent(self) -> int:
        return sum(int(self._budget.spent(self._runs.views[place])[0]) for place in self._own)

    def _worthwhile(self) -> int:
        """How many workers would have something to do, by the pace so far."""
        if (seconds := time.monotonic() - self._began) < WATCHED_SECONDS:
            return 0
        waiting = len(self._runs.waiting)
        left = self._budget.total * len(self._own) - (spent := self._spent())
        seconds_left = seconds * left / max(1, spent - self._spent_before)
        self._run_seconds = seconds_left / (waiting + 1)
        return min(self._most, waiting, int(seconds_left / (2 * START_SECONDS)))

    def _agrees(self, trial: list[int]) -> bool:
        with contextlib.suppress(Exception):
            return agree(trial, self._trial)
        return False

    @cached_property
    def _trial(self) -> list[int]:
        return live_task.trial(self._setup.world, TRIAL_SECONDS)

    def _start(self, count: int) -> None:
        added = {k: v for k, v in gym.registry.items() if "gymnasium." not in str(v.entry_point)}
        setup = dataclasses.replace(self._setup, baselines={})
        # Not all can be pickled, and not every process may have children.
        with contextlib.suppress(Exception):
            self._shipment, packed = Shipment.pack(Job(setup, self._budget, self._check, added))
            scratch = tempfile.TemporaryDirectory(prefix="tdkit-", ignore_cleanup_errors=True)
            self._folder = folder = Path(self._exits.enter_context(scratch))
            (folder / "job").write_bytes(packed)
            np.zeros(len(self._runs.views) + 1, np.int64).tofile(folder / "board")
            self._board = live_task.board_in(folder)
            self._pool = pool = self._exits.enter_context(process_pool(count))
            self._preparing = [pool.submit(live_task.prepare, folder) for _ in range(count)]

    def _hand_out(self) -> None:
        """Tasks shrink towards the end, so that all finish together."""
        runs, sent = self._runs, []
        size = min(_TASK_SECONDS / self._run_seconds, len(runs.waiting) / (2 * self._most + 2))
        places = [runs.waiting[index] for index in range(max(1, int(size)))]
        try:
            for place in places:
                view, paused = runs.views[place], runs.paused.get(place)
                environment = live_task.written(self._shipment, paused)
                sent.append(Standing(place, view.first, view.copy().arrays, environment))
                self._board[place] = view.arrays["clock"][self._budget.unit][0]
            counts = {place: int(self._board[place]) for place in places}
            self._tasks[self._pool.submit(live_task.play, self._folder, sent)] = counts
        except Exception:  # they stay here
            self._are_fit = False
            return
        self._idle -= 1
        for _ in places:
            runs.waiting.popleft()

    def _take_back(self, task: Future) -> None:
        places = self._give_up(task)
        if isinstance(error := task.exception(), BrokenExecutor):
            self._fail(error)
        if error:
            self._are_fit = False
            self._runs.waiting.extendleft(reversed(places))
            return
        runs, failure, traceback = task.result()
        for place, _, arrays, paused in runs:
            own = self._runs.views[place].arrays
            for name, array in arrays.items():
                if array.shape == own[name].shape:
                    own[name][...] = array
                else:
                    own[name] = array
            self._runs.paused[place] = paused and self._shipment.read_reply(paused)
        self._idle += 1
        if failure:
            error = self._shipment.read_reply(failure)
            object.__setattr__(error, "__cause__", WorkerTraceback(f"\n{traceback.rstrip()}"))
            self._fail(error)

    def _give_up(self, task: Future) -> list[int]:
        """Returns the places of its runs, which stand as they did before it."""
        self._set_counts(counts := self._tasks.pop(task))
        return list(counts)

    def _set_counts(self, counts: dict[int, int]) -> None:
        """Progress is read from the clocks, so those of absent runs are kept going."""
        for place, count in counts.items():
            self._runs.views[place].arrays["clock"][self._budget.unit] = count

    def _fail(self, error: BaseException) -> None:
        self._failure.append(error)
        if not self._stop.requested:
            self._stop.request()
