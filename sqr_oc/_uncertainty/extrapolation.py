"""Rows past the ends of a column's training range.

The model reads such a cell as the nearest one that it has seen. From there the column's effect is
a line with an uncertain slope, plus a random walk as rough as the effect was within the range.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sqr_oc._persistence import saved_as
from sqr_oc._uncertainty.context import Context
from sqr_oc._uncertainty.local_level import LocalLevel
from sqr_oc._uncertainty.protocol import Effect, Reading, Term

# Distances are in units of the column's range. The limits keep one outlying cell from carrying a
# prediction, or its spread, arbitrarily far.
_FOLLOWED, _FURTHEST = 0.5, 12.0
# A long-tailed column's next values are expected further out: by about what its outer values span.
_TAIL_SPANS = 3.0
_MARKS = np.array([0, 0.12, 0.3, 0.5, 0.7, 0.88, 1])  # among the column's distinct values
# A trend that goes straight on then stays within the 90% interval, which needs 1 / 1.645.
_SLOPE_ERROR, _NEAR = 0.7, 0.3
_UNSEEN = 0.1  # of the noise's variance: that of a slope that the training range did not show


_NOISIER = 0.5  # the most that the noise's spread grows out there, as a share of itself


@saved_as("extrapolated_trends", keeps="aggregates")
@dataclass
class Extrapolation(Term):
    """Each array has an entry for each end of each column."""

    columns: np.ndarray
    ends: np.ndarray
    units: np.ndarray  # the range, negative at a lower end
    followed: np.ndarray  # the distance beyond which the trend stops
    slopes: np.ndarray  # (ends, outputs), outwards
    variances: np.ndarray  # (2, ends, 1): of the slope, and of the walk over a unit
    noise: float  # a usual row's standard deviation, or inf if that must not grow

    @classmethod
    def fit(cls, context: Context) -> Self | None:
        encoder, found, slopes = context.rows.encoder, [], []
        timed = [j for one in context.terms if isinstance(one, LocalLevel) for j in one.followers]
        noise = context.noise
        for j in context.numbers:
            column = encoder.columns[j]
            if not 0 < (span := column.high - column.low) < np.inf:
                continue
            for end, unit, (followed, slope, variance, walk) in zip(
                (column.low, column.high), (-span, span), _measure(context, j), strict=True
            ):
                if j in timed and (unit > 0 or j != timed[0]):
                    continue
                # A growing spread would turn some quantile back against a constraint.
                variances = np.array([variance + _UNSEEN * noise, walk]) * (not column.direction)
                found.append((j, end, unit, followed, *variances))
                slopes.append(slope * (not encoder.reach))  # or the model goes on by itself
        if not found:
            return None
        columns, ends, units, followed, *rest = np.array(found).T
        deviation = np.inf if context.constrained.any() else np.sqrt(noise)
        variances = np.array(rest)[..., None]
        return context.including(
            cls(columns.astype(int), ends, units, followed, np.array(slopes), variances, deviation)
        )

    def apply(self, effect: Effect, rows: Reading) -> Effect:
        with np.errstate(over="ignore"):
            distance = (rows.cells[:, self.columns] - self.ends) / self.units
        if not (outside := distance > 0).any():
            return effect
        distance = np.minimum(np.where(outside, distance, 0.0), _FURTHEST)
        shift = rows.scale.linear_in_y(np.minimum(distance, self.followed) @ self.slopes)
        # Near the end a trend is trusted more than further out.
        ramp, (of_slopes, of_walks) = np.square(distance) / (distance + _NEAR), self.variances
        variance = np.square(ramp) @ of_slopes + np.minimum(distance, 1) @ of_walks
        moved = np.sqrt(np.square(distance) @ of_slopes) / self.noise * 4
        factor = effect.factor * (1 + _NOISIER * moved / (1 + moved))
        return effect.plus(shift, epistemic=variance)._replace(factor=factor)


def _measure(context: Context, j: int) -> list[tuple[float, np.ndarray, float, float]]:
    """At each end: how far to follow it, the outward slopes, their variance, and the walk's."""
    column = context.rows.encoder.columns[j]
    low, high = column.low, column.high
    known = context.sample[~np.isnan(context.sample[:, j]), j].clip(low, high)
    marks = np.quantile(np.unique(np.r_[low, known, high]), _MARKS)
    # Just off any training value, so that neither a model nor a group's effect knows it again.
    marks += (high - low) * np.where(_MARKS < 1, 1, -1) * 0.00382
    centres, found = context.probe_with_terms(context.draw(), [j], marks[:, None, None]), []
    for half in (slice(len(_MARKS) // 2, None, -1), slice(len(_MARKS) // 2, None)):
        runs = np.maximum(np.abs(np.diff(marks[half])) / (high - low), 1e-3)[:, None, None]
        rises = np.diff(centres[half], axis=0)
        outer, inner = rises[-1] / runs[-1], rises[:-1].sum(axis=0) / runs[:-1].sum()
        near, far = outer.mean(axis=0), inner.mean(axis=0)
        # Two stretches must agree in sign. The outer has few rows, and tends to be too flat.
        steady = np.sign(far) * np.clip(abs(far), abs(near), 1.5 * abs(near)) * (near * far > 0)
        square = max(min(np.mean(outer**2), 4 * np.mean(inner**2)), np.mean(steady**2))
        rough = np.square(rises - runs * rises.sum(axis=0) / runs.sum()).sum(axis=0).mean()
        followed = max(_FOLLOWED, _TAIL_SPANS * runs[-1].item())
        found.append((followed, steady, _SLOPE_ERROR**2 * square, rough / runs.sum()))
    return found
