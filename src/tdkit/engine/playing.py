"""The driver of every rule: episodes are played, in compiled code or on a live environment."""

from collections.abc import Callable

from tdkit.engine import curve, divergence
from tdkit.engine.curve import PATIENCE, Budget
from tdkit.engine.driver import Driver
from tdkit.engine.history import History
from tdkit.engine.live import run_live
from tdkit.engine.loop import assemble
from tdkit.engine.pool import chosen_loop, run_compiled, thread_count
from tdkit.engine.setup import Setup
from tdkit.engine.vector_run import kind_of_run
from tdkit.errors import InputError
from tdkit.jit import Memory


class Endless(InputError):
    """Episodes do not end, and the budget or the objective needs them to."""


class Playing(Driver):
    def default_budget(self) -> Budget:
        return Budget.default(self.setup)

    def allocate(self, budget: Budget, memory: Memory) -> None:
        assemble(self.setup, budget, memory)

    def compile(self, budget: Budget, memory: Memory, threads: int | None) -> None:
        if self.setup.world.is_live:
            kind_of_run(self.setup).stepper_class(self.setup, budget, memory.view(0, 0))
        elif not budget.is_spent(memory):
            loop, _ = chosen_loop(self.setup, budget, memory, _thread_count(memory, threads))
            loop(self.setup, budget, memory.view(0, 0))

    def advance(
        self, budget: Budget, memory: Memory, threads: int | None, tick: Callable[[], None]
    ) -> bool:
        setup = self.setup

        def check() -> None:
            _check(setup, budget, memory)
            tick()

        count = _thread_count(memory, threads)
        if setup.world.is_live:
            undisturbed = run_live(setup, budget, memory, count, _check, check)
        else:
            undisturbed = budget.is_spent(memory) or run_compiled(
                setup, budget, memory, count, check
            )
        divergence.check(setup, memory, thorough=True)
        if undisturbed:
            _check_episodes_end(setup, budget, memory)
        return undisturbed

    def extend(self, memory: Memory, old: Budget, more: Budget) -> Budget:
        return curve.extend(memory, old, more, self.setup)

    def history(self, budget: Budget, memory: Memory) -> History:
        return History.of(memory, budget, self.setup)


def _check(setup: Setup, budget: Budget, memory: Memory) -> None:
    _check_episodes_end(setup, budget, memory)
    divergence.check(setup, memory)


def _check_episodes_end(setup: Setup, budget: Budget, memory: Memory) -> None:
    world, arrays = setup.world, memory.arrays
    if budget.unit == "steps" or world.time_limit:
        return
    episodes, unspent = arrays["clock"]["episodes"], budget.spent(memory) < budget.total
    if ((episodes >= PATIENCE) & (arrays["tally"]["at_limit"] == episodes) & unspent).any():
        is_total = setup.objective.can_be_unbounded
        steps = 'steps with gamma="average"' if is_total else "steps"
        raise Endless(
            f"Episodes of {world.name} do not end: a run's first {PATIENCE} each went on for "
            f"{world.episode_limit:,} steps; give the budget as {steps}, or set a time_limit."
        )


def _thread_count(memory: Memory, asked: int | None) -> int:
    return 1 if asked is None and memory.runs == 1 else thread_count(asked)
