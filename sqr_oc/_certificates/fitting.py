"""Fit certificates for each class, and the in-distribution scores that calibrate them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from sqr_oc._certificates.block import Block, Reservoir
from sqr_oc._certificates.cholesky import PackedForm
from sqr_oc._certificates.features import row_blocks
from sqr_oc._certificates.p_values import Reference
from sqr_oc._certificates.scatter import Moments
from sqr_oc._certificates.solutions import (
    DEPENDENT_RIDGE,
    RIDGE,
    Form,
    LinearForm,
    leave_out,
    leave_stand_ins_out,
    ridge_for,
)
from sqr_oc._persistence import saved_as
from sqr_oc._support.masking import lowered

_REFERENCE_ROWS = 5000
_STREAM_REFERENCE_ROWS = 2000
_TRAINED_ROWS = 50_000
_KEYS = 100_000
_FOLDS = 5
_PASSES, _SETTLED = 2, 0.002
_KEPT = 0.2  # of an outlying training row's log score above the limit

Solver = Callable[[Moments], Form]


@saved_as("class_certificates", keeps="masked")
@dataclass
class ClassCertificates:
    """The certificates of one class of rows."""

    label: Any
    form: Form
    moments: Moments | None = None  # those of a closed form, to which more rows can be added
    # The sorted keys of the rows that it held once. They are scored as if left out, or the
    # threshold, which is meant for fresh rows, would flag no training row.
    seen_once: np.ndarray | None = None

    def __post_init__(self) -> None:
        if isinstance(self.form, PackedForm):
            self.moments = None

    @property
    def rows(self) -> Moments | None:
        """The moments of a closed form, wherever they are kept."""
        return self.form.moments if isinstance(self.form, PackedForm) else self.moments

    def score(self, block: Block, recall: bool) -> np.ndarray:
        """One score a row. Without `recall`, training rows are not recognised."""
        scores = self.form.score(block.features)
        if recall and self.moments and self.seen_once is not None:
            seen = _count(block.keys, self.seen_once) > 0
            scores[seen] = leave_out(scores[seen], self.moments.count)
        return scores


@saved_as("certifier", keeps="predictions")
@dataclass
class Certifier:
    """A row's score is the lowest that any class gives it, plus a surcharge for novel cells."""

    classes: list[ClassCertificates]  # in the order of their labels
    in_domain: np.ndarray  # scores of rows that were left out of the fit, oldest first
    surcharge: float
    lonely: np.ndarray | None = None  # the keys of training rows that alone have some cell

    @classmethod
    def validated_on(
        cls, classes: list[ClassCertificates], held_out: Iterable[tuple[np.ndarray, Block]]
    ) -> "Certifier":
        """These certificates, on the scale of the scores of rows that were not trained on."""
        scores, blocks = zip(*held_out, strict=True)
        in_domain, surcharge = _with_novelty(np.concatenate(scores), Block.join(blocks))
        return cls(classes, masked_scores(in_domain), surcharge)

    @cached_property
    def reference(self) -> Reference:
        """What turns scores into p-values."""
        return Reference(np.sort(self.in_domain))

    def score(self, block: Block, *, recall: bool = True) -> np.ndarray:
        """One score a row. Without `recall`, training rows are not recognised."""
        lowest = lowest_score(self.classes, block, recall)
        novelty = block.novelty
        if recall and self.lonely is not None:
            novelty = np.maximum(novelty, np.isin(block.keys, self.lonely))
        return lowest + block.remoteness + self.surcharge * novelty


def masked_scores(scores: np.ndarray) -> np.ndarray:
    """Each raised by part of the gap to its nearest, since an exact one would confirm its row."""
    return -lowered(-scores)


def whitening(dependent: bool, by_class: bool) -> Solver:
    """The default closed form, for rows that depend on one another or not.

    `by_class` gives more ridge to a class that has too few rows to span its features. Its scores
    would else be so large that the class could never be the one that suits a row best.
    """
    least = DEPENDENT_RIDGE if dependent else RIDGE

    def solve(moments: Moments) -> Form:
        wanted = len(moments.mean) / moments.count - 0.25 if by_class else 0
        return LinearForm.whitened(moments, float(np.clip(wanted, least, 1)))

    return solve


