import pickle

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import roc_auc_score
from torch import nn

from sqr_oc import OrthonormalCertificateDetector as Detector


def rows(n, seed):
    """Two classes, far apart along the first of six columns."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 6))
    X[:, 0] += rng.choice([-3, 3], n)
    return X


def classifier(*ending, outputs=2):
    """Its log odds are twice the first column."""
    last = nn.Linear(6, outputs, bias=False).double()
    with torch.no_grad():
        last.weight.zero_()[-1, 0] = 2
    return nn.Sequential(nn.Identity(), last, *ending)


def fitted(module, entropy=True):
    detector = Detector(module, layer="0", entropy=entropy, random_state=0)
    return detector.fit(rows(1000, 0), X_val=rows(1000, 1))


def test_the_score_is_the_sum_of_the_standardised_logarithms():
    def logs(X):
        entropy = stats.bernoulli(stats.logistic.cdf(2 * X[:, 0])).entropy()
        return np.log([-fitted(classifier(), False).score_samples(X), entropy])

    X = rows(500, 2)
    X = X[np.abs(X[:, 0]) < 3]  # where the entropy is above its floor
    expected = (logs(X) / logs(rows(1000, 1)).std(axis=1)[:, None]).sum(axis=0)
    found = np.log(-fitted(classifier()).score_samples(X))
    assert np.corrcoef(found, expected)[0, 1] > 0.9999


def test_p_values_are_uniform_on_fresh_rows():
    detector, fresh = fitted(classifier()), rows(5000, 2)
    assert stats.kstest(detector.p_values(fresh), "uniform").statistic < 0.05
    assert np.mean(detector.predict(fresh) == -1) == pytest.approx(0.05, abs=0.02)


def test_it_finds_rows_between_the_classes_and_rows_far_from_them():
    usual, between, beside, beyond = (rows(500, seed) for seed in range(2, 6))
    between[:, 0] /= 20
    beside[:, 1] += 12
    beyond[:, 0] *= 1000  # of which the classifier is surest
    plain, joined = (fitted(classifier(), entropy) for entropy in (False, True))

    def auc(detector):
        scores = detector.score_samples(np.r_[usual, between])
        return roc_auc_score(np.arange(1000) < 500, scores)

    assert auc(plain) < 0.5 < 0.8 < auc(joined)
    assert (joined.predict(np.r_[beside, beyond]) == -1).all()


@pytest.mark.parametrize(
    "module",
    [
        classifier(nn.Softmax(1)),
        classifier(nn.LogSoftmax(1)),
        classifier(outputs=1),
        classifier(nn.Sigmoid(), nn.Flatten(0), outputs=1),
    ],
    ids=["probabilities", "log_probabilities", "one_logit", "one_probability"],
)
def test_every_form_of_output_gives_the_same_scores(module):
    X, detector = rows(100, 2), pickle.loads(pickle.dumps(fitted(module)))
    np.testing.assert_allclose(detector.score_samples(X), fitted(classifier()).score_samples(X))


def test_what_cannot_be_honest_is_refused():
    X = rows(100, 0)
    with pytest.raises(ValueError, match="needs X_val"):
        Detector(classifier(), entropy=True).fit(X)
    with pytest.raises(ValueError, match="needs X_val"):
        Detector(classifier(), entropy=True).partial_fit(X)
    with pytest.raises(ValueError, match="torch classifier"):
        Detector(entropy=True).fit(X, X_val=X)
    with pytest.raises(ValueError, match=r"shape \(rows, classes\)"):
        fitted(nn.Sequential(nn.Identity(), nn.Unflatten(1, (2, 3))))
    with pytest.raises(ValueError, match="Check X_val"):
        Detector(classifier(), layer="0", entropy=True).fit(X, X_val=rows(1, 1))
