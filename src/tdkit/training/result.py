"""What training returns, and how it is carried on."""

import os
import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tdkit.errors import InputError, check_count
from tdkit.files import PathLike
from tdkit.jit import Memory
from tdkit.stats import mean_interval
from tdkit.training import curve, saving
from tdkit.training.curve import PATIENCE, Budget
from tdkit.training.estimates import Estimates
from tdkit.training.learner import Setup
from tdkit.training.live import run_live
from tdkit.training.policy import Policy
from tdkit.training.pool import bind_loop, run_compiled
from tdkit.training.report import Report, grade
from tdkit.training.stepper import Stepper
from tdkit.worlds.world import LiveWorld

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

Progress = Callable[[float], None]  # is told the share of the work that is done
_ALL = slice(None)


class Result:
    """Many independent runs of one method on one world. It never changes once it is made."""

    def __init__(self, setup: Setup, budget: Budget, memory: Memory, seconds: float = 0.0) -> None:
        self.world, self.method = setup.world, setup.method
        self.gamma, self.seed = setup.gamma, setup.seed
        self.runs, self.budget, self.seconds = memory.runs, budget, seconds
        self.estimates = Estimates(setup, memory)
        self._setup, self._memory = setup, memory

    @cached_property
    def q(self) -> np.ndarray:
        """(runs, states, actions). Illegal actions are -inf."""
        return self.estimates.q(_ALL)

    @cached_property
    def visits(self) -> np.ndarray:
        """(runs, states, actions): how often each value was updated."""
        return self.estimates.visits(_ALL)

    @property
    def steps(self) -> np.ndarray:
        """(runs,): environment steps taken."""
        return self._memory.arrays["clock"]["steps"].copy()

    @property
    def episodes(self) -> np.ndarray:
        """(runs,): episodes finished."""
        return self._memory.arrays["clock"]["episodes"].copy()

    @cached_property
    def returns(self) -> np.ndarray:
        """Undiscounted: (runs, episodes), or under `steps=` the means in (runs, 100) bins."""
        return curve.read(self._memory, self.budget, "returns")

    @cached_property
    def lengths(self) -> np.ndarray:
        """The episodes' numbers of steps, arranged like `returns`."""
        return curve.read(self._memory, self.budget, "lengths")

    @property
    def finished(self) -> bool:
        """False if Ctrl-C stopped it before its budget was spent."""
        return bool((self.budget.spent(self._memory) >= self.budget.total).all())

    def curve(self, of: str = "returns") -> "pl.DataFrame":
        """The mean over runs of "returns" or "lengths", with its 95% interval."""
        import polars as pl

        if of not in ("returns", "lengths"):
            raise InputError(f'A curve is of "returns" or "lengths", not {of!r}.')
        axis = {self.budget.unit.removesuffix("s"): self.budget.positions()}
        return pl.DataFrame(axis | mean_interval(getattr(self, of))._asdict())

    def policy(self, run: int = 0) -> Policy:
        """The greedy policy of one run."""
        return self.estimates.policy(run)

    def values(self, run: int = 0) -> "pl.DataFrame":
        """For each state of one run: its greedy action, value, visits and whether it was seen."""
        return self.policy(run).table()

    @cached_property
    def report(self) -> Report:
        """How good the greedy policies are, beside the optimum, and why if they fall short."""
        return grade(self.estimates, self.budget)

    def plot(self, path: PathLike | None = None, run: int = 0) -> "Figure":
        """The learning curve, and one run's values and policy; saved to `path` if it is given."""
        from tdkit.plots import plot_result

        return plot_result(self, path, run)

    def save(self, path: PathLike) -> None:
        saving.save(path, saving.Saved(self._setup, self.budget, self._memory, self.seconds))

    def resume(
        self,
        episodes: int | None = None,
        steps: int | None = None,
        *,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> "Result":
        """Train every run further, and return a new result. With no budget, finish the last one."""
        saving.require_rule(self.method)
        more, memory = Budget.given(episodes, steps), self._memory.copy()
        if more is None and self.finished:
            raise InputError("This result has spent its budget; give more episodes or steps.")
        budget = self.budget if more is None else curve.extend(memory, self.budget, more)
        return spend(self._setup, budget, memory, threads, progress, self.seconds)

    def __repr__(self) -> str:
        return (
            f"<Result of {self.method!r} on {self.world.name} at gamma {self.gamma:g}: "
            f"{self.runs:,} × {self.budget.total:,} {self.budget.unit}>"
        )


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped training. `result` holds the work so far, to save or resume."""

    def __init__(self, result: Result) -> None:
        super().__init__("The work so far is this exception's .result")
        self.result = result


def spend(
    setup: Setup,
    budget: Budget,
    memory: Memory,
    threads: int | None,
    progress: Progress | None,
    seconds: float = 0.0,
) -> Result:
    """Run until the budget is spent. `memory` becomes the result's."""
    threads = _cores() if threads is None else check_count("threads", threads, 1, 1024)

    def tick() -> None:
        if progress:
            progress(float(budget.spent(memory).mean()) / budget.total)

    is_live = isinstance(setup.world, LiveWorld)
    (Stepper if is_live else bind_loop)(setup, budget, memory.view(0, 0))  # compiles, if need be
    began = time.perf_counter()
    if isinstance(setup.world, LiveWorld):
        undisturbed = run_live(setup, setup.world, budget, memory, tick)
    else:
        undisturbed = run_compiled(setup, budget, memory, threads, tick)
    result = Result(setup, budget, memory, seconds + time.perf_counter() - began)
    if not undisturbed:
        raise Interrupted(result)
    if not result.finished:
        raise InputError(
            f"Episodes of {setup.world.name} do not end: a run's first {PATIENCE} each went on for "
            f"{setup.world.episode_limit:,} steps; give the budget as steps, or set a time_limit."
        )
    if not np.isfinite([memory.arrays["q"].min(), memory.arrays["q"].max()]).all():
        raise InputError("The values became infinite or NaN; check the rule, or scale the rewards.")
    return result


def _cores() -> int:
    usable: Any = getattr(os, "sched_getaffinity", None)
    return len(usable(0)) if usable else os.cpu_count() or 1
