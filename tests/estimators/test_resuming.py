import numpy as np
import pytest

from sqr_oc import GaussianRegressor, SQRClassifier, SQRRegressor
from sqr_oc.metrics import coverage, crps
from tests.helpers import numbers, quick

X_NEW, Y_NEW = numbers(4000, seed=1)


@pytest.mark.parametrize("kind", [SQRRegressor, GaussianRegressor])
def test_ten_pieces_match_one_fit(kind):
    X, y = numbers(5000)
    whole, pieces = kind(n_members=2, random_state=0).fit(X, y), kind(n_members=2, random_state=0)
    for rows in np.split(np.arange(5000), 10):
        pieces.partial_fit(X[rows], y[rows])
    assert crps(Y_NEW, pieces.predict_distribution(X_NEW)) < 1.06 * crps(
        Y_NEW, whole.predict_distribution(X_NEW)
    )
    assert 0.88 < coverage(Y_NEW, pieces.predict_interval(X_NEW, 0.9)) < 0.94
    assert 0.03 < np.mean(pieces.p_values(X_NEW) <= 0.05) < 0.07


def test_single_rows_do_no_harm():
    X, y = numbers(505)
    model = quick().partial_fit(X[:500], y[:500])
    before = model.score(X_NEW, Y_NEW)
    for i in range(500, 505):
        model.partial_fit(X[[i]], y[[i]])
    assert model.score(X_NEW, Y_NEW) > before - 0.02


def test_warm_start_carries_on():
    X, y = numbers(500)
    covered, left = [], []
    for seed in range(4):  # one fit is calibrated on 200 rows, which is good to 0.02 or so
        model = quick(warm_start=True, max_iter=1, random_state=seed).fit(X, y)
        first = model.loss_curve_[0]
        for _ in range(8):
            model.fit(X, y)
        left.append(model.loss_curve_[0] / first)
        covered.append(coverage(Y_NEW, model.predict_interval(X_NEW, 0.9)))
    assert np.mean(left) < 0.5
    assert np.mean(covered) == pytest.approx(0.9, abs=0.04)
    with pytest.raises(ValueError, match="hidden_layer_sizes changed"):
        model.set_params(hidden_layer_sizes=(4,)).fit(X, y)


def test_a_first_piece_that_fixes_the_wrong_range_is_reported():
    X, y = numbers(100)
    with pytest.raises(ValueError, match="span the target's range"):
        quick().partial_fit(X, np.zeros(100)).partial_fit(X, y)


def test_the_classifier_learns_from_pieces():
    X, y = numbers(1200)
    model = quick(SQRClassifier, max_iter=30)
    for rows in np.split(np.arange(1200), 4):
        model.partial_fit(X[rows], y[rows] > 12, classes=[False, True])
    assert model.score(X_NEW, Y_NEW > 12) > 0.88
    with pytest.raises(ValueError, match=r"label.*not in"):
        model.partial_fit(X[:2], [0, 2])


@pytest.mark.parametrize("n_rows", [1, 5, 50])
def test_a_small_batch_leaves_the_coverage_alone(n_rows):
    for seed in range(4):
        model = SQRRegressor(effort="fast", n_members=2, random_state=0).fit(
            *numbers(600, 10 + seed)
        )
        before = coverage(Y_NEW, model.predict_interval(X_NEW, 0.9))
        model.partial_fit(*numbers(n_rows, 20 + seed))
        assert coverage(Y_NEW, model.predict_interval(X_NEW, 0.9)) == pytest.approx(
            before, abs=0.03
        )
