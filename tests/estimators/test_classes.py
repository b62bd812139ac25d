"""Probabilities and prediction sets of many classes, against a known softmax."""

from functools import cache

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sqr_oc
from sqr_oc import SQRClassifier
from tests.helpers import quick

pytestmark = pytest.mark.usefixtures("few_relus")
NAMES = np.array(["ash", "elm", "fir", "oak"])


def draw(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    truth = softmax(np.c_[2 * X[:, 0], -2 * X[:, 0], 2 * X[:, 1], np.full(n, -0.5)], axis=1)
    return X, NAMES[(truth.cumsum(axis=1) < rng.random((n, 1))).sum(axis=1)], truth


X_NEW, Y_NEW, TRUTH = draw(6000, 1)


@cache
def fitted():
    return quick(SQRClassifier, effort="auto", max_iter=None).fit(*draw(2000, 0)[:2])


def hits(model, level):
    return sqr_oc.predict_set(model, X_NEW, level)[Y_NEW[:, None] == NAMES]


def test_probabilities_and_sets_are_those_of_the_truth():
    model = fitted()
    assert np.abs(model.predict_proba(X_NEW) - TRUTH).mean() < 0.03
    assert hits(model, 0.9).mean() == pytest.approx(0.9, abs=0.025)
    sets = np.array([model.predict_set(X_NEW, level) for level in (0.01, 0.8, 0.95)])
    assert sets.any(axis=2).all()
    assert (sets[:-1] <= sets[1:]).all()


def test_conformalize_by_class_covers_the_rare_class_too():
    model = make_pipeline(StandardScaler(), quick(SQRClassifier)).fit(*draw(1000, 0)[:2])
    assert hits(model, 0.9)[Y_NEW == "oak"].mean() < 0.7
    sqr_oc.conformalize(model, *draw(5000, 2)[:2], per_class=True)
    assert min(hits(model, 0.9)[name == Y_NEW].mean() for name in NAMES) > 0.85


def test_an_unfamiliar_row_gets_a_larger_set():
    assert fitted().predict_set([[2, 0, 0], [60, 0, 0]], 0.9).sum(axis=1).tolist() == [1, 4]


def test_a_class_with_one_row_does_not_break_the_fit():
    X, y, _ = draw(200, 0)
    chances = clone(fitted()).fit(X, ["yew", *y[1:]]).predict_proba(X_NEW)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert 0 < chances[:, -1].mean() < 0.02


def test_every_function_takes_a_classifier():
    model, X = fitted(), X_NEW[:300]
    frame = sqr_oc.predict_frame(model, X, 0.9)
    assert frame["prediction"].tolist() == model.predict(X).tolist()
    assert [*map(set, frame["labels"])] == [set(NAMES[own]) for own in model.predict_set(X, 0.9)]
    record = sqr_oc.predict_record(model, dict(enumerate(X[0])), 0.9)
    assert (record["labels"], record["probability"]) == (
        frame["labels"][0],
        pytest.approx(frame["probability"][0]),
    )
    values, base, _ = sqr_oc.explain(model, X[:3])
    np.testing.assert_allclose(values.sum(axis=2) + base, model.predict_proba(X[:3]))
    assert sqr_oc.check_drift(model, X + np.array([0, 0, 1])).columns[0] == 2
    assert "Coverage by level" in sqr_oc.report(model, X, Y_NEW[:300]).html
