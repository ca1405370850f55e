"""A grade as its reader sees it, whatever it was found from."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Literal

import numpy as np

from tdkit.grading.verdict import NEAR
from tdkit.mdp import Gamma
from tdkit.tables.cells import cell, with_interval
from tdkit.tables.html import summary_html

Interval = tuple[float, float]
Basis = Literal["exact", "from a sampled model", "from the learned model", "by rollouts"]


@dataclass(frozen=True)
class Comparison:
    """A baseline beside the learned policies. The intervals are 95%, and None where it is exact."""

    value: float
    difference: float  # the policies' mean value less the baseline's, on the same draws
    interval: Interval | None = None
    difference_interval: Interval | None = None

    def __str__(self) -> str:
        low, high = self.difference_interval or (self.difference, self.difference)
        worth = with_interval(self.value, self.interval)
        if low > 0:
            side, gap, interval = "better", self.difference, (low, high)
        elif high < 0:
            side, gap, interval = "worse", -self.difference, (-high, -low)
        elif low < high:
            gap_text = with_interval(self.difference, self.difference_interval)
            return f"{worth}; the policy differs by {gap_text}, which may be chance"
        else:
            return worth if math.isnan(low) else f"{worth}; the policy is no better and no worse"
        by = with_interval(gap, self.difference_interval and interval)
        return f"{worth}; the policy is {side} by {by}"


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """How good the greedy policies are, and why they fall short where they do."""

    gamma: Gamma
    basis: Basis
    policy_values: np.ndarray  # (runs,): each one's value from the start, or its reward per time
    policy_value: float  # their mean
    interval: Interval | None  # 95%: over runs, or over one run's rollouts
    shortfall: Interval  # how far that mean is below the optimum: at least, and at most
    challenger: str | None = None  # the policy that shows it to be short, if no model does
    optimal_value: float | None = None
    near_optimal_runs: int | None = None
    return_within_limit: float | None = None  # undiscounted, if the world has a time limit
    baselines: Mapping[str, Comparison] = field(default_factory=dict)
    reasons: tuple[str, ...] = ()  # why learning fell short, and what else a reader must know
    unexplored: float | None = None  # with a learned model: the share of actions barely tried

    @property
    def exact(self) -> bool:
        """Whether it is from an exact model."""
        return self.basis == "exact"

    @property
    def verdict(self) -> str | None:
        """A warning, unless the policies are known to be within 1% of the optimum."""
        (least, most), runs = self.shortfall, len(self.policy_values)
        subject = "The policy is" if runs == 1 else f"On average, the {runs:,} runs' policies are"
        if least == math.inf:
            return f"{subject} short of the optimum without limit."
        if most < math.inf:
            if not most or most <= NEAR * abs(self.policy_value + most) + self._slack:
                return None
            return f"{subject} {self._amount} short of the optimum."
        if least > 0:
            return (
                f"{subject} at least {self._share(least)} short of the optimum: {self.challenger} "
                "does that much better. It may be further short, since nothing bounds the optimum."
            )
        return (
            f"{subject} an unknown distance from the optimum: nothing bounds that from above, and "
            "no other policy was shown to do better."
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """The verdict, if there is one, and then the reasons."""
        return (self.verdict, *self.reasons) if self.verdict else self.reasons

    def summary(self) -> dict[str, str | None]:
        """The grade, as labelled lines."""
        near, runs = self.near_optimal_runs, len(self.policy_values)
        limited, worth = cell(self.return_within_limit), self._worth
        passed = f"{near or 0:,} of {runs:,} runs" if runs > 1 else "yes" if near else "no"
        return {
            "Verdict": self.verdict,
            "Policy value": f"{worth}, {self.basis}",
            "Optimal value": cell(self.optimal_value),
            "Shortfall": self._amount if self.shortfall[1] < math.inf else None,
            "Within 1%": None if near is None else passed,
            "Unexplored": _of_the_actions(self.unexplored),
            "Return": limited and f"{limited} undiscounted, within any time limit",
        } | self._baseline_lines

    def beneath(self, facts: Mapping[str, str | None]) -> dict[str, str | None]:
        """`summary` after other labelled lines, but with the verdict still first."""
        return {"Verdict": None, **facts} | self.summary()

    def as_dict(self) -> dict[str, object]:
        """For JSON."""
        fields = {name: value for name, value in vars(self).items() if name != "reasons"}
        baselines = {name: asdict(each) for name, each in self.baselines.items()}
        derived = {"exact": self.exact, "notes": self.notes, "baselines": baselines}
        return {"verdict": self.verdict} | fields | derived

    def __repr__(self) -> str:
        line = f"policy value {self._worth}"
        line += "" if isinstance(self.gamma, str) else f" at gamma {self.gamma:g}"
        if self.optimal_value is not None:
            line += f"; the optimum is {cell(self.optimal_value)}"
        baselines = [f"{label}: {text}" for label, text in self._baseline_lines.items()]
        return "\n".join(filter(None, [self.verdict, line, *baselines, *self.reasons]))

    def _repr_html_(self) -> str:
        return summary_html(self.beneath({"Gamma": cell(self.gamma)}), notes=self.reasons)

    @property
    def _worth(self) -> str:
        unit = " per unit of time" * isinstance(self.gamma, str)
        is_certain = self.exact and len(self.policy_values) == 1
        is_certain |= self.interval == (self.policy_value,) * 2 and self.unexplored is not None
        return with_interval(self.policy_value, None if is_certain else self.interval) + unit

    @property
    def _baseline_lines(self) -> dict[str, str]:
        return {
            "Baseline" if name == "baseline" else f"Baseline {cell(name)}": str(comparison)
            for name, comparison in self.baselines.items()
        }

    @property
    def _slack(self) -> float:
        """An exact model's error bounds are no reason to warn, even where the optimum is 0."""
        return (self.shortfall[1] - self.shortfall[0]) * self.exact

    @property
    def _amount(self) -> str:
        """Of a shortfall that is bounded on both sides."""
        least, most = self.shortfall
        if most <= 1e-6 * abs(self.policy_value):  # no more than the solvers' rounding
            return "0"
        if self.exact or most - least <= 0.01 * most:
            return self._share(least and (least + most) / 2)
        return (
            f"{self._share(least)} to {self._share(most)}"
            if least
            else f"up to {self._share(most)}"
        )

    def _share(self, gap: float) -> str:
        """With its percentage of the optimum, unless the two values lie on either side of 0."""
        value, better = self.policy_value, self.policy_value + gap
        if not gap or value * better < 0 or abs(better) < 1e-6 * gap:
            return _rounded(gap)
        return f"{_rounded(gap)} ({_rounded(100 * gap / abs(better))}%)"


def _of_the_actions(share: float | None) -> str | None:
    if share is None:
        return None
    return f"{_rounded(100 * share) + '%' if share else 'none'} of the actions in the states seen"


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
