"""Every estimator takes the table that a user has, or says what is wrong with it."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

from tests.helpers import ESTIMATORS, SUPERVISED, answers, fit, mixed, numbers, target_for

pytestmark = pytest.mark.parametrize("name", ESTIMATORS)


@cache
def on_mixed(name):
    return fit(name, *mixed(600))


@cache
def on_numbers(name):
    return fit(name, *numbers(1000))


def as_polars(frame):
    cells = frame.astype(object).where(frame.notna(), None)
    result = pl.DataFrame({column: cells[column].tolist() for column in frame})
    return result.with_columns(pl.col("town").cast(pl.Categorical))


def test_every_kind_of_column_is_used(name):
    X, y = mixed(500, seed=1)
    model = on_mixed(name)
    assert 0.01 < np.mean(model.p_values(X) <= 0.05) < 0.1
    if name in SUPERVISED:
        assert model.score(X, target_for(name, y)) > 0.88


def test_polars_and_object_arrays_give_the_same_answers(name):
    X, y = mixed(200)
    X["grade"] = X["grade"].astype(str)
    expected = answers(fit(name, X, y), X)
    for other in [as_polars(X), X.to_numpy(object)]:
        np.testing.assert_allclose(answers(fit(name, other, y), other), expected)


def test_category_order_and_dtype_do_not_matter(name):
    X, _ = mixed(50, seed=1)
    recoded = X.assign(
        town=pd.Categorical(X["town"], categories=["Derby", "Cork", "Bath", "Ayr"]),
        grade=X["grade"].astype(float),
    )
    np.testing.assert_array_equal(answers(on_mixed(name), recoded), answers(on_mixed(name), X))


@pytest.mark.parametrize(
    ("column", "cell"),
    [("town", "Derby"), ("town", None), ("size", np.nan), ("size", 1e6), ("size", -1e300)],
)
def test_a_novel_cell_predicts_and_is_flagged_and_blamed(name, column, cell):
    X = mixed(20, seed=1)[0].assign(**{column: cell})
    model = on_mixed(name)
    assert np.isfinite(answers(model, X)).all()
    assert (model.p_values(X) < 0.01).all()
    assert (X.columns[model.explain_unfamiliar(X).argmax(axis=1)] == column).all()


def test_the_corrupted_column_is_blamed_first(name):
    X, _ = numbers(200, seed=1)
    columns = np.arange(200) % 4
    X[np.arange(200), columns] *= 30
    model = on_numbers(name)
    flagged, shares = model.p_values(X) <= 0.05, model.explain_unfamiliar(X)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert flagged.mean() > 0.8
    assert np.mean(shares.argmax(axis=1)[flagged] == columns[flagged]) >= 0.9


def test_answers_do_not_depend_on_the_batch(name):
    X, _ = numbers(1500, seed=1)
    model = on_numbers(name)
    whole = answers(model, X)
    for seed in range(3):
        rows = np.random.default_rng(seed).permutation(1500)[: 7**seed]
        np.testing.assert_allclose(answers(model, X[rows]), whole[rows], rtol=1e-9)


def test_awkward_arrays_are_read_and_left_alone(name):
    X, y = numbers(100)
    backwards = X[::-1].copy()[::-1]
    backwards.flags.writeable = y.flags.writeable = False
    np.testing.assert_allclose(
        answers(fit(name, backwards, y), X.tolist()), answers(fit(name, X, y), X)
    )


def test_many_categories_stay_small(name):
    rng = np.random.default_rng(0)
    X, y = numbers(12_000)
    frame = pd.DataFrame(
        {"x": X[:, 0], "shop": [f"s{i}" for i in rng.integers(10_000, size=12_000)]}
    )
    model = fit(name, frame, y, **({} if name == "detector" else {"max_iter": 1}))
    assert len(pickle.dumps(model)) < 8e6
    # Here a new category is ordinary, and flagging it would break the false alarm rate.
    assert np.mean(model.p_values(frame[:500].assign(shop="new")) <= 0.05) < 0.1


@pytest.mark.filterwarnings("ignore::sqr_oc.exceptions.CalibrationWarning")
@pytest.mark.parametrize("shape", [(10, 3), (30, 200)])
def test_tiny_wide_constant_and_duplicate_columns(name, shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    X = np.c_[X, X[:, 0], np.full(len(X), 14.62), np.full(len(X), np.nan)]
    model = fit(name, X, 12 + np.linspace(-1, 1, len(X)))
    with np.errstate(all="raise", under="ignore"):
        assert np.isfinite(answers(model, X)).all()
    X[:, -2] = 15
    assert (model.p_values(X) <= 0.05).all()


BAD_COLUMNS = {
    "ambiguous dates": (lambda n: [f"{1 + i % 12}/{1 + i // 12}/2020" for i in range(n)], "/2020"),
    "mistyped text": (lambda n: ["1,5", *map(str, np.arange(1, n) / 7)], "mostly numbers.*1,5"),
    "mistyped object": (lambda n: ["n/a", *np.arange(1, n) % 5], "mostly numbers.*n/a"),
    "infinite": (lambda n: np.r_[np.inf, np.ones(n - 1)], "row 0. Replace"),
}


@pytest.mark.parametrize("case", BAD_COLUMNS)
def test_a_bad_column_is_named(name, case):
    X, y = mixed(60)
    make, message = BAD_COLUMNS[case]
    with pytest.raises(ValueError, match=f"'odd'.*{message}"):
        fit(name, X.assign(odd=make(60)), y)


def test_wrong_columns_at_prediction_are_named(name):
    X, _ = mixed(5)
    for wrong, message in [
        (X[X.columns[::-1]], "same order"),
        (X.drop(columns="town"), "missing:\n- town"),
        (X.assign(size="big"), "'size' should hold numbers.*'big'"),
        (X.assign(size=np.inf), "inf.*'size'"),
    ]:
        with pytest.raises(ValueError, match=message):
            on_mixed(name).predict(wrong)


def test_reordered_unnamed_columns_are_refused(name):
    X, y = numbers(60)
    with pytest.raises(ValueError, match="in that order"):
        fit(name, pd.DataFrame(X), y).predict(pd.DataFrame(X)[[1, 0, 2, 3]])


def test_sparse_input_gives_the_dense_answers(name, monkeypatch):
    monkeypatch.setattr("sqr_oc._data.sparse_cells._DENSE_CELLS", 0)
    X, y = numbers(100)
    X[np.abs(X) < 0.5] = 0
    found = answers(fit(name, sparse.csr_array(X), y), sparse.coo_matrix(X))
    np.testing.assert_allclose(found, answers(fit(name, X, y), X), rtol=1e-5)


def test_unfitted(name):
    for method in ["predict", "score_samples", "p_values", "explain_unfamiliar"]:
        with pytest.raises(NotFittedError):
            getattr(ESTIMATORS[name](), method)(np.ones((2, 2)))


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_a_failed_refit_changes_nothing(name, error, monkeypatch):
    X, y = numbers(100)
    model = fit(name, X, y)
    before = answers(model, X)

    def fail(*_):
        raise error

    other, other_y = mixed(100)
    monkeypatch.setattr("sqr_oc._certificates.fitting._with_novelty", fail)
    with pytest.raises(error):
        model.fit(other, target_for(name, other_y))
    np.testing.assert_array_equal(answers(model, X), before)
    assert not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-9)])
def test_units_of_x_do_not_change_familiarity(name, shift, scale):
    (X, y), (fresh, _) = numbers(1000), numbers(300, seed=1)
    moved = fit(name, shift + scale * X, y).p_values(shift + scale * fresh)
    assert np.abs(moved - on_numbers(name).p_values(fresh)).mean() < 0.03
