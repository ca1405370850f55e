"""Which runs go in lanes, and the queue in which they wait for one.

A run gives the same bits in a lane as alone, so all that is decided here is speed.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tdkit.engine.curve import Budget
from tdkit.engine.lanes import Lane, run_lanes
from tdkit.engine.loop import Slice
from tdkit.engine.setup import Setup
from tdkit.jit import Bundle, Memory, lanes
from tdkit.jit.layout import SHORT_ROW
from tdkit.methods import parts

_FEWEST_RUNS = 8
FEWEST_STEPS = 2**20  # a smaller job would never repay compiling a second loop
_GROUPS = 4  # enough to overlap their waits, and few enough that their tables stay in the cache
_LARGE = 2**16  # values in a table whose run mostly waits for memory
_SETTLED = 200  # steps for each value, after which the best actions seldom change


class Job(NamedTuple):
    setup: Setup
    budget: Budget
    memory: Memory


def lane_count() -> int:
    return _GROUPS * lanes.native_width()


def fits_lanes(setup: Setup) -> bool:
    """Whether each step is a little work on short rows of a table, in a world with a model."""
    world = setup.world
    is_tabular = world.model and not (world.is_live or world.state_dtype or setup.features)
    return bool(is_tabular and world.n_actions <= SHORT_ROW and parts.is_one_step(setup.method))


def gains_in_lanes(setup: Setup, budget: Budget, runs: int) -> bool:
    """Whether so many such runs are faster together. docs/performance.md has the measurements."""
    if not fits_lanes(setup):
        return False
    world, width = setup.world, lanes.native_width()
    if (values := world.states.size * world.n_actions) >= _LARGE:
        return runs > 1
    if runs < _FEWEST_RUNS or width < 4:
        return False
    return width > 4 or not _is_better_alone(setup, budget.guessed_steps(world) / values)


def is_worthwhile(job: Job, runs: int, steps: int) -> bool:
    """Whether lanes repay work like `job`, for so many runs at a time and so many steps in all."""
    if job.memory.can_grow or not gains_in_lanes(job.setup, job.budget, runs):
        return False
    return steps >= FEWEST_STEPS or Bundle(Lane.create(*job)).is_compiled_for(run_lanes)


def _is_better_alone(setup: Setup, steps_per_value: float) -> bool:
    """Four lanes do not make up for much arithmetic, nor beat branches that are easy to predict."""
    model = setup.world.model
    assert model
    is_heavy = setup.objective.is_average or setup.method.temperature is not None
    if is_heavy or not 1 < model.n_actions <= 4:
        return True
    return steps_per_value >= _SETTLED and np.diff(model.offsets).max() == 1


class Queue:
    """The runs of jobs that need the same compiled code."""

    def __init__(self, jobs: Sequence[Job], bundles: Sequence[Bundle]) -> None:
        self._jobs, self._bundles = jobs, bundles
        self.runs = sum(job.memory.runs for job in jobs)
        self._steps = sum(m.runs * budget.guessed_steps(setup.world) for setup, budget, m in jobs)

    @classmethod
    def sorted(cls, jobs: Iterable[Job]) -> list["Queue"]:
        """One for each kind among those jobs that can go in lanes."""
        kinds: dict[object, list[tuple[Job, Bundle]]] = defaultdict(list)
        for job in jobs:
            if fits_lanes(job.setup) and not job.memory.can_grow:
                bundle = Bundle(Lane.create(*job))
                kinds[bundle.type].append((job, bundle))
        return [cls(*zip(*pairs, strict=True)) for pairs in kinds.values()]

    def is_worthwhile(self) -> bool:
        return is_worthwhile(self._jobs[0], self.runs, self._steps)

    def bind(self) -> Slice:
        counts = [job.memory.runs for job in self._jobs]
        addresses = np.repeat([bundle.words.ctypes.data for bundle in self._bundles], counts)
        queue = np.column_stack([addresses, np.concatenate([np.arange(n) for n in counts])])
        like = self._bundles[0]
        frame = lanes.new_frame(like, lane_count(), lanes.native_width())
        bound = functools.partial(like.bind(run_lanes, frame, queue, 0, 0, 0), frame, queue)
        vars(bound)["queue"] = self  # keeps the other bundles alive
        return bound
