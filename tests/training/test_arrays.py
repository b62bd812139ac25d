import numpy as np

from sqr_oc._support.arrays import count_at_most


def test_counts_are_those_of_a_search_in_each_sorted_row():
    rng = np.random.default_rng(0)
    values, limits = rng.integers(-6, 7, (50, 9)).astype(float), np.arange(-4.0, 5)
    expected = [np.searchsorted(np.sort(row), limits, "right") for row in values]
    np.testing.assert_array_equal(count_at_most(values, limits), expected)
