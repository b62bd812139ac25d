import numpy as np
import pytest

from sqr_oc._data.columns import Columns
from sqr_oc._data.copies import identify
from sqr_oc._data.dependence import Dependence
from sqr_oc._data.keys import mix
from sqr_oc._data.measure import measure
from sqr_oc._data.splits import make_splits

TABLES = {
    "continuous": lambda rng, n: (rng.normal(size=(n, 3)), rng.normal(size=n)),
    "two classes": lambda rng, n: (rng.normal(size=(n, 3)), rng.integers(2, size=n)),
    "few cells": lambda rng, n: (rng.integers(2, size=(n, 3)), rng.normal(size=n)),
    "counts": lambda rng, n: (rng.integers(2, size=(n, 3)), rng.poisson(3, n)),
    "flags": lambda rng, n: (rng.integers(2, size=(n, 9)), rng.integers(2, size=n)),
    "a lookup": lambda rng, n: (x := rng.integers(50, size=(n, 1)), np.sin(x[:, 0])),
}


def count_rows(X, y):
    columns = measure(Columns.of(X), X, np.random.default_rng(0))
    return len(np.unique(identify(columns, X, y / y.std()).keys))


@pytest.mark.parametrize("case", TABLES)
@pytest.mark.parametrize("times", [1, 3])
def test_copies_are_told_from_rows_that_are_equal_by_chance(case, times):
    X, y = TABLES[case](np.random.default_rng(0), 2000)
    found = count_rows(np.repeat(X, times, axis=0), np.repeat(y, times))
    assert found == pytest.approx(2000, rel=0.03)


@pytest.mark.parametrize("case", ["continuous", "two classes", "few cells"])
def test_a_few_copies_are_found_even_after_rounding(case):
    X, y = TABLES[case](np.random.default_rng(0), 2000)
    assert count_rows(np.r_[X, X[:300].astype("float32")], np.r_[y, y[:300]]) < 2030


def test_five_members_hold_out_every_row_once():
    splits = make_splits(np.arange(1000), Dependence(), 5, 0.2, seed=0)
    assert sorted(np.concatenate([split.held for split in splits.held_out])) == list(range(1000))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("timed", [False, True])
def test_splits_keep_units_whole_look_forward_and_ignore_order(seed, grouped, timed):
    rng = np.random.default_rng(seed)
    n = rng.integers(30, 900)
    keys = rng.integers(n // 2, size=n)
    groups, times = keys % rng.integers(5, 40), mix(keys) % rng.integers(3, 200) * 1.0
    units = groups if grouped else keys

    def split(order):
        declared = Dependence(
            groups[order] if grouped else None, times=times[order] if timed else None
        )
        return make_splits(keys[order], declared, 4, 0.2, seed)

    order, splits = rng.permutation(n), split(np.arange(n))
    for train, held in splits.held_out + splits.folds:
        assert not set(units[train]) & set(units[held])
        assert not timed or times[train].max(initial=-1) < times[held].min(initial=np.inf)
    assert all(train.any() and len(held) for train, held in splits.held_out)
    assert sorted(np.concatenate([fold.held for fold in splits.folds])) == list(range(n))
    for (train, held), other in zip(splits.held_out, split(order).held_out, strict=True):
        np.testing.assert_array_equal(train[order], other.train)
        assert set(held) == set(order[other.held])
