import numpy as np
import pytest
from scipy import stats
from sklearn.pipeline import make_pipeline

import sqr_oc
from sqr_oc._calibration import conformal
from sqr_oc.exceptions import CalibrationWarning
from sqr_oc.metrics import coverage
from tests.helpers import REGRESSORS, fit, numbers, quick

pytestmark = pytest.mark.usefixtures("few_relus")


def two_kinds(n, seed):
    """One row in five is far noisier, and X does not show which."""
    X, y = numbers(n, seed)
    noisy = np.arange(n) % 5 == 0
    return X, y + 5 + 2 * noisy * np.random.default_rng(seed + 9).normal(size=n), noisy


FIT, CAL, NEW = map(two_kinds, [500, 4000, 4000], range(3))


@pytest.mark.parametrize("name", REGRESSORS)
def test_each_stratum_is_covered(name):
    (X, y, kind), names = NEW, np.array(["calm", "noisy"])
    model = make_pipeline(fit(name, *FIT[:2]))
    sqr_oc.conformalize(model, *CAL[:2], strata=names[1 * CAL[2]])
    intervals = sqr_oc.predict_interval(model, X, 0.9, strata=names[1 * kind].tolist())
    for rows in (kind, ~kind):
        assert coverage(y[rows], intervals[rows]) == pytest.approx(0.9, abs=0.03)
    frame = sqr_oc.predict_frame(model, X, 0.9, strata=names[1 * kind])
    np.testing.assert_array_equal(frame[["lower", "upper"]], intervals)
    law = model[-1].predict_distribution(X[:4], strata=["noisy", "calm", "calm", "noisy"])
    np.testing.assert_allclose(law.cdf(law.ppf(0.3)), 0.3)
    np.testing.assert_allclose(law.std(), law.rvs(10**5, random_state=0).std(axis=1), rtol=0.03)


@pytest.mark.parametrize("name", REGRESSORS)
def test_weighted_rows_are_covered(name):
    (X, y, kind), weights = NEW, np.where(CAL[2], 20, 1.0)
    weights[1] = 0
    model = fit(name, *FIT[:2]).conformalize(CAL[0], np.where(weights, CAL[1], -1), weights)
    found = coverage(y, model.predict_interval(X, 0.9), sample_weight=np.where(kind, 20, 1))
    assert found == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_the_weighted_map_covers_its_own_rows_and_one_more_of_the_heaviest(seed):
    rng = np.random.default_rng(seed)
    probits, weights = rng.normal(size=300), rng.lognormal(size=300)
    total = weights.sum() + weights.max()
    levels = rng.uniform(0.501, weights.sum() / total, 200)
    ends = conformal.level_map(probits, weights).forward(stats.norm.ppf(levels)[None])
    assert (weights @ (probits[:, None] <= ends) / total >= levels).all()


def test_dropping_the_weights_of_fit_is_reported():
    model = quick().fit(*FIT[:2], sample_weight=1 + FIT[2])
    with pytest.warns(CalibrationWarning, match="fit had sample_weight"):
        model.conformalize(*CAL[:2])
    model.conformalize(*CAL[:2], sample_weight=1)


def test_small_unseen_and_missing_strata_are_named():
    model, X = quick().fit(*FIT[:2]), NEW[0][:2]
    with pytest.raises(ValueError, match=r"conformalize\(X, y, strata"):
        model.predict_interval(X, strata=[0, 1])
    with pytest.warns(CalibrationWarning, match="too small.*'rare': 9"):
        model.conformalize(*CAL[:2], strata=["rare"] * 9 + ["usual"] * 3991)
    model.predict_interval(X, strata=["usual"] * 2)
    with pytest.warns(CalibrationWarning, match="needs 39.*stratum 'rare' has 9"):
        model.predict_interval(X, strata=["usual", "rare"])
    with pytest.raises(ValueError, match=r"'other'.*unseen"):
        model.predict_interval(X, strata=["usual", "other"])
    with pytest.warns(CalibrationWarning, match="no strata were passed"):
        model.predict_interval(X)
    with pytest.raises(ValueError, match="one label for each of the 2 rows"):
        model.predict(X, strata=["usual"])
