"""Describing a state by the features that are active in it."""

from tdkit.features.base import FeatureSet
from tdkit.features.n_tuples import NTuples
from tdkit.features.network import Network
from tdkit.features.own import Features
from tdkit.features.tiles import Bins, Tiles

KINDS: dict[str, type[FeatureSet]] = {
    kind.__name__: kind for kind in (Bins, Tiles, NTuples, Features, Network)
}

__all__ = ["KINDS", "Bins", "FeatureSet", "Features", "NTuples", "Network", "Tiles"]
