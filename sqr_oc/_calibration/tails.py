"""Both tails of each row's distribution, fitted to held-out errors in the units of y."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from sqr_oc._calibration.conformal import break_ties
from sqr_oc._calibration.held_out import OutOfFold
from sqr_oc._calibration.level_map import effective_sizes
from sqr_oc._calibration.protocol import Query, Step, Uncalibrated
from sqr_oc._data.splits import ROWS_IN_ALL
from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import effective_size
from sqr_oc._support.chunks import sample_rows
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import Map, Mirror, PiecewiseLinear
from sqr_oc.distributions._pareto import SPAN, Excesses
from sqr_oc.distributions._splice import Spliced

# Each tail holds this over the root of the rows, within these limits. The model's own quantiles
# reach further the more rows it has, and 2% of the most held-out rows is still 100 excesses.
_DEPTH, _SHARES = 2.5, (0.02, 0.1)
# How far a row's own span sets the scale of its tail. A noisy one is drawn to the typical span.
_POWERS = np.array([0.5, 0.75, 1.0])
_FEWEST_ROWS = 10
# Training rows' mean absolute probit must reach this share of a normal's: two standard errors
# below it, for this many rows.
_ALIKE, _TESTED_ROWS = 0.96, 2000
_MOST_ROWS, _MOST_CELLS = 20_000, 2**22


@saved_as("tail", keeps="aggregates")
@dataclass
class Tail:
    """One side. A row's excesses have the scale typical * (its span / typical) ** power.

    Whatever earlier steps have stretched the span by counts in full.
    """

    curve: PiecewiseLinear
    typical: float
    power: float

    @classmethod
    def fit(
        cls,
        body: Map,
        y: np.ndarray,
        stretch: np.ndarray,
        weights: np.ndarray,
        n_rows: int,
        *,
        same_scale: bool,
    ) -> "Tail | None":
        """The upper tail, from held-out rows of a table of `n_rows`.

        `weights` sum to their effective sample size. With `same_scale`, all rows share one.
        """
        start = float(-ndtri(np.clip(_DEPTH / np.sqrt(n_rows), *_SHARES)))
        threshold, span = (part[:, 0] for part in _threshold_and_span(body, start))
        span = span / stretch
        varies = span > 1e-12 * np.abs(threshold) + 1e-300
        if varies.sum() < _FEWEST_ROWS:
            return None
        typical = float(np.exp(np.log(span[varies]).mean()))
        beyond = varies & (y > threshold)
        excess = ((y - threshold) / stretch)[beyond]
        relative, weights = span[beyond] / typical, weights[beyond]

        powers = np.zeros(1) if same_scale else _POWERS
        samples = [Excesses(excess / (typical * relative**power), weights) for power in powers]
        evidence = [sample.log_evidence() for sample in samples]
        best = int(np.argmax(evidence - powers * (weights @ np.log(relative))))
        return cls(samples[best].curve(start, len(y)), typical, float(powers[best]))

    def joined_to(self, body: Map, stretch: Any) -> Map:
        """The body with this as its upper tail."""
        threshold, span = _threshold_and_span(body, float(self.curve.knots[0]))
        stretch = stretch if self.power else 1.0  # or a monotonic constraint would not hold
        relative = np.maximum(span / stretch / self.typical, 1e-30)
        scale = stretch * self.typical * relative**self.power
        return Spliced(body, self.curve, threshold, scale)


@saved_as("tails", keeps="nothing")
@dataclass
class Tails(Step):
    """A side that ends in a bound has none."""

    lower: Tail | None
    upper: Tail | None

    @classmethod
    def fit(cls, held: OutOfFold, uncalibrated: Uncalibrated) -> Self | None:
        target, earlier = held.target, held.earlier(cls)
        if target.by_likelihood or target.is_constant:
            return None
        if not len(held) or (earlier and len(held.rows) < held.n_seen / 8):
            return earlier
        count = effective_size(held.weights)
        sizes = effective_sizes(held, _probits(uncalibrated, held.y, held.rng))
        y, weights = held.y, held.weights * min(count, (sizes or [count])[-1]) / held.weights.sum()
        size = min(len(held.rows), _MOST_ROWS, _MOST_CELLS // held.rows.cells.shape[1])
        if size >= 2 * ROWS_IN_ALL and _errs_alike_in_training(held):
            index = sample_rows(len(held.rows), size, held.rng)
            uncalibrated, y, weights = (
                held.uncalibrated_at(index),
                held.y_at(index),
                held.rows.weights[index],
            )
            weights = weights * effective_size(weights) / weights.sum()
        fit = partial(
            Tail.fit,
            stretch=np.broadcast_to(uncalibrated.stretch, (len(y), 1))[:, 0],
            weights=weights,
            n_rows=held.n_seen,
            same_scale=any(held.rows.encoder.signs),
        )
        lower = None if target.ties.floor else fit(Mirror(uncalibrated.chain), -y)
        return cls(lower, None if target.ties.ceiling else fit(uncalibrated.chain, y))

    def apply(self, uncalibrated: Uncalibrated, query: Query) -> Uncalibrated:
        body: Map = uncalibrated.chain
        if self.lower:
            body = Mirror(self.lower.joined_to(Mirror(body), uncalibrated.stretch))
        if self.upper:
            body = self.upper.joined_to(body, uncalibrated.stretch)
        return Uncalibrated(Chain((body,)), uncalibrated.stretch)


def _errs_alike_in_training(held: OutOfFold) -> bool:
    """Whether the model does not remember its training rows, whose errors then show the tails."""
    if held.splits.dependence.declared or held.earlier_steps:
        return False
    index = sample_rows(len(held.rows), _TESTED_ROWS, held.rng)
    sizes = np.abs(_probits(held.uncalibrated_at(index), held.y_at(index), held.rng)).clip(max=4)
    return bool(np.average(sizes, weights=held.rows.weights[index]) > _ALIKE * np.sqrt(2 / np.pi))


def _probits(uncalibrated: Uncalibrated, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    low, high = (uncalibrated.chain.inverse(y[:, None], side)[:, 0] for side in ("left", "right"))
    return break_ties(low, high, rng)


def _threshold_and_span(body: Map, start: float) -> tuple[np.ndarray, np.ndarray]:
    values = body.forward(np.array([[start - SPAN, start]]))
    return values[:, [1]], values[:, [1]] - values[:, [0]]
