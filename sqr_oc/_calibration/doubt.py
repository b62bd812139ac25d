"""Rows whose numbers are each in range, but do not go together as they did in training.

The whitened linear certificates of a table are its Mahalanobis distance. Beyond what training
rows score, a row's spread grows with it, as a linear model's doubt does with leverage.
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

# Ten times the usual limit about doubles the variance, and nothing makes it more than ninefold.
_RATE, _MOST = 0.1, 9.0


@saved_as("certificate_doubt")
@dataclass
class CertificateDoubt(Step):
    """Multiplies the variance by 1 + rate * (score / limit - 1), where the score is higher."""

    moments: ColumnMoments
    limit: float

    @classmethod
    def fit(cls, held: Held, draft: Draft) -> Self | None:
        if held.earlier_steps and len(held.rows) < FEWEST_IN_A_BATCH:
            return held.earlier(cls)
        moments, sample = held.probe.moments, held.probe.sample
        width = len(moments.columns)
        if width < 2 or len(sample) < 2 * width or any(held.rows.encoder.signs):
            return None
        # Fresh rows score higher than those that the moments came from.
        inflation = (len(sample) + width) / (len(sample) - width)
        limit = inflation * np.quantile(_scores(moments, sample), 0.99)
        return cls(moments, float(max(limit, width)))

    def apply(self, draft: Draft, query: Query) -> Draft:
        cells, width = query.inputs.cells, len(self.moments.columns)
        scores = by_chunks(lambda rows: _scores(self.moments, cells[rows]), len(cells), width)
        excess = np.maximum(scores / self.limit - 1, 0)
        if not excess.any():
            return draft
        return draft.widened(factor=np.sqrt(np.minimum(1 + _RATE * excess, _MOST)))

    def apply_held_out(self, draft: Draft, held: Held) -> Draft:
        return draft


def _scores(moments: ColumnMoments, cells: Any) -> Any:
    """`(n, 1)`. A row with a missing number is left to the step for those."""
    z = np.clip(moments.standardised(cells), -LINEAR_REACH, LINEAR_REACH)
    scores = (z @ moments.precision * z).sum(axis=1, keepdims=True)
    return np.where(np.isnan(scores), 0.0, scores)
