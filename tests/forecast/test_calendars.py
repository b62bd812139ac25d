"""Forecasts on real calendars, and from files as planners keep them."""

import copy
import pickle

import holidays
import numpy as np
import pandas as pd
import pytest
from pandas.tseries.holiday import USFederalHolidayCalendar, USThanksgivingDay

from sqr_oc.metrics import coverage
from tests.forecast.test_forecaster import forecaster, long_table

pytestmark = pytest.mark.usefixtures("few_relus")


def noisy(truth, spread=2.0, seed=0):
    return np.atleast_2d(truth) + np.random.default_rng(seed).normal(0, spread, np.shape(truth))


def fitted(times, values, horizon, **settings):
    """A model of all but the last `horizon` times, and the rows of those."""
    X, y = long_table(values, times)
    past = X["day"] < times[-horizon]
    return forecaster(horizon, effort="fast", **settings).fit(X[past], y[past]), X[~past]


def worst_error(times, truth, horizon, **settings):
    model, X = fitted(times, noisy(truth), horizon, **settings)
    return np.abs(model.predict(X) - np.asarray(truth)[-horizon:]).max()


@pytest.mark.parametrize(
    "end", ["2024-03-10 20:00", "2024-03-12", "2024-11-03 20:00", "2024-11-05"]
)
@pytest.mark.parametrize("step", ["h", "30min"])
def test_seasons_follow_the_local_clock(end, step):
    times = pd.date_range(end=end, periods=700, freq=step, tz="America/Chicago")
    assert worst_error(times, 30 + 60.0 * ((times.hour >= 7) & (times.hour < 12)), 48) < 10


