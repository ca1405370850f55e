"""Runs as they stand: all that a result, a report or a file is made from."""

from dataclasses import dataclass

from tdkit.engine import divergence
from tdkit.engine.curve import Budget
from tdkit.engine.history import History
from tdkit.engine.running import driver_for
from tdkit.engine.setup import Setup
from tdkit.jit import Memory
from tdkit.stores.base import Learned


@dataclass(frozen=True, eq=False)
class Training:
    """Results are read from `history` and `learned`. Only carrying on needs the `checkpoint`."""

    setup: Setup
    budget: Budget
    seconds: float
    history: History
    learned: Learned
    divergence: str | None  # what ran away, if anything did
    checkpoint: Memory

    @classmethod
    def of(cls, setup: Setup, budget: Budget, memory: Memory, seconds: float = 0.0) -> "Training":
        """When training has just stopped."""
        history = driver_for(setup).history(budget, memory)
        learned = setup.as_trained().store.learned(memory)
        return cls(
            setup, budget, seconds, history, learned, divergence.found(setup, memory), memory
        )

    def require_sound(self) -> None:
        """Values that have run away make no policy."""
        if self.divergence:
            raise divergence.Diverged(self.divergence)