def packing(dependent: bool) -> Solver:
    """The same for features of about unit size, without the directions themselves."""
    share = DEPENDENT_RIDGE if dependent else RIDGE
    # The floor stays above what rounding to float32 can take from a variance.
    return lambda moments: PackedForm.of(
        moments, max(ridge_for(moments, share), 1e-9 * np.trace(moments.scatter) / moments.count)
    )


def lowest_score(
    classes: list[ClassCertificates], block: Block, recall: bool = False
) -> np.ndarray:
    """Each row's score in the class that suits it best."""
    return np.min([one.score(block, recall) for one in classes], axis=0)


def closed_forms(block: Block, solve: Solver) -> list[ClassCertificates]:
    """Certificates of these rows in closed form."""
    classes = []
    for label in np.unique(block.labels).tolist():
        moments = block.of_class(label).moments()
        classes.append(ClassCertificates(label, solve(moments), moments))
    return classes


def trained_forms(block: Block, train: Callable[[np.ndarray], Form]) -> list[ClassCertificates]:
    """Certificates of these rows from `train`."""
    labels, rows = np.unique(block.labels).tolist(), block.certified
    return [
        ClassCertificates(one, train(np.vstack(rows[block.labels == one].swapaxes(0, 1))))
        for one in labels
    ]


