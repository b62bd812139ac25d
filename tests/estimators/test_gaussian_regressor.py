import numpy as np
import pytest
from scipy import stats

from sqr_oc import GaussianRegressor


def noise(x):
    return 20 + 60 * x**2


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 4000)
    y = 500 + 100 * np.sin(3 * x) + noise(x) * rng.normal(size=4000)
    return GaussianRegressor(calibrate=False, random_state=0).fit(x[:, None], y)


def test_the_aleatoric_term_recovers_the_noise(model):
    x = np.linspace(-1, 1, 200)
    assert np.abs(model.predict_uncertainty(x[:, None]).aleatoric / noise(x) - 1).mean() < 0.1


@pytest.mark.parametrize("side", [-1, 1])
def test_the_epistemic_term_grows_away_from_the_data(model, side):
    inside = model.predict_uncertainty(np.linspace(-1, 1, 50)[:, None]).epistemic
    outside = model.predict_uncertainty(side * np.array([[2], [5], [50]])).epistemic
    assert inside.min() > 0
    assert (np.diff([inside.mean(), *outside]) > 0).all()
    assert outside[1] > 2 * inside.mean()


def test_the_prediction_is_one_normal_with_the_summed_variance(model):
    X = np.linspace(-2, 2, 20)[:, None]
    aleatoric, epistemic, total = model.predict_uncertainty(X)
    np.testing.assert_allclose(total, np.hypot(aleatoric, epistemic))
    expected = stats.norm(model.predict(X), total).ppf([[0.001], [0.3], [0.95]]).T
    np.testing.assert_allclose(model.predict(X, [0.001, 0.3, 0.95]), expected)
    np.testing.assert_allclose(model.predict_uncertainty(X[3:4]).epistemic, epistemic[3])
