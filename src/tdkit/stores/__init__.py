"""Each kind of value store as Python sees it: its compiled part, and its value function."""

import numpy as np

from tdkit.features import FeatureSet, Network
from tdkit.methods import Method
from tdkit.stores.base import Store
from tdkit.stores.keyed import KeyedStore
from tdkit.stores.linear import LinearStore
from tdkit.stores.observed import ObservedStore
from tdkit.stores.real import RealStore
from tdkit.stores.table import TableStore
from tdkit.stores.value_function import TableValues, ValueFunction
from tdkit.worlds.world import World

__all__ = ["Store", "TableValues", "ValueFunction", "store_for"]


def store_for(
    world: World,
    method: Method,
    features: FeatureSet | None,
    initial: np.ndarray,
    truth: np.ndarray | None,
) -> Store:
    """The one place where the kind of store is chosen."""
    symmetries = bool(method.settings.get("symmetries", True)) if method.on_afterstates else None
    if isinstance(features, Network):
        from tdkit.stores.network import NetworkStore

        return NetworkStore(world, method, initial, truth, None, features)
    if features:
        linear = RealStore if features.real else LinearStore
        return linear(world, method, initial, truth, symmetries, features)
    kind = TableStore if world.n_states else ObservedStore if world.encoding else KeyedStore
    return kind(world, method, initial, truth, symmetries)
