"""What features need to know about a world's states."""

import functools

import numpy as np

from tdkit.errors import InputError
from tdkit.features import Features, FeatureSet
from tdkit.features.base import Domain, flatten
from tdkit.features.ranges import Ranged
from tdkit.jit.keys import kinds_of
from tdkit.worlds.numbering import Names, Observation, Unnumbered
from tdkit.worlds.world import World

_SAMPLE_STEPS = 2000


def domain_of(world: World, features: FeatureSet, of_afterstates: bool) -> Domain:
    """`of_afterstates` describes those in place of the states."""
    states, played = world.states, functools.cache(lambda n: world.sample(n, of_afterstates))
    if (dtype := world.key_dtype(of_afterstates)) is not None:
        is_whole = np.array([kind != "f" for kind in kinds_of(dtype)])
        low, high = np.outer([-np.inf, np.inf], np.ones(len(is_whole)))
    elif isinstance(states, Unnumbered):
        if not states.low and not isinstance(features, Features):
            raise InputError(
                f"The observations of {world.name} are text, images or the like, which "
                f"{type(features).__name__} cannot take; leave features out for a table of those "
                "that are seen, or give Features(function, size)."
            )
        low, high, is_whole = map(np.array, (states.low, states.high, states.is_whole))
    elif isinstance(states, Names):
        low = high = is_whole = np.zeros(0, bool)
    else:
        low, high = (flatten(state_at(world, n, features)) for n in (0, states.size - 1))
        is_whole = np.ones(len(low), bool)

    def example() -> Observation:
        if states.size:
            return states.value(0)
        if not played(1):
            raise InputError(
                "There is no state to try the features on; say how many a state has at most with "
                "active=, or give size= and real=True if the function returns their values."
            )
        return played(1)[0]

    def sample() -> np.ndarray | None:
        found = np.array([flatten(state) for state in played(_SAMPLE_STEPS)])
        return found[np.isfinite(found).all(axis=1)] if len(found) else None

    form = world.form(of_afterstates)
    return Domain(low, high, is_whole, example, sample, form, states.size, world.features)


def state_at(world: World, number: int, features: FeatureSet) -> Observation:
    """As `features` see it. To tiles and cosines, a state of a grid is its row and column."""
    if world.grid and isinstance(features, Ranged):
        return divmod(number, len(world.grid.rows[0]))
    return world.states.value(number)
