"""Telling when values have run away."""

import numpy as np

from tdkit.errors import InputError
from tdkit.jit import Memory
from tdkit.methods.parts import is_users
from tdkit.training.setup import Setup
from tdkit.values.linear import EXTREMES

_MARGIN = 10  # approximation may overshoot what is possible, but not by this much
_MARGIN_FOR_BONUSES = 1e9  # a user's rule may pay rewards of its own


class Diverged(InputError):
    """The values became infinite, or larger than any return could be."""


def check_extremes(setup: Setup, memory: Memory) -> None:
    """Quick enough to call all through training. Only features keep the extremes."""
    if setup.features is None:
        return
    extremes, steps = memory.arrays[EXTREMES], memory.arrays["clock"]["steps"]
    value = extremes["value"].copy()  # before the rewards, since the runs may be going on
    horizon = np.minimum(steps + setup.world.episode_limit, 1 / max(1 - setup.gamma, 1e-300))
    possible = setup.largest_initial + extremes["reward"] * horizon
    limit = _MARGIN_FOR_BONUSES * (1 + possible) if is_users(setup.method) else _MARGIN * possible
    if (beyond := value > limit).any():
        run = int(beyond.argmax())
        where = f" in run {memory.first + run:,}" if memory.runs > 1 else ""
        other = "" if setup.method.learns_its_behaviour else ", or use an on-policy method (sarsa)"
        raise Diverged(
            f"The values diverged{where}: one reached {value[run]:.3g}, though no return can "
            f"exceed {possible[run]:.3g} in size; lower alpha{other}."
        )


def check_finite(memory: Memory) -> None:
    values = memory.arrays["q"]
    if not np.isfinite([values.min(initial=0), values.max(initial=0)]).all():
        raise Diverged("The values became infinite or NaN; lower alpha, or scale the rewards.")
