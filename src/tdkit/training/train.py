"""Learning to act."""

import contextlib
from dataclasses import replace

from numpy.typing import ArrayLike

from tdkit.engine.curve import Budget
from tdkit.engine.defaults import default_method
from tdkit.engine.running import Progress, driver_for
from tdkit.engine.setup import Setup
from tdkit.errors import InputError
from tdkit.features import FeatureSet
from tdkit.mdp import Gamma
from tdkit.methods import Method, as_method
from tdkit.policies.baselines import Baseline, as_baselines
from tdkit.results.result import Result
from tdkit.training.choosing import choices
from tdkit.worlds.make import Source, make


def train(
    world: Source,
    method: Method | type[Method] | str | None = None,
    gamma: Gamma | None = None,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    runs: int = 1,
    seed: int | None = 0,
    threads: int | None = None,
    initial: ArrayLike = 0.0,
    features: FeatureSet | bool | None = None,
    baseline: Baseline = None,
    progress: Progress | None = None,
) -> Result:
    """Run a control method on a world. Run i depends only on the seed and on i.

    Args:
        method: by default, whatever will do best. A simulator gets ModelPlanning, or WideTD on a
            Network if its states are too many. A live environment gets PrioritizedSweeping, a table
            Q-learning, and features SarsaLambda, or AfterstateTD if the world has afterstates.
        gamma: a discount, or "average" for reward per unit of time. By default the world's own,
            else 0.99.
        episodes, steps: the budget of each run; by default, steps to suit the world's size.
        seed: None picks one, which the result records.
        threads: by default, all cores.
        initial: the starting values: a number, or an array by state or by state and action.
        features: learn weights in place of a table. By default a simulator's own, or Tiles for
            continuous observations. False asks for a table.
        baseline: a rule of thumb, or a dict of named ones, for the report to compare it with.
        progress: called now and then with the share of the work that is done.

    Raises:
        Diverged: if the values run away, with the runs as its `result`.
        Interrupted: on Ctrl-C, with the work so far as its `result`.
    """
    made, budget = make(world), Budget.given(episodes, steps)

    def run(method: object, reason: str | None = None, left: Budget | None = budget) -> Result:
        setup = Setup.checked(made, as_method(method), gamma, seed, initial, features)
        setup = replace(setup, baselines=as_baselines(setup.world, baseline), reason=reason)
        allowed = left or driver_for(setup).default_budget()
        return Result.start(setup, allowed, runs, threads, progress)

    if method is not None:
        return run(method)
    *trials, last = choices(made, made.objective(gamma), features, initial, budget)
    for choice in trials:
        try:
            training = (result := run(*choice)).training
        except InputError as error:
            # Planning meets the rarest of states, where code may fail that serves well in play.
            with contextlib.suppress(InputError):
                return run(default_method(made, features), f"planning failed: {error}".rstrip("."))
            raise
        if driver_for(training.setup).is_enough(training.checkpoint):
            return result
    if not (result := run(*last)).training.setup.learns_a_model:
        return result
    from tdkit.training.contest import best_of

    return best_of(result, budget, run)
