"""Grow trees with LightGBM and scikit-learn, and keep nothing of either but the trees."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.ensemble import ExtraTreesRegressor

from sqr_oc._data.copies import content_keys
from sqr_oc._data.labels import FEWEST_ROWS
from sqr_oc._features.rows import Rows
from sqr_oc._models.trees import Boosted, Forest, Tree, Trees
from sqr_oc._support.chunks import by_chunks, sample_rows

_MOST_ROWS, _MOST_CELLS = 400_000, 2**25
_FOREST_ROWS = 50_000
_MOST_ROUNDS, _PATIENCE = 1000, 25
# A tree looks at no more features than these at once, however wide the table.
_FEATURES_A_TREE, _FEATURES_A_BRANCH = 100, 50
_LARGE = 20_000


@dataclass
class Grower:
    """The rows of one target as trees read them: without bins, and labels by their mean target."""

    rows: Rows
    rng: np.random.Generator
    n_threads: int = 1  # for a forest, whose trees do not depend on it
    fewest_rows: int = FEWEST_ROWS  # in a leaf
    most_rows: int = _MOST_ROWS

    @cached_property
    def inputs(self) -> np.ndarray:
        """The features that trees read."""
        encoder = self.rows.encoder
        replaced = (encoder.kinds == "indicator") & np.isin(
            encoder.owners, encoder.owners[encoder.kinds == "mean"]
        )
        return np.flatnonzero((encoder.kinds != "bin") & ~replaced & ~encoder.idle)

    @cached_property
    def index(self) -> np.ndarray:
        """The rows that trees learn from."""
        most = min(self.most_rows, _MOST_CELLS // len(self.inputs))
        return sample_rows(len(self.rows), most, self.rng)

    @cached_property
    def X(self) -> np.ndarray:
        """Their inputs."""
        return self._read(self.rows, self.index)

    def judged(
        self, train: np.ndarray, judge: Rows, y: np.ndarray, y_judge: np.ndarray, **settings: Any
    ) -> tuple[np.ndarray, int]:
        """Boost on y, given at `index`, while that helps on the `judge`.

        Gives the values there, and the number of rounds.
        """
        X = self._read(judge, np.arange(len(judge)))
        booster = self._train(train, y, (X, y_judge, judge.weights), **settings)
        values = booster.predict(X, raw_score=True, num_threads=1).reshape(len(X), -1)
        return values, max(booster.best_iteration, 1)

    def boost(
        self, train: np.ndarray, y: np.ndarray, rounds: list[int], **settings: Any
    ) -> Boosted:
        """Boost for about as long as the judged boosters did, and keep the trees."""
        # More rows bear more rounds.
        count = round(np.mean(rounds) * (1.15 if len(rounds) > 1 else 1.05))
        booster = self._train(train, y, None, **settings | {"most_rounds": count})
        return Boosted(Trees.of(self.inputs, _parse(booster.model_to_string(), self.fewest_rows)))

    def forest(self, train: np.ndarray, n_trees: int, knots: np.ndarray) -> Forest:
        """Extremely randomised trees (Geurts et al., 2006), whose leaves give a sample of y.

        A leaf holds its rows' mean plus a multiple of their spread, which is the tree's own.
        """
        own, weights = self._distinct(train)
        X, y = self.X[own], self.rows.targets().take((self.index[own], 0)).jittered(self.rng)
        forest = ExtraTreesRegressor(
            n_trees,
            min_samples_leaf=max(self.fewest_rows, 1 + (len(own) > _FOREST_ROWS)),
            max_features=min(max(round(0.6 * X.shape[1]), 8), X.shape[1], _FEATURES_A_BRANCH),
            n_jobs=self.n_threads,
            random_state=int(self.rng.integers(2**31 - 1)),
        ).fit(X, y.clip(-6, 6), weights)

        def trees() -> Iterator[Tree]:
            probits = ndtri((np.arange(n_trees) + 0.5) / n_trees)
            for member, probit in zip(forest.estimators_, probits, strict=True):
                tree = member.tree_
                draws = tree.value[:, 0, 0] + probit * np.sqrt(tree.impurity.clip(min=0))
                number = np.where(tree.children_left < 0, draws, tree.threshold)
                yield Tree(tree.children_left, tree.children_right, tree.feature, number)

        return Forest(Trees.of(self.inputs, trees()), knots)

    def _distinct(self, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One of each set of equal training rows, and the sets' weights: copies fill no leaf."""
        own = np.flatnonzero(train[self.index])
        own = own[sample_rows(len(own), 2 * _FOREST_ROWS, self.rng)]
        _, first, which = np.unique(self._keys[own], return_index=True, return_inverse=True)
        return own[first], np.bincount(which, self.rows.weights[self.index[own]])

    @cached_property
    def _keys(self) -> np.ndarray:
        rows = self.rows
        y = rows.targets().middle[self.index]
        return content_keys(rows.encoder.columns, rows.cells[self.index], y)

    def _train(
        self,
        train: np.ndarray,
        y: np.ndarray,
        held: tuple[np.ndarray, np.ndarray, np.ndarray] | None,
        most_rounds: int = _MOST_ROUNDS,
        **settings: Any,
    ) -> Any:
        """A LightGBM booster, stopped early on any `held` inputs, targets and weights."""
        import lightgbm

        own = train[self.index]
        settings = {
            "num_leaves": 31 if own.sum() < _LARGE else 127,
            "feature_fraction": min(
                max(0.35, 3 / len(self.inputs)), 1, _FEATURES_A_TREE / len(self.inputs)
            ),
            "learning_rate": 0.07,
            "min_data_in_leaf": 10,
            "lambda_l2": 5,
            "seed": int(self.rng.integers(2**31 - 1)),
            # One thread gives one model from one seed, and leaves the process's own setting alone.
            "num_threads": 1,
            "force_col_wise": True,
            "verbose": -1,
        } | settings
        most = 2 * _FEATURES_A_TREE / len(self.inputs)
        settings["feature_fraction"] = min(settings["feature_fraction"], most)
        table = lightgbm.Dataset(self.X[own], y[own], weight=self.rows.weights[self.index[own]])
        stop = lightgbm.early_stopping(min(_PATIENCE, max(most_rounds // 5, 1)), verbose=False)
        return lightgbm.train(
            settings,
            table,
            most_rounds,
            [table.create_valid(*held)] if held else None,
            keep_training_booster=True,  # or it is written to text and read back
            callbacks=[stop] if held else None,
        )

    def _read(self, rows: Rows, index: np.ndarray) -> np.ndarray:
        found = by_chunks(
            lambda part: rows.features(index[part], np.float32)[:, self.inputs],
            len(index),
            len(rows.encoder.gates),
        )
        return np.ascontiguousarray(found)


@cache
def lightgbm_failure() -> str | None:
    """Why LightGBM cannot be loaded, if it cannot."""
    try:
        import_module("lightgbm")
    except OSError as error:
        return str(error)
    return None


def _parse(text: str, fewest_rows: int) -> Iterator[Tree]:
    """The trees of LightGBM's text form, where leaf i is the child ~i."""
    names = ("left_child", "right_child", "split_feature", "leaf_count", "threshold", "leaf_value")
    for lines in zip(*(re.findall(rf"\n{name}=(.*)", text) for name in names), strict=True):
        left, right, feature, counts = (np.array(line.split(), int) for line in lines[:4])
        thresholds, values = (np.array(line.split(), float) for line in lines[4:])
        # LightGBM reckons a leaf's rows by their weight, so one heavy row can pass for several.
        if len(left) and counts.min() < fewest_rows:
            values[counts < fewest_rows] = np.average(values, weights=counts)
        number, leaves = np.r_[thresholds, values], np.full(len(left) + 1, -1)
        left, right = (np.where(side < 0, len(side) + ~side, side) for side in (left, right))
        yield Tree(np.r_[left, leaves], np.r_[right, leaves], np.r_[feature, leaves], number)
