"""What rules need for importance sampling. Under a single policy, all of it compiles to nothing."""

from typing import NamedTuple

import numpy as np

from tdkit.jit import Tape, inline
from tdkit.jit.memory import record_dtype
from tdkit.methods.allocator import RuleAllocator
from tdkit.methods.schedules import schedule_part
from tdkit.values import State, Values
from tdkit.values.protocols import SchedulePart


@inline
def corrected(q: Values, state: State, action: int, target: float, rho: float) -> float:
    """ρ × target + (1 − ρ) × value: a move towards this is ρ times a move towards the target."""
    if rho == 1:
        return target
    value = q.value(state, action)
    return value + rho * (target - value)


class Ratios(NamedTuple):
    """The ratios of the steps that a rule is holding, oldest first."""

    tape: Tape

    @classmethod
    def create(cls, allocator: RuleAllocator) -> "Ratios | Ones":
        return cls(allocator.tape("", rho=float)) if allocator.is_off_policy else Ones()

    def append(self, rho: float) -> None:
        self.tape.append().rho = rho

    def at(self, index: int) -> float:
        return self.tape.at(index).rho

    def compound(self) -> None:
        """Multiply each by all that follow it."""
        for index in range(self.tape.size() - 1, 0, -1):
            self.tape.at(index - 1).rho *= self.at(index)

    def drop_first(self) -> None:
        self.tape.drop_first()

    def clear(self) -> None:
        self.tape.keep(0)


class MeanRatios(NamedTuple):
    """A running mean of the ratios that each weight has met, which moves by alpha as values do.

    A step of alpha × ratio / mean is then at most 1. With alpha = 1/n it is ratio / Σ ratios.
    """

    cells: np.ndarray
    alpha: SchedulePart

    @classmethod
    def create(cls, allocator: RuleAllocator) -> "MeanRatios | Ones":
        if not allocator.is_off_policy:
            return Ones()
        cells = allocator.table("", record_dtype(mean=float, count=np.uint64))
        return cls(cells, schedule_part(allocator.settings["alpha"], allocator.clock))

    def relative(self, q: Values, state: State, action: int, ratio: float) -> float:
        """Take in a ratio, and give it as a multiple of the mean."""
        largest = 0.0
        for index in range(q.n_weights(state, action)):
            row, column, _ = q.gradient(state, action, index)
            cell = self.cells[row, column]
            alpha = self.alpha.at(cell.count)
            cell.mean = (1 - alpha) * (cell.mean if cell.count else 1.0) + alpha * ratio
            cell.count += 1
            largest = max(largest, cell.mean)
        return ratio / largest if largest else 0.0


class Ones(NamedTuple):
    """Stands for either where every ratio is 1."""

    def append(self, rho: float) -> None:
        pass

    def at(self, index: int) -> float:
        return 1.0

    def compound(self) -> None:
        pass

    def drop_first(self) -> None:
        pass

    def clear(self) -> None:
        pass

    def relative(self, q: Values, state: State, action: int, ratio: float) -> float:
        return 1.0
