"""Every regressor gives right answers on awkward targets, and refuses wrong requests."""

from functools import cache

import numpy as np
import pytest

from sqr_oc.exceptions import CalibrationWarning, DivergenceError
from sqr_oc.metrics import coverage, crps
from tests.helpers import REGRESSORS, SUPERVISED, answers, fit, mixed, numbers, target_for

pytestmark = pytest.mark.usefixtures("few_relus")

regressors = pytest.mark.parametrize("name", REGRESSORS)
supervised = pytest.mark.parametrize("name", SUPERVISED)
X_NEW, Y_NEW = numbers(2000, seed=99)


@cache
def plain(name, seed=0):
    return fit(name, *numbers(1000, seed))


def error(model, X=X_NEW, y=Y_NEW):
    return crps(y, model.predict_distribution(X))


@regressors
def test_shapes_and_agreement(name):
    model, X = plain(name), X_NEW[:7]
    distribution = model.predict_distribution(X)
    assert model.predict(X, quantiles=0.3).shape == (7,)
    assert model.predict(X, quantiles=[0.3]).shape == (7, 1)
    np.testing.assert_array_equal(model.predict(X), distribution.median())
    np.testing.assert_array_equal(model.predict_interval(X, 0.9), model.predict(X, [0.05, 0.95]))
    np.testing.assert_allclose(distribution.cdf(model.predict(X, 0.3)), 0.3)


@regressors
@pytest.mark.parametrize("seed", range(3))
def test_quantiles_are_ordered_and_independent_of_the_other_levels(name, seed):
    rng = np.random.default_rng(seed)
    X, levels = rng.standard_cauchy((300, 4)), rng.uniform(0.003, 0.997, 60)
    quantiles = plain(name).predict(X, levels)
    assert (np.diff(quantiles[:, np.argsort(levels)]) >= 0).all()
    np.testing.assert_array_equal(quantiles[:, 5], plain(name).predict(X, levels[5]))


@regressors
@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-9)])
def test_units_do_not_matter(name, shift, scale):
    X, y = numbers(1000)
    y_shift = 0 if name == "transformed" else shift
    model = fit(name, shift + scale * X, y_shift + scale * y)
    moved = error(model, shift + scale * X_NEW, y_shift + scale * Y_NEW) / scale
    assert moved == pytest.approx(error(plain(name)), rel=0.05)


@regressors
@pytest.mark.parametrize("where", ["X", "y"])
def test_one_wild_cell_does_little_harm(name, where):
    X, y = numbers(1000)
    (X[:, 0] if where == "X" else y)[17] = 1e6
    assert error(fit(name, X, y)) < 1.15 * error(plain(name))


@regressors
def test_constant_target_is_exact(name):
    model = fit(name, numbers(50)[0], np.full(50, 14.62))
    distribution = model.predict_distribution(10 * X_NEW[:50])
    assert (distribution.ppf([0.001, 0.5, 0.999]) == 14.62).all()
    assert (distribution.mean() == 14.62).all()
    assert (distribution.std() == 0).all()


TIED = {
    "mostly one value": lambda y: np.where(y > 13.8, y - 12.8, 1.0),
    "integers": lambda y: np.round(y / 2),
    "capped": lambda y: np.minimum(y, 13.3),
}


@regressors
@pytest.mark.parametrize("case", TIED)
def test_coverage_holds_with_ties(name, case):
    X, y = numbers(1500)
    model = fit(name, X, TIED[case](y))
    for level in [0.8, 0.95]:
        assert coverage(TIED[case](Y_NEW), model.predict_interval(X_NEW, level)) > level - 0.035


@supervised
def test_a_row_of_weight_zero_has_no_influence(name):
    X, y = mixed(300)
    keep, y = np.arange(300) % 3 > 0, target_for(name, y)
    X.loc[~keep, ["size", "town"]] = 1e8, "Derby"
    weighted = SUPERVISED[name]().fit(X, np.where(keep, y, -5), sample_weight=keep)
    dropped = SUPERVISED[name]().fit(X[keep], y[keep])
    np.testing.assert_allclose(answers(weighted, X), answers(dropped, X))


