"""Rows past the ends of a column's training range, such as later rows.

The model reads such a cell as the nearest one that it has seen. From there the column's trend is
followed for a while. The doubt grows for as long as the trend might go on, and by as much as the
column's effect wandered over the same distance within the range: its variogram.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from sqr_oc._calibration.held_out import Held
from sqr_oc._calibration.probing import FEWEST_IN_A_BATCH, Probe
from sqr_oc._calibration.protocol import Draft, Query, Step
from sqr_oc._persistence import saved_as
from sqr_oc._support.chunks import by_chunks

# Distances are in units of the column's range. The limits keep one wild cell from carrying a
# prediction, or its spread, arbitrarily far.
_FOLLOWED, _FURTHEST = 0.5, 20.0
_LAGS = np.array([0, 1 / 128, 1 / 32, 1 / 8, 1 / 2])
# A trend that goes straight on then stays within the 90% interval, which needs 1 / 1.645.
_DOUBT = 0.7
# The noise may grow out there too: by this share of itself for each range of distance.
_GROWTH = 1.0


@saved_as("extrapolation")
@dataclass
class Extrapolation(Step):
    """Each array has an entry for each end of each column."""

    columns: np.ndarray
    ends: np.ndarray
    units: np.ndarray  # the range, negative at a lower end
    slopes: np.ndarray  # outwards
    doubts: np.ndarray  # the standard deviation of each slope
    rates: np.ndarray  # (lags - 1, ends): how fast the variogram rises after each of `_LAGS`

    corrects = False

    @classmethod
    def fit(cls, held: Held, draft: Draft) -> Self | None:
        if held.earlier_steps and len(held.rows) < FEWEST_IN_A_BATCH:
            return held.earlier(cls)
        encoder, found = held.rows.encoder, []
        # A declared time is left to `Horizon`, which has later rows to learn from.
        timed = held.splits.dependence.times is not None
        for j in held.probe.numbers:
            column = encoder.columns[j]
            span = column.high - column.low
            if (timed and not column.watched) or not 0 < span < np.inf:
                continue
            slopes, doubts, rates = _measure(held.probe, j, column.low, column.high)
            if column.direction:  # a growing spread would turn some quantile back
                doubts, rates = 0 * doubts, 0 * rates
            if encoder.reach:  # the model goes on by itself
                slopes = 0 * slopes
            found.append((j, column.low, -span, slopes[0], doubts[0], *rates))
            found.append((j, column.high, span, slopes[1], doubts[1], *rates))
        if not found:
            return None
        columns, ends, units, slopes, doubts, *rising = np.array(found).T
        gain = held.gain(draft)
        return cls(
            columns.astype(int), ends, units, slopes, doubts / gain, np.array(rising) / gain**2
        )

    def apply(self, draft: Draft, query: Query) -> Draft:
        cells = query.inputs.cells
        found = by_chunks(lambda rows: self._effect(cells[rows]), len(cells), len(self.ends))
        if not found.any():
            return draft
        return draft.widened(found[:, :1], found[:, 1:2], 1 + _GROWTH * found[:, 2:])

    def apply_held_out(self, draft: Draft, held: Held) -> Draft:
        return draft

    def _effect(self, cells: Any) -> Any:
        """`(n, 3)`: the added variance, the shift, and the distance that matters."""
        x = cells[:, self.columns]
        with np.errstate(over="ignore"):
            distance = (x - self.ends) / self.units
        outside = distance > 0
        if not outside.any():
            return np.zeros((len(x), 3))
        distance = np.minimum(np.where(outside, distance, 0.0), _FURTHEST)
        variance = np.square(distance) @ np.square(self.doubts)
        # The last stretch goes on to a whole range.
        for lag, length, rates in zip(_LAGS, np.diff([*_LAGS[:-1], 1]), self.rates, strict=False):
            variance = variance + np.clip(distance - lag, 0, length) @ rates
        near = np.minimum(distance, _FOLLOWED)
        return np.stack([variance, near @ self.slopes, near @ self._shares], axis=1)

    @cached_property
    def _shares(self) -> np.ndarray:
        """Each end's doubt over the largest, so that a column with no effect adds no noise."""
        return self.doubts / max(self.doubts.max(), 0.5)


def _measure(probe: Probe, j: int, low: float, high: float) -> tuple[np.ndarray, ...]:
    """The outward slope and its doubt at both ends, and the rates of the variogram."""
    index, span = probe.draw(), high - low
    known = probe.sample[~np.isnan(probe.sample[:, j]), j].clip(low, high)
    distinct = np.unique(np.r_[low, known, high])
    marks = np.quantile(distinct, [0, 0.15, 0.5, 0.85, 1])
    # Each row starts from another's value, so that a model cannot know it again.
    starts = probe.rng.choice(np.r_[known, low], len(index))
    towards = np.where(starts < low + span / 2, span, -span)
    places = np.r_[marks[:, None] + 0 * starts, starts + _LAGS[:, None] * towards]
    centres = probe.centres(index, j, places)

    runs = np.maximum(np.diff(marks) / span, 1e-9)
    slopes = np.diff(centres[: len(marks)], axis=0) / runs[:, None, None]
    means = slopes.mean(axis=(1, 2)) * [-1, -1, 1, 1]
    outer, inner = means[[0, 3]], means[[1, 2]]
    # Two stretches must agree. The outer has few rows, and tends to be too flat.
    steady = np.sign(inner) * np.minimum(abs(inner), 1.5 * abs(outer)) * (inner * outer > 0)
    steepness = np.sqrt(np.square(slopes[[0, 3]]).mean(axis=(1, 2)))
    steepness = np.minimum(steepness, 2 * np.sqrt(np.square(slopes[1:3]).mean(axis=(1, 2))))

    moves = (centres[len(marks) :] - centres[len(marks)]) * np.sign(towards)[:, None]
    variogram = np.maximum.accumulate(moves.var(axis=1).mean(axis=1))
    return steady, _DOUBT * np.maximum(steepness, abs(steady)), np.diff(variogram) / np.diff(_LAGS)
