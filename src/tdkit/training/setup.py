"""All that decides how a run goes, apart from its number."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from tdkit.errors import InputError, check_count, check_fits
from tdkit.methods import Method, parts
from tdkit.values.legal import Legal
from tdkit.worlds.rules import user_part
from tdkit.worlds.simulator import SimulatorWorld
from tdkit.worlds.world import TableWorld, World


@dataclass(frozen=True, eq=False)
class Setup:
    world: World
    method: Method
    gamma: float
    seed: int
    initial: Any = 0.0
    predicts: bool = False
    truth: np.ndarray | None = None  # when predicting: the exact values, or NaN where none counts

    @classmethod
    def checked(
        cls, world: World, method: Method, gamma: float | None, seed: int | None, initial: Any
    ) -> "Setup":
        if not method.controls and world.n_actions > 1:
            raise InputError(
                f"{method.name} predicts values and chooses no actions; use predict, or an Agent "
                "with action_space=1."
            )
        if method.on_afterstates and (
            getattr(world, "afterstate_dtype", None) is None or world.n_actions == 1
        ):
            raise InputError(
                f"{method.name} needs a simulator with move and reply, which {world.name} is not; "
                "use q-learning."
            )
        if isinstance(world, SimulatorWorld) and (
            np.ndim(initial) or np.ndim(method.settings.get("target", 0))
        ):
            raise InputError(
                "A simulator's states have no numbers; give initial and target as numbers."
            )
        if seed is None:
            seed = int(np.random.default_rng().integers(2**53))
        seed, shape = check_count("seed", seed, 0, 2**128), (world.n_states, world.n_actions)
        table = f"A table of {shape[0]:,} states × {shape[1]:,} actions"
        check_fits(table, 16 * math.prod(shape), "use a world with fewer states or actions")
        return cls(world, method, world.discount(gamma), seed, _checked_initial(initial, shape))

    def __getstate__(self) -> dict[str, Any]:
        """Without the cached parts, whose classes are made at run time."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def shape(self) -> tuple[int, int]:
        return self.world.n_states, self.world.n_actions

    @property
    def layers(self) -> int:
        return 3 if self.method.has_twins else 1

    @cached_property
    def rule_class(self) -> Any:
        return parts.rule_class(self.method)

    @cached_property
    def simulator_part(self) -> Any:
        assert isinstance(self.world, SimulatorWorld)
        return user_part(self.world.require_simulator())

    @cached_property
    def fixed_legal(self) -> Legal | None:
        if isinstance(self.world, TableWorld):
            return Legal.fixed(self.world.model.legal, self.layers)
        return None


def _checked_initial(initial: Any, shape: tuple[int, int]) -> np.ndarray:
    """A copy that broadcasts to `shape`."""
    try:
        table = np.array(initial, float)
        # Minus infinity is how a table from another result marks illegal actions.
        table = np.where(table == -np.inf, 0, table) if table.ndim == 2 else table
        if np.isfinite(table).all() and table.shape in ((), shape[:1], shape, (shape[0], 1)):
            return table[:, None] if table.ndim == 1 else table
    except (TypeError, ValueError):
        pass
    raise InputError(f"initial must be finite: a number, or of shape {shape} or {shape[:1]}.")
