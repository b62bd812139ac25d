"""The detector's input side: from its `featurizer` parameter to batches of features."""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from sklearn.base import clone, is_regressor

from sqr_oc._certificates import featurizers
from sqr_oc._certificates.batch import Batch
from sqr_oc._certificates.blame import ordinary_values
from sqr_oc._certificates.hinges import Hinges
from sqr_oc._estimators.base import Estimator
from sqr_oc._estimators.hidden_layers import HiddenLayers
from sqr_oc._estimators.nesting import fit_nested
from sqr_oc._inputs.standardiser import Standardiser
from sqr_oc._inputs.table import Schema, as_table, is_frame
from sqr_oc._inputs.vectors import finite_numbers, one_target


class FeaturizedEstimator(Estimator):
    """Fits a featurizer, and reads later input in the form that it takes."""

    featurizer: Any
    normalize: bool
    layer: Any
    per_class: bool
    batch_size: int

    _featurizer: Any
    _schema: Schema | None  # None where X is not a table: images, text, a sparse matrix
    _ordinary: list[list[Any]] | None

    def _start(self, X: Any, y: Any, rng: np.random.Generator) -> Iterable[Batch]:
        """Fit the featurizer, and give the training rows' batches."""
        self._kind, self.featurizer_ = kind_of(self.featurizer), self.featurizer
        self._normalize = bool(self.normalize)
        self._schema = self._ordinary = None
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        if self._kind in ("auto", "passthrough"):
            return self._training_batches(self._start_on_cells(as_table(X), rng), y)

        if self._kind == "module":
            from sqr_oc._training.activations import ModuleFeaturizer

            size = int(self.batch_size)
            self._featurizer = ModuleFeaturizer.of(
                self.featurizer, self.layer, self._normalize, size
            )
        elif self._kind == "regressor":
            self.featurizer_ = fit_nested(clone(self.featurizer), X, y)
            self._featurizer = HiddenLayers.of(self.featurizer_)
        else:
            self.featurizer_ = clone(self.featurizer).fit(X, y)
            self._featurizer = featurizers.TransformerFeaturizer(self.featurizer_)
        self._note_columns(X, rng)
        return self._training_batches(X, y)

    def _start_on_cells(self, X: Any, rng: np.random.Generator) -> np.ndarray:
        schema = self._schema = self._learn_columns(X)
        cells = schema.read(X)
        self._ordinary = ordinary_values(cells, schema, rng)
        if self._kind == "auto":
            hinges = Hinges.fit(cells, Standardiser.fit(cells, schema, rng), rng)
            self._featurizer = featurizers.HingeFeaturizer(hinges)
        elif schema.categories:
            raise ValueError(
                f"featurizer='passthrough' takes numbers, but column "
                f"{schema.name(min(schema.categories))} holds labels. Use featurizer='auto'."
            )
        else:
            self._featurizer = featurizers.Passthrough()
        return cells

    def _note_columns(self, X: Any, rng: np.random.Generator) -> None:
        """If X is a table, keep its columns. What X may hold is the featurizer's business."""
        with contextlib.suppress(TypeError, ValueError):
            if self._kind != "module" or is_frame(X) or isinstance(X, np.ndarray):
                schema = self._schema = self._learn_columns(X := as_table(X))
                ordinary = ordinary_values(schema.read(X), schema, rng)
                self._ordinary = [
                    [schema.label_of(j, v) for v in row] for j, row in enumerate(ordinary)
                ]

    def _read(self, X: Any, *, ordered: bool = True) -> Any:
        """X, checked, in the form that the featurizer takes."""
        if self._schema and self._kind in ("auto", "passthrough"):
            return self._read_cells(X, self._schema)
        if self._schema and (is_frame(X) or isinstance(X, np.ndarray)):
            self._check_columns(as_table(X), self._schema)
        if self._kind == "module" and ordered:
            self._featurizer.check_order(X)
        return X

    def _training_batches(self, table: Any, y: Any) -> Iterable[Batch]:
        if self.per_class and y is None and self._kind == "module":
            return self._featurizer.batches(table, labelled=True)
        batches = self._normalized(self._featurizer.training_batches(table))
        if not self.per_class:
            return batches
        if self._kind == "module":
            self._featurizer.check_order(table)
        y = one_target(y)
        return _with_labels(batches, finite_numbers(y, "y") if y.dtype.kind == "f" else y)

    def _normalized(self, batches: Iterable[Batch]) -> Iterable[Batch]:
        if not self._normalize or self._kind == "module":
            return batches
        return (batch._replace(features=featurizers.unit_rows(batch.features)) for batch in batches)


def kind_of(featurizer: Any) -> str | None:
    """Which of the five kinds of featurizer this is, if any."""
    if isinstance(featurizer, str):
        return featurizer if featurizer in ("auto", "passthrough") else None
    # A module can exist only if torch is loaded, and asking this way does not load it.
    if "torch" in sys.modules and isinstance(featurizer, sys.modules["torch"].nn.Module):
        return "module"
    if hasattr(featurizer, "__sklearn_tags__") and is_regressor(featurizer):
        return "regressor"
    return "transformer" if hasattr(featurizer, "transform") else None


def _with_labels(batches: Iterable[Batch], y: np.ndarray) -> Iterator[Batch]:
    """The batches, each with its part of y."""
    start = 0
    for batch in batches:
        stop = start + len(batch.keys)
        if stop <= len(y):
            yield batch._replace(labels=y[start:stop])
        start = stop
    if start != len(y):
        raise ValueError(f"Found inconsistent numbers of samples: y has {len(y)} for {start} rows.")


def counted(batches: Iterable[Batch], *, per_class: bool) -> Iterator[Batch]:
    """The batches, followed by an error if a class has too few rows to describe."""
    counts: dict[Any, int] = {}
    for batch in batches:
        for label, count in zip(*np.unique(batch.labels, return_counts=True), strict=True):
            counts[label] = counts.get(label, 0) + count
        if len(counts) > 1000:
            raise ValueError("per_class=True needs class labels, but y has over 1,000 values.")
        yield batch
    lone = [str(label) for label, count in counts.items() if count < 2]
    if lone:
        where = f" of each class; {lone[:5]} have" if per_class else "; X has"
        raise ValueError(f"Certificates need at least 2 rows{where} 1 sample.")
