"""Gradient-boosted trees: grown by scikit-learn, and kept as plain arrays that need only NumPy."""

from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from tdkit.arrays import Floats, Ints, starts
from tdkit.jit import kernel, u64

MOST_TREES = 300
_LEAVES, _RATE, _PATIENCE = 16, 0.1, 15
_BLOCK = 256  # cases that go through a tree together, so that their branches overlap in time
_NODE = np.dtype([("number", float), ("feature", np.uint32), ("children", np.uint32, 2)])


def can_grow() -> bool:
    return find_spec("sklearn") is not None


class Trees(NamedTuple):
    """A node's `number` is its threshold. A leaf is its own child, and the number is its value."""

    nodes: np.ndarray
    roots: Ints
    depths: Ints
    baseline: Floats  # one number
    is_log: np.ndarray  # one flag: whether the sum is the logarithm of the forecast

    @staticmethod
    def grown(
        features: Floats,
        target: Floats,
        leaf: int,
        is_log: bool,
        count: int = MOST_TREES,
        check: tuple[Floats, Floats] | None = None,
    ) -> "Trees":
        """`count` trees with `leaf` samples to a leaf, or as many as do best on `check`."""
        from sklearn.ensemble import HistGradientBoostingRegressor

        is_log = bool(is_log and target.any() and (check is None or check[1].any()))
        model = HistGradientBoostingRegressor(
            loss="poisson" if is_log else "squared_error",
            learning_rate=_RATE,
            max_iter=count,
            max_leaf_nodes=_LEAVES,
            min_samples_leaf=leaf,
            early_stopping=check is not None,
            n_iter_no_change=_PATIENCE,
            tol=0,
            random_state=0,
        )
        model.fit(features, target, **dict(zip(("X_val", "y_val"), check or (), strict=False)))
        count = count if check is None else max(model.validation_score_.argmax(), 1)
        # Pickle is scikit-learn's only public way to keep a model, so this reads its nodes.
        trees = [tree.nodes for [tree] in model._predictors[:count]]
        sizes, found = np.array([len(tree) for tree in trees]), np.concatenate(trees)
        roots, is_leaf = starts(sizes)[:-1], found["is_leaf"] == 1
        children = np.column_stack([found["left"], found["right"]]) + roots.repeat(sizes)[:, None]
        nodes = np.zeros(len(found), _NODE)
        nodes["number"] = np.where(is_leaf, found["value"], found["num_threshold"])
        nodes["feature"] = found["feature_idx"]
        nodes["children"] = np.where(is_leaf[:, None], np.arange(len(found))[:, None], children)
        depths = np.array([tree["depth"].max() for tree in trees], np.int64)
        return Trees(nodes, roots, depths, model._baseline_prediction.ravel(), np.array([is_log]))

    def predict(self, features: Floats) -> Floats:
        total, at = np.full(len(features), self.baseline[0]), np.empty(_BLOCK, np.uint32)
        _add(self.nodes, self.roots, self.depths, np.ascontiguousarray(features), at, total)
        return np.exp(total) if self.is_log[0] else total

    def is_sound(self, n_features: int) -> bool:
        """Whether every saved number that compiled code uses as an index is in range."""
        nodes, roots, depths = self.nodes, self.roots, self.depths
        return bool(
            nodes.dtype == _NODE
            and nodes.ndim == roots.ndim == 1
            and roots.dtype == depths.dtype == np.int64
            and roots.shape == depths.shape
            and self.baseline.shape == self.is_log.shape == (1,)
            and 0 <= roots.min() <= roots.max() < len(nodes)
            and depths.max() < _LEAVES
            and nodes["children"].max() < len(nodes)
            and nodes["feature"].max() < n_features
        )


@kernel
def _add(
    nodes: np.ndarray, roots: Ints, depths: Ints, features: Floats, at: Ints, total: Floats
) -> None:
    for first in range(0, len(total), _BLOCK):
        block, sums = features[first : first + _BLOCK], total[first : first + _BLOCK]
        for tree in range(len(roots)):
            for case in range(len(block)):
                at[case] = roots[tree]
            for _ in range(depths[tree]):
                for case in range(len(block)):
                    node = nodes[at[case]]
                    at[case] = node.children[u64(block[case, node.feature] > node.number)]
            for case in range(len(block)):
                sums[case] += nodes[at[case]].number
