"""Choosing a run's driver, and making the memory that it works on."""

import importlib
from collections.abc import Callable

from tdkit.engine.curve import Budget
from tdkit.engine.driver import Driver
from tdkit.engine.playing import Playing
from tdkit.engine.setup import Setup
from tdkit.errors import check_fits
from tdkit.jit import Memory

Progress = Callable[[float], None]  # is told the share of the work that is done

# Each planner's module and class, which are imported on use.
_PLANNERS = {
    "model-planning": ("tdkit.engine.model_planning", "Planning"),
    "wide-td": ("tdkit.engine.wide.driver", "Wide"),
}


def driver_for(setup: Setup) -> Driver:
    if setup.learns_a_model:
        from tdkit.engine.learned.driver import Modelling

        return Modelling(setup)
    if setup.method.plays:
        return Playing(setup)
    module, name = _PLANNERS[setup.method.name]
    return getattr(importlib.import_module(module), name)(setup)


def fresh_memory(setup: Setup, budget: Budget, runs: int, first: int = 0) -> Memory:
    """For the runs numbered from `first`."""
    driver_for(setup).allocate(budget, plan := Memory(0))
    store, remedy = setup.store, "use fewer runs, or a smaller world"
    if budget.unit == "episodes":
        remedy = "use fewer runs, a smaller world, or steps= in place of episodes="
    what = f"{runs:,} × {store.n_rows or 0:,} {store.rows_are} × {store.columns:,} actions"
    check_fits(
        f"{what}, with their curves,", runs * plan.bytes_per_run() + plan.scratch_bytes, remedy
    )
    setup.world.check_code(setup.features, store.symmetries)
    return plan.scaled_to(runs, first)


def adopted(setup: Setup, budget: Budget, saved: Memory) -> Memory:
    """A saved memory, once each part has upgraded and validated its share of it."""
    driver_for(setup).allocate(budget, plan := Memory(0))
    return plan.adopt(saved)
