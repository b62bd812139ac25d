"""Default models of tables whose right answers are known."""

import numpy as np
import pandas as pd
import pytest

from sqr_oc import SQRRegressor, TransformedQuantileRegressor
from tests.situations import SITUATIONS


def covers(model, X, y):
    low, high = model.predict_interval(X, 0.9).T
    return np.mean((low <= y) & (y <= high))


@pytest.mark.parametrize(
    ("usual", "sign"),
    [
        (lambda rng, n: 20 + rng.normal(size=n), -1),
        (lambda rng, n: rng.poisson(3, n), 1),
        (lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.5), 1),
    ],
    ids=["refunds", "counts", "zeros"],
)
def test_rare_far_values_count_for_the_rows_that_have_them(usual, sign):
    rng, n = np.random.default_rng(0), 2000
    X = pd.DataFrame({"x": rng.normal(size=n), "risky": rng.random(n) < 0.3})
    rare = X["risky"] & (rng.random(n) < 0.1)
    y = np.where(rare, sign * rng.integers(1000, 3000, n), usual(rng, n))
    means = SQRRegressor(random_state=0).fit(X, y).predict_distribution(X).mean()
    risky, gap = X["risky"], abs(y[X["risky"]].mean() - y[~X["risky"]].mean())
    assert means[risky].mean() == pytest.approx(y[risky].mean(), rel=0.1)
    assert means[~risky].mean() == pytest.approx(y[~risky].mean(), abs=0.02 * gap)


@pytest.mark.parametrize("logged", [False, True])
def test_a_zero_for_not_measured_is_read_from_the_other_columns(logged):
    rng = np.random.default_rng(0)
    size = rng.uniform(4, 8, 1500)
    X = size[:, None] * rng.normal(1, 0.01, (1500, 3))
    y = size**3 * rng.lognormal(0, 0.1, 1500)
    model = SQRRegressor(random_state=0)
    model = (TransformedQuantileRegressor(model) if logged else model).fit(X, y)
    law = model.predict_distribution(X[:100] * [1, 0, 1])
    for found in (law.ppf(0.5), law.mean()):
        assert np.median(found / size[:100] ** 3) == pytest.approx(1, abs=0.1)


def test_later_days_of_a_random_walk_are_covered():
    found = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"day": np.arange(700), "x": rng.normal(size=700)})
        y = X["x"] + rng.normal(0, 0.2, 700).cumsum() + rng.normal(0, 0.3, 700)
        model = SQRRegressor(effort="fast", random_state=0).fit(X[:600], y[:600])
        found.append(covers(model, X[600:], y[600:]))
    assert 0.82 < np.mean(found) < 0.99


def test_the_search_can_be_turned_off():
    model = SITUATIONS["panel"].fit(dependence="none", effort="fast")
    assert model.dependence_ == {"groups": [], "time": None, "row_order": False}
    with pytest.raises(ValueError, match="dependence"):
        SITUATIONS["panel"].fit(dependence="groups")


def test_max_iter_does_not_choose_the_members():
    assert len(SITUATIONS["rules"].fit(max_iter=5).blend_) > 1
    assert len(SITUATIONS["rules"].fit(effort="fast").blend_) == 1


def test_a_small_table_of_few_groups_is_covered():
    """The fixed part has more features than it has rows for, and must not judge itself."""
    found = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X, who = pd.DataFrame(rng.normal(size=(1150, 10))), rng.integers(12, size=1150)
        y = X[0] * X[1] + X[2] + 2 * rng.normal(size=12)[who] + rng.normal(0, 0.3, 1150)
        X = X.add_prefix("x").assign(team=[f"t{i}" for i in who])
        model = SQRRegressor(random_state=0).fit(X[:150], y[:150])
        assert model.dependence_["groups"] == ["team"]
        found.append(covers(model, X[150:], y[150:]))
    assert 0.86 < np.mean(found) < 0.96


def test_long_ids_beside_fixed_measurements_tell_groups_apart():
    def table(people):
        who, rng = np.repeat(people, 5), np.random.default_rng(people[0])
        X = pd.DataFrame(
            {"id": 273_000_000 + 900 * who, "site": who % 7, "x": rng.normal(size=1500)}
        )
        return X, X["x"] + np.repeat(rng.normal(size=300), 5) + rng.normal(0, 0.2, 1500)

    model = SQRRegressor(effort="fast", random_state=0).fit(*table(np.arange(0, 600, 2)))
    assert 0.85 < covers(model, *table(np.arange(1, 600, 2))) < 0.96


def test_a_few_calm_groups_of_one_row_do_not_speak_for_all_new_groups():
    rng, who = np.random.default_rng(0), np.r_[np.repeat(np.arange(200), 8), 200 + np.arange(50)]
    X = pd.DataFrame({"id": [f"c{i}" for i in who], "x": rng.normal(size=len(who))})
    y = X["x"] + rng.normal(size=250)[who] * (who < 200) + rng.normal(0, 0.2, len(who))
    model = SQRRegressor(effort="fast", random_state=0).fit(X, y)
    assert covers(model, X.assign(id="new")[:1600], y[:1600]) > 0.82
