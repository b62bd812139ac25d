"""From a model's logits to calibrated probabilities, and from those to prediction sets."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sqr_oc._calibration.held_out import Held
from sqr_oc._calibration.links import RowLinks
from sqr_oc._calibration.probing import ColumnMoments
from sqr_oc._calibration.specialist import GroupRows, Specialist, served
from sqr_oc._data.splits import ROWS_IN_ALL
from sqr_oc._features.encoder import Encoder
from sqr_oc._features.rows import Inputs
from sqr_oc._models.layers import softmax
from sqr_oc._models.linked import LinkStacker
from sqr_oc._models.protocol import Model
from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import dense
from sqr_oc._support.chunks import by_chunks, sample_rows
from sqr_oc._support.threads import by_chunks_in_threads
from sqr_oc._targets.coding import TargetCoding
from sqr_oc._targets.families import Multinomial
from sqr_oc.exceptions import CalibrationWarning

_INTERCEPT_ROWS = 10_000


@saved_as("class_scores")
@dataclass
class ClassScores:
    """The probability that each calibration row got for its true class (Sadinle et al., 2019)."""

    scores: np.ndarray
    weights: np.ndarray
    classes: np.ndarray | None = None  # each row's, if every class has a threshold of its own

    def thresholds(self, level: float, n_classes: int) -> np.ndarray:
        """For each class, the least probability at which it enters a set."""
        if self.classes is None:
            return np.full(n_classes, _threshold(self.scores, self.weights, level))
        parts = (self.classes == k for k in range(n_classes))
        return np.array([_threshold(self.scores[own], self.weights[own], level) for own in parts])

    def check(self, level: float, n_classes: int) -> None:
        """Warn if so few rows can prove the level only by leaving a class in every set."""
        if not self.thresholds(level, n_classes).all():
            whose = "in all" if self.classes is None else "of each class"
            needed = int(np.ceil(level / (1 - level) - 1e-9))
            warnings.warn(
                f"A level of {level:g} needs {needed} calibration rows {whose}. A class with fewer "
                "is in every set. Call conformalize with more.",
                CalibrationWarning,
                stacklevel=3,
            )


@saved_as("class_predictor")
@dataclass
class ClassPredictor:
    """From cells to probabilities. Far from the training rows, they tend to the classes' shares."""

    encoder: Encoder
    model: Model
    sharpness: float  # 1 / temperature
    intercepts: np.ndarray
    shares: np.ndarray
    least: float  # of any probability: that of half a row in all those seen
    moments: ColumnMoments
    limit: float  # the squared Mahalanobis distance up to which the model is trusted in full
    held_out: ClassScores

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        """`(n, classes)`."""
        return by_chunks_in_threads(
            lambda rows: self._of(inputs.take(rows)), len(inputs.cells), self.model.row_cost
        )

    def calibrated(self, logits: np.ndarray, trust: Any = 1.0) -> np.ndarray:
        """The probabilities for a model's logits."""
        found = (
            trust * softmax(self.sharpness * logits + self.intercepts) + (1 - trust) * self.shares
        )
        return found + self.least * (1 - len(self.shares) * found)

    def _of(self, inputs: Inputs) -> np.ndarray:
        cells, trust = dense(inputs.cells), 1.0
        if len(self.moments.columns) and self.limit:
            trust = np.sqrt(self.limit / np.maximum(_distances(self.moments, cells), self.limit))
        logits = self.model.values(self.encoder.transform(cells, inputs.derived))
        return self.calibrated(logits, trust)


@saved_as("class_output")
@dataclass
class ClassOutput:
    """What `Output` is for a numeric target."""

    codings: list[TargetCoding]
    predictor: ClassPredictor
    links: RowLinks = field(default_factory=RowLinks)
    specialists: list[Specialist] = field(default_factory=list)

    @property
    def model(self) -> Model:
        """That of the predictor."""
        return self.predictor.model

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        """`(n, classes)`, each row from the predictor that suits it."""
        return self._by_row(inputs.cells, lambda predictor: predictor.probabilities(inputs))

    def thresholds(self, cells: np.ndarray, level: float) -> np.ndarray:
        """The least probability at which a class enters each row's set."""
        k = len(self.codings)
        return self._by_row(cells, lambda predictor: predictor.held_out.thresholds(level, k))

    def _by_row(self, cells: Any, answer: Any) -> np.ndarray:
        found = answer(self.predictor)
        for specialist, own in zip(self.specialists, served(self.specialists, cells), strict=True):
            if own.any():
                found = np.where(own, answer(specialist.predictor), found)
        return found


def calibrated_classes(held: Held, earlier: ClassOutput | None, correct: bool) -> ClassOutput:
    """Temperature scaling, if `correct`. `earlier` is from the last call of `partial_fit`."""
    rows, family = held.rows, Multinomial.of(held.rows.codings)
    y, sharpness = family.observed(rows.coded.middle[held.index]), 1.0
    if correct and len(held):
        sharpness = LinkStacker(family, y, held.weights).fit([held.values], [1])[0].sharpness
    if earlier:
        moments, limit = earlier.predictor.moments, earlier.predictor.limit
    else:
        moments = held.probe.moments
        limit = 2 * float(_distances(moments, held.probe.sample).max(initial=0))
    predictor = ClassPredictor(
        rows.encoder,
        held.model,
        sharpness,
        _intercepts(held, sharpness) if correct and not earlier else np.zeros(y.shape[1]),
        family.centre,
        0.5 / (held.n_seen + y.shape[1]),
        moments,
        0.0 if any(rows.encoder.signs) else limit,
        ClassScores(np.empty(0), np.empty(0)),
    )
    before = earlier.predictor.held_out if earlier else predictor.held_out
    scores = (predictor.calibrated(held.values) * y).sum(axis=1)
    predictor.held_out = ClassScores(
        np.r_[before.scores, scores][-ROWS_IN_ALL:],
        np.r_[before.weights, held.weights][-ROWS_IN_ALL:],
    )
    if not earlier:
        return ClassOutput(rows.codings, predictor)
    kept = [s for s in earlier.specialists if isinstance(s.serves, GroupRows) and s.serves.new]
    return replace(earlier, predictor=predictor, specialists=kept)


def _intercepts(held: Held, sharpness: float) -> np.ndarray:
    """A step of iterative scaling, which gives each class its share of the training rows."""
    rows, model = held.rows, held.model
    index = sample_rows(len(rows), _INTERCEPT_ROWS, held.rng)
    expected = by_chunks(
        lambda part: softmax(sharpness * model.values(rows.features(index[part]))),
        len(index),
        model.row_cost,
    )
    observed = Multinomial.of(rows.codings).observed(rows.coded.middle[index])
    return np.log((rows.weights[index] @ observed + 1) / (rows.weights[index] @ expected + 1))


def _distances(moments: ColumnMoments, cells: Any) -> Any:
    z = moments.standardised(cells)
    z = np.where(np.isnan(z), 0.0, z)
    return (z @ moments.precision * z).sum(axis=1, keepdims=True)


def _threshold(scores: np.ndarray, weights: np.ndarray, level: float) -> float:
    """The new row counts as one more, with a score below all the others."""
    if not len(scores):
        return 0.0
    order = np.argsort(scores)
    below = np.cumsum(weights[order]) / weights.mean()
    count = int(below.searchsorted((1 - level) * (len(scores) + 1) + 1e-9, "right"))
    return float(scores[order[count - 1]]) if count else 0.0
