"""A random forest for regression, as plain arrays. Only fitting one needs scikit-learn."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...grid import Array
from ...monitor import Monitor
from ...native import kernel

TREES, MOST_LEAVES, FEATURE_SHARE = 40, 250, 0.35
LEAST_LEAF = 6  # samples; fewer for little data, where each image may have but one good proposal
MOST_SAMPLES = 40_000  # for one tree
TREES_AT_ONCE = 5  # between two looks at the monitor


class Forest(NamedTuple):
    """The nodes of all trees.

    Attributes:
        feature: the one that a node tests, or -1 in a leaf.
        number: the most that the feature may be for the first child, or the leaf's answer.
        children: (nodes, 2), which come after their parent.
        roots: each tree's first node.
    """

    feature: Array
    number: Array
    children: Array
    roots: Array

    @classmethod
    def checked(cls, arrays: Mapping[str, Array], features: int, prefix: str = "") -> "Forest":
        """Raises `KeyError` or `ValueError` unless every walk through the arrays ends in a leaf."""
        kinds = np.int32, np.float32, np.int32, np.int32
        parts = (arrays[prefix + name] for name in cls._fields)
        forest = cls(*(part.astype(kind, "C", "equiv") for part, kind in zip(parts, kinds, strict=True)))
        feature, number, children, roots = forest
        count = feature.size
        if not (feature.shape == number.shape == (count,) and children.shape == (count, 2) and roots.ndim == 1):
            raise ValueError("its arrays do not match")
        is_onward = ((children > np.arange(count)[:, None]) & (children < count)).all(axis=1)
        is_sound = np.where(feature < 0, np.abs(number) <= 2, is_onward & (feature < features))
        if not (is_sound.all() and len(roots) and ((roots >= 0) & (roots < count)).all()):
            raise ValueError("its trees are broken")
        return forest

    def arrays(self, prefix: str = "") -> dict[str, Array]:
        return {prefix + name: part for name, part in zip(self._fields, self, strict=True)}

    def __call__(self, features: Array) -> Array:
        """The mean of the trees' answers for each row, (rows, features)."""
        answers = np.zeros(len(features))
        _walk(np.ascontiguousarray(features, np.float32), *self, answers)
        return answers / len(self.roots)


@kernel
def _walk(rows: Array, feature: Array, number: Array, children: Array, roots: Array, answers: Array) -> None:
    for root in roots:
        for row in range(len(rows)):
            node = root
            while feature[node] >= 0:
                node = children[node, np.intp(rows[row, feature[node]] > number[node])]
            answers[row] += number[node]


def fit_forest(features: Array, targets: Array, monitor: Monitor) -> Forest:
    """The targets are from 0 to 2."""
    from sklearn.ensemble import RandomForestRegressor  # slow to import

    model = RandomForestRegressor(
        max_leaf_nodes=MOST_LEAVES,
        min_samples_leaf=min(1 + len(targets) // 2000, LEAST_LEAF),
        max_features=FEATURE_SHARE,
        max_samples=min(len(targets), MOST_SAMPLES),
        warm_start=True,
        random_state=0,
    )
    for count in range(TREES_AT_ONCE, TREES + 1, TREES_AT_ONCE):
        monitor.check()
        model.set_params(n_estimators=count).fit(features, targets)
    trees = [estimator.tree_ for estimator in model.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])], dtype=np.int32)
    children = np.concatenate(
        [np.column_stack([t.children_left, t.children_right]) + root for t, root in zip(trees, roots, strict=True)]
    )
    feature = np.concatenate([np.where(tree.children_left < 0, -1, tree.feature) for tree in trees])
    number = np.concatenate([np.where(tree.children_left < 0, tree.value[:, 0, 0], tree.threshold) for tree in trees])
    children[feature < 0] = 0
    return Forest(feature.astype(np.int32), number.astype(np.float32), children.astype(np.int32), roots)
