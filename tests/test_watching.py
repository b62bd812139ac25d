"""`check_drift`, `explain`, `p_values` and `report`."""

from functools import cache
from html.parser import HTMLParser
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sqr_oc import SQRClassifier, check_drift, explain, p_values, predict_frame, report
from sqr_oc.metrics import coverage
from tests.helpers import ESTIMATORS, REGRESSORS, fit, mixed, numbers, quick
from tests.saved.make_fixture import table

pytestmark = pytest.mark.usefixtures("few_relus")


@cache
def fitted(name):
    return fit(name, *mixed(1000))


@cache
def searched():
    steps = make_column_transformer((OneHotEncoder(), ["town"]), (StandardScaler(), ["size"]))
    return GridSearchCV(make_pipeline(steps, quick()), {}, cv=2).fit(*mixed(1000))


def independent(rng, n):
    return rng.normal(size=(n, 3)), {}


def grouped(rng, n):
    groups = np.arange(n) // 20
    return rng.normal(size=(n, 3))[groups] + [0.3, 0.3, 9] * rng.normal(size=(n, 3)), {
        "groups": groups
    }


def serial(rng, n):
    slow = lfilter([1], [1, -0.97], rng.normal(size=n + 200))[200:]
    return np.c_[np.arange(n) + 2000 * (n < 2000), slow, rng.normal(size=n)], {}


@pytest.mark.parametrize("rows", [independent, grouped, serial])
def test_drift_keeps_its_level_and_finds_a_shift(rows):
    rng = np.random.default_rng(0)
    X, given = rows(rng, 2000)
    model = quick(max_iter=1, time_column=0 if rows is serial else None)
    model.fit(X, rng.normal(size=2000), **given)
    assert (
        np.mean([check_drift(model, rows(rng, 200)[0]).p_value <= 0.1 for _ in range(60)]) <= 0.15
    )
    moved = [check_drift(model, rows(rng, 200)[0] + [0, 0, 0.8 * X[:, 2].std()]) for _ in range(10)]
    assert sum(drift.p_value <= 0.05 and drift.columns[0] == 2 for drift in moved) >= 9


@pytest.mark.parametrize("name", ESTIMATORS)
def test_drift_names_renamed_categories(name):
    X, _ = mixed(300, seed=1)
    assert check_drift(fitted(name), X).p_value > 0.01
    some = X["town"].where(X["garden"], X["town"].str.upper())
    assert check_drift(fitted(name), X.assign(town=some)).p_value > 0.01
    for town in (X["town"].str.upper(), X["town"] + " Town"):
        drift = check_drift(fitted(name), X.assign(town=town))
        assert (drift.p_value < 1e-6, drift.columns[0], len(drift.columns)) == (True, "town", 6)


def test_drift_sees_columns_that_no_longer_go_together():
    X = np.random.default_rng(0).permuted(numbers(200, seed=1)[0], axis=0)
    drift = check_drift(quick().fit(*numbers(1000)), X)
    assert drift.p_value < 1e-6 < drift.column_p_values.min()


def test_drift_and_explain_work_from_format_1():
    model = joblib.load(Path(__file__).with_name("saved") / "format_1.joblib")["sqr"][0]
    X, _ = table(50, 1)
    values, base, _ = explain(model, X[:5])
    np.testing.assert_allclose(values.sum(axis=1) + base, model.predict(X[:5]))
    X[:, 0] += 100
    drift = check_drift(model, X)
    assert (drift.p_value < 1e-3, drift.columns[0]) == (True, 0)


@pytest.mark.parametrize("name", [*REGRESSORS, "detector_on_regressor", "search"])
def test_values_sum_to_the_median_and_the_width(name):
    model, X = searched() if name == "search" else fitted(name), mixed(4, seed=1)[0]
    inner = getattr(model, "featurizer_", model)
    frame = predict_frame(inner, X, 0.8)
    for of, expected in [
        ("median", frame["prediction"]),
        ("width", frame["upper"] - frame["lower"]),
    ]:
        values, base, columns = explain(model, X, of, confidence_level=0.8)
        assert columns == list(X.columns)
        np.testing.assert_allclose(values.sum(axis=1) + base, expected)


def test_an_additive_signal_gets_its_own_terms():
    X, y = numbers(2000)
    values = explain(quick().fit(X, y), X[:40]).values
    expected = np.c_[2 * X[:40, 0], np.sin(2 * X[:40, 1]), np.zeros((40, 2))]
    assert np.abs(values - expected).mean(axis=0).max() < 0.15
    chances = explain(model := quick(SQRClassifier).fit(X, y > 12), X[:3])
    np.testing.assert_allclose(
        chances.values.sum(1) + chances.base, model.predict_proba(X[:3])[:, 1]
    )


def test_a_search_over_a_pipeline_answers_by_the_users_columns():
    X = mixed(100, seed=1)[0]
    assert not explain(searched(), X[:3]).values[:, 2:].any()  # these were dropped
    X = X.assign(size=99.0)
    assert (p_values(searched(), X) < 0.01).all()
    assert (explain(searched(), X[:3], "unfamiliarity").values[:, 0] > 0.9).all()
    assert check_drift(searched(), X).columns[0] == "size"


def test_a_pipeline_that_mixes_columns_is_explained_against_a_background():
    X, y = numbers(1000)
    model, row = make_pipeline(PCA(), quick()).fit(X, y), np.array([[2.0, 0, 0, 0]])
    with pytest.raises(ValueError, match="background"):
        explain(model, row)
    assert explain(model, row, background=X).values[0, 0] == pytest.approx(4, abs=0.6)
    assert explain(model, row * 50, "unfamiliarity", background=X).values.argmax() == 0


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text.append(data)


def test_a_report_has_the_true_figures_and_keeps_text_as_text(tmp_path):
    name, cell = "<script>é</script>", '"><img src=x onerror=a>'

    def frame(seed):
        X, y = numbers(300, seed)
        when = pd.date_range("2020", periods=300, tz="Asia/Tokyo") + pd.Timedelta(days=300 * seed)
        return pd.DataFrame({"x": X[:, 0], name: np.where(X[:, 1] > 0, cell, "b"), "on": when}), y

    model, (X, y) = quick(time_column="on").fit(*frame(0)), frame(1)
    y[17] = 99
    found = report(model, X, y, confidence_level=0.9)
    found.save(tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert not page.tags & {"script", "img", "link"}
    assert not page.attributes & {"src", "href", "onerror"}
    assert {name, cell, "Coverage over time"} <= set(page.text)
    assert (
        f"{coverage(y, model.predict_interval(X, 0.9)):.1%}"
        == page.text[page.text.index("Coverage") - 1]
    )
    assert page.text[page.text.index("Familiar") + 1 :][:2] == ["17", "99"]
    assert Page(found._repr_html_()).tags == {"iframe"}


def test_a_report_through_a_search_and_for_several_targets():
    assert "town" in Page(report(searched(), *mixed(200, seed=1)).html).text
    X, y = numbers(200)
    Y = pd.DataFrame({"a": y, "b": -y})
    assert {"Scores: a", "Scores: b"} <= set(Page(report(quick().fit(X, Y), X, Y).html).text)
