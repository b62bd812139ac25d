"""Counts and amounts over an exposure, against a Poisson process."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sqr_oc import TransformedQuantileRegressor, predict_total
from tests.helpers import quick

pytestmark = pytest.mark.usefixtures("few_relus")


def policies(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"risk": rng.normal(size=n), "years": rng.uniform(0.01, 2, n)})
    means = (np.exp(0.5 * X["risk"]) * X["years"]).to_numpy()
    counts = rng.poisson(means)
    return X, means, {"counts": counts, "amounts": rng.gamma(2 * counts, 0.5)}


X_NEW, MEANS, _ = policies(500, 1)


@cache
def fitted(kind):
    X, _, targets = policies(4000, 0)
    return quick(exposure_column="years", effort="auto", max_iter=None).fit(X, targets[kind])


@pytest.mark.parametrize("kind", ["counts", "amounts"])
def test_the_mean_is_in_proportion_to_the_exposure(kind):
    model = fitted(kind)
    year, day = (model.predict_distribution(X_NEW.assign(years=t)).mean() for t in (1, 1 / 365))
    np.testing.assert_allclose(day * 365, year, rtol=1e-6)
    law = model.predict_distribution(X_NEW)
    assert np.median(np.abs(law.mean() / MEANS - 1)) < 0.08
    assert np.abs(law.cdf(0) - np.exp(-MEANS)).mean() < 0.03


def test_counts_and_their_total_are_poisson():
    law, counts = fitted("counts").predict_distribution(X_NEW), np.arange(6.0)[None]
    assert np.abs(law.cdf(counts) - stats.poisson.cdf(counts, MEANS[:, None])).mean() < 0.02
    book = predict_total(fitted("counts"), X_NEW)
    assert book.mean()[0] == pytest.approx(MEANS.sum(), rel=0.05)
    assert 0.95 < book.std()[0] / np.sqrt(MEANS.sum()) < 1.4


@pytest.mark.parametrize("bad", [0, -1, np.nan])
def test_a_bad_exposure_is_named_with_its_rows(bad):
    X = X_NEW.assign(years=X_NEW["years"].mask(X_NEW.index.isin([2, 7]), bad))
    for call in (fitted("counts").predict, lambda X: quick(exposure_column=1).fit(X, MEANS)):
        with pytest.raises(ValueError, match=r"'years' must be above 0.*\[2, 7\]"):
            call(X)


def test_a_transformed_target_is_refused():
    with pytest.raises(ValueError, match="exposure_column cannot be combined with Transformed"):
        TransformedQuantileRegressor(quick(exposure_column="years")).fit(X_NEW, MEANS)
