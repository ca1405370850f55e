"""Describing a state by its features."""

from tdkit.features.base import FeatureSet
from tdkit.features.fourier import Fourier
from tdkit.features.matrix import MatrixFeatures
from tdkit.features.n_tuples import NTuples
from tdkit.features.network import Network
from tdkit.features.own import Features
from tdkit.features.tiles import Bins, Tiles

KINDS: dict[str, type[FeatureSet]] = {
    kind.__name__: kind
    for kind in (Bins, Tiles, NTuples, Features, Fourier, MatrixFeatures, Network)
}

__all__ = [
    "KINDS",
    "Bins",
    "FeatureSet",
    "Features",
    "Fourier",
    "MatrixFeatures",
    "NTuples",
    "Network",
    "Tiles",
]
