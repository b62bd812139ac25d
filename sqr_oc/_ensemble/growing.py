"""Grow trees with LightGBM and scikit-learn, and keep nothing of either but the trees."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from typing import Any

import numpy as np
from scipy.special import ndtri

from sqr_oc._data.copies import content_keys
from sqr_oc._ensemble.trees import Boosted, Forest, Tree, Trees
from sqr_oc._features.rows import Rows
from sqr_oc._support.chunks import sample_rows
from sqr_oc._support.forest import extra_tree
from sqr_oc._support.masking import FEWEST_ROWS, secret_rng, stand_ins
from sqr_oc._support.schedule import Schedule

_MOST_ROWS, _MOST_CELLS = 400_000, 2**25
_FOREST_ROWS = 50_000
_MOST_ROUNDS, _PATIENCE = 1000, 25
# A tree looks at no more features than these at once, however wide the table.
_FEATURES_A_TREE, _FEATURES_A_BRANCH = 100, 50
_LARGE = 20_000
_MOST_ROTATED = 50
_VALIDATED_SHARE = 0.2
# Exact leaves are equations that give the targets of known rows. The noise is a share of a small
# boosted leaf, and of a forest leaf's spread.
_LEAF_NOISE, _DRAW_NOISE, _MASKED_ROWS = 0.15, 0.45, 4000
# Trees that were validated after learning from this share of the rows are kept as they are.
NEARLY_ALL = 0.92


@dataclass
class Grower:
    """One target's rows as trees read them: unbinned numbers and target-encoded categories."""

    rows: Rows
    seed: int
    schedule: Schedule = field(default_factory=Schedule)
    fewest_rows: int = FEWEST_ROWS  # in a leaf
    most_rows: int = _MOST_ROWS

    @cached_property
    def inputs(self) -> np.ndarray:
        """The features that trees read."""
        encoder = self.rows.encoder
        replaced = (encoder.kinds == "indicator") & np.isin(
            encoder.owners, encoder.owners[encoder.kinds == "mean"]
        )
        return np.flatnonzero(encoder.unbinned & ~replaced)

    @cached_property
    def index(self) -> np.ndarray:
        """The rows that trees learn from."""
        most = min(self.most_rows, _MOST_CELLS // len(self.inputs))
        return sample_rows(len(self.rows), most, np.random.default_rng(self.seed))

    @cached_property
    def X(self) -> np.ndarray:
        """Their inputs."""
        return self.rows.inputs_of(self.inputs, self.index)

    @cached_property
    def rotation(self) -> np.ndarray:
        """From the features to the numbers with their correlations taken out (ZCA whitening).

        A forest splits on these too, which lets it cut across columns that move together.
        """
        kinds = self.rows.encoder.kinds
        own = np.flatnonzero(kinds[self.inputs] == "value")
        own = own[self.X[:, own].std(axis=0) > 0]
        if not 1 < len(own) <= _MOST_ROTATED:
            return np.zeros((len(kinds), 0))
        X = stand_ins(self.X[:: len(self.X) // _MASKED_ROWS + 1, own])[:, 0]
        own, X = own[X.std(axis=0) > 0], X[:, X.std(axis=0) > 0]
        variances, axes = np.linalg.eigh(np.corrcoef(X.T).reshape(len(own), len(own)))
        found = np.zeros((len(kinds), len(own)))
        whitening = axes / np.sqrt(variances.clip(min=0) + 1e-3) @ axes.T
        found[self.inputs[own]] = whitening / X.std(axis=0)[:, None]
        return found

    def _rotated(self, X: np.ndarray) -> np.ndarray:
        return np.hstack([X, X @ self.rotation[self.inputs]], dtype=np.float32)

    def validated(
        self, train: np.ndarray, valid: Rows, y: np.ndarray, y_valid: np.ndarray, **settings: Any
    ) -> tuple[np.ndarray, Any]:
        """Boost on y, given at `index`, while that helps on the `valid` rows.

        Gives the values there, and the booster.
        """
        X = valid.inputs_of(self.inputs, np.arange(len(valid)))
        booster = self._train(train, y, (X, y_valid, valid.weights), **settings)
        return booster.predict(X, raw_score=True, num_threads=1).reshape(len(X), -1), booster

    def boost(
        self, train: np.ndarray, y: np.ndarray, validated: list[tuple[float, Any]], **settings: Any
    ) -> Boosted:
        """The trees of all rows. `validated` holds each fold's share of them and its booster."""
        share, booster = validated[0]
        if len(validated) > 1 or share < NEARLY_ALL:
            rounds = np.mean([max(one.best_iteration, 1) for _, one in validated])
            # More rows bear more rounds.
            count = round(rounds * (1.15 if len(validated) > 1 else 1.05))
            booster = self._train(train, y, None, **settings | {"most_rounds": count})
        trees = Trees.of(self.inputs, _parse(booster.model_to_string(), self.fewest_rows))
        if self.fewest_rows > 1:
            rng, leaves = self._secret_rng(), trees.feature == len(trees.inputs)
            _redraw_thresholds(trees, self.X, rng, margin=0.25)
            size = _LEAF_NOISE * np.quantile(np.abs(trees.number[leaves]), 0.25)
            trees.number[leaves] += rng.normal(0, size, leaves.sum())
        return Boosted(trees)

    def random_trees(self, train: np.ndarray, numbers: range) -> list[Any]:
        """Extremely randomised trees (Geurts et al., 2006). Each number seeds one."""
        rng = np.random.default_rng([self.seed, int(train.sum()), numbers.start])
        own, weights = self.distinct(train, rng)
        X = np.asfortranarray(self._rotated(self.X[own]))
        y = self.rows.targets().take((self.index[own], 0)).jittered(rng).clip(-6, 6)

        settings = {
            "min_samples_leaf": max(self.fewest_rows, 1 + (len(own) > _FOREST_ROWS)),
            "max_features": min(max(round(0.6 * X.shape[1]), 8), X.shape[1], _FEATURES_A_BRANCH),
        }

        def grown(seed: int) -> Any:
            self.schedule.check()
            return extra_tree(X, y, weights, random_state=seed, **settings)

        return [*self.schedule.map(grown, zip(rng.integers(2**31 - 1, size=len(numbers))))]

    def forest(self, grown: list[Any], knots: np.ndarray, *, saved: bool = False) -> Forest:
        """Its leaves give a sample of y: their rows' mean, plus a tree's own multiple of spread."""
        masked, rng = saved and self.fewest_rows > 1, self._secret_rng()

        def trees() -> Iterator[Tree]:
            probits = ndtri((np.arange(len(grown)) + 0.5) / len(grown))
            for tree, probit in zip(grown, probits, strict=True):
                if masked:
                    noise = _DRAW_NOISE * rng.standard_normal(tree.node_count)
                    probit = np.sqrt(1 - _DRAW_NOISE**2) * probit + noise
                draws = tree.value[:, 0, 0] + probit * np.sqrt(tree.impurity.clip(min=0))
                number = np.where(tree.children_left < 0, draws, tree.threshold)
                yield Tree(tree.children_left, tree.children_right, tree.feature, number)

        n_features, n_rotated = self.rotation.shape
        found = Trees.of(np.r_[self.inputs, n_features + np.arange(n_rotated)], trees())
        if masked:
            _redraw_thresholds(found, self._rotated(self.X), rng, margin=0)
        return Forest(found, knots, self.rotation if n_rotated else None)

    def centres(self, grown: list[Any], rows: Rows) -> np.ndarray:
        """The mean `(n, 1)` of the trees' leaves for these rows."""
        X = self._rotated(rows.inputs_of(self.inputs, np.arange(len(rows))))
        return np.mean([tree.predict(X) for tree in grown], axis=0)

    def _secret_rng(self) -> np.random.Generator:
        return np.random.default_rng(self._secret)

    @cached_property
    def _secret(self) -> np.ndarray:
        y = self.rows.targets().middle[self.index[:_MASKED_ROWS]]
        return secret_rng(np.c_[y, self.X[:_MASKED_ROWS]]).integers(2**63, size=2)

    def distinct(
        self, train: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """One of each set of equal training rows, and the sets' weights: copies fill no leaf."""
        own = np.flatnonzero(train[self.index])
        own = own[sample_rows(len(own), 2 * _FOREST_ROWS, rng)]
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
        least_gain: float = 0.0,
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
            "learning_rate": 0.1 if own.sum() < _LARGE else 0.07,
            "max_bin": 127 if own.sum() < _LARGE else 255,
            "min_data_in_leaf": 10,
            "lambda_l2": 5,
            "seed": self.seed,
            # One thread gives one model from one seed, and leaves the process's own setting alone.
            "num_threads": 1,
            "force_col_wise": True,
            "verbose": -1,
        } | settings
        most = 2 * _FEATURES_A_TREE / len(self.inputs)
        settings["feature_fraction"] = min(settings["feature_fraction"], most)
        table = lightgbm.Dataset(self.X[own], y[own], weight=self.rows.weights[self.index[own]])
        patience = min(_PATIENCE, max(most_rounds // 5, 1))
        stop = lightgbm.early_stopping(patience, verbose=False, min_delta=least_gain)
        # A validated booster leaves time for the others, and for the last one, which must finish.
        schedule = self.schedule.share(_VALIDATED_SHARE) if held else self.schedule

        def watch_time(state: Any) -> None:
            self.schedule.check()
            if not schedule.left:
                raise lightgbm.EarlyStopException(state.iteration, state.evaluation_result_list)

        return lightgbm.train(
            settings,
            table,
            most_rounds,
            [table.create_valid(*held)] if held else None,
            keep_training_booster=True,  # or it is written to text and read back
            callbacks=[stop, watch_time] if held else [watch_time],
        )


def _redraw_thresholds(
    trees: Trees, X: np.ndarray, rng: np.random.Generator, margin: float
) -> None:
    """Move each within its gap between two values of X, for which it could else be solved."""
    order = np.argsort(trees.feature, kind="stable")
    starts = trees.feature[order].searchsorted(np.arange(X.shape[1] + 1))
    for j in np.flatnonzero(np.diff(starts)):
        nodes, values = order[starts[j] : starts[j + 1]], np.unique(X[:, j])
        thresholds, which = np.unique(trees.number[nodes], return_inverse=True)
        above = values.searchsorted(thresholds, "right").clip(1, len(values) - 1)
        low, high = values[above - 1], values[above]
        moved = (low + rng.uniform(margin, 1 - margin, len(low)) * (high - low)).astype(np.float32)
        trees.number[nodes] = np.where(moved < high, moved, low)[which]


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
