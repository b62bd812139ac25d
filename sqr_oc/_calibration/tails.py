"""Both tails of each row's distribution, fitted to held-out errors in the units of y."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from sqr_oc.distributions._maps import Map, Mirror, PiecewiseLinear
from sqr_oc.distributions._pareto import SPAN, Excesses
from sqr_oc.distributions._splice import Spliced

# Each tail holds this over the root of the rows, within these limits. The model's own quantiles
# reach further the more rows it has, and 2% of the most held-out rows is still 100 excesses.
_DEPTH, _SHARES = 2.5, (0.02, 0.1)
# How far a row's own span sets the scale of its tail. A noisy one is drawn to the typical span.
_POWERS = np.array([0.5, 0.75, 1.0])
_FEWEST_ROWS = 10


@dataclass
class Tail:
    """One side. A row's excesses have the scale typical * (its span / typical) ** power."""

    curve: PiecewiseLinear
    typical: float
    power: float

    @classmethod
    def fit(
        cls, body: Map, y: np.ndarray, weights: np.ndarray, n_rows: int, *, same_scale: bool
    ) -> "Tail | None":
        """The upper tail, from held-out rows of a table of `n_rows`.

        `weights` sum to their effective sample size. With `same_scale`, all rows share one.
        """
        start = float(-ndtri(np.clip(_DEPTH / np.sqrt(n_rows), *_SHARES)))
        threshold, span = (part[:, 0] for part in _threshold_and_span(body, start))
        varies = span > 1e-12 * np.abs(threshold) + 1e-300
        if varies.sum() < _FEWEST_ROWS:
            return None
        typical = float(np.exp(np.log(span[varies]).mean()))
        beyond = varies & (y > threshold)
        excess, relative, weights = (y - threshold)[beyond], span[beyond] / typical, weights[beyond]

        powers = np.zeros(1) if same_scale else _POWERS
        samples = [Excesses(excess / (typical * relative**power), weights) for power in powers]
        evidence = [sample.log_evidence() for sample in samples]
        best = int(np.argmax(evidence - powers * (weights @ np.log(relative))))
        return cls(samples[best].curve(start, len(y)), typical, float(powers[best]))

    def joined_to(self, body: Map) -> Map:
        """The body with this as its upper tail."""
        threshold, span = _threshold_and_span(body, float(self.curve.knots[0]))
        scale = self.typical * np.maximum(span / self.typical, 1e-30) ** self.power
        return Spliced(body, self.curve, threshold, scale)


@dataclass
class Tails:
    """A side that ends in a bound has none."""

    lower: Tail | None = None
    upper: Tail | None = None

    def joined_to(self, body: Map) -> Map:
        """The body with both tails."""
        if self.lower:
            body = Mirror(self.lower.joined_to(Mirror(body)))
        return self.upper.joined_to(body) if self.upper else body


def _threshold_and_span(body: Map, start: float) -> tuple[np.ndarray, np.ndarray]:
    values = body.forward(np.array([[start - SPAN, start]]))
    return values[:, [1]], values[:, [1]] - values[:, [0]]
