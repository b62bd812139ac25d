import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV

from sqr_oc import SQRRegressor
from sqr_oc.metrics import coverage, crps, pinball_loss
from tests.helpers import answers, mixed, numbers, quick

pytestmark = pytest.mark.usefixtures("few_relus")

LEVELS = np.arange(1, 20) / 20
GRID = np.linspace(-6, 6, 4001)


def two_modes(levels):
    return np.interp(
        levels, (stats.norm.cdf(GRID, -2, 0.5) + stats.norm.cdf(GRID, 2, 0.5)) / 2, GRID
    )


QUANTILE_FUNCTIONS = {
    "heteroscedastic": lambda x, t: np.sin(6 * x) + (0.1 + x) * stats.norm.ppf(t),
    "skewed": lambda x, t: 2 * x + (0.3 + x) * stats.expon.ppf(t),
    "bimodal": lambda x, t: x + (0.5 + x) * two_modes(t),
}


@pytest.mark.parametrize("case", QUANTILE_FUNCTIONS)
def test_defaults_recover_known_quantiles(case):
    rng, truth = np.random.default_rng(0), QUANTILE_FUNCTIONS[case]
    X = rng.random((25_000, 3))
    y = truth(X[:, 0], rng.random(25_000))
    model = SQRRegressor(random_state=0).fit(X[:5000], y[:5000])
    X, y = X[5000:], y[5000:]
    best = pinball_loss(y, truth(X[:, :1], LEVELS), LEVELS)
    assert pinball_loss(y, model.predict(X, LEVELS), LEVELS) < 1.03 * best
    for fifth in range(5):
        rows = (5 * X[:, 0]).astype(int) == fifth
        assert 0.85 < coverage(y[rows], model.predict_interval(X[rows], 0.9)) < 0.95


def test_defaults_beat_ridge_when_few_of_many_columns_matter():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2400, 60))
    y = 2 * X[:, 0] - X[:, 1] + rng.normal(size=2400)
    ours, ridge = (
        np.abs(model.fit(X[:400], y[:400]).predict(X[400:]) - y[400:]).mean()
        for model in (SQRRegressor(random_state=0), RidgeCV())
    )
    assert ours < ridge


def test_defaults_beat_boosting_when_few_of_many_columns_matter():
    X, y = make_friedman1(3000, 60, noise=1, random_state=0)
    ours, boosting = (
        np.abs(model.fit(X[:600], y[:600]).predict(X[600:]) - y[600:]).mean()
        for model in (SQRRegressor(random_state=0), HistGradientBoostingRegressor(random_state=0))
    )
    assert ours < 0.85 * boosting


@pytest.mark.parametrize("sizes", [(32,), (16, 16)])
def test_the_papers_head_learns_and_is_ordered(sizes):
    model = quick(head="level_input", hidden_layer_sizes=sizes, max_iter=20).fit(*numbers(1000))
    X, y = numbers(1000, seed=1)
    assert crps(y, model.predict_distribution(X)) < 0.36  # the truth scores 0.28
    assert (np.diff(model.predict(30 * X, np.linspace(0.01, 0.99, 99))) >= 0).all()


def test_bounds_hold_and_are_checked():
    X, y = numbers(300)
    y = np.abs(y - 12)
    model = quick(target_bounds=(0, None)).fit(X, y)
    assert 0 <= model.predict(5 * X, 0.01).min() < 1e-4  # y itself was never 0
    assert quick(target_bounds=(1e-3, None)).fit(X, y + 1e-3).predict(5 * X, 0.01).min() == 1e-3
    with pytest.raises(ValueError, match=r"1 value.* outside target_bounds"):
        model.fit(X, np.r_[-1, y[1:]])
    with pytest.raises(ValueError, match="low < high"):
        quick(target_bounds=(1, 0)).fit(X, y)


def test_an_integer_target_gets_integer_quantiles():
    X, y = numbers(500)
    quantiles = quick().fit(X, np.round(y / 2)).predict(X, LEVELS)
    assert np.mean(quantiles == np.round(quantiles)) > 0.999


def test_loss_curve_epochs_and_progress_bar(capsys):
    model = quick(max_iter=7).fit(*numbers(500))
    assert capsys.readouterr().err == ""
    assert model.n_iter_ == len(model.loss_curve_) == 7
    assert model.loss_curve_[-1] < model.loss_curve_[0] / 2
    quick(verbose=True).fit(*numbers(100))
    assert "loss=" in capsys.readouterr().err


def test_the_best_step_is_the_lowest_point_of_the_validation_curve():
    X, y = numbers(300)
    model = quick(max_iter=200).fit(X, y + 3 * np.random.default_rng(1).normal(size=300))
    assert model.best_step_ == model.validation_steps_[np.argmin(model.validation_curve_)]
    assert model.best_step_ < model.validation_steps_[-1] <= 3 * model.n_iter_


def test_training_on_noise_stops_early():
    X, y = numbers(300)
    assert quick(max_iter=500).fit(X, y[::-1]).n_iter_ < 100


def test_training_outlasts_the_plateau_before_a_pure_interaction():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 8))
    y = np.sign(X[:, :3].prod(axis=1))
    model = SQRRegressor(random_state=0).fit(X[:3000], y[:3000] + rng.normal(0, 0.2, 3000))
    assert np.mean(np.sign(model.predict(X[3000:])) == y[3000:]) > 0.9


def test_many_weak_columns_are_learned_before_the_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1400, 60))
    y = X.sum(axis=1) / 5 + rng.normal(0, 0.2, 1400)
    assert SQRRegressor(random_state=0).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.85


def test_without_a_hold_out_every_epoch_runs():
    X, y = numbers(300)
    model = quick(validation_fraction=0, calibrate=False, n_members=1, max_iter=30).fit(X, y)
    assert model.n_iter_ == 30
    assert model.score(X, y) > 0.9


def test_encoding_batch_by_batch_gives_the_same_model(monkeypatch):
    X, y = mixed(200)
    cached = answers(quick().fit(X, y), X)
    monkeypatch.setattr("sqr_oc._sqr.batches._CACHED_NUMBERS", 0)
    np.testing.assert_allclose(answers(quick().fit(X, y), X), cached, rtol=1e-4)
