"""What the planners' drivers share: a run works in rounds, until more would gain nothing."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tdkit.engine.curve import Budget
from tdkit.engine.driver import Driver
from tdkit.engine.history import History
from tdkit.engine.pool import thread_count
from tdkit.errors import InputError
from tdkit.jit import Memory
from tdkit.jit.memory import record_dtype
from tdkit.signals import Stop

_MOST_STAGES = 128
_STAGE = record_dtype(steps=np.int64, reward=float, time=float, length=float, ended=float)


class Stage(NamedTuple):
    """How the policy in hand does, as undiscounted means over some episodes."""

    reward: float
    time: float
    length: float  # in steps
    ended: float  # the share that terminated


class Rounds(Driver):
    """A step of its budget is one call of the simulator's `step`."""

    @abstractmethod
    def rounds(self, budget: Budget, run: Memory, threads: int) -> Iterator[Stage | None]:
        """Work on one run, counting the steps on its clock, and return when it is done.

        It yields several times a second, at points from which `run` can be saved and carried on.
        """

    def allocate(self, budget: Budget, memory: Memory) -> None:
        self._require_steps(budget)
        memory.clock()
        memory.record("tally", origin=np.int64, stages=np.int64, is_done=bool)
        memory.array("stages", (_MOST_STAGES,), _STAGE)
        memory.bound("tally", _MOST_STAGES + 1, "stages")

    def advance(
        self, budget: Budget, memory: Memory, threads: int | None, tick: Callable[[], None]
    ) -> bool:
        waiting = np.flatnonzero(~memory.arrays["tally"]["is_done"]).tolist()
        runs = {number: memory.view(number, number + 1) for number in waiting}
        try:
            with Stop() as stop:
                for run in runs.values():
                    for stage in self.rounds(budget, run, thread_count(threads)):
                        if stage:
                            _record(run, stage)
                        tick()
                        if stop.requested:
                            return False
                    run.arrays["tally"]["is_done"] = True
        finally:
            memory.absorb(runs)
        return True

    def extend(self, memory: Memory, old: Budget, more: Budget) -> Budget:
        self._require_steps(more)
        memory.arrays["tally"]["is_done"] = False
        return Budget("steps", old.total + more.total)

    def closed(self, budget: Budget, memory: Memory) -> Budget:
        if not (budget.is_open and memory.arrays["tally"]["is_done"].all()):
            return budget
        return Budget("steps", max(1, int(memory.arrays["clock"]["steps"].max())))

    def history(self, budget: Budget, memory: Memory) -> History:
        """At each point, the curve shows the latest stage."""
        clock, tally, stages = (memory.arrays[name] for name in ("clock", "tally", "stages"))
        shown = np.zeros((memory.runs, len(positions := budget.positions())), _STAGE)
        shown["reward"] = shown["length"] = np.nan
        for run, count in enumerate(tally["stages"].tolist()):
            reached = positions <= (budget.total if tally["is_done"][run] else clock["steps"][run])
            latest = np.searchsorted(stages["steps"][run, 1:count], positions, "right")
            shown[run, reached & (count > 0)] = stages[run, latest[reached & (count > 0)]]
        world, objective = self.setup.world, self.setup.objective
        is_rate = objective.is_average or not (world.time_limit or stages["ended"].any())
        with np.errstate(all="ignore"):
            returns = shown["reward"] / shown["time"] if is_rate else shown["reward"].copy()
        totals = {"returns": returns, "lengths": shown["length"].copy()}
        totals["rms_error"] = np.zeros((memory.runs, 0))
        spent = np.where(tally["is_done"], budget.total, clock["steps"].clip(0, budget.total - 1))
        none, reward = np.zeros(memory.runs, np.int64), np.nansum(stages["reward"], axis=1)
        return History(clock["steps"], none, spent, reward, none, none, totals, is_rate=is_rate)

    def _require_steps(self, budget: Budget) -> None:
        if budget.unit != "steps":
            raise InputError(
                f"{self.setup.method.name} plays no episodes; give the budget as steps, or none."
            )


def _record(run: Memory, stage: Stage) -> None:
    [tally], [stages], [clock] = (run.arrays[name] for name in ("tally", "stages", "clock"))
    if tally["stages"] == _MOST_STAGES:
        stages[: _MOST_STAGES // 2], tally["stages"] = stages[1::2].copy(), _MOST_STAGES // 2
    stages[tally["stages"]] = clock["steps"], *stage
    tally["stages"] += 1
