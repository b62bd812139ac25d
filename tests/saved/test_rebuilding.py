"""Each way of rebuilding rows must succeed on a file of format 3, and fail on one of today's."""

from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from sqr_oc import SQRRegressor
from sqr_oc._data.text import _hashed
from tests.saved import rebuilding
from tests.saved.rebuilding import first, parts

X, Y = rebuilding.patients(30)
estimators = pytest.mark.parametrize("name", ["regressor", "classifier", "detector"])


@cache
def _files():
    return joblib.load(Path(__file__).with_name("format_3_leaks.joblib")), rebuilding.files()


def old_and_new(name, measure, *given):
    return [measure(files[name], *given) for files in _files()]


@estimators
def test_rows_from_the_certificates_null_space(name):
    old, new = old_and_new(name, rebuilding.share_rebuilt, X)
    assert old > 0.8
    assert new < 0.05  # one of 400 solutions can lie that near by chance


@estimators
def test_rows_confirmed_by_a_hinge(name):
    old, new = old_and_new(name, rebuilding.share_on_a_hinge, X)
    assert old > 0.4
    assert new == 0


@estimators
def test_cells_listed_as_quantiles_and_ranges(name):
    old, new = old_and_new(name, rebuilding.share_stored, X)
    assert old > 0.2
    assert new == 0


def test_targets_from_the_gaussian_process():
    def error(found):
        return np.std(Y - found @ np.linalg.lstsq(found, Y, rcond=None)[0])

    old = rebuilding.targets_of_the_process(_files()[0]["regressor"], X)
    model = SQRRegressor(random_state=0).fit(X, Y)
    assert error(np.c_[old, np.ones(len(X))]) < 0.06
    assert error(rebuilding.targets_of_the_expert(model, X)) > 0.15  # half of the noise's spread


@pytest.mark.parametrize("column", range(3))
def test_the_measurements_of_people_with_several_rows(column):
    values = rebuilding.people()[2][:, column]
    old, new = old_and_new("people", rebuilding.share_stored, values, 1e-6)
    assert old > 0.9
    assert new < 0.05


def test_people_from_the_certificates_null_space():
    rows, _, measurements = rebuilding.people()

    def share(state):
        found = rebuilding.null_space_rows(state, 300, 600)[:, :3]
        people = rebuilding.standardised(state, np.c_[measurements, rows[:60, 3]])[:, :3]
        return np.mean(cdist(people, found, "chebyshev").min(axis=1) < 0.03)

    old, new = old_and_new("people", share)
    assert old > 0.8
    assert new < 0.1


def test_rows_confirmed_by_their_hashes():
    def count(state):
        keys = [
            fields.get(name)
            for _, fields in parts(state)
            for name in ("seen_once", "keys", "lonely")
        ]
        return sum(len(one) for one in keys if isinstance(one, np.ndarray))

    assert old_and_new("detector", count)[0] >= 30
    assert old_and_new("detector", count)[1] == 0


def test_a_word_of_one_row_that_was_entered_three_times():
    buckets = _hashed(np.array(["zanzibar"], object))[0].indices
    old, new = old_and_new(
        "notes", lambda state: np.isin(buckets, first(state, "vocabulary")["buckets"]).mean()
    )
    assert old > 0.8
    assert new == 0
