"""Frames as people bring them."""

import datetime
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from sqr_oc import AdaptiveIntervalRegressor, TransformedQuantileRegressor, predict_frame
from sqr_oc._data.columns import Columns
from sqr_oc._data.frames import as_table
from sqr_oc._persistence import to_tree
from tests.helpers import answers, mixed, numbers, quick

pytestmark = pytest.mark.usefixtures("few_relus")
VALUES = np.random.default_rng(0).uniform(500, 5000, 60).round(2)
DAYS = pd.Series(pd.Timestamp("2010") + pd.to_timedelta(VALUES, "D"))


def read(X, **given):
    columns = Columns.of(as_table(X), **given)
    return columns, columns.read(as_table(X))


@pytest.mark.parametrize(
    "convert", [lambda X: X, pl.from_pandas, pa.table, lambda X: X.astype(object)]
)
def test_every_library_gives_the_same_seconds(convert):
    when = pd.to_datetime(["2024-03-31 12:00", None])
    X = pd.DataFrame({"plain": when, "zoned": when.tz_localize("Europe/Paris"), "day": when.date})
    X = X.assign(clock=[datetime.time(1, 30), None], wait=pd.to_timedelta(["2h", None]))
    columns, cells = read(convert(X))
    noon = datetime.datetime(2024, 3, 31, 12, tzinfo=datetime.UTC).timestamp()
    np.testing.assert_array_equal(cells, [[noon, noon, noon - 43_200, 5400, 7200], [np.nan] * 5])
    elsewhere = X.assign(zoned=X["zoned"].dt.tz_convert("Asia/Tokyo"))
    np.testing.assert_array_equal(columns.read(convert(elsewhere)), cells)


def test_hour_weekday_and_trend_are_learned_and_blame_names_the_date():
    rng = np.random.default_rng(0)
    when = pd.Timestamp("2022") + pd.to_timedelta(rng.integers(5000, size=2500), "h")
    centre = np.asarray((when.hour > 17) + 2 * (when.day_of_week == 2) + when.day_of_year / 100)
    X = pd.DataFrame({"x": rng.random(2500), "when": when})
    model = quick(max_iter=20).fit(X[:2000], centre[:2000] + 0.2 * rng.normal(size=2000))
    assert np.std(model.predict(X[2000:]) - centre[2000:]) < 0.12
    assert model.columns_ == {"x": "number", "when": "date (day, week)"}
    assert model.explain_unfamiliar(X[:1].assign(when=pd.Timestamp("1970"))).argmax() == 1


NUMBERS = ["{:,.2f}", "${:,.0f}", "({:,.2f})", "USD {:,.2f}", "<{:.1f}", "{:.3f} €"]
DATES = [
    "%d %b %Y",
    "%m/%d/%y",
    "%d.%m.%Y %H:%M",
    "%A, %B %d, %Y",
    "%Y-%m",
    "%H:%M",
    "%d%b%Y",
]


@pytest.mark.parametrize(
    "text",
    [
        *([form.format(value) for value in VALUES] for form in NUMBERS),
        [f"{value:.2f}".replace(".", ",") for value in VALUES],
        [f"{value:,.2f}".replace(",", "\xa0").replace(".", ",") for value in VALUES],
    ],
    ids=lambda text: text[0],
)
def test_text_that_hides_numbers_is_refused(text):
    X = pd.DataFrame({"price": text})
    with pytest.raises(ValueError, match=r"'price' holds .* as text.*categorical_features"):
        read(X)
    assert read(X, categorical_features=["price"])[0][0].kind == "category"


@pytest.mark.parametrize(
    "form",
    [
        "A{0}",
        "INV-{0}",
        "0{0}",
        "{0}{1}",
        "{0} {1}{2}",
        "{0}-1234",
        "10.0.{0}.1",
        "{0} Main Street",
        "SW{0} 1AA",
    ],
)
def test_identifiers_and_postcodes_go_in(form):
    pairs = zip(VALUES.astype(int), "ABCDEFHJNPRX" * 5, "QZYUI" * 12, strict=True)
    assert (
        read(pd.DataFrame({"id": [form.format(*pair) for pair in pairs]}))[0][0].kind == "category"
    )


def test_whole_numbers_saved_as_text_are_numbers():
    counts = np.random.default_rng(0).integers(2000, size=300)
    np.testing.assert_array_equal(read(pd.DataFrame({"a": counts.astype(str)}))[1][:, 0], counts)


@pytest.mark.parametrize("reader", [pd.read_csv, pl.read_csv])
def test_a_postcode_that_lost_its_zero_is_named(reader):
    columns, _ = read(pd.DataFrame({"zip": ["02134", "10001"]}))
    with pytest.raises(ValueError, match=r"'zip' has the label '2134' where fit had '02134'"):
        columns.read(reader(io.BytesIO(b"zip\n10001\n02134\n")))


