"""Targets that are learned through a link, as in a generalised linear model: classes and rates."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from sqr_oc._targets.coding import Coded, TargetCoding
from sqr_oc._targets.ties import Ties
from sqr_oc.distributions._maps import Affine

LOG_LIMIT = 15.0  # of a rate over the mean rate
_LEAST_SLOPE = 0.1  # of the mean in the linear predictor, which bounds one row's residual


@dataclass(frozen=True)
class Family(ABC):
    """Encoders learn from coded targets, which are (observed - centre) / scale."""

    centre: np.ndarray
    scale: float

    def observed(self, coded: np.ndarray) -> np.ndarray:
        """`(n, k)`: an indicator for each class, or a rate over the mean rate."""
        return (self.centre + self.scale * coded).clip(min=0)

    @property
    def start(self) -> np.ndarray:
        """The linear predictor of a model that knows no feature."""
        return np.log(self.centre + 1e-4)

    @abstractmethod
    def deviance(self, z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Half of each row's, `(n,)`, and its slope in the linear predictor z."""

    @abstractmethod
    def residuals(self, z: np.ndarray, coded: Coded) -> tuple[np.ndarray, np.ndarray]:
        """The working residuals of IRLS, `(n, k)`, and their variance, `(n, 1)`."""

    @abstractmethod
    def for_boosting(self, y: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        """LightGBM's labels and settings."""


class Multinomial(Family):
    """The softmax of z gives each class's probability."""

    @classmethod
    def of(cls, codings: list[TargetCoding]) -> "Multinomial":
        """For the classes that have these codings."""
        return cls(np.array([coding.ties.centre for coding in codings]), 1.0)

    def deviance(self, z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z = z - z.max(axis=1, keepdims=True)
        powers = np.exp(z)
        total = powers.sum(axis=1, keepdims=True)
        return np.log(total[:, 0]) - (y * z).sum(axis=1), powers / total - y

    def residuals(self, z: np.ndarray, coded: Coded) -> tuple[np.ndarray, np.ndarray]:
        chances = softmax(z, axis=1)
        variances = chances * (1 - chances)
        # With two classes, each of the centred logits takes half of Newton's step.
        slopes = np.maximum(variances, _LEAST_SLOPE) * z.shape[1] / (z.shape[1] - 1)
        found = (self.observed(coded.middle) - chances) / slopes
        return found, (variances / slopes**2).mean(axis=1, keepdims=True)

    def for_boosting(self, y: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        if y.shape[1] == 2:
            return y.argmax(axis=1), {"objective": "binary"}
        return y.argmax(axis=1), {"objective": "multiclass", "num_class": y.shape[1]}


@dataclass(frozen=True)
class Tweedie(Family):
    """exp(z) is the rate. Its variance goes as this power of it: 1 for counts, 1.5 for amounts."""

    power: float

    @classmethod
    def of(cls, coding: TargetCoding, counts: bool) -> "Tweedie":
        """For a rate that has this coding."""
        return cls(np.ones(1), coding.ties.scale / coding.ties.centre, 1.0 if counts else 1.5)

    def deviance(self, z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z = z.clip(-LOG_LIMIT, LOG_LIMIT)
        if self.power == 1:
            slope = np.exp(z) - y
            return (slope + y * (np.log(y + 1e-30) - z))[:, 0], slope
        root = np.exp(z / 2)
        return 2 * np.square(root - np.sqrt(y))[:, 0] / root[:, 0], root - y / root

    def residuals(self, z: np.ndarray, coded: Coded) -> tuple[np.ndarray, np.ndarray]:
        rates = np.exp(z.clip(-LOG_LIMIT, LOG_LIMIT))
        slopes = np.maximum(rates, _LEAST_SLOPE)
        return (
            self.observed(coded.middle) - rates
        ) / slopes, self.scale**2 * rates**self.power / slopes**2

    def for_boosting(self, y: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        return y[:, 0], {"objective": "tweedie", "tweedie_variance_power": self.power}


def linear_coding(centre: float, scale: float) -> TargetCoding:
    """The coding of a class's indicator, or of a rate."""
    none = np.empty(0)
    return TargetCoding(Ties(none, none, none, centre, scale), Affine(centre, scale), "likelihood")


def are_counts(y: np.ndarray) -> bool:
    """Whole numbers are counts, unless they leap from zero to large amounts."""
    leaps = y.min() == 0 and np.quantile(y[y > 0], 0.1) > 5 and np.mean(y == 0) > 0.1
    return bool((y % 1 == 0).all() and not leaps)
