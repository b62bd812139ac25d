"""What a calibration step must do, and the distributions that pass from one step to the next."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, cast

import numpy as np

from sqr_oc._features.encoder import Encoder
from sqr_oc._features.rows import Inputs
from sqr_oc._sqr.protocol import Model
from sqr_oc._support.chunks import by_chunks
from sqr_oc._support.threads import by_chunks_in_threads
from sqr_oc._uncertainty.model import Uncertainty
from sqr_oc._uncertainty.protocol import Effect, LatentScale
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import Map, PiecewiseLinear

if TYPE_CHECKING:
    from sqr_oc._calibration.held_out import OutOfFold


class Query(NamedTuple):
    """The rows whose distributions are being made, and what reads them."""

    inputs: Inputs
    encoder: Encoder
    model: Model
    effect: Effect  # with its shift in the quantiles already
    scale: LatentScale


@dataclass(frozen=True)
class Uncalibrated:
    """Each row's distribution, as the steps so far have left it."""

    chain: Chain
    stretch: Any = 1.0  # (n, 1): the factor by which `widened` has grown each row's spread

    @classmethod
    def of(cls, knots: np.ndarray, values: np.ndarray) -> "Uncalibrated":
        """From a model's quantiles at its knots."""
        return cls(Chain((PiecewiseLinear(knots, values),)))

    @property
    def quantiles(self) -> PiecewiseLinear:
        """The rows' own map, until a step puts another after it."""
        return cast(PiecewiseLinear, self.chain.maps[-1])

    def widened(
        self, added: Callable[[slice], Any], factor: Any, whole: bool = False
    ) -> "Uncalibrated":
        """Scale each row's spread, and add an independent error with the quantiles `added`.

        The two add in quadrature between each knot and the next, so each of several modes widens.
        With `whole` they add from the median out. For a factor of at most 1, a quantile then
        still rises wherever it and the median both did, as a monotonic constraint needs.
        """
        knots, values = self.quantiles.knots, self.quantiles.values
        middle = len(knots) // 2
        # The spread is compared at the knots nearest one standard deviation.
        k = middle + 1 + int(np.abs(knots[middle + 1 :] - 1).argmin())
        between = np.tri(len(knots), len(knots) - 1, -1).T
        between = np.abs(between - between[:, [middle]])

        def values_and_stretch(rows: slice) -> np.ndarray:
            old, times = values[rows], factor[rows] if getattr(factor, "shape", ()) else factor
            median = old[:, [middle]]
            if whole:
                spread = np.sqrt(np.square(times * (old - median)) + np.square(added(rows)))
            else:
                own, other = (part[:, 1:] - part[:, :-1] for part in (times * old, added(rows)))
                spread = np.sqrt(np.square(own) + np.square(other)) @ between
            before = old[:, [k]] - old[:, [-1 - k]]
            stretch = (spread[:, [k]] + spread[:, [-1 - k]]) / np.maximum(before, 1e-12)
            return np.hstack([median + np.sign(knots) * spread, stretch])

        found = by_chunks(values_and_stretch, len(values), len(knots))
        rows = PiecewiseLinear(knots, found[:, :-1])
        return Uncalibrated(Chain((rows,)), self.stretch * np.maximum(found[:, -1:], 1e-12))

    def before(self, *maps: Map) -> "Uncalibrated":
        """With maps of the probit in front."""
        return replace(self, chain=Chain((*maps, *self.chain.maps)))

    def then(self, *maps: Map) -> "Uncalibrated":
        """With maps of the value behind."""
        return replace(self, chain=Chain((*self.chain.maps, *maps)))


@dataclass
class Step(ABC):
    """Learns one correction, and makes it.

    `apply` is traced for ONNX, so it keeps to what `_support.arrays` describes.
    """

    corrects: ClassVar[bool] = True  # whether `calibrate=False` leaves it out

    @classmethod
    @abstractmethod
    def fit(cls, held: "OutOfFold", uncalibrated: Uncalibrated) -> Self | None:
        """Fit on the held-out rows' quantiles. None if there is nothing to correct."""

    @abstractmethod
    def apply(self, uncalibrated: Uncalibrated, query: Query) -> Uncalibrated:
        """The corrected distributions."""


def predict_uncalibrated(
    inputs: Inputs, encoder: Encoder, model: Model, uncertainty: Uncertainty, steps: Sequence[Step]
) -> Uncalibrated:
    """The rows' distributions, from their model, the terms of its uncertainty, and these steps."""

    def read(rows: slice) -> np.ndarray:
        values, effect = uncertainty.read(inputs.take(rows), encoder, model)
        return effect.stacked(values)

    values, effect = Effect.unstacked(by_chunks_in_threads(read, len(inputs.cells), model.row_cost))
    return stepped(values, Query(inputs, encoder, model, effect, uncertainty.scale), steps)


def stepped(values: np.ndarray, query: Query, steps: Sequence[Step]) -> Uncalibrated:
    """The distributions that these steps make of a model's values."""
    uncalibrated = Uncalibrated.of(query.model.knots, values)
    for step in steps:
        uncalibrated = step.apply(uncalibrated, query)
    return uncalibrated