@pytest.mark.parametrize("chosen", [["b"], "b", [1], [-1], [False, True], np.array([False, True])])
def test_categorical_features_replace_the_guess(chosen):
    X = pd.DataFrame({"a": ["01", "02", "03"], "b": [7, np.nan, 3]})
    _, cells = read(X, categorical_features=chosen)
    np.testing.assert_array_equal(cells, [[1, 1], [2, np.nan], [3, 0]])


@pytest.mark.parametrize("chosen", [["c"], [2], [True]])
def test_wrong_categorical_features_are_named(chosen):
    with pytest.raises(ValueError, match="categorical_features"):
        read(pd.DataFrame({"a": [1], "b": [2]}), categorical_features=chosen)


@pytest.mark.parametrize("later", ["late", 3.5, pd.Timestamp("2020")])
def test_a_column_that_was_empty_changes_no_prediction(later):
    X, y = mixed(100)
    model = quick().fit(X.assign(extra=None), y)
    found = predict_frame(model, X.assign(extra=later))
    assert model.columns_["extra"] == "empty"
    np.testing.assert_allclose(found["prediction"], model.predict(X.assign(extra=None)))


@pytest.mark.parametrize("model", [quick(), TransformedQuantileRegressor(quick())])
def test_a_target_in_another_order_gets_a_warning(model):
    X, y = mixed(60)
    with pytest.warns(UserWarning, match=r"y has the index of X in another order"):
        model.fit(X, pd.Series(y, X.index).sort_index())


@pytest.mark.parametrize(
    "settings",
    [
        {"n_members": 10**6},
        {"hidden_layer_sizes": (10**6,)},
        {"n_members": 999, "hidden_layer_sizes": (999, 999)},
    ],
)
def test_a_network_beyond_the_limits_is_refused(settings):
    with pytest.raises(ValueError, match=r"n_members|hidden_layer_sizes"):
        quick(**settings).fit(*numbers(50))


def test_one_long_cell_adds_only_itself():
    X = pd.DataFrame({"note": ["x" * 20_000, *(f"n{i}" for i in range(500))]})
    assert len(pickle.dumps(to_tree(read(X)[0]))) < 30_000


def test_a_sparse_matrix_is_never_dense_whole(monkeypatch):
    rng, (n, d), sizes = np.random.default_rng(0), (45_000, 30), []
    X = sparse.csr_array((rng.random(n), (np.arange(n), rng.integers(d, size=n))), (n, d))
    y = X @ np.arange(d) + rng.random(n)
    for kind in sparse.csr_array, sparse.csc_array:

        def counted(matrix, original=kind.toarray):
            sizes.append(np.prod(matrix.shape))
            return original(matrix)

        monkeypatch.setattr(kind, "toarray", counted)
    assert quick(max_iter=2, n_members=1, batch_size=500).fit(X, y).score(X, y) > 0.98
    assert 0 < max(sizes) < n * d / 2


@pytest.mark.parametrize("form", DATES)
def test_dates_as_text_are_the_dates_that_pandas_reads(form):
    text = DAYS.dt.strftime(form)
    dates = pd.to_datetime(text, format=form)
    expected = dates.dt.time if form == "%H:%M" else dates
    np.testing.assert_array_equal(read(text.to_frame())[1], read(expected.to_frame())[1])


def test_a_month_with_two_digits_is_read_only_if_they_must_be_a_year():
    months = pd.Series(pd.date_range("1999", periods=60, freq="MS"), name="month")
    text = months.dt.strftime("%b-%y").to_frame()
    np.testing.assert_array_equal(read(text)[1], read(months.to_frame())[1])
    with pytest.raises(ValueError, match=r"'month' has dates such as 'Jan-01'.*which number"):
        read(text[24:])


def test_a_default_part_takes_parameters():
    model = TransformedQuantileRegressor().set_params(regressor__max_iter=2, transformer__offset=1)
    assert (model.regressor.max_iter, model.regressor.random_state) == (2, 0)
    assert model.transformer.offset == 1
    assert AdaptiveIntervalRegressor().set_params(estimator__max_iter=2).estimator.max_iter == 2


@pytest.mark.parametrize("typed", ["béziers", "BÉZIERS", " Béziers", "Be\u0301ziers"])
def test_a_label_typed_another_way_is_the_same_label(typed):
    clean = pd.DataFrame({"town": ["Béziers", "Ayr"] * 20})
    y, dirty = np.arange(40.0), clean.mask(clean.index.to_frame().to_numpy() == 0, typed)
    expected = answers(quick().fit(clean, y), clean)
    np.testing.assert_array_equal(answers(quick().fit(dirty, y), clean), expected)
    np.testing.assert_array_equal(answers(quick().fit(clean, y), dirty), expected)
