"""Few rows, and many labels with few rows each."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression

from sqr_oc import SQRRegressor
from sqr_oc._ensemble.bayesian_linear import negative_log_evidence
from tests.helpers import numbers, quick

pytestmark = pytest.mark.usefixtures("few_relus")


def test_thirty_rows_of_a_line_do_about_as_well_as_least_squares():
    rng, ratios = np.random.default_rng(0), []
    for _ in range(4):
        X, slopes = rng.normal(size=(530, 3)), rng.normal(size=3)
        y = X @ slopes + 0.3 * rng.normal(size=530)
        found = SQRRegressor(random_state=0).fit(X[:30], y[:30]).predict(X[30:])
        best = X[30:] @ np.linalg.lstsq(X[:30], y[:30], rcond=None)[0]
        ratios.append(np.abs(found - y[30:]).mean() / np.abs(best - y[30:]).mean())
    assert np.mean(ratios) < 1.15


def test_the_evidence_of_a_linear_kernel_is_a_normal_density():
    X, y = numbers(20)
    values = []
    for noise, *variances in np.random.default_rng(0).lognormal(size=(2, 5)):
        exact = -stats.multivariate_normal(cov=X * variances @ X.T + noise * np.eye(20)).logpdf(
            y - 12
        )
        values.append(negative_log_evidence(X, y - 12, noise, np.array(variances))[0] - exact)
    assert values[0] == pytest.approx(values[1], abs=1e-3)  # they differ by a constant


def test_a_sum_of_skewed_amounts_does_about_as_well_as_least_squares():
    rng, ratios = np.random.default_rng(10), []
    for _ in range(6):
        X = rng.lognormal(0, 0.7, (560, 5))
        y = X[:, :3] @ [3, 8, 5] + rng.normal(size=560)
        found = SQRRegressor(random_state=0).fit(X[:60], y[:60]).predict(X[60:])
        best = LinearRegression().fit(X[:60], y[:60]).predict(X[60:])
        ratios.append(np.abs(found - y[60:]).mean() / np.abs(best - y[60:]).mean())
    assert np.mean(ratios) < 1.2


def test_each_of_many_labels_gets_its_own_slope():
    rng = np.random.default_rng(0)
    shop, x = rng.integers(400, size=9000), rng.normal(size=9000)
    X, centre = pd.DataFrame({"shop": shop.astype(str), "x": x}), rng.normal(0, 2, 400)[shop] * x
    model = quick().fit(X[:8000], centre[:8000] + 0.3 * rng.normal(size=8000))
    assert np.abs(model.predict(X[8000:]) - centre[8000:]).mean() < 0.25


def test_return_std_gives_the_mean_and_the_standard_deviation():
    X, y = numbers(1500)
    model = quick(max_iter=30).fit(X, y)
    mean, std = model.predict(X, return_std=True)
    np.testing.assert_array_equal(mean, model.predict_distribution(X).mean())
    assert np.median(std) == pytest.approx(0.5, abs=0.15)
    with pytest.raises(ValueError, match="return_std"):
        model.predict(X, [0.5], return_std=True)


def test_between_the_levels_of_a_factorial_design_a_curved_response_is_followed():
    def response(X):
        return 9 * X[:, 0] - 12 * X[:, 1] ** 2 + 8 * X[:, 0] * X[:, 2] - 6 * X[:, 0] ** 2

    rng, X = np.random.default_rng(0), np.indices((3, 3, 3)).reshape(3, -1).T - 1.0
    model = SQRRegressor(random_state=0).fit(X, response(X) + rng.normal(size=len(X)))
    # Least squares on all ten terms errs by about 0.5, and straight lines between levels by 3.
    new = rng.uniform(-1, 1, (500, 3))
    assert np.sqrt(np.mean((model.predict(new) - response(new)) ** 2)) < 1
