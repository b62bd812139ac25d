"""Classes, learned through a softmax, or for two, through the quantile function of the label."""

from typing import Any

import numpy as np

from sqr_oc._calibration.classes import calibrated_classes
from sqr_oc._calibration.held_out import OutOfFold
from sqr_oc._calibration.output import Calibrated
from sqr_oc._data.dataset import Dataset
from sqr_oc._sqr.protocol import Model
from sqr_oc._targets.coding import TargetCoding
from sqr_oc._targets.families import Multinomial, linear_coding
from sqr_oc._tasks.regression import Regression
from sqr_oc._tasks.task import Task
from sqr_oc._uncertainty.context import Residuals
from sqr_oc._uncertainty.protocol import LatentScale


class Classification(Task):
    """Y has an indicator for each class, and one model gives all their logits."""

    members = "classes"
    one_target = True

    def summary(self, Y: np.ndarray) -> np.ndarray:
        return Y.argmax(axis=1)

    def codings(
        self, data: Dataset, calibrate: bool, rng: np.random.Generator
    ) -> list[TargetCoding]:
        weights, Y = data.weights[data.training], data.Y[data.training]
        shares = (weights @ Y + 0.5) / (weights.sum() + Y.shape[1] / 2)
        return [linear_coding(share, 1.0) for share in shares]

    def family(self, data: Dataset, codings: list[TargetCoding]) -> Multinomial:
        return Multinomial.of(codings)

    def latent(
        self, model: Model, codings: list[TargetCoding], family: Any
    ) -> tuple[LatentScale, Residuals]:
        return LatentScale(None), family.residuals

    def calibrated(self, held: OutOfFold, earlier: Any, calibrate: bool) -> Calibrated:
        return Calibrated(calibrated_classes(held, earlier, calibrate), held, np.empty((2, 0)))


class BinaryQuantiles(Regression):
    """The paper's form, which a monotonic constraint needs: a regression on the second class."""

    members = None
    exact = False
    one_target = True

    def learned(self, Y: np.ndarray) -> np.ndarray:
        return Y[:, 1:]

    def codings(
        self, data: Dataset, calibrate: bool, rng: np.random.Generator
    ) -> list[TargetCoding]:
        y = np.r_[data.Y[data.training, 0], 0, 0, 1, 1]  # a first batch may lack a class
        return [TargetCoding.of(y, np.zeros(len(y), bool), data.cells[data.training], rng)]
