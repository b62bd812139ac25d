"""Forecasts of series whose distribution is known."""

import copy
import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from matplotlib import pyplot
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import sqr_oc
from sqr_oc import SQRForecaster, plots
from sqr_oc._forecast.clock import Clock
from sqr_oc._forecast.features import Featurizer
from sqr_oc._forecast.history import History
from sqr_oc._forecast.theta import ThetaFeatures
from sqr_oc.metrics import coverage, make_crps_scorer

pytestmark = pytest.mark.usefixtures("few_relus")
HORIZON = 6


def forecaster(horizon=HORIZON, **settings):
    usual = {"time_column": "day", "series_column": "shop", "max_iter": 6, "n_members": 2}
    return SQRForecaster(horizon, random_state=0, **usual | settings)


def long_table(values, times=None):
    n_series, length = values.shape
    times = pd.date_range("2024", periods=length) if times is None else times
    rows = pd.MultiIndex.from_product([range(n_series), times], names=["shop", "day"])
    return rows.to_frame(index=False), values.ravel()


def past_and_future(values):
    X, y = long_table(values)
    past = X["day"] <= X["day"].max() - pd.Timedelta(days=HORIZON)
    return X[past], y[past], X[~past], y[~past]


SIZES = np.geomspace(0.01, 1e4, 300)[:, None]
WALKS = SIZES * np.random.default_rng(0).normal(size=(300, 60)).cumsum(axis=1)
X, Y, X_NEW, Y_NEW = past_and_future(WALKS)


@cache
def on_walks():
    return forecaster(season_length=1).fit(X, Y)


def test_random_walks_of_any_size_get_their_own_width_at_each_step():
    ends = on_walks().predict_interval(X_NEW, 0.8)
    widths = np.ptp(ends, axis=1).reshape(300, HORIZON) / SIZES
    truth = 2 * stats.norm.ppf(0.9) * np.sqrt(np.arange(1, HORIZON + 1))
    np.testing.assert_allclose(np.median(widths, axis=0), truth, rtol=0.15)
    for step in range(HORIZON):
        assert coverage(Y_NEW[step::HORIZON], ends[step::HORIZON]) == pytest.approx(0.8, abs=0.08)


def test_a_total_over_steps_has_the_spread_of_a_summed_walk():
    law = sqr_oc.predict_total(on_walks(), X_NEW, by=X_NEW["shop"])
    truth = 2 * stats.norm.ppf(0.9) * np.sqrt(np.sum(np.arange(1, HORIZON + 1) ** 2))
    assert np.median(np.ptp(law.interval(0.8), axis=1) / SIZES[:, 0]) == pytest.approx(truth, 0.15)


@pytest.mark.parametrize(("shared", "spread"), [(0, 40**0.5), (1, (40 + 40**2) ** 0.5)])
def test_a_total_over_series_allows_for_a_common_shock(shared, spread):
    rng = np.random.default_rng(0)
    model = forecaster(1).fit(
        *long_table(rng.normal(size=(40, 200)) + shared * rng.normal(size=200))
    )
    width = np.ptp(sqr_oc.predict_total(model, model.future_rows()).interval(0.68))
    assert width / 2 == pytest.approx(spread, rel=0.3)


