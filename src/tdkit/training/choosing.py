"""Which method `train` uses when it is given none."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tdkit.engine.curve import Budget
from tdkit.engine.defaults import Wanted, chosen_features, default_method
from tdkit.mdp import Objective
from tdkit.methods import PrioritizedSweeping
from tdkit.worlds.world import World

_ENOUGH_TO_PLAN = 1_000_000  # steps; a smaller budget asks what so much experience can teach


class Choice(NamedTuple):
    method: str
    reason: str  # as the end of a sentence


def choices(
    world: World, objective: Objective, features: Wanted, initial: ArrayLike, budget: Budget | None
) -> Iterator[Choice]:
    """In order. Each but the last is tried, and serves only if it finds that it is enough."""
    rule = default_method(world, features)
    is_table = not chosen_features(world, features) and not (np.ndim(initial) or initial)
    if world.is_live and is_table and not objective.is_average:
        yield Choice(
            PrioritizedSweeping.name, "live steps are slow, and a model gets most from each"
        )
        return
    if reason := _reason_to_play(world, objective, features, initial, budget):
        yield Choice(rule, reason)
        return
    if not world.continuous:
        yield Choice("model-planning", "the states that matter fit in a table")
    reason = "its states are continuous" if world.continuous else "its states are too many to list"
    if budget and not world.continuous:
        reason = "its model cannot be listed within the budget"
    yield Choice("wide-td" if features is None and world.compiled else rule, reason)


def _reason_to_play(
    world: World, objective: Objective, features: Wanted, initial: ArrayLike, budget: Budget | None
) -> str | None:
    """Why the default is one that the world and its features alone decide, if it is."""
    if features or (features is None and world.features):
        return "it suits the features"
    if world.is_live:
        return "the world can only be stepped"
    if world.two_players:
        return "a game is learned by playing it"
    if world.model and (budget or not objective.is_average):
        return "it learns a table from experience"
    if budget and budget.unit == "episodes":
        return "the budget is in episodes"
    if budget and budget.total < _ENOUGH_TO_PLAN:
        return "the budget is under a million steps"
    return "it starts from the initial values" if np.ndim(initial) or initial else None
