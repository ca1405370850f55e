"""Sharing the runs of a live world with worker processes, once that is seen to save time.

This process plays runs from the first moment, and workers join in when they are ready, so no job
waits for them to start. Wherever they could give other results, it plays all the runs itself.
"""

import contextlib
import dataclasses
import math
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
from tdkit.engine.live_task import STOP, Check, Job, Standing, WorkerTraceback
from tdkit.engine.processes import process_pool
from tdkit.engine.setup import Setup
from tdkit.signals import Stop
from tdkit.worlds.live.sending import Shipment

WATCHED_SECONDS = 0.5  # before the pace is trusted
START_SECONDS = 1.5  # about what a worker takes to be ready
_TASK_SECONDS, _TICK_SECONDS = 1.0, 0.1


class LiveWorkers:
    """Those of one training, which may come in several stages. `exits` ends them."""

    def __init__(self, setup: Setup, check: Check, most: int, exits: contextlib.ExitStack) -> None:
        self._setup, self._check, self.most, self._exits = setup, check, most, exits
        self.began, self.may_start, self.are_fit, self.idle = time.monotonic(), True, True, 0
        self._preparing: list[Future] = []

    def start(self, count: int, runs: int) -> None:
        self.may_start = False
        added = {k: v for k, v in gym.registry.items() if "gymnasium." not in str(v.entry_point)}
        job = Job(dataclasses.replace(self._setup, baselines={}), self._check, added)
        # Not all can be pickled, and not every process may have children.
        with contextlib.suppress(Exception):
            self.shipment, packed = Shipment.pack(job)
            scratch = tempfile.TemporaryDirectory(prefix="tdkit-", ignore_cleanup_errors=True)
            self._folder = folder = Path(self._exits.enter_context(scratch))
            (folder / "job").write_bytes(packed)
            np.zeros(runs + 1, np.int64).tofile(folder / "board")
            self.board = live_task.board_in(folder)
            self._pool = pool = self._exits.enter_context(process_pool(count))
            self._preparing = [pool.submit(live_task.prepare, folder) for _ in range(count)]

    def have_room(self) -> bool:
        """Whether one is ready for a task."""
        for task in [task for task in self._preparing if task.done()]:
            self._preparing.remove(task)
            self.are_fit = self.are_fit and not task.exception() and self._agrees(task.result())
            self.idle += 1
        return self.are_fit and self.idle > 0

    def submit(self, budget: Budget, runs: list[Standing]) -> Future:
        self.idle -= 1
        return self._pool.submit(live_task.play, self._folder, budget, runs)

    def _agrees(self, trial: list[int]) -> bool:
        with contextlib.suppress(Exception):
            return live_task.agree(trial, self._trial)
        return False

    @cached_property
    def _trial(self) -> list[int]:
        return live_task.trial(self._setup.world)


class Stage:
    """While it is entered, workers take waiting runs at each `tick`, to spend one budget."""

    def __init__(
        self, workers: LiveWorkers, budget: Budget, runs: LiveRuns, stop: Stop, tick: Callable
    ) -> None:
        self._workers, self._budget, self._runs = workers, budget, runs
        self._stop, self._tick, self._failures = stop, tick, list[BaseException]()
        self._tasks: dict[Future, dict[int, int]] = {}  # where each run's count stood, by place
        self._clocks = [runs.views[place].arrays["clock"][budget.unit] for place in runs.waiting]
        self._work = sum(budget.total - int(budget.spent(runs.views[p])[0]) for p in runs.waiting)
        self._began, self._counted_before = time.monotonic(), self._counted()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        """Even after an error, the runs that are with workers are brought back."""
        try:
            if self._tasks and not isinstance(error, KeyboardInterrupt):
                self._stop.request()
                self._tick = lambda: None
                self.finish()
        finally:
            for task in list(self._tasks):
                self._give_up(task)
        if self._failures and not error:
            raise self._failures[0]

    def tick(self) -> None:
        workers, waiting = self._workers, self._runs.waiting
        if workers.may_start and waiting and (count := self._worthwhile()):
            workers.start(count, len(self._runs.views))
        for task in list(self._tasks):
            if task.done():
                self._take_back(task)
            else:
                self._set_counts({place: workers.board[place] for place in self._tasks[task]})
        if self._tasks and self._stop.requested:
            workers.board[STOP] = True
        while waiting and not self._stop.requested and workers.have_room():
            self._hand_out()
        self._tick()

    def finish(self) -> None:
        while self._tasks:
            wait(self._tasks, _TICK_SECONDS, FIRST_COMPLETED)
            self.tick()

    def _counted(self) -> int:
        return sum(int(clock[0]) for clock in self._clocks)

    def _seconds_for_all(self) -> float:
        """By the pace so far."""
        done = max(1, self._counted() - self._counted_before)
        return (time.monotonic() - self._began) * self._work / done

    def _worthwhile(self) -> int:
        """How many workers would have something to do."""
        now, workers, waiting = time.monotonic(), self._workers, len(self._runs.waiting)
        if now - workers.began < WATCHED_SECONDS or now - self._began < WATCHED_SECONDS / 5:
            return 0
        # A training that has had other stages is taken to go on for as long again.
        left = max(self._seconds_for_all() - (now - self._began), self._began - workers.began)
        # Each needs about a second of work, and they start only once.
        return min(workers.most, waiting, math.ceil(left)) if left > 2 * START_SECONDS else 0

    def _hand_out(self) -> None:
        """Tasks shrink towards the end, so that all finish together."""
        workers, runs, sent = self._workers, self._runs, []
        size = len(runs.waiting) / (2 * workers.most + 2)
        if size >= 2:
            size = min(size, _TASK_SECONDS * len(self._clocks) / self._seconds_for_all())
        places = [runs.waiting[index] for index in range(max(1, int(size)))]
        try:
            for place in places:
                view, paused = runs.views[place], runs.paused.get(place)
                environment = live_task.written(workers.shipment, paused)
                sent.append(Standing(place, view.first, view.copy().arrays, environment))
                workers.board[place] = view.arrays["clock"][self._budget.unit][0]
            counts = {place: int(workers.board[place]) for place in places}
            self._tasks[workers.submit(self._budget, sent)] = counts
        except Exception:  # they stay here
            workers.are_fit = False
            return
        for _ in places:
            runs.waiting.popleft()

    def _take_back(self, task: Future) -> None:
        workers, places = self._workers, self._give_up(task)
        if isinstance(error := task.exception(), BrokenExecutor):
            self._fail(error)
        if error:
            workers.are_fit = False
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
            self._runs.paused[place] = paused and workers.shipment.read_reply(paused)
        workers.idle += 1
        if failure:
            error = workers.shipment.read_reply(failure)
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
        self._failures.append(error)
        if not self._stop.requested:
            self._stop.request()
