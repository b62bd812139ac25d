"""The kernel's gradient, the experts and the microaggregates, against closed forms and peers."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from sqr_oc import SQRClassifier
from sqr_oc._ensemble.gaussian_process import LocalExperts, _conditioned
from sqr_oc._ensemble.kernel import Kernel, KernelFamily
from sqr_oc._support.microaggregation import microaggregates
from tests.helpers import every_member_kept, quick
from tests.test_serving import LEVELS, run

pytestmark = pytest.mark.usefixtures("few_relus")


def ripples(n, seed=0):
    """Fine detail along two directions that are not columns, beside an idle one."""
    rng = np.random.default_rng(seed)
    X = rng.random((n, 3))
    centre = np.sin(14 * (X[:, 0] + X[:, 1])) * np.cos(9 * (X[:, 0] - X[:, 1]))
    return X, centre + 0.1 * rng.normal(size=n), centre


@pytest.fixture(scope="module", params=[False, True])
def model(request):
    return quick(effort="auto", store_rows=request.param).fit(*ripples(2000)[:2])


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_the_gradient_is_that_of_refitting_without_each_row(n_outputs):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(12, 4)), rng.normal(size=(12, n_outputs))
    X -= X.mean(axis=0)
    family = KernelFamily(np.arange(4), np.array([0, 1, 2, 0]), np.array([0, 1, 1, 0]), np.ones(4))

    def loss(parameters):
        metric, rough, smooth, linear, noise = family.kernel(parameters)
        U, total = X @ metric, 0
        r = np.sqrt(cdist(U, U, "sqeuclidean") + 5e-5)
        K = (rough + smooth * (1 + r + r**2 / 3)) * np.exp(-r) + linear * U @ U.T + 1
        for i, rest in enumerate(~np.eye(12, dtype=bool)):
            shares = np.linalg.solve(K[rest][:, rest] + noise * np.eye(11), K[i, rest])
            spread = np.sqrt(K[i, i] + noise - shares @ K[i, rest])
            error = np.sqrt(np.mean((Y[i] - shares @ Y[rest]) ** 2))
            total -= stats.t.logpdf(error, 4, scale=spread)
        return total

    at = 0.2 * rng.normal(size=sum(family.sizes))
    np.testing.assert_allclose(family.gradient(at, X, Y), approx_fprime(at, loss), atol=1e-4)


@pytest.mark.parametrize("exact", [False, True])
def test_an_expert_with_a_point_at_each_row_is_scikit_learns_process(exact):
    U, y, _ = ripples(60)
    U, weights = 6 * (U - U.mean(axis=0)), np.random.default_rng(0).uniform(0.5, 2, 60)
    kernel = Kernel(np.eye(3), rough=0.3, smooth=1.0, linear=0.2, noise=0.1)
    expert = _conditioned(kernel, U, None if exact else U, y[:, None], weights)
    same = 0.3 * kernels.Matern(1, nu=0.5) + kernels.Matern(5**0.5, nu=2.5)
    same += 0.2 * kernels.DotProduct(5**0.5)
    peer = GaussianProcessRegressor(same, alpha=0.1 / weights, optimizer=None).fit(U, y)
    np.testing.assert_allclose(expert.mean(U + 0.3, 0.3)[:, 0], peer.predict(U + 0.3), atol=0.01)


@pytest.mark.parametrize("n", [3, 10, 100, 2000])
def test_a_microaggregate_has_three_near_rows_of_its_own(n):
    U = np.random.default_rng(0).random((n, 2))
    groups = microaggregates(U, np.random.default_rng(0))
    assert groups.shape[1] == 3
    assert len(np.unique(groups)) == groups.size >= 0.9 * n
    assert U[groups].std(axis=1).mean() < 1 / np.sqrt(n)


def test_fine_detail_is_learned_far_below_the_noise(model):
    X, y, centre = ripples(2000, seed=1)
    assert model.blend_["gaussian_process"] > 0.8
    assert np.std(model.predict(X) - centre) < 0.06  # from 0.04 to 0.059 over six seeds
    low, high = model.predict_interval(X, 0.9).T
    assert 0.87 < np.mean((low <= y) & (y <= high)) < 0.94


def test_the_seams_between_experts_make_no_jump(model):
    output = model._fitted.outputs[0]
    [process] = [part for part in output.model.parts if isinstance(part, LocalExperts)]
    line = np.linspace([0.02, 0.1, 0.3], [0.98, 0.8, 0.6], 40_000)
    values = process.values(output.predictor.encoder.transform(line))
    assert len(process.experts) > 5
    assert np.abs(np.diff(values[:, 0])).max() < 2e-3  # the truth's own steps reach 1e-3


def test_points_are_rows_only_if_rows_may_be_stored(model):
    output = model._fitted.outputs[0]
    [process] = [part for part in output.model.parts if isinstance(part, LocalExperts)]
    U = output.predictor.encoder.transform(ripples(2000)[0])[:, process.inputs] @ process.metric
    points = np.concatenate([expert.points for expert in process.experts])
    assert np.mean(cdist(U, points).min(axis=1) < 1e-4) == model.store_rows


def test_onnx_gives_the_experts_answers(model):
    X = ripples(50, seed=2)[0]
    np.testing.assert_allclose(run(model, X), model.predict(X, LEVELS), atol=1e-7)


@pytest.mark.parametrize("store_rows", [False, True])
@pytest.mark.parametrize("n_values", [2, 5])
@every_member_kept()
def test_rows_that_share_a_few_values_get_their_means(n_values, store_rows):
    X = np.minimum(np.arange(3000.0) % 12, n_values - 1)[:, None]
    y = np.cos(3 * X[:, 0]) + np.random.default_rng(0).normal(0, 0.3, 3000)
    output = quick(effort="auto", store_rows=store_rows).fit(X, y)._fitted.outputs[0]
    process = output.model.parts[output.model.names.index("gaussian_process")]
    found = process.values(output.predictor.encoder.transform(X[:n_values]))
    np.testing.assert_allclose(
        output.target.decode.forward(found), np.cos(3 * X[:n_values]), atol=0.1
    )


@pytest.mark.parametrize(("dependence", "kept"), [("auto", False), ("none", True)])
@every_member_kept()
def test_it_is_not_validated_on_its_neighbours_in_time(dependence, kept):
    rng = np.random.default_rng(0)
    X = np.c_[rng.permutation(600), rng.normal(size=600)]
    y = X[:, 1] + rng.normal(0, 0.3, 600).cumsum()[X[:, 0].astype(int)]
    model = quick(effort="auto", dependence=dependence).fit(X, y)
    assert (model.dependence_["time"] is None) == kept
    assert ("gaussian_process" in model.blend_) == kept


def test_classes_with_fine_borders_get_the_process():
    (X, _, centre), (new, _, truth) = ripples(1500), ripples(2000, seed=1)
    model = quick(SQRClassifier, effort="auto").fit(X, np.digitize(centre, [-0.3, 0.3]))
    assert model.blend_["gaussian_process"] > 0.3
    assert model.score(new, np.digitize(truth, [-0.3, 0.3])) > 0.88
