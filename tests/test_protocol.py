"""A new encoder, member, term or calibration step is one class and one registration.

Each of these is then fitted, saved, loaded and exported, with no other change to the package.
"""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest

from sqr_oc._calibration import predictor
from sqr_oc._calibration.protocol import Step
from sqr_oc._ensemble.presets import PRESETS, Preset
from sqr_oc._ensemble.protocol import Candidate, Member, values_of
from sqr_oc._features import encoder
from sqr_oc._features.protocol import ColumnEncoder
from sqr_oc._persistence import saved_as
from sqr_oc._uncertainty import model as uncertainty
from sqr_oc._uncertainty.protocol import Term
from sqr_oc.distributions._maps import Affine
from sqr_oc.metrics import coverage
from tests.helpers import numbers, quick
from tests.test_serving import LEVELS, run

X, NOISE = numbers(600)[0], 0.1 * np.random.default_rng(1).normal(size=600)
X_NEW = numbers(500, seed=2)[0]


@saved_as("test_product", keeps="aggregates")
@dataclass
class Product(ColumnEncoder):
    kind = "product"

    @property
    def owners(self):
        return np.array([0])

    def transform(self, cells):
        return cells.standardised[:, [0]] * cells.standardised[:, [1]]


@saved_as("test_parabola", keeps="aggregates")
@dataclass
class Parabola:
    weights: np.ndarray
    row_cost = 1

    def values(self, features):
        return np.hstack([features, features * features]) @ self.weights


@dataclass(frozen=True)
class LeastSquares(Member):
    name = "parabola"

    def propose(self, cv):
        def fitted(train):
            features, y = cv.rows.features(train), cv.rows.targets().middle[train]
            return Parabola(np.linalg.lstsq(np.c_[features, features**2], y, rcond=1e-6)[0])

        held_out = [values_of(fitted(train), held) for train, held in cv.tests]
        return Candidate(held_out, lambda: fitted(cv.splits.learned))


@saved_as("test_margin", keeps="aggregates")
@dataclass
class Margin(Term):
    variance: float

    @classmethod
    def fit(cls, context):
        return cls(context.signal)

    def apply(self, effect, rows):
        return effect.plus(variance=self.variance * (rows.cells[:, [2]] > 0))


@saved_as("test_offset", keeps="aggregates")
@dataclass
class Offset(Step):
    amount: float

    @classmethod
    def fit(cls, held, uncalibrated):
        return cls(100.0)

    def apply(self, uncalibrated, query):
        return uncalibrated.then(Affine(self.amount, 1.0))


def fitted(y):
    model = pickle.loads(pickle.dumps(quick(max_iter=2).fit(X, y + NOISE)))
    np.testing.assert_allclose(run(model, X_NEW), model.predict(X_NEW, LEVELS), 1e-6, 1e-6)
    return model


def test_an_encoder(monkeypatch):
    y, y_new = (part[:, 0] * part[:, 1] for part in (X, X_NEW))
    before = fitted(y).score(X_NEW, y_new)
    monkeypatch.setattr(encoder, "ENCODERS", [*encoder.ENCODERS, Product])
    assert fitted(y).score(X_NEW, y_new) > max(0.85, before + 0.1)


def test_a_member(monkeypatch):
    monkeypatch.setitem(PRESETS, "fast", Preset(members=(LeastSquares(),)))
    y, y_new = ((part**2).sum(axis=1) for part in (X, X_NEW))
    model = fitted(y)
    assert model.blend_["parabola"] > 0.6
    found = coverage(y_new + NOISE[:500], model.predict_interval(X_NEW, 0.9))
    assert found == pytest.approx(0.9, abs=0.06)


def test_a_calibration_step(monkeypatch):
    before = fitted(3 * X[:, 0]).predict(X_NEW)
    monkeypatch.setattr("sqr_oc._tasks.regression.STEPS", [*predictor.STEPS, Offset])
    np.testing.assert_allclose(fitted(3 * X[:, 0]).predict(X_NEW), before + 100)


def test_a_term_of_the_uncertainty(monkeypatch):
    monkeypatch.setattr(uncertainty, "TERMS", [*uncertainty.TERMS, Margin])
    widths = np.ptp(fitted(3 * X[:, 0]).predict_interval(X_NEW, 0.8), axis=1)
    assert np.median(widths[X_NEW[:, 2] > 0]) > 2 * np.median(widths[X_NEW[:, 2] < 0])