def test_counts_that_are_mostly_zero_follow_a_promotion():
    ratios = []
    for rng in map(np.random.default_rng, range(2)):
        promoted = rng.random((50, 150)) < 0.2
        rates = rng.lognormal(-1, 0.7, (50, 1)) * (1 + 2 * promoted)
        rows, y = long_table(rng.poisson(rates))
        rows, past = rows.assign(promoted=promoted.ravel()), np.tile(np.arange(150) < 144, 50)
        model = forecaster(max_iter=None, effort="fast").fit(rows[past], y[past])
        law = model.predict_distribution(rows[~past])
        rates, on = rates.ravel()[~past], promoted.ravel()[~past]
        ratios.append([law.mean()[kind].sum() / rates[kind].sum() for kind in (on, ~on)])
    np.testing.assert_allclose(np.mean(ratios, axis=0), 1, atol=0.12)
    assert law.pdf(0).mean() == pytest.approx(np.exp(-rates).mean(), abs=0.04)
    quantiles = law.ppf([0.01, 0.5, 0.99])
    assert quantiles.min() == 0
    np.testing.assert_array_equal(quantiles, quantiles.round())
    np.testing.assert_allclose(law.mean(), law.sf(np.arange(300.0)[None]).sum(axis=1), rtol=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_no_feature_or_scale_sees_past_its_origin(seed):
    rng = np.random.default_rng(seed)
    series, steps = np.divmod(np.flatnonzero(rng.random(4 * 80) < 0.8), 80)
    values, known = rng.gamma(2, size=len(steps)) - seed % 2, rng.normal(size=(len(steps), 2))
    origins = np.flatnonzero(steps <= (last := rng.integers(3, 70)))
    asked = origins, rng.integers(1, 9, len(origins)), rng.normal(size=(len(origins), 2))
    theta = ThetaFeatures(40, 4, [4, 12], [0, 1], whole=False, longer=[12])
    featurizer = Featurizer(theta, Clock("number", 1, 0), None, [], None, None, None)
    before = featurizer.transform(History(series, steps, values, known), *asked)
    values[steps > last], known[steps > last] = -1e6, 1e6
    after = featurizer.transform(History(series, steps, values, known), *asked)
    for one, other in zip(before, after, strict=True):
        assert np.isfinite(one).all()
        np.testing.assert_array_equal(one, other)


def test_the_order_of_rows_and_columns_does_not_matter():
    model, rng = on_walks(), np.random.default_rng(0)
    order = rng.permutation(len(X_NEW))
    found = model.predict(X_NEW.iloc[order, ::-1].assign(other=1))
    np.testing.assert_allclose(found, model.predict(X_NEW)[order], rtol=1e-9)
    order = rng.permutation(len(X))
    np.testing.assert_array_equal(
        clone(model).fit(X.iloc[order], Y[order]).predict(X_NEW), model.predict(X_NEW)
    )


def test_update_moves_the_origin_and_takes_new_and_short_series():
    model = copy.deepcopy(on_walks()).update(X_NEW, Y_NEW)
    model.update(X_NEW[:6].assign(shop=999), Y_NEW[:6]).update(X_NEW[:1].assign(shop=1000), [5.0])
    rows = model.future_rows()
    found = model.predict(rows).reshape(-1, HORIZON)
    assert rows["shop"].unique().tolist() == [*range(300), 999, 1000]
    assert rows["day"][0] == X_NEW["day"].max() + pd.Timedelta(days=1)
    assert np.median(np.abs(found[:300, 0] - WALKS[:, -1]) / SIZES[:, 0]) < 0.3
    assert abs(found[300, 0] - Y_NEW[5]) < 2 * SIZES[0, 0]
    assert found[301] == pytest.approx(5, abs=2)


def test_a_series_that_jumps_is_flagged():
    model = copy.deepcopy(on_walks())
    model.update(X_NEW, Y_NEW + 1e3 * SIZES[7] * (np.arange(len(Y_NEW)) == 8 * HORIZON - 1))
    familiar = sqr_oc.predict_frame(model, model.future_rows())["familiar"].to_numpy()
    assert not familiar.reshape(-1, HORIZON)[7].any()
    assert familiar.mean() > 0.9


CALENDARS = {
    "MS": ("1 month", 12),
    "ME": ("1 month", 12),
    "QS": ("3 months", 4),
    "YE": ("12 months", 1),
    "W": ("1 week", 52),
    "28D": ("4 weeks", 13),
    "D": ("1 day", 7),
    "B": ("1 business day", 5),
    "BME": ("1 month", 12),
    "BMS": ("1 month", 12),
    "h": ("1 hour", 24),
}


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize("frequency", CALENDARS)
def test_the_step_and_season_come_from_the_dates(frequency, zone):
    times = pd.date_range("2021-03-26", periods=123, freq=frequency, tz=zone)
    rows, y = long_table(np.random.default_rng(0).normal(size=(1, 120)), times[:120])
    y[[5, 40]] = np.nan
    model = forecaster(3, max_iter=1).fit(rows.drop(index=[9, 10]), np.delete(y, [9, 10]))
    assert (model.step_, model.season_length_) == CALENDARS[frequency]
    assert model.future_rows()["day"].tolist() == times[120:].tolist()
    assert np.isfinite(model.predict(model.future_rows())).all()


@pytest.mark.parametrize("season", [1, 5, 12])
def test_the_season_of_numbered_steps_is_found(season):
    rng = np.random.default_rng(0)
    pattern = 2 * rng.normal(size=(8, season))[:, np.arange(103) % season]
    values = pattern + 0.2 * rng.normal(size=(8, 103)).cumsum(axis=1)
    model = forecaster(3).fit(*long_table(values[:, :100], np.arange(100)))
    assert model.season_length_ == season
    assert np.abs(model.predict(model.future_rows()) - values[:, 100:].ravel()).mean() < 0.45


def test_polars_text_dates_and_arrays_give_the_same_forecast():
    rows, y = long_table(WALKS[100:104, :40])
    model = forecaster().fit(rows.assign(size=rows["shop"] * 2), y)
    assert model.columns_ == {"shop": "series", "day": "time", "size": "fixed for its series"}
    expected, rows = model.predict(model.future_rows()), rows.assign(size=rows["shop"] * 2)
    for other, settings in [
        (pl.from_pandas(rows), {}),
        (rows.astype({"day": str, "shop": str}), {}),
        (rows.to_numpy(), {"time_column": 1, "series_column": 0}),
    ]:
        model = forecaster(**settings).fit(other, y)
        assert isinstance(model.future_rows(), type(other))
        np.testing.assert_allclose(model.predict(model.future_rows()), expected)


def test_bad_input_is_named_and_nothing_is_lost():
    model, day = copy.deepcopy(on_walks()), pd.Timedelta(days=1)
    expected, late = model.predict(X_NEW), X["day"].mask(X.index == 3, X["day"] + day / 3)
    for call, message in [
        (
            lambda: model.fit(pd.concat([X, X[3:4]]), [*Y, 0]),
            "two rows for series 0 at.*2024-01-04",
        ),
        (lambda: model.update(X[-1:], Y[-1:]), "two rows for series 299"),
        (lambda: forecaster(series_column=None).fit(X, Y), "two rows.*series_column"),
        (lambda: model.fit(X.assign(day=late), Y), "uneven.*series 0 at time 2024-01-04 08"),
        (lambda: model.fit(X.assign(day=np.random.default_rng(0).random(len(X))), Y), "uneven"),
        (
            lambda: model.fit(X[:4].assign(day=[202311, 202312, 202401, 202402]), Y[:4]),
            "as numbers",
        ),
        (lambda: model.fit(X[:5], Y[:5]), "too short"),
        (lambda: model.fit(X.drop(columns="day"), Y), "'day' is not in X"),
        (
            lambda: model.predict(X_NEW.assign(day=X_NEW["day"] + day)),
            "03-01 is past the horizon of 6",
        ),
        (lambda: model.predict(X[:1]), "2024-01-01 is not in the future"),
        (lambda: model.predict(X_NEW.assign(shop=777)), r"\[777\] is unknown.*update"),
        (lambda: model.predict(X_NEW[["day"]]), r"lacks the column.*'shop'"),
        (lambda: forecaster(1001).fit(X, Y), "horizon must be.*limit of 1,000"),
        (lambda: sqr_oc.to_onnx(model, [0.5]), "cannot export an SQRForecaster"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    np.testing.assert_array_equal(model.predict(X_NEW), expected)


def test_a_backtest_is_a_fit_up_to_each_origin():
    rows, y = long_table(WALKS[100:110])
    found = forecaster().backtest(rows, y, n_origins=2)
    assert [*found] == [
        "origin",
        "series",
        "time",
        "step",
        "observed",
        "prediction",
        "lower",
        "upper",
    ]
    assert len(found) == 2 * 10 * HORIZON
    assert ((found["time"] - found["origin"]).dt.days == found["step"]).all()
    first = found[found["origin"] == found["origin"].min()]
    past = rows["day"] <= first["origin"][0]
    model = forecaster().fit(rows[past], y[past])
    np.testing.assert_allclose(first["prediction"], model.predict(model.future_rows()))
    np.testing.assert_array_equal(first["observed"], WALKS[100:110, -12:-6].ravel())


def test_a_search_finds_the_season():
    rng = np.random.default_rng(0)
    rows, y = long_table(np.tile(3 * rng.normal(size=(8, 5)), 12) + rng.normal(size=(8, 60)))
    model, grid = forecaster(), {"season_length": [1, 5]}
    search = GridSearchCV(model, grid, scoring=make_crps_scorer(), cv=model.splits(rows, 2))
    assert search.fit(rows, y).best_params_ == {"season_length": 5}
    assert sqr_oc.predict_interval(search, search.best_estimator_.future_rows()).shape == (48, 2)


def test_it_saves_serves_and_draws():
    model, data = on_walks(), skops.io.dumps(on_walks())
    trusted = skops.io.get_untrusted_types(data=data)
    assert all(name.count(".") == 1 for name in trusted)
    for loaded in (pickle.loads(pickle.dumps(model)), skops.io.loads(data, trusted=trusted)):
        np.testing.assert_array_equal(loaded.predict(X_NEW), model.predict(X_NEW))
    answer = sqr_oc.predict_record(model, {"shop": 0, "day": "2024-02-24"})
    assert answer == pytest.approx(sqr_oc.predict_frame(model, X_NEW[:1]).iloc[0].to_dict())
    assert "Coverage by level" in sqr_oc.report(model, X_NEW, Y_NEW).html
    display = plots.ForecastDisplay.from_estimator(model, X_NEW, Y_NEW, series=2)
    np.testing.assert_array_equal(display.past_values, WALKS[2, -30:-6])
    np.testing.assert_allclose(display.median, model.predict(X_NEW)[12:18])
    pyplot.close("all")
