"""What every kind of result has: its runs' counts and curves, and the means to carry them on."""

import time
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from tdkit import lazy_polars as pl
from tdkit.engine import own_code
from tdkit.engine.curve import Budget
from tdkit.engine.divergence import Diverged
from tdkit.engine.live import keeping_workers
from tdkit.engine.playing import Endless
from tdkit.engine.running import Progress, driver_for, fresh_memory
from tdkit.engine.setup import Setup
from tdkit.engine.training import Training
from tdkit.errors import InputError, check_count
from tdkit.files import PathLike
from tdkit.jit import Memory
from tdkit.jit.directory import OutOfRoom
from tdkit.results import endless, saving
from tdkit.results.description import require_rule
from tdkit.results.kept import keep_work
from tdkit.results.remembered import Remembered
from tdkit.stats import mean_interval
from tdkit.tables.cells import cell
from tdkit.worlds.make import Source, make
from tdkit.worlds.numbering import Observation
from tdkit.worlds.world import World


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped training. `result` holds the work so far, to save or resume."""

    result: "Runs"


def rate_name(world: World) -> str:
    """What its reward rate is called."""
    return f"reward per {'unit of time' if world.timed else 'step'}"


def require_average(setup: Setup) -> None:
    if not setup.objective.is_average:
        raise InputError(f'No reward rate is learned at gamma {setup.objective}; use "average".')


class Runs:
    """Many independent runs of one method on one world. It never changes once it is made.

    Attributes:
        steps, episodes: (runs,): how many were taken, and how many finished.
        finished: False if Ctrl-C or an error stopped it before its budget was spent.
        is_rate: True if no episode has ended or the objective is the average reward.
        has_table: False if features stand for more states than can be listed.
    """

    _CURVES: ClassVar[tuple[str, ...]] = "returns", "lengths"

    def __init__(self, training: Training) -> None:
        setup, self.training = training.setup, training
        self.world, self.method, self.features = setup.world, setup.method, setup.features
        self.gamma, self.seed, self.budget = setup.objective.given, setup.seed, training.budget
        self.runs, self.seconds = training.learned.runs, training.seconds
        self._history, self._learned = training.history, training.learned
        self.steps, self.episodes = self._history.steps.copy(), self._history.episodes.copy()
        self.finished = bool((self._history.spent >= self.budget.total).all())
        self.has_table, self.is_rate = self._learned.store.has_table, self._history.is_rate

    @classmethod
    def start(
        cls,
        setup: Setup,
        budget: Budget,
        runs: int,
        threads: int | None = None,
        progress: Progress | None = None,
        first: int = 0,
        memory: Memory | None = None,
    ) -> Self:
        """Do the runs numbered from `first`, or what is left of them in their `memory`."""
        memory = memory or fresh_memory(setup, budget, check_count("runs", runs, high=10**9), first)
        endless.check_before(setup)
        return cls._trained(setup, budget, memory, 0.0, threads, progress)

    @property
    def settings(self) -> dict[str, object]:
        """The method's settings in force, defaults included."""
        unused = ["epsilon", "temperature"] * (self.world.n_actions == 1)
        unused += ["weighted"] * (not (self.world.is_off_policy or self.method.is_custom))
        return {name: value for name, value in self.method.settings.items() if name not in unused}

    @property
    def states(self) -> list[Observation]:
        """What the tables' state axis stands for. For a simulator, all that any run has found."""
        states = self._learned.states
        return [states.value(number) for number in range(states.size)]

    @property
    def weights(self) -> np.ndarray:
        """(runs, features, actions), with features. Afterstates and prediction have one column."""
        return self._learned.weights

    @cached_property
    def memory(self) -> Mapping[str, Any]:
        """What the rule remembers, by name and then by run. A state axis stands for `states`."""
        return Remembered(self.method, self._learned, self.training.checkpoint)

    @property
    def returns(self) -> np.ndarray:
        """Undiscounted: (runs, episodes), or under `steps=` the means in (runs, 100) bins.

        If `is_rate`, each is a reward per unit of time instead.
        """
        return self._history.curves["returns"]

    @property
    def lengths(self) -> np.ndarray:
        """The episodes' numbers of steps, arranged like `returns`."""
        return self._history.curves["lengths"]

    @property
    def reward_rate(self) -> np.ndarray:
        """(runs,): the reward per unit of time that each has learned, under `gamma="average"`."""
        require_average(self.training.setup)
        if (rates := self._history.reward_rate) is not None:
            return rates.copy()
        latest = np.isfinite(self.returns).cumsum(axis=1).argmax(axis=1)  # of a planner's curve
        return self.returns[np.arange(self.runs), latest]

    def curve(self, of: str | None = None) -> "pl.DataFrame":
        """The mean over runs of `returns`, `lengths` or `rms_error`, with its 95% interval."""
        if (of := of or self._CURVES[0]) not in self._CURVES:
            raise InputError(f"There is no curve of {of!r}; choose from {', '.join(self._CURVES)}.")
        axis = {self.budget.unit.removesuffix("s"): self.budget.positions()}
        return pl.DataFrame(axis | mean_interval(getattr(self, of))._asdict())

    def summary(self) -> dict[str, str | None]:
        """What was done, as labelled lines."""
        settings = [f"{name} {cell(value)}" for name, value in self.settings.items()]
        setup, each = self.training.setup, f"{self.steps.mean():,.0f} steps"
        each += f" and {self.episodes.mean():,.0f} episodes" * self.method.plays
        runs = f"{self.runs:,} runs of " if self.runs > 1 else ""
        rates, unit = self._history.reward_rate, rate_name(self.world)
        return {
            "World": str(self.world),
            "Earlier worlds": ", then ".join(setup.earlier) or None,
            "Stepped live": self.world.reason and f"because {self.world.reason}",
            "Off-policy": "a behaviour took the actions" if self.world.is_off_policy else None,
            "Method": "; ".join([self.method.name, *settings]),
            "Chosen": setup.reason and f"because {setup.reason}",
            **driver_for(setup).facts(self.training.checkpoint),
            "Features": cell(self.features),
            "Observations": self._observations(),
            "Gamma": cell(self.gamma),
            "Learned rate": None if rates is None else f"{cell(float(rates.mean()))} {unit}",
            "Training": f"{runs}{each} in {self.seconds:.2f} s, seed {self.seed}",
        }

    def save(self, path: PathLike) -> None:
        """Write one .npz file, which `load` opens."""
        saving.save(path, self.training)

    def with_world(self, world: Source) -> Self:
        """The same runs in a changed world, which must have the same states and actions.

        They keep their values, memory, schedules and curve, and begin a new episode there.
        """
        old, made = self.training.setup, make(world)
        return self._carried_into(
            made,
            lambda: Setup.checked(
                made, old.method, self.gamma, old.seed, old.initial, old.features or False
            ),
        )

    def resume(
        self,
        episodes: int | None = None,
        steps: int | None = None,
        *,
        world: Source | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Take every run further, as a new result. With no budget, finish the last one.

        Args:
            world: a changed world to carry on in, as for `with_world`.
        """
        if world is not None:
            return self.with_world(world).resume(
                episodes, steps, threads=threads, progress=progress
            )
        setup, more, budget = self.training.setup, Budget.given(episodes, steps), self.budget
        require_rule(setup.method)
        own_code.require_unchanged(setup.imprints, *setup.imprints)
        memory = self.training.checkpoint.copy()
        if more:
            budget = driver_for(setup).extend(memory, budget, more)
        elif self.finished:
            raise InputError("This result has spent its budget; give more episodes or steps.")
        return self._trained(setup, budget, memory, self.seconds, threads, progress)

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} of {self.method!r} on {self.world.name} at gamma "
            f"{self.training.setup.objective}: {self.runs:,} × {self.budget.total:,} "
            f"{self.budget.unit}>"
        )

    def _carried_into(self, world: World, setup: Callable[[], Setup]) -> Self:
        """`setup` is asked for once it is known that the `world` fits."""
        from tdkit.engine import changed_world

        require_rule(self.method)
        self.training.require_sound()
        changed_world.check_fit(self.training.setup, world)
        endless.check_before(new := setup())
        return type(self)(changed_world.carried_over(self.training, new))

    def _observations(self) -> str | None:
        """What was made of those that cannot all be listed."""
        if not self.world.encoding:
            return None
        if self.features:
            return "seldom the same twice, so they share weights" if self.world.continuous else None
        return f"a table of the {self._learned.states.size:,} that were seen"

    @classmethod
    def _trained(
        cls,
        setup: Setup,
        budget: Budget,
        memory: Memory,
        seconds: float,
        threads: int | None,
        progress: Progress | None,
    ) -> Self:
        is_tried = False

        def tick() -> None:
            nonlocal is_tried
            if not is_tried and (trial := endless.trial_budget(setup, budget, memory)):
                is_tried = True
                cls.start(setup, trial, 1, first=memory.first)  # which raises if it must
            if progress:
                progress(min(1.0, float(budget.spent(memory).mean()) / budget.total))

        (driver := driver_for(setup)).compile(budget, memory, threads)
        began = time.perf_counter() - seconds
        failure: BaseException | None = None
        try:
            with keeping_workers(memory):
                if not driver.advance(budget, memory, threads, tick):
                    raise Interrupted("The work so far is this exception's .result")
        except (OutOfRoom, Diverged, Interrupted) as error:
            failure = error
        except BaseException as error:
            if not setup.world.is_live or isinstance(error, Endless):
                raise
            failure = error
        seconds = time.perf_counter() - began
        result = cls(Training.of(setup, driver.closed(budget, memory), memory, seconds))
        if failure:
            keep_work(failure, result)
            raise failure
        try:
            endless.check_after(result.training)  # which may step an environment
        except Exception as error:
            if not isinstance(error, Endless):
                keep_work(error, result)
            raise
        return result
