"""What a policy is to maximise."""

import math
from dataclasses import dataclass, field
from typing import Final, Literal, TypeVar

from tdkit.arrays import Floats
from tdkit.errors import InputError, check_number

AVERAGE: Final = "average"
Gamma = float | str  # a discount, or "average"
Criterion = Literal["discounted", "total", "average"]
_Amount = TypeVar("_Amount", float, Floats)


@dataclass(frozen=True)
class Objective:
    """The expected sum of rewards, each discounted by `gamma` for every unit of time before it.

    If it `is_average`, it is the long-run reward per unit of time instead, and `gamma` is 1.
    """

    gamma: float
    is_default: bool = field(default=False, compare=False)  # neither user nor world chose it
    is_average: bool = False

    @classmethod
    def of(cls, given: "Objective | Gamma") -> "Objective":
        """From what a user gives as `gamma`."""
        if isinstance(given, Objective):
            return given
        if not isinstance(given, str):
            return cls(check_number("gamma", given, 0, 1))
        if given.strip().lower() != AVERAGE:
            raise InputError(f'gamma must be a number from 0 to 1, or "average", not {given!r}.')
        return cls(1.0, is_average=True)

    @property
    def given(self) -> Gamma:
        """As a user writes it."""
        return AVERAGE if self.is_average else self.gamma

    def __str__(self) -> str:
        return AVERAGE if self.is_average else f"{self.gamma:.15g}"

    @property
    def is_discounted(self) -> bool:
        """Whether a reward counts for less when it comes later."""
        return self.gamma < 1

    @property
    def criterion(self) -> Criterion:
        """The family of solvers that applies."""
        return AVERAGE if self.is_average else "discounted" if self.is_discounted else "total"

    @property
    def can_be_unbounded(self) -> bool:
        """Whether a policy that never terminates can gain or lose without limit."""
        return self.criterion == "total"

    @property
    def stopping(self) -> float:
        """1 − γ. Discounting is the same as stopping with this chance after each step."""
        return 1 - self.gamma

    @property
    def effective_horizon(self) -> float:
        """1 / (1 − γ): how many steps count, in an episode that never ends."""
        return self.for_ever(1.0)

    def for_ever(self, amount: float) -> float:
        """The worth of `amount` at every step. Without discounting, only inf bounds it."""
        return amount / self.stopping if self.is_discounted else math.inf

    def discounted(self, later: _Amount) -> _Amount:
        """What outcomes' chances, or their values, count for one step earlier."""
        return self.gamma * later


UNDISCOUNTED = Objective(1.0)
