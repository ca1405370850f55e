"""Training on an environment that has to be stepped: giving each run its own, and keeping it."""

import contextlib
import weakref
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from tdkit.engine.curve import Budget
from tdkit.engine.live_run import LiveRuns, play_run
from tdkit.engine.setup import Setup
from tdkit.engine.vector_run import kind_of_run
from tdkit.jit import Memory
from tdkit.signals import Stop
from tdkit.worlds.live.template import Paused, Template

if TYPE_CHECKING:
    from tdkit.engine.live_workers import LiveWorkers

# No array can hold an environment. Each is kept for as long as the memory of its run is, and a
# copy of that memory finds it by where the run stands.
_kept: weakref.WeakKeyDictionary[Memory, list[Paused]] = weakref.WeakKeyDictionary()
_paused: weakref.WeakValueDictionary[tuple[object, ...], Paused] = weakref.WeakValueDictionary()
# Of each training that is under way.
_exits: dict[Memory, contextlib.ExitStack] = {}
_workers: dict[Memory, "LiveWorkers"] = {}


@contextlib.contextmanager
def keeping_workers(memory: Memory) -> Iterator[None]:
    """Around all the calls of `run_live` that make up one training, which then share them."""
    try:
        with contextlib.ExitStack() as _exits[memory]:
            yield
    finally:
        del _exits[memory]
        _workers.pop(memory, None)


def run_live(
    setup: Setup,
    budget: Budget,
    memory: Memory,
    cores: int,
    check: Callable[[Setup, Budget, Memory], None],
    tick: Callable[[], None],
) -> bool:
    """Advance `memory` in place, whatever is raised. Returns False if Ctrl-C stopped it.

    A worker process calls `check` on its own runs, as this one calls `tick`.
    """
    template, kept = setup.world.template(), _kept.setdefault(memory, [])
    if memory.first + memory.runs > 1:
        template.require_several(setup.world.name)
    views = {run: memory.view(run, run + 1) for run in range(memory.runs)}
    paused = {run: _paused.get(_standing(template, view)) for run, view in views.items()}
    runs = LiveRuns(views, paused, deque(run for run in views if not budget.is_spent(views[run])))
    stop = Stop()
    try:
        with stop:
            if min(cores, len(runs.waiting)) < 2 or template.has_processes:
                _play_waiting(setup, budget, runs, stop, tick)
            else:
                from tdkit.engine.live_workers import LiveWorkers, Stage

                if memory not in _workers:
                    _workers[memory] = LiveWorkers(setup, check, cores - 1, _exits[memory])
                with Stage(_workers[memory], budget, runs, stop, tick) as stage:
                    while runs.waiting and not stop.requested:  # a worker may hand some back
                        _play_waiting(setup, budget, runs, stop, stage.tick)
                        stage.finish()
    finally:
        memory.absorb(views)
        for run, environment in paused.items():
            if environment:
                _paused[_standing(template, memory.view(run, run + 1))] = environment
                kept.append(environment)
    return not stop.requested


def _play_waiting(
    setup: Setup, budget: Budget, runs: LiveRuns, stop: Stop, tick: Callable[[], None]
) -> None:
    kind, latest = kind_of_run(setup), None
    while runs.waiting and not stop.requested:
        run = runs.waiting.popleft()
        # An environment that raises may be broken, so its run goes on in a new one.
        before = runs.paused.pop(run)
        try:
            latest = play_run(kind, setup, budget, runs.views[run], before, latest, stop, tick)
            runs.paused[run] = latest
        except (KeyboardInterrupt, EOFError, ConnectionError):
            # Ctrl-C also reaches the processes of an async vector environment, and ends them.
            if not (stop.requested and setup.world.template().has_processes):
                raise


def _standing(template: Template, run: Memory) -> tuple[object, ...]:
    """What tells this run, at this point of its history, from any other."""
    clock = run.arrays["clock"][0]
    # A table that grows has room to spare, which differs from one copy to the next.
    values = run.arrays["q"][0, : run.used("keys.used") or None]
    arrays = values, run.arrays["env_rng"], run.arrays["agent_rng"]
    digests = (zlib.crc32(array.data) for array in arrays)
    return template, run.first, int(clock["steps"]), int(clock["episodes"]), *digests
