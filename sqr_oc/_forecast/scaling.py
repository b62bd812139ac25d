"""The way between y and the scale-free error that the regressor learns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sqr_oc._forecast.design import spreads_by_lead
from sqr_oc._forecast.history import History
from sqr_oc._forecast.theta import Features
from sqr_oc._persistence import saved_as
from sqr_oc.distributions import PredictiveDistribution
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import Clip, Map, PiecewiseLinear
from sqr_oc.distributions._rounding import Rounded

# An end of y's range is a bound if this share of the values lie on it, in so many separate runs.
_AT_BOUND, _RUNS = 0.02, 10
# As errors arrive, the log of the gain moves by this rate a horizon, times the excess of misses.
_TAIL, _RATE, _MOST_GAIN = 0.1, 0.35, 5.0


@saved_as("forecast_scaling", keeps="aggregates")
@dataclass
class Scaling:
    """y = base + scale * spread(lead) * error, then bounded or rounded if y always was."""

    spreads: np.ndarray
    least_scale: float  # for a window of zeros, which has none of its own
    whole: bool
    bounds: tuple[float, float]
    gain: float = 1.0  # by which each distribution of errors is widened about its median

    @classmethod
    def fit(
        cls,
        history: History,
        errors: tuple[np.ndarray, np.ndarray, np.ndarray],
        horizon: int,
        stated: tuple[float, float],
    ) -> Self:
        """From the base's errors in past forecasts, their scales and their leads."""
        (sizes, scales, leads), y = errors, history.values
        low = y.min() if _is_bound(history, y.min()) else 0.0 if y.min() >= 0 else -np.inf
        high = y.max() if _is_bound(history, y.max()) else np.inf
        found = float(low), float(high)
        low, high = (a if np.isfinite(a) else b for a, b in zip(stated, found, strict=True))
        spreads = spreads_by_lead(sizes / scales, leads, horizon)
        return cls(spreads, float(np.quantile(scales, 0.01)), not (y % 1).any(), (low, high))

    def having_seen(self, y: np.ndarray) -> Self:
        """No longer bounded or rounded, if these values show that y is not."""
        low, high = self.bounds
        low = low if (y >= low).all() else 0.0 if low > 0 and (y >= 0).all() else -np.inf
        bounds = low, high if (y <= high).all() else np.inf
        return replace(self, bounds=bounds, whole=self.whole and not (y % 1).any())

    def adapted(self, errors: PredictiveDistribution, limits: np.ndarray, share: float) -> Self:
        """With the gain moved towards the coverage that is due, as in adaptive conformal inference.

        The `limits` are those of some new errors, which span this share of a horizon.
        """
        medians = errors.median()
        low, high = (
            errors.cdf((medians + (one - medians) / self.gain).clip(-1e9, 1e9)) for one in limits
        )
        # A tied value counts by the share of its levels that lies within the interval.
        high = np.maximum(high, low + 1e-9)
        inside = (high.clip(_TAIL, 1 - _TAIL) - low.clip(_TAIL, 1 - _TAIL)) / (high - low)
        step = _RATE * share * np.sum(1 - 2 * _TAIL - inside) / (len(inside) + 10)
        return replace(
            self, gain=float(np.clip(self.gain * np.exp(step), 1 / _MOST_GAIN, _MOST_GAIN))
        )

    def limits(self, features: Features, y: np.ndarray, leads: np.ndarray) -> np.ndarray:
        """`(2, n)`: between which the errors lie that decode to each y."""
        low = np.where(y <= self.bounds[0], -np.inf, y - self.whole / 2)
        high = np.where(y >= self.bounds[1], np.inf, y + self.whole / 2)
        return (np.array([low, high]) - features.base) / self._units(features, leads)

    def decode(
        self, errors: PredictiveDistribution, features: Features, leads: np.ndarray
    ) -> PredictiveDistribution:
        """The distributions of y."""
        units, start = self._units(features, leads), features.base
        if self.gain != 1:
            start = start + (1 - self.gain) * units * errors.median()
        ends, atoms = np.c_[start, start + self.gain * units], np.array(self.bounds)
        maps: list[Map] = [*errors._chain.maps, PiecewiseLinear(np.array([0.0, 1.0]), ends)]
        low, high = (np.ceil(atoms[0]), np.floor(atoms[1])) if self.whole else atoms
        chain = Chain((*maps, *[Clip(low, high)] * bool(np.isfinite(atoms).any())))
        chain = Chain((Rounded(chain),)) if self.whole else chain
        typical, atoms = float(np.median(features.base)), atoms[np.isfinite(atoms)]
        return PredictiveDistribution(
            len(errors), chain, Chain(()), typical, atoms, errors._evidence
        )

    def _units(self, features: Features, leads: np.ndarray) -> np.ndarray:
        scale = np.where(features.scale > 0, features.scale, self.least_scale)
        return scale * self.spreads[leads - 1]


def _is_bound(history: History, value: float) -> bool:
    """A level that was only held for a while is none."""
    flags = history.values == value
    runs = np.sum(flags[1:] & ~flags[:-1] & (np.diff(history.series) == 0))
    return bool(flags.mean() >= _AT_BOUND and runs >= _RUNS)
