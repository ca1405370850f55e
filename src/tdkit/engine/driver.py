"""What spends a budget: the loop that plays episodes, or a planner."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from tdkit.engine.curve import Budget
from tdkit.engine.history import History
from tdkit.engine.setup import Setup
from tdkit.jit import Memory


@dataclass(frozen=True, eq=False)
class Driver(ABC):
    """All that the runs remember is in a `Memory`, so a driver keeps nothing itself."""

    setup: Setup

    @abstractmethod
    def default_budget(self) -> Budget: ...

    @abstractmethod
    def allocate(self, budget: Budget, memory: Memory) -> None:
        """Ask `memory` for every array, and say what a saved one must be like."""

    @abstractmethod
    def compile(self, budget: Budget, memory: Memory, threads: int | None) -> None:
        """So that the time that this takes is no part of the training's."""

    @abstractmethod
    def advance(
        self, budget: Budget, memory: Memory, threads: int | None, tick: Callable[[], None]
    ) -> bool:
        """In place, with a `tick` now and then. Returns False if a signal stopped it."""

    @abstractmethod
    def extend(self, memory: Memory, old: Budget, more: Budget) -> Budget:
        """Make ready to spend `more`, and return the whole budget."""

    @abstractmethod
    def history(self, budget: Budget, memory: Memory) -> History: ...

    def is_enough(self, memory: Memory) -> bool:
        """False if it has found that the world is beyond it."""
        return True

    def facts(self, memory: Memory) -> dict[str, str]:
        """Labelled lines for a result's summary."""
        return {}

    def closed(self, budget: Budget, memory: Memory) -> Budget:
        """The budget that a result shows."""
        return budget
