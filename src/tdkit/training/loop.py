"""The compiled loop: world × learner, with its curve."""

from typing import Any, NamedTuple

from tdkit.jit import close_run, inline, kernel, open_run
from tdkit.training.curve import Curve
from tdkit.training.learner import Learner
from tdkit.worlds.sampler import Sampler


class Run(NamedTuple):
    world: Sampler
    learner: Learner
    curve: Curve


@kernel
def run_slice(bundle: Any, first: int, runs: int, allowance: int) -> tuple[int, int]:
    """Work through the runs from `first` on, for at most `allowance` steps in all.

    Returns the first run that is not finished, and how much of the allowance is left.
    """
    for number in range(first, runs):
        run = open_run(bundle, number)
        world, learner, curve = run
        clock = learner.clock
        learner.values.wake()
        before = clock.steps
        clock.until = before + min(allowance, curve.steps_left())
        while clock.steps < clock.until and curve.steps_left() > 0:
            if not curve.is_playing():
                learner.begin(learner.values.locate(world.reset()))
            _play(world, learner, curve)
        allowance -= clock.steps - before
        clock.until = 0
        close_run(bundle, number, run)
        if curve.steps_left() > 0:
            return number, allowance
    return runs, allowance


@inline
def _play(world: Sampler, learner: Learner, curve: Curve) -> None:
    """Go on until the episode ends or the clock stops."""
    clock, deadline = learner.clock, curve.deadline()
    while clock.steps < clock.until:
        position, reward, terminated = world.step(learner.now.action)
        curve.tally.earned += reward
        if terminated or clock.steps + 1 >= deadline:
            state = learner.now.state if terminated else learner.values.locate(position)
            learner.observe(reward, state, terminated, True)
            curve.record(not terminated)
            return
        learner.observe(reward, learner.values.locate(position), False, False)
