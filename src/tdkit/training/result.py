"""What `train` returns."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tdkit.files import PathLike
from tdkit.training.policy import Policy
from tdkit.training.report import Report, grade
from tdkit.training.runs import Runs

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure


class Result(Runs):
    """Many independent runs of a control method."""

    @cached_property
    def q(self) -> np.ndarray:
        """(runs, states, actions). Illegal actions are -inf, and states that a run lacks NaN."""
        return self.estimates.aligned(self.estimates.q(slice(None)), np.nan)

    @cached_property
    def visits(self) -> np.ndarray:
        """(runs, states, actions): how often each value was updated."""
        return self.estimates.aligned(self.estimates.visits(slice(None)), 0)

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
