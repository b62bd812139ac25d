"""From a model's logits to calibrated probabilities, and from those to prediction sets."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sqr_oc._calibration.held_out import OutOfFold
from sqr_oc._calibration.predictor import Predictor
from sqr_oc._data.splits import ROWS_IN_ALL
from sqr_oc._ensemble.blend import LinkStacker
from sqr_oc._features.rows import Inputs
from sqr_oc._persistence import saved_as
from sqr_oc._sqr.protocol import Model
from sqr_oc._support.chunks import by_chunks, sample_rows
from sqr_oc._support.layers import softmax
from sqr_oc._support.masking import lowered, secret_rng
from sqr_oc._support.threads import by_chunks_in_threads
from sqr_oc._targets.coding import TargetCoding
from sqr_oc._targets.families import Multinomial
from sqr_oc._uncertainty.protocol import Effect
from sqr_oc.exceptions import CalibrationWarning

_INTERCEPT_ROWS = 10_000
_UNLIKE = 0.1  # the variance of a logit at which a row is half unlike the held-out ones


@saved_as("class_scores", keeps="masked")
@dataclass
class ClassScores:
    """The probability that each calibration row got for its true class (Sadinle et al., 2019)."""

    scores: np.ndarray
    weights: np.ndarray
    classes: np.ndarray | None = None  # each row's, if every class has a threshold of its own

    @classmethod
    def of(
        cls, scores: np.ndarray, weights: np.ndarray, classes: np.ndarray | None = None
    ) -> "ClassScores":
        """Shuffled and lowered a little, or each score would tell a known row's class."""
        if not len(scores):
            return cls(scores, weights, classes)
        order = secret_rng(scores).permutation(len(scores))
        return cls(
            np.maximum(lowered(scores), scores / 2)[order],
            weights[order],
            None if classes is None else classes[order],
        )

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


@saved_as("classes", keeps="aggregates")
@dataclass
class ClassOutput:
    """What `Output` is for a numeric target."""

    codings: list[TargetCoding]
    predictor: Predictor
    sharpness: float  # 1 / temperature
    intercepts: np.ndarray
    least: float  # of any probability: that of half a row in all those seen
    held_out: ClassScores

    @property
    def model(self) -> Model:
        """That of the predictor."""
        return self.predictor.model

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        """`(n, classes)`."""
        return self._by_rows(
            inputs, lambda logits, effect: self.calibrated(logits + effect.shift, effect)
        )

    def calibrated(self, logits: Any, effect: Effect) -> Any:
        """The probabilities for logits that have these variances.

        Their mean under the first is a softmax at a higher temperature (MacKay, 1992). Under the
        epistemic one they tend to the classes' shares.
        """
        usual = np.log([coding.ties.centre for coding in self.codings])
        logits = (self.sharpness * logits + self.intercepts) * self._kept(effect.variance)
        found = softmax(usual + self._kept(effect.epistemic) * (logits - usual))
        return found + self.least * (1 - len(self.codings) * found)

    def thresholds(
        self, inputs: Inputs, level: float, conformal: ClassScores | None
    ) -> tuple[np.ndarray, Any]:
        """The probability at which each class enters a set, and the least that each set must hold.

        A threshold suits rows like those that set it. Others must rest on their own probabilities.
        """

        def novelty(logits: np.ndarray, effect: Effect) -> np.ndarray:
            variance = effect.variance + effect.epistemic + np.zeros((len(logits), 1))
            return variance / (variance + _UNLIKE)

        usual = (conformal or self.held_out).thresholds(level, len(self.codings))
        return usual, level * self._by_rows(inputs, novelty)

    def _kept(self, variance: Any) -> Any:
        """The factor on the logits. A difference of two has 2k / (k - 1) times their variance."""
        k = len(self.codings)
        return 1 / np.sqrt(1 + np.pi / 4 * k / (k - 1) * self.sharpness**2 * variance)

    def _by_rows(self, inputs: Inputs, answer: Callable[[Any, Effect], Any]) -> np.ndarray:
        own = self.predictor
        return by_chunks_in_threads(
            lambda rows: answer(*own.uncertainty.read(inputs.take(rows), own.encoder, own.model)),
            len(inputs.cells),
            own.model.row_cost,
        )


def calibrated_classes(held: OutOfFold, earlier: ClassOutput | None, correct: bool) -> ClassOutput:
    """Temperature scaling, if `correct`. `earlier` is from the last call of `partial_fit`."""
    rows, family = held.rows, Multinomial.of(held.rows.codings)
    y, sharpness = family.observed(rows.coded.middle[held.index]), 1.0
    if correct and len(held):
        sharpness = LinkStacker(family, y, held.weights).fit([held.values], [1])[0].sharpness
    output = ClassOutput(
        rows.codings,
        Predictor(rows.encoder, held.model, held.uncertainty, []),
        sharpness,
        _intercepts(held, sharpness) if correct and not earlier else np.zeros(y.shape[1]),
        0.5 / (held.n_seen + y.shape[1]),
        earlier.held_out if earlier else ClassScores(np.empty(0), np.empty(0)),
    )
    scores = (output.calibrated(held.values, held.query.effect) * y).sum(axis=1)
    new = ClassScores.of(scores, held.weights)
    output.held_out = ClassScores(
        np.r_[output.held_out.scores, new.scores][-ROWS_IN_ALL:],
        np.r_[output.held_out.weights, new.weights][-ROWS_IN_ALL:],
    )
    return output


def prediction_sets(probabilities: np.ndarray, thresholds: Any, least: Any) -> np.ndarray:
    """The classes that reach their thresholds, and the likeliest others until they hold `least`.

    An empty set gets the class that comes nearest. A set only grows by these, so a proof holds.
    """
    ratios = probabilities / np.maximum(thresholds, 1e-300)
    sets = ratios >= np.minimum(ratios.max(axis=1, keepdims=True), 1)
    others = -np.sort(-probabilities * ~sets)
    held = 1 - others[:, ::-1].cumsum(axis=1)[:, ::-1]  # before each of the others joins
    return sets | (probabilities >= np.where(held < least, others, np.inf).min(axis=1)[:, None])


def _intercepts(held: OutOfFold, sharpness: float) -> np.ndarray:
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


def _threshold(scores: np.ndarray, weights: np.ndarray, level: float) -> float:
    """The new row counts as one more, with a score below all the others."""
    if not len(scores):
        return 0.0
    order = np.argsort(scores)
    below = np.cumsum(weights[order]) / weights.mean()
    count = int(below.searchsorted((1 - level) * (len(scores) + 1) + 1e-9, "right"))
    return float(scores[order[count - 1]]) if count else 0.0
