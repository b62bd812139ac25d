"""Certificates for each class, with the in-domain scores that give them a scale."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sqr_oc._familiarity.block import Block, Reservoir
from sqr_oc._familiarity.forms import Form, LinearForm, leave_out
from sqr_oc._familiarity.moments import Moments
from sqr_oc._familiarity.p_values import Reference
from sqr_oc._support.derived import SavesFieldsOnly

_REFERENCE_ROWS = 5000
_STREAM_REFERENCE_ROWS = 2000
_TRAINED_ROWS = 50_000
_KEYS = 100_000
_FOLDS = 5


@dataclass
class ClassCertificates:
    """The certificates of one class of rows."""

    label: Any
    form: Form
    moments: Moments | None = None  # those of a closed form, to which more rows can be added
    # The sorted keys of the rows that it held once. They are scored as if left out, or the
    # threshold, which is meant for fresh rows, would flag no training row.
    seen_once: np.ndarray | None = None

    def score(self, block: Block, recall: bool) -> np.ndarray:
        """One score a row. Without `recall`, training rows are not recognised."""
        scores = self.form.score(block.features)
        if recall and self.moments and self.seen_once is not None:
            seen = _among(block.keys, self.seen_once)
            scores[seen] = leave_out(scores[seen], self.moments.count)
        return scores


@dataclass
class Certifier(SavesFieldsOnly):
    """A row's score is the lowest that any class gives it, plus a surcharge for novel cells."""

    classes: list[ClassCertificates]  # in the order of their labels
    in_domain: np.ndarray  # scores of rows that were left out of the fit, oldest first
    surcharge: float

    @cached_property
    def reference(self) -> Reference:
        """What turns scores into p-values."""
        return Reference(np.sort(self.in_domain))

    def score(self, block: Block, *, recall: bool = True) -> np.ndarray:
        """One score a row. Without `recall`, training rows are not recognised."""
        lowest = np.min([one.score(block, recall) for one in self.classes], axis=0)
        return lowest + block.remoteness + self.surcharge * block.novelty


def fit_closed_form(
    blocks: Iterable[Block],
    bottom: Callable[[int], int] | None,
    rng: np.random.Generator,
    *,
    earlier: Certifier | None = None,
    recall: bool = True,
) -> Certifier:
    """Whitened certificates, or the `bottom(width)` smallest, from one pass over the rows."""
    moments = {one.label: one.moments for one in earlier.classes if one.moments} if earlier else {}
    keys: dict[Any, np.ndarray] = {}
    reservoir, room = Reservoir(_REFERENCE_ROWS, rng), _KEYS if recall else 0
    for block in blocks:
        reservoir.add(block)
        for label in np.unique(block.labels).tolist():
            rows = block.labels == label
            part = Moments.of(block.features if rows.all() else block.features[rows])
            moments[label] = moments[label].plus(part) if label in moments else part
            if room > 0:
                keys[label] = np.append(keys.get(label, block.keys[:0]), block.keys[rows])
        room -= len(block.keys)

    sample, classes = reservoir.sample(), []
    scores = np.full(len(sample.keys), np.inf)
    for label in sorted(moments):
        total, own = moments[label], np.flatnonzero(sample.labels == label)
        if bottom is None:
            form = LinearForm.whitened(total)
            found = form.score(sample.features)
            distinct, counts = np.unique(keys.get(label, sample.keys[:0]), return_counts=True)
            # Left out, one of a pair meets a row held once, and is then scored without it too.
            copies = 1 + _among(sample.keys[own], distinct[counts == 2])
            found[own] = leave_out(found[own], total.count, copies)
            classes.append(ClassCertificates(label, form, total, distinct[counts == 1]))
        else:
            form = LinearForm.bottom(total, k := bottom(len(total.mean)))
            found = form.score(sample.features)
            for fold in np.array_split(own, _FOLDS):
                if 0 < len(fold) < total.count:
                    rest = total.plus(Moments.of(sample.features[fold]), sign=-1)
                    found[fold] = LinearForm.bottom(rest, k).score(sample.features[fold])
            classes.append(ClassCertificates(label, form, total))
        scores = np.minimum(scores, found)

    in_domain, surcharge = _with_novelty(scores, sample)
    if earlier:
        # Scores from when there were under half as many rows are too high to be of use.
        keep = max(len(scores), sum(total.count for total in moments.values()) // 2)
        in_domain = np.r_[earlier.in_domain, in_domain][-min(keep, _STREAM_REFERENCE_ROWS) :]
    return Certifier(classes, in_domain, surcharge)


def fit_by_gradient(
    blocks: Iterable[Block], train: Callable[[np.ndarray], Form], rng: np.random.Generator
) -> Certifier:
    """Certificates from `train`. They have no leave-out formula, so a fifth is held out."""
    reservoir = Reservoir(_TRAINED_ROWS, rng)
    for block in blocks:
        reservoir.add(block)
    sample = reservoir.sample()
    held = np.zeros(len(sample.keys), bool)
    classes = []
    for label in np.unique(sample.labels).tolist():
        own = np.flatnonzero(sample.labels == label)
        held[own[1::_FOLDS]] = True
        classes.append(ClassCertificates(label, train(sample.features[own[~held[own]]])))
    fresh = sample.take(np.flatnonzero(held)[:_REFERENCE_ROWS])
    scores = np.min([one.form.score(fresh.features) for one in classes], axis=0)
    return Certifier(classes, *_with_novelty(scores, fresh))


def _with_novelty(scores: np.ndarray, block: Block) -> tuple[np.ndarray, float]:
    """A novel cell puts a row above every row without one, and flags it however few those are."""
    scores = scores + block.remoteness
    surcharge = max(float(scores.max()), 1e-12) * max(2, 200 / len(scores))
    return scores + surcharge * block.novelty, surcharge


def _among(keys: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    return ordered.searchsorted(keys, "right") > ordered.searchsorted(keys, "left")
