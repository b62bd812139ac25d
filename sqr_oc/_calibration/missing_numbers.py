"""A number that is missing where training had none to learn from.

The model reads its conditional mean given the row's other numbers, and the variance that this
leaves is added to the row's own.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sqr_oc._calibration.held_out import Held
from sqr_oc._calibration.probing import FEWEST_IN_A_BATCH, ColumnMoments
from sqr_oc._calibration.protocol import Draft, Query, Step
from sqr_oc._data.scaling import LINEAR_REACH
from sqr_oc._persistence import saved_as
from sqr_oc._support.chunks import by_chunks

_ITERATIONS = 8  # of conjugate gradients: exact for this many missing cells in a row
_ROWS = 3  # times as many as the other probes, which need five times as many answers a row


@saved_as("missing_numbers")
@dataclass
class MissingNumbers(Step):
    """Each array has an entry for each column of `moments`."""

    moments: ColumnMoments
    complete: np.ndarray  # flags those that the model has never had to do without
    shifts: np.ndarray  # the mean loss of the centre, with that cell alone missing
    slopes: np.ndarray  # that would give the variance of that loss

    corrects = False

    @classmethod
    def fit(cls, held: Held, draft: Draft) -> Self | None:
        if held.earlier_steps and len(held.rows) < FEWEST_IN_A_BATCH:
            return held.earlier(cls)
        probe, moments = held.probe, held.probe.moments
        complete = np.array([not held.rows.encoder.columns[j].has_missing for j in moments.columns])
        if not complete.any():
            return None
        shifts, slopes = np.zeros((2, len(complete)))
        for i in np.flatnonzero(complete):
            index, j = probe.draw(_ROWS * len(probe.draw())), moments.columns[i]
            cells = np.asarray(held.rows.cells[index], float)
            z = np.nan_to_num(moments.standardised(cells)).clip(-LINEAR_REACH, LINEAR_REACH)
            residual = z @ moments.precision[i] / moments.precision[i, i]
            guess = moments.centre[i] + moments.scale[i] * (z[:, i] - residual)
            known, guessed = probe.centres(index, j, np.array([cells[:, j], guess]))
            lost = known - guessed
            sign = 1 if residual @ lost.sum(axis=1) >= 0 else -1
            shifts[i] = lost.mean()
            slopes[i] = sign * np.sqrt(lost.var() * moments.precision[i, i])
        return cls(moments, complete, shifts, slopes / held.gain(draft))

    def prepare(self, cells: Any) -> Any:
        moments = self.moments
        missing = np.isnan(cells[:, moments.columns])
        if not (missing & self.complete).any():
            return cells
        z = np.clip(moments.standardised(cells), -LINEAR_REACH, LINEAR_REACH)
        pull = -np.where(missing, 0.0, z) @ moments.precision
        guesses = moments.centre + moments.scale * self._solve(missing, pull)
        places = np.zeros(cells.shape[1], int)
        places[moments.columns] = np.arange(len(moments.columns))
        filled = np.isin(np.arange(len(places)), moments.columns[self.complete])
        return np.where(np.isnan(cells) & filled, guesses[:, places], cells)

    def apply(self, draft: Draft, query: Query) -> Draft:
        cells = query.inputs.cells
        found = by_chunks(lambda rows: self._effect(cells[rows]), len(cells), len(self.slopes))
        return draft.widened(found[:, :1], found[:, 1:]) if found.any() else draft

    def apply_held_out(self, draft: Draft, held: Held) -> Draft:
        return draft

    def _effect(self, cells: Any) -> Any:
        """`(n, 2)`: the added variance, and the shift."""
        missing = np.isnan(cells[:, self.moments.columns])
        if not (missing & self.complete).any():
            return np.zeros((len(missing), 2))
        flags = missing.astype(float)
        # Columns that stand in for one another are a greater loss together than apart.
        together = self._solve(missing, flags * self.slopes) @ self.slopes
        apart = flags @ (np.square(self.slopes) / np.diag(self.moments.precision))
        return np.stack([np.maximum(together, apart), flags @ self.shifts], axis=1)

    def _solve(self, missing: Any, b: Any) -> Any:
        """For each row, the conditional covariance of its missing cells times b."""
        flags = missing.astype(float)
        residual = direction = b * flags
        x, size = 0.0 * flags, np.square(residual).sum(axis=1, keepdims=True)
        for _ in range(min(_ITERATIONS, len(self.slopes))):
            image = direction @ self.moments.precision * flags
            step = size / ((direction * image).sum(axis=1, keepdims=True) + 1e-24)
            x, residual = x + step * direction, residual - step * image
            size, last = np.square(residual).sum(axis=1, keepdims=True), size
            direction = residual + size / (last + 1e-24) * direction
        return x
