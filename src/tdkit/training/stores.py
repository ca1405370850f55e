"""Choosing where a run's estimates live, to suit its world and its method."""

from typing import Any

import numpy as np

from tdkit.jit import Memory, Record
from tdkit.jit.rows import Rows
from tdkit.methods import parts
from tdkit.methods.schedules import schedule_part
from tdkit.training.setup import Setup
from tdkit.values import DenseTable
from tdkit.values.afterstates import Afterstates
from tdkit.values.dense import Numbered
from tdkit.values.gauge import Gauge
from tdkit.values.hashed import Directory, Hashed, NoMasks, rows_of
from tdkit.values.legal import Legal
from tdkit.worlds.simulator import SimulatorWorld

KEYS = "keys"


def store_part(setup: Setup, memory: Memory, clock: Record, rules: Any) -> tuple[Any, Rows]:
    """The store, and the rows of its table. `rules` are a simulator's."""
    world, method = setup.world, setup.method
    n_actions = 1 if method.on_afterstates else world.n_actions
    index: Any = Numbered()
    if isinstance(world, SimulatorWorld):
        dtype: Any = world.afterstate_dtype if method.on_afterstates else world.state_dtype
        per_step = world.n_actions if method.on_afterstates else 1
        directory = Directory.create(memory, KEYS, clock, dtype, per_step)
        rows = rows_of(memory, KEYS, directory, setup.layers)
        masked = world.masked and n_actions > 1
        legal = Legal.learned(rows, n_actions) if masked else Legal.all(memory, n_actions)
        asker = rules if masked else NoMasks()
        index = Hashed(directory, asker, memory.scratch((n_actions,), bool), float(setup.initial))
    else:
        rows = Rows(memory, world.n_states, setup.layers)
        legal = setup.fixed_legal or Legal.learned(rows, n_actions)
    table = DenseTable.create(
        rows,
        n_actions,
        np.asarray(setup.initial),
        clock=clock,
        index=index,
        legal=legal,
        gauge=Gauge.create(memory, setup.truth),
        alpha=schedule_part(method.settings["alpha"], clock),
        counts_states=parts.explores_by_visits(method) and not method.on_afterstates,
        guarded=parts.is_users(method),
    )
    if method.on_afterstates:
        symmetries = method.settings.get("symmetries", True)
        return Afterstates.create(memory, table, rules, world.n_actions, symmetries), rows
    return table, rows
