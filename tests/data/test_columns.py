import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from sqr_oc._data.columns import Columns
from sqr_oc._data.frames import as_table


def cells(X):
    X = as_table(X)
    return Columns.of(X).read(X)[:, 0]


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"a": pd.array([1, None, 0], dtype=dtype)})
        for dtype in ["Int8", "UInt64", "Float32", "boolean", "object", "float64"]
    ]
    + [
        pl.DataFrame({"a": [1, None, 0]}).cast(dtype)
        for dtype in [pl.Int8, pl.Boolean, pl.Decimal(5, 2)]
    ]
    + [
        pd.DataFrame({"a": [Decimal(1), None, Decimal(0)]}),
        pd.DataFrame({"a": ["1.0", None, "0.0"]}),
        np.ma.masked_equal([[1], [9], [0]], 9),
        [[True], [None], [False]],
    ],
)
def test_numbers_with_gaps(X):
    np.testing.assert_array_equal(cells(X), [1, np.nan, 0])


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"a": ["b", None, "a"]}, dtype=dtype)
        for dtype in ["object", "string", "category"]
    ]
    + [
        pl.DataFrame({"a": ["b", None, "a"]}).cast(t)
        for t in [pl.String, pl.Categorical, pl.Enum(["b", "a"])]
    ]
    + [
        pd.DataFrame({"a": ["90210", None, "02134"]}),
        pd.DataFrame({"a": pd.cut([7, np.nan, 2], [0, 5, 9])}),
        pd.DataFrame({"a": pd.Categorical([8, None, 5])}),
        [["b", 1.0], [np.nan, 2.0], ["a", 3.0]],
    ],
)
def test_categories_with_gaps(X):
    np.testing.assert_array_equal(cells(X), [1, np.nan, 0])


def test_a_longer_label_is_not_cut_to_a_known_one():
    columns = Columns.of(pd.DataFrame({"a": ["ab", "cd"]}))
    assert columns.read(pd.DataFrame({"a": ["abc", "cd"]}))[:, 0].tolist() == [-1, 1]


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (pd.DataFrame({"on": [datetime.date(2020, 1, 1), "soon"]}), ValueError, "'on'.*'soon'"),
        (pd.DataFrame({"on": ["soon", datetime.date(2020, 1, 1)]}), ValueError, "'on' holds dates"),
        (np.zeros((1, 20_001)), ValueError, "limit is 20,000"),
        (pd.DataFrame({"note": ["x" * 100_001]}), ValueError, "'note'.*limit is 100,000"),
        (pl.DataFrame({"tags": [[1, 2]]}), TypeError, "'tags' has a cell of type list"),
        (pl.DataFrame({"a": [1]}).lazy(), TypeError, "collect"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, "several columns named"),
    ],
)
def test_refusals(X, error, message):
    with pytest.raises(error, match=message):
        cells(X)


def test_a_memory_map_is_not_copied(tmp_path):
    X = np.memmap(tmp_path / "X", np.float32, "w+", shape=(10, 2))
    assert np.shares_memory(cells(X), X)