def fit_closed_form(
    blocks: Iterable[Block],
    solve: Solver,
    rng: np.random.Generator,
    *,
    earlier: Certifier | None = None,
    whitened: bool = True,
    store_rows: bool = False,
    most_copies: int = 2,
    exposed: float = 0.0,
    optimism: float = 1.0,
) -> Certifier:
    """Closed forms from one pass over the rows, each of which is scored as if left out.

    Up to `most_copies` equal rows are left out together. More are taken to be a common case.
    Forms that are not `whitened` have no formula for that, and are refitted on folds. The share
    `exposed` of the sampled rows, those that score highest, keep a high score. Only with
    `store_rows` do the certificates keep keys, by which they score every training row as left out.
    """
    moments = {one.label: had for one in (earlier.classes if earlier else []) if (had := one.rows)}
    keys: dict[Any, np.ndarray] = {}
    reservoir, room = Reservoir(_REFERENCE_ROWS, rng), _KEYS
    for block in blocks:
        reservoir.add(block)
        for label in np.unique(block.labels).tolist():
            rows = block.labels == label
            part = block.of_class(label).moments()
            moments[label] = moments[label].plus(part) if label in moments else part
            if room > 0:
                keys[label] = np.append(keys.get(label, block.keys[:0]), block.keys[rows])
        room -= len(block.keys)

    sample = reservoir.sample()
    left_out = partial(_left_out, keys, solve, whitened, most_copies, sample, moments)
    classes, scores = left_out(weights := np.ones(len(sample.keys)))
    counts = np.array([moments[label].count for label in sample.labels.tolist()])
    # Less weight on some rows raises the others' scores, and with them the limit.
    for _ in range(_PASSES if exposed and whitened else 0):
        limit = Reference(np.sort(_with_novelty(optimism * scores, sample)[0])).threshold(exposed)
        last, weights = weights, _exposing(scores, limit - sample.remoteness, counts)
        if np.abs(weights - last).sum() < _SETTLED * len(scores):
            break
        classes, scores = left_out(weights)

    in_domain, surcharge = _with_novelty(optimism * scores, sample)
    in_domain = in_domain if store_rows else masked_scores(in_domain)
    if earlier:
        # Scores from when there were under half as many rows are too high to be of use.
        keep = max(len(scores), sum(total.count for total in moments.values()) // 2)
        in_domain = np.r_[earlier.in_domain, in_domain][-min(keep, _STREAM_REFERENCE_ROWS) :]
    if store_rows:
        return Certifier(classes, in_domain, surcharge, sample.keys[sample.novelty > 0])
    return Certifier([replace(one, seen_once=None) for one in classes], in_domain, surcharge)


def _exposing(scores: np.ndarray, limits: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Weights at which each row whose left-out score passes its limit does so when certified too.

    At weight w among n rows, a left-out score s falls to 1 / (1 / s + w / n).
    """
    over, weights = (scores > limits) & (limits > 0), np.ones(len(scores))
    wanted = limits[over] ** (1 - _KEPT) * scores[over] ** _KEPT
    weights[over] = np.minimum(counts[over] * (1 / wanted - 1 / scores[over]), 1)
    return weights


def _left_out(
    keys: dict[Any, np.ndarray],
    solve: Solver,
    whitened: bool,
    most_copies: int,
    sample: Block,
    moments: dict[Any, Moments],
    weights: np.ndarray,
) -> tuple[list[ClassCertificates], np.ndarray]:
    """The certificates, and the sample's scores, each without its own row."""
    classes, scores = [], np.full(len(sample.keys), np.inf)
    for label in sorted(moments):
        total, flags = moments[label], sample.labels == label
        if (lighter := flags & (weights < 1)).any():
            before = sample.take(lighter)
            after = before._replace(stand_ins=_downweighted(before, weights[lighter], total.mean))
            total = total.plus(after.moments()).plus(before.moments(), sign=-1)
        form, own, once = solve(total), np.flatnonzero(flags), None
        masked, found = whitened and sample.stand_ins.shape[1] > 0, np.empty(len(flags))
        if len(plain := np.flatnonzero(~(flags & masked))):
            found[plain] = form.score(sample.features[plain])
        if masked:
            for part in row_blocks(len(own)):
                rows = sample.take(own[part])
                made = _downweighted(rows, weights[own[part]], moments[label].mean)
                found[own[part]] = leave_stand_ins_out(form, total.count, rows.features, made)
        elif whitened:
            held = np.sort(keys.get(label, sample.keys[:0]))
            # Left out, one of a pair meets a row held once, and is then scored without it too.
            copies = _count(sample.keys[own], held)
            copies[(copies == 0) | (copies > most_copies)] = 1
            found[own] = leave_out(found[own], total.count, copies * weights[own])
            once = held[_count(held, held) == 1]
        else:
            for fold in np.array_split(own[np.argsort(sample.keys[own])], _FOLDS):
                if 0 < len(fold) < total.count:
                    rest = total.plus(sample.take(fold).moments(), sign=-1)
                    found[fold] = solve(rest).score(sample.features[fold])
        classes.append(ClassCertificates(label, form, total, once))
        scores = np.minimum(scores, found)
    return classes, scores


def _downweighted(rows: Block, weights: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """What is certified of these rows, moved so that it counts with these weights."""
    return mean + np.sqrt(weights)[:, None, None] * (rows.certified - mean)


def fit_by_gradient(
    blocks: Iterable[Block], train: Callable[[np.ndarray], Form], rng: np.random.Generator
) -> Certifier:
    """Certificates from `train`. They have no leave-out formula, so a fifth is held out."""
    reservoir = Reservoir(_TRAINED_ROWS, rng)
    for block in blocks:
        reservoir.add(block)
    sample = reservoir.sample()
    held = np.zeros(len(sample.keys), bool)
    for label in np.unique(sample.labels).tolist():
        held[np.flatnonzero(sample.labels == label)[1::_FOLDS]] = True
    classes = trained_forms(sample.take(~held), train)
    fresh = sample.take(np.flatnonzero(held)[:_REFERENCE_ROWS])
    return Certifier.validated_on(classes, [(lowest_score(classes, fresh), fresh)])


def _with_novelty(scores: np.ndarray, block: Block) -> tuple[np.ndarray, float]:
    """A novel cell puts a row above every row without one, and flags it however few those are."""
    scores = scores + block.remoteness
    surcharge = max(float(scores.max()), 1e-12) * max(2, 200 / len(scores))
    return scores + surcharge * block.novelty, surcharge


def _count(keys: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    return ordered.searchsorted(keys, "right") - ordered.searchsorted(keys, "left")
