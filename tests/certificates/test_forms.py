import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.stats import ortho_group
from sklearn.covariance import EmpiricalCovariance
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

from sqr_oc import OrthonormalCertificateDetector
from sqr_oc._certificates.block import Block, Reservoir
from sqr_oc._certificates.scatter import Moments
from sqr_oc._certificates.solutions import LinearForm, leave_out
from sqr_oc.exceptions import CollapsedCertificatesWarning

ROTATION = ortho_group.rvs(12, random_state=0)
SPREADS = np.r_[0.1, 0.15, 0.2, np.linspace(1, 2, 9)]


def embeddings(n, seed=0, spreads=SPREADS):
    return 3 + (np.random.default_rng(seed).normal(size=(n, 12)) * spreads) @ ROTATION


def detector(**settings):
    return OrthonormalCertificateDetector("passthrough", random_state=0, **settings)


def auc(model, inside, outside):
    labels = np.r_[np.ones(len(inside)), np.zeros(len(outside))]
    return roc_auc_score(labels, model.score_samples(np.r_[inside, outside]))


def test_whitened_is_the_mahalanobis_distance():
    X, fresh = embeddings(3000), embeddings(50, seed=1)
    model = detector().fit(X)
    np.testing.assert_allclose(
        -model.score_samples(fresh), EmpiricalCovariance().fit(X).mahalanobis(fresh), rtol=0.02
    )
    np.testing.assert_allclose(model.components_ @ model.components_.T, np.eye(12), atol=1e-12)


def test_bottom_is_the_last_principal_components():
    X = embeddings(500)
    model, last = (
        detector(method="bottom", n_certificates=3).fit(X),
        PCA().fit(X).transform(X)[:, -3:],
    )
    np.testing.assert_allclose(-model.score_samples(X), (last**2).sum(axis=1))


@pytest.mark.parametrize("copies", [1, 2])
def test_leaving_out_equals_refitting(copies):
    rest = embeddings(60, spreads=1)
    row = embeddings(1, seed=1, spreads=1)
    whole = LinearForm.whitened(Moments.of(np.vstack([rest, *[row] * copies])))
    refitted = LinearForm.whitened(Moments.of(rest))
    np.testing.assert_allclose(
        leave_out(whole.score(row), 60 + copies, copies), refitted.score(row), rtol=1e-3
    )


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_trained_certificates_find_the_closed_forms_subspace(loss):
    X = embeddings(2000)
    trained = detector(method="trained", n_certificates=3, loss=loss).fit(X).components_
    closed = detector(method="bottom", n_certificates=3).fit(X).components_
    assert np.degrees(subspace_angles(trained.T, closed.T)).max() < 2
    np.testing.assert_allclose(trained @ trained.T, np.eye(3), atol=1e-9)


@pytest.mark.parametrize("method", ["trained", "nonlinear"])
def test_without_a_penalty_the_collapse_is_reported(method):
    with pytest.warns(CollapsedCertificatesWarning, match="Raise penalty"):
        detector(method=method, penalty=0, n_steps=400).fit(embeddings(500))


def test_identical_rows_are_reported():
    with pytest.warns(CollapsedCertificatesWarning, match="same features"):
        model = detector().fit(np.full((20, 3), 0.1))
    assert model.predict([[0.1, 0.1, 0.1], [0.1, 0.2, 0.1]]).tolist() == [1, -1]


def test_cross_entropy_certificates_flag_rows_on_the_other_side():
    model = detector(method="trained", loss="cross_entropy").fit(embeddings(500))
    assert auc(model, embeddings(200, seed=1), -embeddings(200, seed=2)) > 0.99


def test_nonlinear_certificates_see_the_hole_in_a_ring():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 1200)
    ring = np.c_[np.cos(angles), np.sin(angles)] + 0.03 * rng.normal(size=(1200, 2))
    model = detector(method="nonlinear", n_certificates=4).fit(ring[:1000])
    assert auc(model, ring[1000:], 0.5 * ring[1000:]) > 0.98
    assert auc(detector().fit(ring[:1000]), ring[1000:], 0.5 * ring[1000:]) < 0.5
    assert not hasattr(model, "components_")


@pytest.mark.parametrize("method", ["whitened", "bottom", "trained"])
def test_per_class_sees_between_the_classes(method):
    def two_classes(seed):
        return np.r_[embeddings(600, seed), embeddings(600, seed + 1) + 4 * ROTATION[0]]

    settings = {} if method == "whitened" else {"n_certificates": 3, "n_steps": 400}
    model = detector(method=method, per_class=True, **settings).fit(
        two_classes(0), np.repeat(["b", "a"], 600)
    )
    assert auc(model, two_classes(2), embeddings(300, 4) + 2 * ROTATION[0]) > 0.99
    assert 0.025 < np.mean(model.predict(two_classes(2)) == -1) < 0.08
    assert model.classes_.tolist() == ["a", "b"]
    assert model.components_.shape[::2] == (2, 12)


@pytest.mark.parametrize("k", [1, 3, 8])
def test_theorem_1_bounds_both_tails(k):
    model = detector(method="bottom", n_certificates=k).fit(embeddings(20_000))
    other = SPREADS[::-1]
    for spreads, covariance in [(SPREADS, None), (other, ROTATION.T * other**2 @ ROTATION)]:
        norms = np.sqrt(-model.score_samples(embeddings(100_000, 1, spreads)))
        t = spreads[:k].max() * np.array([0.5, 1, 2, 3])
        bound = model.tail_bound(t, covariance)
        np.testing.assert_allclose(bound, np.exp(-(np.array([0.5, 1, 2, 3]) ** 2) / 2), rtol=0.2)
        assert ((norms[:, None] - norms.mean() >= t).mean(axis=0) <= bound).all()
    with pytest.raises(ValueError, match="bottom"):
        detector().fit(embeddings(50)).tail_bound(1)


def test_moments_in_pieces_lose_no_digits():
    X = 1e9 + embeddings(300)
    total = Moments.of(X[:1]).plus(Moments.of(X[1:200])).plus(Moments.of(X[200:]))
    np.testing.assert_allclose(total.scatter / 299, np.cov(X.T), atol=1e-5)
    np.testing.assert_allclose(
        total.plus(Moments.of(X[:50]), -1).scatter / 249, np.cov(X[50:].T), atol=1e-5
    )


def test_the_reservoir_is_uniform():
    reservoir = Reservoir(1000, np.random.default_rng(0))
    for part in np.split(np.arange(50_000.0)[:, None], 100):
        reservoir.add(Block.of(part, part))
    counts, _ = np.histogram(np.unique(reservoir.sample().features), 5, (0, 50_000))
    assert counts.sum() == 1000
    assert np.abs(counts - 200).max() < 45
