"""The way between y and the scale-free error that the regressor learns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sqr_oc._forecast.dequantisation import dequantised
from sqr_oc._forecast.design import spreads_by_lead
from sqr_oc._forecast.features import Features
from sqr_oc._persistence import saved_as
from sqr_oc.distributions import PredictiveDistribution
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import Clip, Map, PiecewiseLinear
from sqr_oc.distributions._rounding import Rounded


@saved_as("forecast_scaling", keeps="aggregates")
@dataclass
class Scaling:
    """y = base + scale * spread(lead) * error, then cut at zero or rounded if y always was."""

    spreads: np.ndarray
    least_scale: float  # for a window of zeros, which has none of its own
    signed: bool
    whole: bool

    @classmethod
    def fit(cls, features: Features, y: np.ndarray, leads: np.ndarray, horizon: int) -> Self:
        """From past forecasts that each have a scale."""
        spreads = spreads_by_lead((y - features.base) / features.scale, leads, horizon)
        return cls(spreads, float(np.quantile(features.scale, 0.01)), False, True)

    def having_seen(self, y: np.ndarray) -> Self:
        """No longer cut or rounded, if these values show that y is not."""
        signed, whole = bool((y < 0).any()), not (y % 1).any()
        return replace(self, signed=self.signed or signed, whole=self.whole and whole)

    def encode(
        self, features: Features, y: np.ndarray, leads: np.ndarray, uniforms: np.ndarray
    ) -> np.ndarray:
        """A tied y is drawn, by its `uniforms`, from the errors that decode to it."""
        low, high = y - self.whole / 2, y + self.whole / 2
        low = low if self.signed else np.where(y == 0, -np.inf, low)
        low, high = (np.array([low, high]) - features.base) / self._units(features, leads)
        return dequantised(features.X, low, high, uniforms)

    def decode(
        self, errors: PredictiveDistribution, features: Features, leads: np.ndarray
    ) -> PredictiveDistribution:
        """The distributions of y."""
        ends = np.c_[features.base, features.base + self._units(features, leads)]
        maps: list[Map] = [*errors._chain.maps, PiecewiseLinear(np.array([0.0, 1.0]), ends)]
        maps += [] if self.signed else [Clip(0, np.inf)]
        chain = Chain(tuple(maps))
        chain = Chain((Rounded(chain),)) if self.whole else chain
        typical, atoms = float(np.median(features.base)), np.zeros(int(not self.signed))
        return PredictiveDistribution(
            len(errors), chain, Chain(()), typical, atoms, errors._evidence
        )

    def _units(self, features: Features, leads: np.ndarray) -> np.ndarray:
        scale = np.where(features.scale > 0, features.scale, self.least_scale)
        return scale * self.spreads[leads - 1]
