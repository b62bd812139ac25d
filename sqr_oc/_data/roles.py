"""Find the columns that only name a row's group, or tell its time.

New rows are bound to have new values there. Those must neither steer a prediction far from the
training rows nor make a row unfamiliar.
"""

from dataclasses import replace

import numpy as np
from scipy.stats import spearmanr

from sqr_oc._data.columns import Column, Columns
from sqr_oc._data.limits import holes_in, is_empty, with_limits
from sqr_oc._data.splits import Splits

# If this share of held-out rows has a category of its own, a new category is no surprise. It is the
# default false alarm rate, which flags for such rows would pass.
_OPEN_SHARE = 0.05
# If this share has, the column only names a group. Left in, it takes new groups' coverage to 0.84.
_LABEL_SHARE = 0.9
_LIMIT_ROWS = 20_000  # bounds the cost


def with_roles(
    columns: Columns, cells: np.ndarray, targets: np.ndarray | None, splits: Splits, own: np.ndarray
) -> Columns:
    """The records, with what the splits show. `own` flags one of each set of copies."""
    dependence, records = splits.dependence, []
    times, ranks = dependence.times, dependence.ranks
    order = np.argsort([] if times is None else times)
    for j, column in enumerate(columns):
        values = cells[:, j]
        if column.kind == "category":
            column = _by_new_categories(column, values, splits, own)
        elif j == columns.time or (times is not None and moves_on(values[order], times[order])):
            column = replace(column, watched=False)
        elif ranks is not None and _numbers_groups(values[: len(ranks)], ranks):
            # Groups such as years or doses have a trend worth keeping. Other numbers are names.
            column = replace(column, watched=False)
            if targets is None or not _has_trend(values[: len(ranks)], targets[: len(ranks)]):
                column = _muted(column)
        records.append(
            column
            if column.kind == "category"
            else _limited(column, values, splits, own, len(columns))
        )
    if all(column.kind == "category" and not column.indicators for column in records):
        records[0] = replace(
            records[0], has_missing=True
        )  # a model needs one feature, if only zeros
    return replace(columns, records=records)


def _by_new_categories(
    column: Column, codes: np.ndarray, splits: Splits, own: np.ndarray
) -> Column:
    known = codes >= 0
    if not splits.dependence.declared:
        counts = np.bincount(codes[known & own].astype(int))
        alone = np.count_nonzero(counts == 1) + np.sum(own & (codes < 0))
        return replace(column, closed=bool(alone < max(_OPEN_SHARE * own.sum(), 2)))
    new = np.concatenate(
        [
            ~np.isin(codes[held], codes[train & known])[~np.isnan(codes[held])]
            for train, held in splits.held_out
        ]
    )
    if new.size and new.mean() > _LABEL_SHARE:
        return _muted(column)
    return replace(column, closed=bool(new.sum() < max(_OPEN_SHARE * len(new), 2)))


def _limited(
    column: Column, values: np.ndarray, splits: Splits, own: np.ndarray, n_columns: int
) -> Column:
    """Through time, values wander, and the limits stand as far out as they can."""
    n_units = splits.units.max() + 1 if splits.dependence.times is None else 1
    step = len(values) // _LIMIT_ROWS + 1
    ends = np.fmin.reduce(values), np.fmax.reduce(values)
    column = with_limits(column, values[::step][own[::step]], ends, n_columns, n_units)
    # A value that the sample lacks may lie in what looks like a hole, and so may a new group's.
    holes = tuple(hole for hole in column.holes if is_empty(hole, values))
    for train, held in splits.held_out if holes and splits.dependence.declared else []:
        if not all(is_empty(hole, values[held]) for hole in holes_in(values[train])):
            holes = ()
    return replace(column, holes=holes)


def _muted(column: Column) -> Column:
    return replace(column, scale=0.0, edges=[], indicators=[], closed=False, watched=False)


def moves_on(values: np.ndarray, times: np.ndarray) -> bool:
    """Whether a column only ever rises, or falls, with time: a year, a count of days, a serial."""
    first = np.flatnonzero(np.diff(times, prepend=-np.inf))
    low, high = np.minimum.reduceat(values, first), np.maximum.reduceat(values, first)
    steady = (high[:-1] <= low[1:]).all() or (low[:-1] >= high[1:]).all()
    # A constant is no clock, and neither is a flag that was switched once.
    return bool(steady and high.max() > low.min() and not np.isin(values, (0, 1)).all())


def _numbers_groups(values: np.ndarray, ranks: np.ndarray) -> bool:
    """Whether each group has its own number, in the categories' order or from a short range."""
    _, first, which = np.unique(ranks, return_index=True, return_inverse=True)
    numbers = values[first].astype(float)
    if not (values == numbers[which]).all() or len(np.unique(numbers)) < len(numbers):
        return False
    gaps = np.diff(np.sort(numbers))
    return bool((np.diff(numbers) > 0).all() or (len(gaps) and gaps.mean() < 2 * gaps.min()))


def _has_trend(values: np.ndarray, targets: np.ndarray) -> bool:
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    means = np.bincount(which, targets) / counts
    return bool(np.ptp(means) > 0 and spearmanr(np.arange(len(means)), means).pvalue < 1e-3)
