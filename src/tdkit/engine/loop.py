"""The compiled loop: world × learner, with its curve."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tdkit.engine.average import AverageLearner
from tdkit.engine.curve import Budget, Curve
from tdkit.engine.learner import Learner
from tdkit.engine.setup import Setup
from tdkit.jit import Bundle, Memory, close_run, inline, kernel, open_run
from tdkit.worlds.world import Dynamics

AnyLearner = Learner | AverageLearner
Slice = Callable[[int, int, int], tuple[int, int]]  # `run_slice`, bound to its parts


class Run(NamedTuple):
    world: Dynamics | np.ndarray  # for a live world, the array in which masks arrive
    learner: AnyLearner
    curve: Curve


def assemble(setup: Setup, budget: Budget, memory: Memory) -> Run:
    """A run's parts over `memory`. A live world is not among them: Python steps it."""
    world, rules = setup.world, setup.world.rules(memory)
    is_average = setup.objective.is_average
    learner = (AverageLearner if is_average else Learner).create(setup, memory, rules)
    setup.store.bound_handles(memory, ["now", *(n for n in memory.arrays if n.startswith("rule."))])
    curve = Curve.create(memory, learner.clock, budget, setup)
    if world.is_live:
        memory.array("env_rng", (6,), np.uint64)
        return Run(memory.scratch((world.n_actions,), np.bool_), learner, curve)
    dynamics = world.dynamics(memory, learner.clock, setup.seed, rules, setup.ends_at_rest)
    return Run(dynamics, learner, curve)


@kernel
def run_slice(bundle: Bundle, first: int, runs: int, allowance: int) -> tuple[int, int]:
    """Work through the runs from `first` on, for at most `allowance` steps in all.

    Returns the first run that is not finished, and what is left of the allowance, which is at least
    1 if a part is short of room.
    """
    for number in range(first, runs):
        run = open_run(bundle, number)
        world, learner, curve = run
        clock = learner.clock
        world.prepare()
        learner.values.prepare()
        before = clock.steps
        clock.until = last = before + min(allowance, curve.steps_left())
        while clock.until and clock.steps < last and curve.steps_left() > 0:
            clock.until = min(last, curve.rates.next_pause())
            while clock.steps < clock.until and curve.steps_left() > 0:
                if not curve.is_playing():
                    begin_episode(world, learner)
                _play(world, learner, curve)
            curve.pause(learner)
        allowance -= clock.steps - before
        is_short_of_room, clock.until = clock.until == 0, 0
        close_run(bundle, number, run)
        if curve.steps_left() > 0:
            return number, max(allowance, int(is_short_of_room))
    return runs, allowance


@inline
def begin_episode(world: Dynamics, learner: AnyLearner) -> None:
    position = world.reset()
    if learner.is_waiting():
        learner.restart(learner.values.locate(position))
    learner.begin(learner.values.locate(position))


@inline
def _play(world: Dynamics, learner: AnyLearner, curve: Curve) -> None:
    """Go on until the episode ends or the clock stops."""
    clock, deadline = learner.clock, curve.deadline()
    while True:  # one step at least, or an episode that has just begun would begin again
        position, reward, terminated, sign, score, duration = world.step(learner.now.action)
        curve.earn(score, duration)
        if terminated or clock.steps + 1 >= deadline:
            state = learner.now.state if terminated else learner.values.locate(position)
            learner.observe(reward, duration, state, sign, terminated, True)
            curve.record(not terminated, learner)
            return
        learner.observe(reward, duration, learner.values.locate(position), sign, False, False)
        if clock.steps >= clock.until:
            return
