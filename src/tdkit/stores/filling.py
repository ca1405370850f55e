"""Putting solved values where a table keeps learned ones, to serve in all the same ways."""

import dataclasses

import numpy as np

from tdkit.arrays import Floats, Ints
from tdkit.jit import Memory
from tdkit.methods import Method
from tdkit.stores.base import Store
from tdkit.stores.keyed import KeyedStore, KeyedValues
from tdkit.stores.value_function import ValueFunction
from tdkit.values.legal import lists_of
from tdkit.worlds.world import World

_PLAIN = Method(alpha=1, epsilon=0)
_LARGEST = float(np.finfo(float).max)


def allocate(store: Store, memory: Memory) -> None:
    """Ask for the arrays of its table."""
    plain = dataclasses.replace(store, method=_PLAIN)
    plain.part(memory, memory.clock(), store.world.rules(memory))


def fill(run: Memory, q: Floats, legal: np.ndarray, actions: Ints, keys: np.ndarray | None) -> None:
    """Hold these values for the states `keys`, or else for the numbered states."""
    arrays = {"q": np.where(legal, favouring(q, actions), 0), "visits": legal.astype(np.int64)}
    if keys is not None:
        arrays |= {"keys.entries": keys} | (
            {"legal": lists_of(legal)} if "legal" in run.arrays else {}
        )
        run.arrays["keys.used"]["size"] = len(keys)
    run.arrays |= {name: array[None] for name, array in arrays.items()}


def favouring(q: Floats, actions: Ints) -> Floats:
    """Finite values whose best is the plan's choice, which is known not to walk in circles."""
    values, chosen = q.clip(-_LARGEST, _LARGEST), (np.arange(len(q)), actions)
    best = q.max(axis=1).clip(-_LARGEST, np.nextafter(_LARGEST, 0))
    values[chosen] = np.where(q.argmax(axis=1) == actions, best, np.nextafter(best, np.inf))
    return values


def solved_values(
    world: World, q: Floats, legal: np.ndarray, actions: Ints, keys: np.ndarray
) -> ValueFunction:
    """For a simulator."""
    store, run = KeyedStore(world, _PLAIN, np.zeros(()), None, None), Memory(1)
    allocate(store, run)
    fill(run, q, legal, actions, keys)
    values = store.value_function(store.learned(run))
    assert isinstance(values, KeyedValues)
    return dataclasses.replace(values, known=dataclasses.replace(values.known, visits=None))