@pytest.mark.parametrize("name", ["sqr", "transformed", "adaptive"])
def test_weights_act_as_repeats(name):
    rng = np.random.default_rng(0)
    X, y = rng.random((3000, 1)), 1 + rng.random(3000)
    model = REGRESSORS[name]().fit(X, y, sample_weight=1e-7 * np.where(y > 1.5, 3, 1))
    np.testing.assert_allclose(
        model.predict(X, [0.125, 0.625]).mean(axis=0), [1.25, 1.75], atol=0.04
    )


@regressors
def test_given_validation_rows_set_the_calibration(name):
    (X, y), (X_val, y_val) = numbers(600), numbers(1000, seed=1)
    noise = np.random.default_rng(2).normal(size=3000)
    model = REGRESSORS[name]().fit(X, y, X_val=X_val, y_val=y_val + noise[:1000])
    assert coverage(Y_NEW + noise[1000:], model.predict_interval(X_NEW, 0.9)) == pytest.approx(
        0.9, abs=0.03
    )
    with pytest.raises(ValueError, match="both"):
        model.fit(X, y, X_val=X_val)


@regressors
def test_conformalize_replaces_the_calibration(name):
    (X, y), (X_cal, y_cal) = numbers(200), numbers(99, seed=1)
    once = fit(name, X, y).conformalize(X_cal, y_cal)
    twice = fit(name, X, y).conformalize(X, y + 5).conformalize(X_cal, y_cal)
    np.testing.assert_array_equal(once.predict_interval(X), twice.predict_interval(X))
    assert coverage(y_cal, once.predict_interval(X_cal, 0.9)) >= 0.9
    once.predict_interval(X, 0.98)
    with pytest.warns(CalibrationWarning, match=r"needs 199 calibration rows.*has 99"):
        assert np.isfinite(once.predict_interval(X, 0.99)).all()


@regressors
def test_bad_levels(name):
    for level in [95, 0, 1, -0.1, np.nan, "0.9", None]:
        with pytest.raises(ValueError, match=r"confidence_level.*0\.95"):
            plain(name).predict_interval(X_NEW[:2], level)
    for levels in [0, 1, [0.5, 50], [], [[0.5]], np.nan, "mean"]:
        with pytest.raises(ValueError, match=r"quantiles.*between 0 and 1"):
            plain(name).predict(X_NEW[:2], levels)


@supervised
def test_bad_targets_and_weights(name):
    X, y = numbers(40)
    y = target_for(name, y)
    for wrong, weights, message in [
        (np.r_[np.nan, y[1:]], None, "NaN"),
        (np.ones((40, 2, 2)), None, "shape"),
        (y[1:], None, "39 values for 40 rows"),
        (y, -np.ones(40), "negative"),
        (y, np.ones(3), "sample_weight has shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            SUPERVISED[name]().fit(X, wrong, sample_weight=weights)


@supervised
def test_bad_parameters(name):
    for parameter, value in [
        *[("hidden_layer_sizes", (8, 0)), ("learning_rate", 0), ("weight_decay", -1)],
        *[("batch_size", 0.5), ("max_iter", 0), ("validation_fraction", 1), ("n_members", "many")],
        *[("validation_fraction", 0), ("calibrate", "no"), ("false_alarm_rate", 5)],
        *[("device", "cuda:99"), ("device", "abacus"), ("device", "mps"), ("random_state", "seed")],
    ]:
        with pytest.raises(ValueError, match=parameter):
            fit(name, *numbers(40), **{parameter: value})


@supervised
@pytest.mark.parametrize("rate", [1e3, 1e30])
def test_divergence_is_reported(name, rate):
    with pytest.raises(DivergenceError, match="learning_rate"):
        fit(name, *numbers(200), learning_rate=rate)
