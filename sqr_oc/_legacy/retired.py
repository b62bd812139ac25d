"""Calibration steps that only the models of format 2 have. They are applied, and never fitted."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from sqr_oc._calibration.protocol import Query, Uncalibrated
from sqr_oc._data.copula import N_DRAWS, PROBITS, Copula, strata
from sqr_oc._data.keys import mix
from sqr_oc._legacy.steps import Retired
from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import dense, is_traced
from sqr_oc._support.chunks import chunks
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import PiecewiseLinear

_POINTS = 16


@saved_as("trend", keeps="rows")
@dataclass
class Trend(Retired):
    """Adds slope * (z - end), where that lies outwards of the end of a standardised value z."""

    inputs: np.ndarray  # each twice: for its lower end, and its upper
    signs: np.ndarray
    ends: np.ndarray
    slopes: np.ndarray  # outwards

    def apply(self, uncalibrated: Uncalibrated, query: Query) -> Uncalibrated:
        shift = self.shift(query.encoder.standardiser.values(dense(query.inputs.cells)))
        return Uncalibrated.of(query.model.knots, uncalibrated.quantiles.values + shift)

    def shift(self, standardised: Any) -> Any:
        """What to add to each row's quantiles, `(n, 1)`."""
        excess = (standardised[:, self.inputs] - self.ends) * self.signs
        return np.maximum(excess, 0) @ self.slopes[:, None]


@saved_as("multiple_imputation", keeps="rows")
@dataclass
class Imputation(Retired):
    """Mixes the distributions of many draws for a value that was never missing in training."""

    copula: Copula
    complete: np.ndarray  # those columns
    levels: Chain  # the level map under which the result is the mixture
    trend: Trend | None

    def apply(self, uncalibrated: Uncalibrated, query: Query) -> Uncalibrated:
        """An exported graph cannot draw, and gives NaN for such a row."""
        (inputs, encoder, model), values = query[:3], uncalibrated.quantiles.values
        if not len(self.complete):
            return uncalibrated
        lacks = np.isnan(dense(inputs.cells)[:, self.complete]).any(axis=1)
        if is_traced(values):
            return Uncalibrated.of(model.knots, np.where(lacks[:, None], np.nan, values))
        lacking, values = np.flatnonzero(lacks), values.copy()
        for part in chunks(len(lacking), N_DRAWS * model.row_cost // 4, least=1):
            if len(rows := lacking[part]):
                cells = self._filled(dense(inputs.cells[rows])).reshape(N_DRAWS * len(rows), -1)
                features = encoder.transform(cells, inputs.take(np.repeat(rows, N_DRAWS)).derived)
                found = model.values(features) + (self.trend.shift(features) if self.trend else 0)
                values[rows] = self._pooled(model.knots, found.reshape(len(rows), N_DRAWS, -1))
        return Uncalibrated.of(model.knots, values)

    def _filled(self, cells: np.ndarray) -> np.ndarray:
        """`(n, N_DRAWS, columns)`: the missing values drawn to suit each row's other cells."""
        cells, linked, precision = cells.astype(float), self.copula.linked, self.copula.precision
        known = np.array([self._probits(j, cells[:, j]) for j in linked]).reshape(-1, len(cells))
        found = np.repeat(cells[:, None], N_DRAWS, axis=1)
        patterns, which = np.unique(np.isnan(cells), axis=0, return_inverse=True)
        for i, missing in enumerate(patterns):
            rows = np.flatnonzero(which.ravel() == i)
            z, unknown = strata(len(missing)), missing[linked]
            covariance = np.linalg.inv(precision[np.ix_(unknown, unknown)])
            z[linked[unknown]] = np.linalg.cholesky(covariance) @ z[linked[unknown]]
            means = np.zeros((len(missing), len(rows)))
            pull = precision[np.ix_(unknown, ~unknown)] @ known[~unknown][:, rows]
            means[linked[unknown]] = -covariance @ pull
            for j in self.complete[missing[self.complete]]:
                found[rows, :, j] = self.copula.cells_at(j, means[j][:, None] + z[j])
        return found

    def _probits(self, j: int, cells: np.ndarray) -> np.ndarray:
        values, which = np.unique(self.copula.quantiles[j], return_inverse=True)
        weights = np.exp(-(PROBITS**2) / 2)
        middles = np.bincount(which, weights * PROBITS) / np.bincount(which, weights)
        return np.interp(cells, values, middles)

    def _pooled(self, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`(n, knots)` from `(n, draws, knots)`."""
        n, size = len(values), N_DRAWS * _POINTS
        probits = ndtri((np.arange(size) + 0.5) / size)
        # Each draw is read once within each band of levels, at a place of its own there.
        places = mix(np.arange(1, size + 1)).reshape(_POINTS, N_DRAWS).argsort(axis=1)
        own = self.levels.forward(np.take_along_axis(probits.reshape(_POINTS, -1), places, 1).T)
        draws = PiecewiseLinear(knots, values.reshape(n * N_DRAWS, -1)).forward(
            np.tile(own, (n, 1))
        )
        draws = np.sort(draws.reshape(n, -1))
        read = np.r_[0, np.arange(3, size - 3), size - 1]
        wanted = self.levels.inverse(knots[None], "right").clip(knots - 5, knots + 5)
        return PiecewiseLinear(probits[read], draws[:, read]).forward(wanted) + 1e-9 * knots
