import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import load_iris
from sklearn.multiclass import OneVsRestClassifier

from sqr_oc import SQRClassifier
from tests.helpers import quick

pytestmark = pytest.mark.usefixtures("few_relus")


@pytest.mark.parametrize("intercept", [0, -3])
def test_probabilities_match_a_known_model(intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 3))
    truth = expit(intercept + 2 * X[:, 0] - X[:, 1])
    y = np.where(rng.random(6000) < truth, "yes", "no")
    model = SQRClassifier(random_state=0).fit(X[:4000], y[:4000])
    assert model.classes_.tolist() == ["no", "yes"]
    assert np.abs(model.predict_proba(X[4000:])[:, 1] - truth[4000:]).mean() < 0.045


def test_the_papers_head_gives_probabilities_too():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    truth = expit(2 * X[:, 0] - 1)
    model = quick(SQRClassifier, head="level_input").fit(X, rng.random(2000) < truth)
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.045


def test_several_labels_are_refused():
    with pytest.raises(ValueError, match="several targets"):
        quick(SQRClassifier).fit(np.eye(4), np.eye(4))


def test_it_works_inside_one_against_the_rest():
    X, y = load_iris(return_X_y=True)
    model = OneVsRestClassifier(quick(SQRClassifier, max_iter=40)).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.9
