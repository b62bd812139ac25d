"""Certificates for each class, with the in-domain scores that give them a scale."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sqr_oc._calibration.p_values import Reference
from sqr_oc._certificates.batch import Batch, Reservoir
from sqr_oc._certificates.forms import Form, LinearForm, leave_out
from sqr_oc._certificates.moments import Moments

_REFERENCE_ROWS = 5000
_STREAM_REFERENCE_ROWS = 2000
_TRAINED_ROWS = 50_000
_KEYS = 100_000
_FOLDS = 5


@dataclass
class Certifier:
    """A row's score is the lowest that any class gives it, plus a surcharge for novel cells."""

    forms: dict[Any, Form]
    in_domain: np.ndarray  # scores of rows that were left out of the fit, oldest first
    surcharge: float
    moments: dict[Any, Moments] = field(default_factory=dict)
    # For each class, the keys of rows that it held once. They are scored as if left out, or
    # the threshold, which is meant for fresh rows, would flag no training row.
    seen_once: dict[Any, np.ndarray] = field(default_factory=dict)

    @property
    def reference(self) -> Reference:
        """What turns scores into p-values."""
        return Reference(np.sort(self.in_domain))

    def score(self, batch: Batch, *, recall: bool = True) -> np.ndarray:
        """One score a row. Without `recall`, training rows are not recognised."""
        by_class = []
        for label, form in self.forms.items():
            scores = form.score(batch.features)
            if recall and label in self.seen_once:
                seen = _among(batch.keys, self.seen_once[label])
                scores[seen] = leave_out(scores[seen], self.moments[label].count)
            by_class.append(scores)
        return np.min(by_class, axis=0) + batch.remoteness + self.surcharge * batch.novelty


def fit_closed_form(
    batches: Iterable[Batch],
    bottom: Callable[[int], int] | None,
    rng: np.random.Generator,
    *,
    earlier: Certifier | None = None,
    recall: bool = True,
) -> Certifier:
    """Whitened certificates, or the `bottom(width)` smallest, from one pass over the rows."""
    moments = dict(earlier.moments) if earlier else {}
    keys: dict[Any, np.ndarray] = {}
    reservoir, room = Reservoir(_REFERENCE_ROWS, rng), _KEYS if recall else 0
    for batch in batches:
        reservoir.add(batch)
        for label in np.unique(batch.labels).tolist():
            rows = batch.labels == label
            part = Moments.of(batch.features if rows.all() else batch.features[rows])
            moments[label] = moments[label].plus(part) if label in moments else part
            if room > 0:
                keys[label] = np.append(keys.get(label, batch.keys[:0]), batch.keys[rows])
        room -= len(batch.keys)

    sample, seen_once = reservoir.sample(), {}
    forms: dict[Any, Form] = {}
    scores = np.full(len(sample.keys), np.inf)
    for label, total in moments.items():
        own = np.flatnonzero(sample.labels == label)
        if bottom is None:
            forms[label] = LinearForm.whitened(total)
            found = forms[label].score(sample.features)
            distinct, counts = np.unique(keys.get(label, sample.keys[:0]), return_counts=True)
            # Left out, one of a pair meets a row held once, and is then scored without it too.
            copies = 1 + _among(sample.keys[own], distinct[counts == 2])
            found[own] = leave_out(found[own], total.count, copies)
            seen_once[label] = distinct[counts == 1]
        else:
            forms[label] = LinearForm.bottom(total, k := bottom(len(total.mean)))
            found = forms[label].score(sample.features)
            for fold in np.array_split(own, _FOLDS):
                if 0 < len(fold) < total.count:
                    rest = total.plus(Moments.of(sample.features[fold]), sign=-1)
                    found[fold] = LinearForm.bottom(rest, k).score(sample.features[fold])
        scores = np.minimum(scores, found)

    in_domain, surcharge = _with_novelty(scores, sample)
    if earlier:
        # Scores from when there were under half as many rows are too high to be of use.
        keep = max(len(scores), sum(total.count for total in moments.values()) // 2)
        in_domain = np.r_[earlier.in_domain, in_domain][-min(keep, _STREAM_REFERENCE_ROWS) :]
    return Certifier(forms, in_domain, surcharge, moments, seen_once)


def fit_by_gradient(
    batches: Iterable[Batch], train: Callable[[np.ndarray], Form], rng: np.random.Generator
) -> Certifier:
    """Certificates from `train`. They have no leave-out formula, so a fifth is held out."""
    reservoir = Reservoir(_TRAINED_ROWS, rng)
    for batch in batches:
        reservoir.add(batch)
    sample = reservoir.sample()
    held = np.zeros(len(sample.keys), bool)
    forms = {}
    for label in np.unique(sample.labels).tolist():
        own = np.flatnonzero(sample.labels == label)
        held[own[1::_FOLDS]] = True
        forms[label] = train(sample.features[own[~held[own]]])
    fresh = sample.take(np.flatnonzero(held)[:_REFERENCE_ROWS])
    scores = np.min([form.score(fresh.features) for form in forms.values()], axis=0)
    return Certifier(forms, *_with_novelty(scores, fresh))


def _with_novelty(scores: np.ndarray, batch: Batch) -> tuple[np.ndarray, float]:
    """A novel cell puts a row above every row without one, and flags it however few those are."""
    scores = scores + batch.remoteness
    surcharge = max(float(scores.max()), 1e-12) * max(2, 200 / len(scores))
    return scores + surcharge * batch.novelty, surcharge


def _among(keys: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    return ordered.searchsorted(keys, "right") > ordered.searchsorted(keys, "left")
