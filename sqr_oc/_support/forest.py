"""Extremely randomised trees (Geurts et al., 2006), for inputs that are known to be clean.

On a few thousand rows, scikit-learn's forests spend as long on checks and cloning as on growing.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor


def extra_tree(X: np.ndarray, y: np.ndarray, weights: np.ndarray | None, **settings: Any) -> Any:
    """The `tree_` of an `ExtraTreeRegressor` with these settings. X is finite, and float32."""
    with config_context(skip_parameter_validation=True):
        return ExtraTreeRegressor(**settings).fit(X, y, weights, check_input=False).tree_


@dataclass
class PilotForest:
    """A few trees with fixed seeds, whose answers guide a choice and are then thrown away."""

    trees: list[Any]

    @classmethod
    def fit(cls, X: np.ndarray, y: np.ndarray, n_trees: int, **settings: Any) -> Self:
        """`settings` are those of `ExtraTreeRegressor`."""
        X, y = np.asfortranarray(X, np.float32), np.asarray(y, float)
        seeds = np.random.RandomState(0).randint(2**31 - 1, size=n_trees).tolist()
        return cls([extra_tree(X, y, None, random_state=seed, **settings) for seed in seeds])

    def predict(self, X: np.ndarray) -> np.ndarray:
        """The trees' mean, `(n, targets)`."""
        X = np.asarray(X, np.float32)
        total = sum(tree.predict(X) for tree in self.trees)
        return np.reshape(total, (len(X), -1)) / len(self.trees)

    def leaves(self, X: np.ndarray) -> np.ndarray:
        """Each row's leaf in each tree, `(n, trees)`, numbered through the whole forest."""
        X = np.asarray(X, np.float32)
        starts = np.cumsum([0, *(tree.node_count for tree in self.trees[:-1])])
        return np.column_stack([tree.apply(X) for tree in self.trees]) + starts
