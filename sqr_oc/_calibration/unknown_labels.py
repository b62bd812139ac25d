"""A label that is unseen, rare, or missing where training had none to learn from."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sqr_oc._calibration.held_out import Held
from sqr_oc._calibration.probing import FEWEST_IN_A_BATCH
from sqr_oc._calibration.protocol import Draft, Query, Step
from sqr_oc._features.categories import unlearned_share
from sqr_oc._features.encoder import Encoder
from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import is_traced

_ROWS = 3000  # for all columns together
_SHOWN = 20  # with this many held-out rows of a kind, their own errors say what they need
_MULTIPLES = (0.0, 0.1, 0.3, 0.6, 1.0, 1.5, 2.0)


@saved_as("unknown_labels")
@dataclass
class UnknownLabels(Step):
    """Adds the variance between a column's labels, as far as a row's own was not learned."""

    columns: np.ndarray
    shifts: np.ndarray  # to the average label's centre
    variances: np.ndarray  # for an unknown label
    rare_variances: np.ndarray  # times the square of a known label's `unlearned_share`

    corrects = False

    @classmethod
    def fit(cls, held: Held, draft: Draft) -> Self | None:
        if held.earlier_steps and len(held.rows) < FEWEST_IN_A_BATCH:
            return held.earlier(cls)
        probe, encoder, found = held.probe, held.rows.encoder, []
        gain = held.gain(draft)
        for j in probe.labels:
            index = probe.draw(int(np.clip(_ROWS // len(probe.labels), 30, 400)))
            # Each row gets another's label, drawn evenly, since a new one is no common one.
            count = encoder.columns[j].n_categories
            labels = np.resize(probe.rng.permutation(count), len(index)).astype(float)
            known, hidden = probe.centres(index, j, np.array([labels, -np.ones(len(index))]))
            shift = (known - hidden).mean()
            variance = (known - hidden).var() * (count + 1) / max(count - 1, 1) / gain**2

            unknown, rare = _standing(encoder, j, held.query.inputs.cells, left_out=1)
            needed = 1.0
            if unknown.sum() >= _SHOWN:
                shift, needed = 0, _likeliest(held, draft, variance * unknown)
            rare_needed = _likeliest(held, draft, variance * rare) if rare.sum() >= 1 else 0
            found.append((j, shift, needed * variance, rare_needed * variance))
        if not found:
            return None
        columns, shifts, variances, rare_variances = np.array(found).T
        return cls(columns.astype(int), shifts, variances, rare_variances)

    def apply(self, draft: Draft, query: Query) -> Draft:
        return self._widened(draft, query, left_out=0)

    def apply_held_out(self, draft: Draft, held: Held) -> Draft:
        return self._widened(draft, held.query, left_out=1)

    def _widened(self, draft: Draft, query: Query, left_out: int) -> Draft:
        variance: Any = 0.0
        shift: Any = 0.0
        cells, wanted = query.inputs.cells, np.ones(len(self.columns), bool)
        if not is_traced(cells):  # most columns add nothing, and a single record cannot wait
            wanted = (self.rare_variances > 0) | ~(cells[:, self.columns] >= 0).all(axis=0)
        for i in np.flatnonzero(wanted):
            unknown, rare = _standing(query.encoder, self.columns[i], cells, left_out)
            variance = variance + self.variances[i] * unknown + self.rare_variances[i] * rare
            shift = shift + self.shifts[i] * unknown
        return draft.widened(variance, shift) if wanted.any() and variance.any() else draft


def _standing(encoder: Encoder, j: int, cells: Any, left_out: int) -> tuple[Any, Any]:
    """Each `(n, 1)`: 1 for an unknown label, and how rare a known one is."""
    codes = cells[:, [j]]
    unknown = codes < 0 if encoder.columns[j].has_missing else ~(codes >= 0)
    rare = np.square(unlearned_share(encoder.parts, j, codes, left_out))
    return unknown.astype(float), np.where(codes >= 0, rare, 0.0)


def _likeliest(held: Held, draft: Draft, variance: np.ndarray) -> float:
    """The multiple of this added variance that suits the held-out rows."""
    return min(_MULTIPLES, key=lambda multiple: held.misfit(draft.widened(multiple * variance)))
