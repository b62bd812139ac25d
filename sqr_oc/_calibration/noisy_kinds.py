"""Kinds of row that are too few for a model to learn their spread, and yet plainly noisier."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sqr_oc._calibration.held_out import Held
from sqr_oc._calibration.protocol import Draft, Query, Step
from sqr_oc._data.labels import as_labels
from sqr_oc._persistence import saved_as

_FEWEST_ROWS, _MOST_VALUES, _MOST_KINDS, _WILD = 8, 300, 8, 8.0
# Added to 2 ln(kinds tried), so that about one table in a hundred shows a kind by chance.
_SURE = 7.0


@saved_as("noisy_kinds")
@dataclass
class NoisyKinds(Step):
    """Scales the spread of the rows that have some value in some column."""

    columns: np.ndarray
    values: np.ndarray
    log_factors: np.ndarray

    @classmethod
    def fit(cls, held: Held, draft: Draft) -> Self | None:
        if not len(held) or held.target.by_likelihood or any(held.rows.encoder.signs):
            return None
        if held.earlier_steps:
            return held.earlier(cls)
        kinds = {}
        for j in (*held.probe.labels, *held.probe.numbers):
            values, which = np.unique(_values(held.query.inputs.cells[:, j]), return_inverse=True)
            if len(values) <= (_MOST_VALUES if j in held.probe.labels else 3):
                kinds[j] = values, which, np.bincount(which)
        n_tried = sum(np.sum(counts >= _FEWEST_ROWS) for *_, counts in kinds.values())
        sizes, found = np.abs(held.probits(draft)[0]), []
        for _ in range(_MOST_KINDS if n_tried else 0):
            best = max((*_noisiest(sizes, *kind[1:]), j) for j, kind in kinds.items())
            evidence, code, log_ratio, j = best
            if evidence < 2 * np.log(n_tried) + _SURE:
                break
            log_factor = log_ratio * (1 - 1 / evidence)
            sizes[kinds[j][1] == code] /= np.exp(log_factor)
            found.append((j, kinds[j][0][code], log_factor))
        if not found:
            return None
        columns, values, log_factors = np.array(found).T
        return cls(columns.astype(int), values, log_factors)

    def apply(self, draft: Draft, query: Query) -> Draft:
        flags = (_values(query.inputs.cells[:, self.columns]) == self.values).astype(float)
        return draft.widened(factor=np.exp(flags @ self.log_factors[:, None]))


def _values(cells: Any) -> Any:
    """With one value for all that are missing."""
    return np.where(np.isnan(cells), -np.inf, as_labels(cells))


def _noisiest(sizes: np.ndarray, which: np.ndarray, counts: np.ndarray) -> tuple[float, int, float]:
    """The squared z-score, code and log ratio of the value whose errors are most surely large."""
    sizes = sizes.clip(max=_WILD) + 1e-12
    ratios = np.bincount(which, sizes) / counts / sizes.mean()
    # The gamma deviance allows for the skew of a mean of few errors.
    evidence = 2 * counts * (ratios - 1 - np.log(ratios)) * sizes.mean() ** 2 / (sizes.var() + 1e-9)
    evidence *= (ratios > 1) & (counts >= _FEWEST_ROWS)
    code = int(evidence.argmax())
    return float(evidence[code]), code, float(np.log(ratios[code]))
