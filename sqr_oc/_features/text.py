"""The features of free text: its main components, and a ridge regression's view of the target."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.stats import rankdata
from sklearn.linear_model import Ridge
from sklearn.utils.extmath import randomized_svd

from sqr_oc._data.columns import Columns
from sqr_oc._data.dataset import Dataset
from sqr_oc._data.record import text_cells
from sqr_oc._data.splits import Splits
from sqr_oc._data.text import Vocabulary
from sqr_oc._features.protocol import Cells, ColumnEncoder
from sqr_oc._persistence import saved_as
from sqr_oc._support.masking import FEWEST_ROWS

_COMPONENTS, _COMPONENT_BUCKETS, _MOST_TARGETS = 24, 8000, 30
_PENALTIES = (30.0, 10.0, 3.0, 1.0, 0.3)
_LEVELS = (0.15, 0.5, 0.85)  # a lone target's chance of passing these quantiles shows its spread


@saved_as("text_model", keeps="aggregates")
@dataclass
class TextModel:
    """Linear maps of one column's TF-IDF vector."""

    common: np.ndarray  # the places of the buckets that the components read
    components: np.ndarray  # (common, components), scaled to a standard deviation of 1 / 2
    offsets: np.ndarray
    line: np.ndarray  # (buckets + 1, outputs)

    @classmethod
    def unsupervised(cls, X: sparse.csr_array, n_targets: int) -> "TextModel":
        """With a line of zeros."""
        common = np.sort(np.argsort(-X.sign().sum(axis=0), kind="stable")[:_COMPONENT_BUCKETS])
        components = np.zeros((len(common), _COMPONENTS), np.float32)
        if rank := min(_COMPONENTS, len(common), X.shape[0] // FEWEST_ROWS):
            components[:, :rank] = randomized_svd(X[:, common], rank, n_iter=3, random_state=0)[2].T
        scores = X[:, common] @ components
        scales = 2 * np.maximum(scores.std(axis=0), 0.01)
        line = np.zeros((X.shape[1] + 1, _n_outputs(n_targets)), np.float32)
        return cls(common, (components / scales).astype(np.float32), scores.mean(0) / scales, line)

    def features(self, X: sparse.csr_array) -> np.ndarray:
        """The line's outputs, and then the components."""
        return np.c_[_along(self.line, X), X[:, self.common] @ self.components - self.offsets]

    def cross_fit(
        self, X: sparse.csr_array, targets: np.ndarray, weights: np.ndarray, splits: Splits
    ) -> tuple["TextModel", np.ndarray]:
        """This model with a fitted line, and each row's features from a line that lacked it."""
        Y, features = targets[:, :_MOST_TARGETS].clip(-4, 4), self.features(X)
        if Y.shape[1] == 1:
            Y = np.c_[Y, 2.0 * (np.quantile(Y, _LEVELS) < Y) - 2 * (1 - np.array(_LEVELS))]
        folds = [(train, held) for train, held in splits.few_folds if train.any() and len(held)]
        if not (folds and X.shape[1]):
            return self, features

        def fitted(train: np.ndarray, penalty: float, Y: np.ndarray = Y) -> np.ndarray:
            ridge = Ridge(penalty, solver="sparse_cg", tol=1e-3)
            ridge.fit(X[train], Y[train], weights[train])
            return np.c_[ridge.coef_.reshape(Y.shape[1], -1), ridge.intercept_].T.astype(np.float32)

        def error(penalty: float) -> float:
            (train, held), first = folds[-1], Y[:, : targets.shape[1]][:, :3]
            return np.square(_along(fitted(train, penalty, first), X[held]) - first[held]).sum()

        penalty, features[:, : Y.shape[1]] = min(_PENALTIES, key=error), 0
        line = fitted(splits.learned, penalty)
        features[~splits.learned, : Y.shape[1]] = _along(line, X[~splits.learned])
        for train, held in folds:
            features[held, : Y.shape[1]] = _along(fitted(train, penalty), X[held])
        return TextModel(self.common, self.components, self.offsets, line), features


@saved_as("text_encoder", keeps="nothing")
@dataclass
class TextFeatures(ColumnEncoder):
    """What each text column's `TextModel` gave. These are the last of the derived values."""

    width: int = 0

    kind = "text"

    @classmethod
    def fit(cls, columns: Columns, cells: np.ndarray, targets: np.ndarray) -> Self:
        return cls(columns, _n_outputs(targets.shape[1]) + _COMPONENTS)

    @cached_property
    def owners(self) -> np.ndarray:
        return np.repeat(self.columns.texts, self.width).astype(int)

    def own_gates(self) -> tuple[np.ndarray, int]:
        return np.arange(len(self.owners)), len(self.owners)

    def transform(self, cells: Cells) -> Any:
        return np.asarray(cells.derived)[:, -len(self.owners) :]


def text_vectors(X: Any, columns: Columns) -> list[sparse.csr_array]:
    """The TF-IDF vectors of each column of free text, in a table or a record."""
    vocabularies = [column.vocabulary for column in columns if column.vocabulary]
    return [*map(Vocabulary.tf_idf, vocabularies, text_cells(X, columns))]


def with_texts_read(data: Dataset) -> np.ndarray:
    """The training cells, after what each text says of the targets before they are coded."""
    rows = data.training
    found = [_predicted_ranks(X[rows], data.Y[rows]) for X in vectors_of(data)]
    return np.hstack([*found, data.cells[rows]]) if found else data.cells[rows]


def vectors_of(data: Dataset) -> list[sparse.csr_array]:
    """Those of a fit's rows."""
    vectors = [one[data.kept] for one in text_vectors(data.X, data.columns)]
    if data.X_val is None:
        return vectors
    pairs = zip(vectors, text_vectors(data.X_val, data.columns), strict=True)
    return [sparse.csr_array(sparse.vstack(pair)) for pair in pairs]


def _predicted_ranks(X: sparse.csr_array, Y: np.ndarray) -> np.ndarray:
    """Each row's ranks among the targets, by a ridge regression on the other half of the rows."""
    ranks, found = rankdata(Y, axis=0), np.zeros(Y.shape)
    even = np.arange(len(Y)) % 2 == 0
    for half in (even, ~even) if X.shape[1] else ():
        ridge = Ridge(solver="sparse_cg", tol=1e-3).fit(X[~half], ranks[~half])
        found[half] = ridge.predict(X[half]).reshape(-1, Y.shape[1])
    return found


def _n_outputs(n_targets: int) -> int:
    return 1 + len(_LEVELS) if n_targets == 1 else min(n_targets, _MOST_TARGETS)


def _along(line: np.ndarray, X: sparse.csr_array) -> np.ndarray:
    return X @ line[:-1] + line[-1]
