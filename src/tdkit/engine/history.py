"""How the runs went, in the form that results are read from and that files keep."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdkit.archive import Arrays
from tdkit.engine.curve import Budget
from tdkit.jit import Memory
from tdkit.jit.memory import shared

COUNTS = "steps", "episodes", "spent", "reward", "cut", "at_limit"
CURVES = "returns", "lengths", "rms_error"


@dataclass(frozen=True, eq=False)
class History:
    """The first axis of each array is the run."""

    steps: np.ndarray
    episodes: np.ndarray
    spent: np.ndarray  # of the budget
    reward: np.ndarray  # since the curve began
    cut: np.ndarray  # episodes that did not terminate
    at_limit: np.ndarray  # episodes that lasted as long as they could
    totals: Arrays  # of each curve. That of the error is empty unless the true values are known
    sizes: np.ndarray | None = None  # how many episodes each total is of, unless it is a mean
    is_rate: bool = False  # episodes do not end, so `returns` are rewards per unit of time

    @classmethod
    def of(cls, memory: Memory, budget: Budget, has_errors: bool) -> "History":
        arrays, spent = memory.arrays, budget.spent(memory)
        clock, tally, bins = arrays["clock"], arrays["tally"], arrays["bins"]
        source, sizes = (bins, bins["episodes"]) if budget.unit == "steps" else (arrays, None)
        if sizes is None and (spent < budget.total).any():
            sizes = np.arange(budget.total) < spent[:, None]
        errors = source["errors"] if has_errors else np.zeros((memory.runs, 0))
        totals = dict(zip(CURVES, [source["returns"], source["lengths"], errors], strict=True))
        reward = arrays["returns"].sum(axis=1) + bins["returns"].sum(axis=1) + tally["earned"]
        counts = clock["steps"], clock["episodes"], spent, reward, tally["cut"], tally["at_limit"]
        return cls(*counts, totals, sizes)

    @cached_property
    def curves(self) -> Arrays:
        """Each is NaN where no episode has ended."""
        if self.sizes is None:
            return {name: shared(total) for name, total in self.totals.items()}
        sizes = np.where(self.sizes, self.sizes, np.nan)
        return {name: t / sizes if t.size else t for name, t in self.totals.items()}

    def arrays(self) -> Arrays:
        """As a file keeps it."""
        return {name: getattr(self, name) for name in COUNTS} | self.curves

    @classmethod
    def taken_from(cls, arrays: Arrays) -> "History":
        """From what `arrays` gave, which it removes from among a file's results."""
        totals = {name: arrays.pop(name) for name in CURVES}
        steps, episodes, spent, reward, cut, at_limit = map(arrays.pop, COUNTS)
        return cls(steps, episodes, spent, reward, cut, at_limit, totals)
