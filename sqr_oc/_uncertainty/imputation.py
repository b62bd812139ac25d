"""Numbers that are missing where training had none, or that the other columns contradict.

The columns are taken for a multivariate normal with precision P. A cell's residual given the
others is (P z)_j / P_jj, with variance 1 / P_jj. A cell that is not trusted is replaced by its
conditional mean, and what the model loses by that is added to the row's variance.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from sqr_oc._data.scaling import LINEAR_REACH, soften
from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import is_traced
from sqr_oc._support.masking import stand_ins
from sqr_oc._uncertainty.context import Context
from sqr_oc._uncertainty.protocol import Effect

_ITERATIONS = 8  # of conjugate gradients: exact for this many missing cells in a row
_ROWS = 3  # times as many as the other probes, which need more answers a row
# Only a column of which the others explain over 1 - 1 / this can be contradicted. In any other, a
# far value is more likely to be real.
_EXPLAINED = 5.0
# Trust falls from this quantile of the training rows' standardised residuals to twice that.
_QUANTILE, _LEAST_LIMIT = 0.999, 4.0
_RIVAL = 0.6  # a cell shares the attribution if its evidence is over this share of the worst one's


@saved_as("imputation", keeps="masked")
@dataclass
class Imputation:
    """Each array has an entry for each of `columns`."""

    columns: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    precision: np.ndarray  # of the standardised values
    complete: np.ndarray  # flags those that the model has never had to do without
    limits: np.ndarray  # of `_evidence`, up to which a cell is trusted in full; inf if always
    shifts: np.ndarray  # (columns, outputs): the centre's mean loss, with that cell alone imputed
    slopes: np.ndarray  # that would give the variance of that loss
    most: float  # the variance of f, which no contradiction can exceed

    @classmethod
    def fit(cls, context: Context) -> Self | None:
        """From a sample of the rows, and the model's answers with each cell imputed in turn."""
        records = context.rows.encoder.columns
        columns = np.array([j for j in context.numbers if records[j].watched], int)
        if not len(columns):
            return None
        own = [records[j] for j in columns]
        centre, scale = np.array([(one.centre, one.scale) for one in own]).T
        complete, d = np.array([not one.has_missing for one in own]), len(own)
        shifts = np.zeros((d, context.scale.centres(context.values).shape[1]))
        found = cls(columns, centre, scale, np.eye(d), complete, np.ones(d), shifts, np.zeros(d), 0)
        z = found._standardised(stand_ins(context.sample[:, : columns[-1] + 1])[:, 0])[0]
        z = z.clip(-LINEAR_REACH, LINEAR_REACH)
        # A constrained column must not move another, and a date's cycles are no line.
        z *= [not (one.direction or one.cycles) for one in own]
        z /= np.sqrt(np.square(z).sum(axis=0) + 1e-9)
        # With few rows for so many columns, most of a correlation is chance.
        correlation = (0.999 - d / (d + len(z)) / 2) * z.T @ z
        np.fill_diagonal(correlation, 1)
        found.precision, found.most = np.linalg.inv(correlation), context.signal
        diagonal = found.precision.diagonal()

        evidence = found._evidence(found._filled(*found._standardised(context.sample)))[1]
        limits = np.maximum(np.quantile(evidence, _QUANTILE, axis=0), _LEAST_LIMIT)
        found.limits = np.where(diagonal > _EXPLAINED, limits, np.inf)
        for i in np.flatnonzero(complete | np.isfinite(found.limits)):
            index = context.draw(_ROWS * len(context.draw()))
            cells = np.asarray(context.rows.cells[index], float)
            z = found._filled(*found._standardised(cells))
            residual = z @ found.precision[i] / diagonal[i]
            given, guess = cells[:, columns[i]], centre[i] + scale[i] * (z[:, i] - residual)
            values = np.array([np.where(np.isnan(given), guess, given), guess])[..., None]
            lost = np.subtract(*context.probe(index, [columns[i]], values))
            sign = 1 if residual @ lost[:, lost.var(axis=0).argmax()] >= 0 else -1
            found.shifts[i] = lost.mean(axis=0)
            found.slopes[i] = sign * np.sqrt(lost.var(axis=0).mean() * diagonal[i])
        return found

    def apply(self, cells: Any) -> tuple[Any, Effect]:
        """The cells that the model should read, and what it loses by them."""
        x = cells[:, self.columns]
        lost = np.isnan(x) & self.complete
        if not (lost.any() or self._checks):
            return cells, Effect()
        z, missing = self._standardised(cells)
        z = self._filled(z, missing)
        residuals, evidence = self._evidence(z)
        distrust = np.clip(evidence / self.limits - 1, 0, 1)
        if not (lost.any() or distrust.any()):
            return cells, Effect()

        # One wrong cell raises its partners' residuals too. It is attributed to the largest, and
        # between two equal ones, to the value that is the rarer by itself.
        attribution = (
            np.square(residuals) * self.precision.diagonal() * (1 + np.square(z) / 2) + 1e-12
        )
        attribution = np.maximum(attribution / attribution.max(axis=1, keepdims=True) - _RIVAL, 0)
        distrust = distrust * attribution / attribution.sum(axis=1, keepdims=True)
        guesses = self.centre + self.scale * (z - residuals)
        x = np.where(lost, guesses, (1 - distrust) * x + distrust * guesses)
        places = np.arange(cells.shape[1])
        places[self.columns] = len(places) + np.arange(len(self.columns))

        # Columns that stand in for one another are a greater loss together than apart.
        flags = lost.astype(float)
        together = self._solve(missing, flags * self.slopes) @ self.slopes[:, None]
        apart = (flags + distrust) @ (np.square(self.slopes) / self.precision.diagonal())[:, None]
        # The cell may be right after all, or another one wrong: the variance of that mixture.
        moves = residuals * self.slopes
        mean, square = ((distrust * one).sum(axis=1, keepdims=True) for one in (moves, moves**2))
        between = np.clip(square - np.square(mean), 0, self.most)
        effect = Effect((flags + distrust) @ self.shifts, np.maximum(together, apart), between)
        return np.hstack([cells.astype(float), x])[:, places], effect

    @cached_property
    def _checks(self) -> bool:
        return bool(np.isfinite(self.limits).any())

    def _standardised(self, cells: Any) -> tuple[Any, Any]:
        """The values, with 0 for a missing one, and the flags of those."""
        x, reach = cells[:, self.columns], 1e6 * self.scale
        missing = np.isnan(x)
        z = (np.clip(x, self.centre - reach, self.centre + reach) - self.centre) / self.scale
        return soften(np.where(missing, 0.0, z)), missing

    def _filled(self, z: Any, missing: Any) -> Any:
        """With the conditional mean for each missing value."""
        if is_traced(z):
            return z + self._solve(missing, -z @ self.precision)
        if len(rows := np.flatnonzero(missing.any(axis=1))):
            z[rows] += self._solve(missing[rows], -z[rows] @ self.precision)
        return z

    def _evidence(self, z: Any) -> tuple[Any, Any]:
        """Each cell's residual, and by how many standard deviations the others contradict it."""
        diagonal = self.precision.diagonal()
        residuals = z @ self.precision / diagonal
        excess = np.square(residuals) * diagonal - _EXPLAINED * np.square(z)
        # A straight line predicts worse at its ends, so more is tolerated there.
        return residuals, np.sqrt(np.maximum(excess, 0)) / (1 + np.square(z - residuals) / 4)

    def _solve(self, missing: Any, b: Any) -> Any:
        return conditional_covariance_times(self.precision, missing, b)


def conditional_covariance_times(precision: np.ndarray, missing: Any, b: Any) -> Any:
    """For each row, the conditional covariance of its missing cells times b."""
    flags = missing.astype(float)
    residual = direction = b * flags
    x, size = 0.0 * flags, np.square(residual).sum(axis=1, keepdims=True)
    for _ in range(min(_ITERATIONS, len(precision))):
        if not (size > 1e-24).any():
            break
        image = direction @ precision * flags
        step = size / ((direction * image).sum(axis=1, keepdims=True) + 1e-24)
        x, residual = x + step * direction, residual - step * image
        size, last = np.square(residual).sum(axis=1, keepdims=True), size
        direction = residual + size / (last + 1e-24) * direction
    return x
