"""The epistemic variance, from the certificates behind `p_values`.

The whitened certificate score, phi' (Phi' Phi / n + ridge)^-1 phi, is in proportion to the
posterior variance of a Bayesian last layer on the features phi. In a direction that no training row
shows, that variance is the prior's: ridge * score * the variance of a weight. The weights' variance
is fitted to f, so a hole in a rough function is wide, and one in a straight line is not. Each row
that scores above most fresh ones also gets a multiple of the noise, which f may have had there.

The score is read from a few random combinations of the certificates, which costs a twentieth as
much and is good to about 30%.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from sqr_oc._certificates.cholesky import PackedForm
from sqr_oc._certificates.of_table import Familiarity
from sqr_oc._certificates.random_features import RandomReLUFeatures
from sqr_oc._data.columns import Columns
from sqr_oc._data.copies import Identities
from sqr_oc._data.standardiser import Standardiser
from sqr_oc._defaults import CERTIFICATE_DISCOUNT
from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import is_traced
from sqr_oc._support.chunks import by_chunks
from sqr_oc._uncertainty.context import Context
from sqr_oc._uncertainty.protocol import Effect, Reading, Term

_CERTIFICATES, _ROWS = 24, 250
_UNUSUAL = 0.15  # the p-value from which a row is widened
# At s times that score, the noise variance grows by _MOST * u / (1 + u), with u about _RATE * s.
_RATE, _MOST = 0.05, 3.0
_SCREENED_ROWS, _SURELY_USUAL = 64, 0.95
_NEW_GROUP = 0.85  # of a new group's score is in the variance between groups already
_RATIOS = np.geomspace(1e-5, 1e3, 33)  # tried for the weights' variance over the misfit's


@saved_as("certificate_variance", keeps="aggregates")
@dataclass
class CertificateVariance(Term):
    """The score is the mean square of `relus` @ `certificates` - `offsets`, and 1 at the limit."""

    relus: RandomReLUFeatures
    certificates: np.ndarray  # (features, certificates)
    offsets: np.ndarray
    noise: float
    prior: float  # the last layer's variance for each unit of the score
    most: float  # the variance of f

    @classmethod
    def fit(cls, context: Context) -> Self | None:
        familiarity, rows = context.familiarity, context.rows
        if context.constrained.any():
            if context.earlier_terms:
                return context.earlier(cls)
            familiarity = _without_constrained(context)
        relus, certifier = familiarity.featurizer.relus, familiarity.certifier
        form = certifier.classes[0].form
        limit = certifier.reference.threshold(_UNUSUAL)
        if not (isinstance(form, PackedForm) and 0 < limit < np.inf):
            return None
        certificates = form.sketch(context.rng.standard_normal((len(form.mean), _CERTIFICATES)))
        certificates /= np.sqrt(limit)
        index = context.draw(_ROWS)
        features = relus.transform(np.asarray(rows.cells[index], float))
        centres = context.scale.centres(context.fitted_values(index))
        weights = _weight_variance(features, len(relus.offsets), centres)
        prior = CERTIFICATE_DISCOUNT * weights * form.ridge * limit
        offsets = form.mean @ certificates
        return context.including(
            cls(relus, certificates, offsets, context.noise, prior, context.signal)
        )

    def apply(self, effect: Effect, rows: Reading) -> Effect:
        """Other terms answer for a cell that is out of range, missing or an unseen category."""
        cells = np.where(np.isnan(rows.raw), rows.cells, rows.raw)
        if len(self.relus.columns.categorical):
            unseen = (cells < 0) | (np.isnan(cells) & self._usual[1])
            cells = np.where(unseen & self._usual[0], self._usual[2], cells)
        score = self._scores(self._standardiser.transform(cells))
        excess = np.square(np.maximum(score - 1, 0)) / (score + 1e-12)
        noise = _saturated(_RATE * _MOST * self.noise * excess, _MOST * self.noise)
        variance = noise + _saturated(self.prior * excess, self.most)
        # What the other terms do not know of a row is part of why it scores high.
        variance = variance * (1 - _NEW_GROUP * effect.novelty)
        return effect._replace(epistemic=np.maximum(effect.epistemic, variance))

    def _scores(self, z: Any) -> Any:
        """`(n, 1)`. A score under 1 adds no variance, so float32 will do for most rows."""

        def compute(z: Any, certificates: np.ndarray) -> Any:
            outputs = self.relus.projected(z, certificates)
            return np.square(outputs - self.offsets).mean(axis=1, keepdims=True)

        if is_traced(z) or len(z) < _SCREENED_ROWS:
            return compute(z, self.certificates)
        rough, certificates = z.astype(np.float32), self.certificates.astype(np.float32)
        found = by_chunks(
            lambda rows: compute(rough[rows], certificates), len(z), len(certificates)
        )
        unsure = ~(found[:, 0] < _SURELY_USUAL)
        found[unsure] = compute(z[unsure], self.certificates)
        return found

    @cached_property
    def _standardiser(self) -> Standardiser:
        return Standardiser(self.relus.columns, watching=True, reach=0)

    @cached_property
    def _usual(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Flags the closed categories, and those never missing; and each one's commonest code."""
        columns: Columns = self.relus.columns
        closed = np.array([bool(one.closed and one.indicators) for one in columns])
        codes = np.array([(one.indicators or [0])[0] for one in columns], float)
        return closed, np.array([not one.has_missing for one in columns]), codes


def _saturated(variance: Any, most: float) -> Any:
    return variance * most / (variance + most + 1e-300)


def _without_constrained(context: Context) -> Familiarity:
    """Certificates of the other columns, since a width may not depend on a constrained one."""
    columns, cells = context.rows.encoder.columns, context.rows.cells
    records = [replace(one, watched=False) if one.direction else one for one in columns]
    own = Identities(context.copies, False).originals()
    return Familiarity.fit(
        cells, replace(columns, records=records), context.splits, own, context.rng
    )


def _weight_variance(features: np.ndarray, n_relus: int, y: np.ndarray) -> float:
    """The likeliest variance of the ReLU features' weights, for what a line leaves of y (REML)."""
    straight, relus = np.c_[np.ones(len(y)), features[:, :-n_relus]], features[:, -n_relus:]
    rest = np.linalg.qr(straight[:, : len(y) // 2], mode="complete")[0][
        :, min(straight.shape[1], len(y) // 2) :
    ]
    relus, y = rest.T @ relus, rest.T @ y
    spectrum, axes = np.linalg.eigh(relus @ relus.T)
    totals = 1 + _RATIOS[:, None] * spectrum.clip(min=0)
    misfits = (np.square(axes.T @ y).mean(axis=1) / totals).mean(axis=1) + 1e-300
    best = np.argmin(np.log(misfits) + np.log(totals).mean(axis=1))
    return float(_RATIOS[best] * misfits[best])