HOURS = pd.date_range("2024-02-05", "2024-04-05", freq="h", tz="Europe/London")
DAYS = pd.date_range("2024", periods=200)
OCCURRING = {
    "opening hours": (HOURS[(HOURS.hour >= 10) & (HOURS.hour < 16)], [6, 42]),
    "short Saturdays": (HOURS[(HOURS.hour // 4 == 3) | (HOURS.day_of_week < 5)], [128]),
    "no Mondays": (DAYS[DAYS.day_of_week > 0], [6]),
    "three days a week": (DAYS[DAYS.day_of_week.isin([0, 2, 4])], [3]),
    "shifts": (HOURS[HOURS.hour % 8 == 6], [3, 21]),
}


@pytest.mark.parametrize("name", OCCURRING)
def test_only_the_times_that_occur_are_steps(name):
    times, seasons = OCCURRING[name]
    model, X = fitted(times, noisy(np.full(len(times), 50.0)), 45, max_iter=1)
    assert model.future_rows()["day"].tolist() == X["day"].tolist()
    assert model.season_lengths_ == seasons


def test_rows_that_are_missing_by_chance_close_no_time():
    kept = np.random.default_rng(0).random(500) < 0.6
    model, _ = fitted(HOURS[:500][kept], noisy(np.full(kept.sum(), 50.0)), 3, max_iter=1)
    assert model.step_ == "1 hour"


YEARS = pd.date_range("2018", "2023-12-03")
SPECIAL = {
    "a date": 100.0 - 100 * ((YEARS.month == 11) & (YEARS.day == 28)),
    "a weekday of a month": 100.0 - 60 * YEARS.isin(USThanksgivingDay.dates("2018", "2024")),
    "the month's last day": 100.0 + 80 * YEARS.is_month_end,
    "in a signed series": 0.0 + 50 * ((YEARS.month == 12) & (YEARS.day == 1)),
}


@pytest.mark.parametrize("name", SPECIAL)
def test_special_days_are_found(name):
    assert worst_error(YEARS, SPECIAL[name], 14) < 8


def test_one_bad_day_is_not_expected_again():
    assert worst_error(YEARS, np.where(YEARS == "2022-11-25", 5.0, 100.0), 14) < 4


FEDERAL = USFederalHolidayCalendar().holidays("2023", "2025")


@pytest.mark.parametrize(
    "given", ["US", holidays.US(), FEDERAL, {*FEDERAL.date}, FEDERAL.strftime("%Y-%m-%d").tolist()]
)
def test_named_holidays_are_learned_within_one_year(given):
    times = pd.date_range("2023-01-03", "2023-11-26")
    assert worst_error(times, 100.0 - 50 * times.isin(FEDERAL), 7, holidays=given) < 10


def test_an_exchange_has_no_rows_on_its_holidays():
    times = pd.bdate_range("2023-01-03", "2023-11-28").difference(FEDERAL)
    model, X = fitted(times, noisy(np.full(len(times), 50.0)), 5, holidays=FEDERAL, max_iter=1)
    assert pickle.loads(pickle.dumps(model)).future_rows()["day"].tolist() == X["day"].tolist()[:4]


@pytest.mark.parametrize("season_length", ["auto", [6, 30]])
def test_two_seasons_of_numbered_steps(season_length):
    steps = np.arange(600)
    truth = 40 + 20 * (steps % 6 < 2) + 25.0 * (steps % 30 >= 24)
    model, X = fitted(steps, noisy(truth, 1), 30, season_length=season_length)
    assert model.season_lengths_[-1] == 30
    assert np.abs(model.predict(X) - truth[-30:]).max() < 4


@pytest.fixture(scope="module")
def on_counts():
    counts = np.random.default_rng(0).poisson(30, (20, 107))
    return fitted(DAYS[:107], counts, 7, max_iter=None)[0]


@pytest.mark.parametrize(
    ("latest", "level"),
    [([30, 9000], 30), ([9000, *[30] * 8], 30), ([9000, 30, 30, 9000], 30), ([300] * 8, 300)],
)
def test_a_spike_is_ignored_and_a_new_level_is_followed(on_counts, latest, level):
    rows = pd.DataFrame({"shop": 0, "day": DAYS[100 : 100 + len(latest)]})
    model = copy.deepcopy(on_counts).update(rows, latest)
    found = model.predict(model.future_rows().query("shop == 0"))
    np.testing.assert_allclose(found, level, rtol=0.25)


@pytest.mark.parametrize(("day", "problem"), [("2025-04-10", "after"), ("2014-04-10", "before")])
def test_a_mistyped_year_is_refused_and_nothing_is_added(on_counts, day, problem):
    model, before = copy.deepcopy(on_counts), on_counts.predict(on_counts.future_rows())
    rows = pd.DataFrame({"shop": [0, 1], "day": pd.to_datetime(["2024-04-10", day])})
    with pytest.raises(ValueError, match=f"series 1 at time {day} comes.*{problem}"):
        model.update(rows, [30, 30])
    np.testing.assert_array_equal(model.predict(model.future_rows()), before)


def test_a_real_gap_is_bridged_by_rows_without_y(on_counts):
    rows = pd.DataFrame({"shop": 0, "day": DAYS[100:160]})
    model = copy.deepcopy(on_counts).update(rows, [*[np.nan] * 59, 30])
    assert model.future_rows()["day"][0] == DAYS[160]


@pytest.mark.parametrize("gain", [0.4, 2.5])
def test_updates_restore_the_coverage(gain):
    values, found = noisy(np.zeros((30, 200))), []
    (X, y), model = long_table(values), fitted(DAYS[:105], values[:, :105], 5)[0]
    model._scaling.gain = gain  # as if the errors had changed in a way that no window shows
    for start in DAYS[100::5]:
        rows = X["day"].between(start, start + pd.Timedelta(days=4))
        found.append(coverage(y[rows], model.predict_interval(X[rows], 0.8)))
        model.update(X[rows], y[rows])
    assert abs(found[0] - 0.8) > 0.15 > 0.05 > abs(np.mean(found[-4:]) - 0.8)


@pytest.mark.parametrize("stated", [None, (0, 100)])
def test_a_cap_is_kept(stated):
    values = np.minimum(noisy(np.full((25, 120), 95.0), 6), 100)
    model, X = fitted(DAYS[:120], values, 7, target_bounds=stated, max_iter=None)
    law = model.predict_distribution(X)
    assert law.sf(100).max() == 0
    assert law.pdf(100).mean() == pytest.approx(0.2, abs=0.05)
    if stated:
        with pytest.raises(ValueError, match="outside target_bounds"):
            model.update(X[:1], [101])
    else:
        assert model.update(X[:1], [101]).predict_distribution(X[1:]).sf(100).mean() > 0.05


def test_a_level_that_was_held_for_a_while_is_no_cap():
    model, X = fitted(DAYS, np.repeat([[1.5, 2.25, 2.0, 3.5, 4.25]], 40, axis=1), 5, max_iter=1)
    assert model.predict_distribution(X).sf(4.25).min() > 0


def test_a_bent_effect_is_learned_and_a_missing_column_widens():
    rng, (X, _) = np.random.default_rng(0), long_table(np.zeros((30, 150)))
    X["heat"] = rng.normal(18, 6, len(X))
    truth = 50 + 4 * np.abs(X["heat"] - 18)
    y, past = truth + rng.normal(size=len(X)), X["day"] < DAYS[140]
    model = forecaster(10, effort="fast", max_iter=None).fit(X[past], y[past])
    assert np.abs(model.predict(X[~past]) - truth[~past]).mean() < 1
    unknown = model.predict_interval(X[~past].assign(heat=np.nan), 0.9)
    assert coverage(y[~past], unknown) == pytest.approx(0.9, abs=0.06)


def till(values):
    X, y = long_table(values)
    return X[y > 0], y[y > 0]


@pytest.mark.parametrize("rate", [0.1, 1.0])
def test_a_till_leaves_its_zeros_out(rate):
    counts = np.random.default_rng(0).poisson(rate, (40, 160))
    X, y = till(counts)
    past = X["day"] < DAYS[150]
    model = forecaster(effort="fast", max_iter=None).fit(X[past], y[past])
    assert model.missing_rows_ == "zero"
    for _, rows in X[~past].groupby(X["shop"] % 2):  # the second half takes the place of zeros
        model.update(rows, y[X.index.get_indexer(rows.index)])
    assert model.future_rows()["day"].min() == DAYS[160]
    assert model.predict_distribution(model.future_rows()).mean().mean() == pytest.approx(rate, 0.2)


def test_gaps_that_may_be_zeros_need_a_choice():
    rng = np.random.default_rng(0)
    sold = rng.random((10, 100)) < 0.6
    X, y = till(sold * rng.exponential(20, sold.shape))
    with pytest.raises(ValueError, match=r"missing_rows='zero'.*missing_rows='unknown'"):
        forecaster().fit(X, y)
    for meaning, mean in [("zero", 12), ("unknown", 20)]:
        model = forecaster(missing_rows=meaning, effort="fast", max_iter=None).fit(X, y)
        found = model.predict_distribution(model.future_rows()).mean().mean()
        assert found == pytest.approx(mean, rel=0.2)
    assert forecaster(max_iter=1).fit(X, y + 500).missing_rows_ == "unknown"
    with pytest.raises(ValueError, match="'price' is unknown at those"):
        forecaster(missing_rows="zero").fit(X.assign(price=rng.random(len(X))), y)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"holidays": "Narnia"}, "no country"),
        ({"holidays": [1, 2]}, "collection of dates"),
        ({"holidays": "US", "time_column": "step"}, "needs dates"),
        ({"season_length": [7, 0]}, "season_length must be"),
        ({"missing_rows": "drop"}, "missing_rows must be"),
    ],
)
def test_bad_parameters_are_named(settings, message):
    X, y = long_table(noisy(np.zeros(60)))
    with pytest.raises(ValueError, match=message):
        forecaster(**settings).fit(X.assign(step=range(60)), y)
