"""Spreading compiled runs over threads.

Runs go to the threads in cohorts, and each cohort advances in short slices. Between slices
Python sees Ctrl-C, and gives more room to parts that have asked for it.
"""

import math
import os
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from tdkit.engine.curve import Budget
from tdkit.engine.loop import Slice, assemble, run_slice
from tdkit.engine.queues import Job, Queue, is_worthwhile, lane_count
from tdkit.engine.setup import Setup
from tdkit.errors import check_count
from tdkit.jit import Bundle, Memory
from tdkit.jit.directory import OutOfRoom
from tdkit.jit.faithful.user_errors import raised
from tdkit.signals import Stop

_SLICE_SECONDS = 0.02
_FIRST_SLICE_STEPS = 16  # a step of Dyna-Q or of an uncompiled simulator can be slow
_COHORTS_PER_THREAD = 4
_COHORT_STATES = 2**16  # what a cohort sets up for its runs should stay in the processor's cache
_GUESSED_STATES = 2**11  # for a simulator
_COHORT_WITH_TAPES = 64  # every run's tape is as long as the longest in its cohort


Loop = Callable[[Setup, Budget, Memory], Slice]  # binds a compiled loop to a cohort


def run_compiled(
    setup: Setup, budget: Budget, memory: Memory, threads: int, tick: Callable[[], None]
) -> bool:
    """Advance `memory` in place. Returns False if Ctrl-C stopped it. `tick` is called meanwhile."""
    loop, size = chosen_loop(setup, budget, memory, threads)
    cohorts = {
        first: memory.view(first, min(first + size, memory.runs))
        for first in range(0, memory.runs, size)
    }
    try:
        with Stop() as stop, ThreadPoolExecutor(threads) as pool:
            jobs = {pool.submit(_work, loop, setup, budget, c, stop) for c in cohorts.values()}
            try:
                while jobs:
                    done, jobs = wait(jobs, 0.1, FIRST_EXCEPTION)
                    for job in done:
                        job.result()
                    tick()
            except BaseException:
                stop.request()
                raise
    finally:
        memory.absorb(cohorts)
    return not stop.requested


def thread_count(asked: int | None) -> int:
    """By default, the cores that this process may run on, within its container's quota."""
    if asked is not None:
        return check_count("threads", asked, 1, 1024)
    import proclimits

    usable = getattr(os, "sched_getaffinity", None)
    cores = len(usable(0)) if usable else os.cpu_count() or 1
    return min(cores, math.ceil(proclimits.get_cpu_limit() or cores))


def chosen_loop(setup: Setup, budget: Budget, memory: Memory, threads: int) -> tuple[Loop, int]:
    """The faster loop for this job, and how many runs a cohort has."""
    share = memory.runs if threads == 1 else memory.runs // (threads * _COHORTS_PER_THREAD)
    largest = _COHORT_WITH_TAPES if memory.can_grow else 1024
    size = max(1, min(share, largest, _COHORT_STATES // (setup.store.n_rows or _GUESSED_STATES)))
    each, steps = -(-memory.runs // threads), memory.runs * budget.guessed_steps(setup.world)
    if is_worthwhile(Job(setup, budget, memory.view(0, 0)), each, steps):
        return bind_lanes, min(each, -(-size // lane_count()) * lane_count())
    return bind_loop, size


def bind_lanes(setup: Setup, budget: Budget, cohort: Memory) -> Slice:
    [queue] = Queue.sorted([Job(setup, budget, cohort)])
    return queue.bind()


def bind_loop(setup: Setup, budget: Budget, cohort: Memory) -> Slice:
    """The compiled loop over this memory."""
    return Bundle(assemble(setup, budget, cohort)).bind(run_slice, 0, 0, 0)


def advance_in_slices(
    bind: Callable[[], Slice], runs: int, is_stopped: Callable[[], bool] = bool
) -> None:
    """Call a kernel like `run_slice` until its runs are done. `bind` builds its parts anew."""
    run, allowance, advance = 0, _FIRST_SLICE_STEPS, None
    try:
        while run < runs and not is_stopped():
            advance = advance or bind()
            began = time.perf_counter()
            try:
                run, unspent = advance(run, runs, allowance)
            except Exception as error:
                raise raised(error) from None
            if unspent:  # a part is short of room, which building it again provides
                advance = None
            else:
                speed_up = _SLICE_SECONDS / (time.perf_counter() - began + 1e-9)
                allowance = max(1, int(allowance * min(speed_up, 16)))
    except MemoryError:
        raise OutOfRoom("The machine ran out of memory; make the states coarser.") from None


def _work(loop: Loop, setup: Setup, budget: Budget, cohort: Memory, stop: Stop) -> None:
    try:
        advance_in_slices(lambda: loop(setup, budget, cohort), cohort.runs, lambda: stop.requested)
    finally:
        cohort.trim()
