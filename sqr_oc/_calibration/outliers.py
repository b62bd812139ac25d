"""Give each row its own chance of a rare, far value, and that value's distribution."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, ndtri

from sqr_oc._calibration.held_out import OutOfFold
from sqr_oc._calibration.protocol import Query, Step, Uncalibrated
from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import dense
from sqr_oc._support.chunks import by_chunks, sample_rows
from sqr_oc._support.masking import blurred
from sqr_oc._uncertainty.log_linear import LogLinear
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import Map, Mirror, PiecewiseLinear
from sqr_oc.distributions._mixture import JOIN, Contaminated
from sqr_oc.distributions._rounding import Rounded

_ROWS, _CELLS, _BANDS, _ROWS_A_BAND = 50_000, 2**23, 12, 3
_CHANCES = (1e-9, 0.45)
_GRID = np.linspace(-JOIN, JOIN, 401)[None]


@saved_as("rare_values", keeps="aggregates")
@dataclass
class RareValues:
    """Those of one side. Their chance and their size are log-linear in the features that matter."""

    chance: float
    curve: PiecewiseLinear
    by_chance: LogLinear | None
    by_size: LogLinear | None

    @classmethod
    def fit(
        cls, held: OutOfFold, y: np.ndarray, weights: np.ndarray, cut: float, sign: int
    ) -> Self:
        """From all rows' targets, times the `sign` that puts these values above the `cut`."""
        rows, flags = held.rows, y > cut
        free = ~rows.encoder.constrained & ~rows.encoder.idle
        index = sample_rows(len(y), min(_ROWS, _CELLS // len(free)), held.rng)
        own = np.flatnonzero(flags)[sample_rows(flags.sum(), _CELLS // len(free), held.rng)]
        body = held.uncalibrated_at(own).chain
        tops = sign * body.forward(np.array([[sign * JOIN]]))[:, 0]
        sizes = np.maximum(y[own] - tops, 0.01 * (y[own] - np.median(y)))
        by_size = LogLinear.fit(rows.features(own), sizes, free)
        sizes = sizes / (by_size.values(rows.features(own))[:, 0] if by_size else 1)
        by_chance = LogLinear.fit(rows.features(index), flags[index] * 1.0, free)
        relative = by_chance.values(rows.features(index))[:, 0] if by_chance else 1 + 0 * index
        chance = np.average(flags, weights=weights) / np.average(relative, weights=weights[index])
        return cls(float(chance), _curve(sizes, weights[own]), by_chance, by_size)

    def mixed_into(self, body: Map, query: Query) -> Map:
        """The body with these values above it."""
        inputs, models = query.inputs, (self.by_chance, self.by_size)
        top = body.forward(np.array([[JOIN]]))

        def factors(rows: slice) -> Any:
            cells, derived = inputs.take(rows)
            features = query.encoder.transform(dense(cells), derived)
            ones = np.zeros_like(features[:, :1]) + 1
            return np.hstack([one.values(features) if one else ones for one in models])

        found = by_chunks(factors, len(inputs.cells), len(query.encoder.owners))
        chances = np.clip(self.chance * found[:, :1], *_CHANCES)
        return Contaminated(body, self.curve, chances, top, found[:, 1:])


@saved_as("outliers", keeps="masked")
@dataclass
class Outliers(Step):
    """The mixture components that the model did not learn from."""

    cuts: tuple[float, float]
    span: tuple[float, float]  # of all the targets
    lower: RareValues | None
    upper: RareValues | None
    whole: bool  # whether y is a whole number

    corrects = False

    @classmethod
    def fit(cls, held: OutOfFold, uncalibrated: Uncalibrated) -> Self | None:
        if held.earlier_steps or held.outliers is None:
            return held.earlier(cls)
        (low, high), _, y, weights = held.outliers
        ends = blurred(np.unique(y))
        lower, upper = (
            RareValues.fit(held, sign * y, weights, sign * cut, sign) if np.isfinite(cut) else None
            for sign, cut in ((-1, low), (1, high))
        )
        whole = len(held.target.ties.values) > 2 and bool((y % 1 == 0).all())
        return (
            cls(
                (float(low), float(high)),
                (float(ends.min()), float(ends.max())),
                lower,
                upper,
                whole,
            )
            if lower or upper
            else None
        )

    def apply(self, uncalibrated: Uncalibrated, query: Query) -> Uncalibrated:
        body: Map = uncalibrated.chain
        if self.lower:
            body = Mirror(self.lower.mixed_into(Mirror(body), query))
        if self.upper:
            body = self.upper.mixed_into(body, query)
        return Uncalibrated(Chain((Rounded(body) if self.whole else body,)), uncalibrated.stretch)


def _curve(sizes: np.ndarray, weights: np.ndarray) -> PiecewiseLinear:
    """Their quantile function, through the means of a few bands, and with the sample's own mean."""
    order = np.argsort(sizes)
    shares = weights[order] / weights.sum()
    count = int(np.clip(len(sizes) // _ROWS_A_BAND, 2, _BANDS))
    # The bands are even in probits, and so narrow where the values spread out.
    reach = -ndtri(min(_ROWS_A_BAND / len(sizes), 0.5))
    edges = ndtr(np.linspace(-reach, reach, count - 1))
    bands = np.unique(edges.searchsorted(np.cumsum(shares) - shares / 2), return_inverse=True)[1]
    mass = np.bincount(bands, shares)
    knots = ndtri(np.cumsum(mass) - mass / 2).clip(1 - JOIN, JOIN)
    values = np.bincount(bands, shares * sizes[order]) / mass
    values += 1e-6 * values[0] * np.arange(len(values))
    rise = (values[-1] - values[-2]) / (knots[-1] - knots[-2]) if len(knots) > 1 else values[0] / 4
    points = np.r_[-JOIN, knots, knots[-1] + 1], np.r_[0, values, values[-1] + rise]
    curve = PiecewiseLinear(points[0], points[1][None])
    mean = np.average(curve.forward(_GRID), weights=np.exp(-(_GRID**2) / 2))
    return PiecewiseLinear(curve.knots, curve.values * (shares @ sizes[order] / mean))
