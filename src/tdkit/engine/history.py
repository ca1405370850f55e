"""How the runs went, in the form that results are read from and that files keep."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdkit.archive import Arrays
from tdkit.engine.curve import Budget, in_progress, may_be_rate
from tdkit.engine.rates import BINS, per_time
from tdkit.engine.setup import Setup
from tdkit.jit import Memory
from tdkit.jit.memory import shared
from tdkit.methods.differential import learned_rates

COUNTS = "steps", "episodes", "spent", "reward", "cut", "at_limit"
CURVES = "returns", "lengths", "rms_error"
_OPTIONAL = "time", "reward_rate"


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
    time: np.ndarray | None = None  # that `reward` took, if steps have durations
    reward_rate: np.ndarray | None = None  # as a rule has learned it, for the average reward

    @classmethod
    def of(cls, memory: Memory, budget: Budget, setup: Setup) -> "History":
        arrays, spent = memory.arrays, budget.spent(memory)
        clock, tally, bins = arrays["clock"], arrays["tally"], arrays["bins"]
        source, sizes = (bins, bins["episodes"]) if budget.unit == "steps" else (arrays, None)
        if sizes is None and (spent < budget.total).any():
            sizes = np.arange(budget.total) < spent[:, None]
        errors = source["errors"] if setup.truth is not None else np.zeros((memory.runs, 0))
        totals = dict(zip(CURVES, [source["returns"], source["lengths"], errors], strict=True))
        reward = arrays["returns"].sum(axis=1) + bins["returns"].sum(axis=1) + tally["earned"]
        reward += tally["dropped"]
        counts = clock["steps"], clock["episodes"], spent, reward, tally["cut"], tally["at_limit"]
        time = tally["time"] + tally["lasted"] if setup.world.timed else None
        history = cls(*counts, totals, sizes, time=time)
        rate = learned_rates(arrays) if setup.objective.is_average else None
        goes_on = budget.unit == "steps" and not any_ended(arrays)
        if rate is None and not (goes_on and may_be_rate(setup)):
            return history
        with np.errstate(all="ignore"):  # overflow is reported as divergence
            curves = history.curves | _rates(arrays, budget, spent, setup)
        return cls(*counts, curves, None, True, time, rate)

    @cached_property
    def curves(self) -> Arrays:
        """Each is NaN where no episode has ended."""
        if self.sizes is None:
            return {name: shared(total) for name, total in self.totals.items()}
        sizes = np.where(self.sizes, self.sizes, np.nan)
        return {name: t / sizes if t.size else t for name, t in self.totals.items()}

    def arrays(self) -> Arrays:
        """As a file keeps it."""
        named = {name: getattr(self, name) for name in (*COUNTS, *_OPTIONAL)}
        named["is_rate"] = np.full(len(self.steps), self.is_rate)
        return {name: array for name, array in named.items() if array is not None} | self.curves

    @classmethod
    def taken_from(cls, arrays: Arrays) -> "History":
        """From what `arrays` gave, which it removes from among a file's results."""
        totals = {name: arrays.pop(name) for name in CURVES}
        steps, episodes, spent, reward, cut, at_limit = map(arrays.pop, COUNTS)
        is_rate = bool(np.any(arrays.pop("is_rate", False)))
        time, rate = (arrays.pop(name, None) for name in _OPTIONAL)
        return cls(steps, episodes, spent, reward, cut, at_limit, totals, None, is_rate, time, rate)


def any_ended(arrays: Arrays) -> bool:
    """Whether any episode has ended before it was cut off at the limit."""
    tally = arrays["tally"]
    return bool((np.minimum(tally["at_limit"], tally["cut"]) < arrays["clock"]["episodes"]).any())


def _rates(arrays: Arrays, budget: Budget, spent: np.ndarray, setup: Setup) -> Arrays:
    """The curves that differ where episodes do not count. They are NaN beyond what is `spent`."""
    if budget.unit == "episodes":
        reached = budget.positions() <= spent[:, None]
        return {"returns": per_time(arrays["returns"], arrays["times"], reached)}
    bins, runs = arrays["rates"].copy(), np.arange(len(spent))
    latest = ((spent - 1) * BINS // budget.total).clip(min=0)
    for name, so_far in zip(("reward", "time"), in_progress(arrays, setup.world), strict=True):
        bins[name][runs, latest] += so_far - arrays["entered"][name]  # of a run that was stopped
    reached = (np.arange(BINS) <= latest[:, None]) | (budget.positions() <= spent[:, None])
    curves = {"returns": per_time(bins["reward"], bins["time"], reached)}
    if setup.truth is not None:
        curves["rms_error"] = per_time(bins["errors"], bins["n_errors"], reached)
    return curves
