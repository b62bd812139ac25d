"""Where a column's numbers are known not to lie: far past its ends, or in a hole."""

from dataclasses import replace

import numpy as np

from sqr_oc._data.columns import Column
from sqr_oc._support.masking import blurred, secret_rng, shared_among

# Among 73 columns, the certificates alone flag a fifth of the rows with one impossible cell, and
# the limits flag all. They need this many rows, and stand at most two spans of ten values out.
_FEWEST, _TAIL, _WIDEST = 50, 10, 2.0
# About the share of ordinary rows that may pass some column's limit. A table with many rows for
# each column can afford limits at the very ends, and a wide one needs a margin.
_BUDGET = 0.015
# A hole is this many times the mean of the gaps beside it, which has a chance of about 1e-6.
_HOLE, _BESIDE = 20.0, 10
_FEW_VALUES, _MOST_HOLES = 32, 4  # these bound the holes that a row is checked for
_ROUNDING = 1e-6  # more than float32's

Stretch = tuple[float, float]


def with_limits(
    column: Column, sample: np.ndarray, ends: Stretch, n_columns: int, n_units: float
) -> Column:
    """The record, with limits and holes from a sample of its cells, and the `ends` of all."""
    values = sample[~np.isnan(sample)].astype(float)
    if len(values) < _FEWEST or not (column.scale and column.watched):
        return column
    margin = float(np.clip(np.log(2 * n_columns / (n_units * _BUDGET)) / 2, 0, _WIDEST))
    limits = limits_of(np.r_[blurred(np.r_[values, ends]), column.low, column.high], margin)
    return replace(column, margin=margin, limits=limits, holes=holes_in(values))


def limits_of(values: np.ndarray, margin: float, *, without_lone: bool = False) -> Stretch:
    """Past each end by `margin` times what its ten outermost values span.

    `without_lone` leaves out an end that one row alone has.
    """
    distinct, counts = np.unique(values[~np.isnan(values)].astype(float), return_counts=True)
    if len(distinct) < 2 + without_lone:
        return -np.inf, np.inf
    middle = distinct[len(distinct) // 10 :][: 8 * len(distinct) // 10 + 1]
    slack = _ROUNDING * np.abs(middle).max() + 1e-3 * np.ptp(middle)

    def below(ordered: np.ndarray, lone: bool) -> float:
        tail = ordered[int(lone and without_lone) :][:_TAIL]
        with np.errstate(over="ignore", invalid="ignore"):
            found = tail[0] - margin * (tail[-1] - tail[0]) - slack
        # A quantity that has never been negative cannot be.
        return float(max(found, -1e-9 * slack) if tail[0] >= 0 else found)

    return below(distinct, counts[0] == 1), -below(-distinct[::-1], counts[-1] == 1)


def holes_in(values: np.ndarray) -> tuple[Stretch, ...]:
    """The gaps between a few values that all repeat, or else those far wider than the rest."""
    distinct, counts = np.unique(values[~np.isnan(values)].astype(float), return_counts=True)
    if counts.sum() < 2 * _FEWEST or len(distinct) < 2:
        return ()
    gaps = np.diff(distinct)
    shared = shared_among(distinct, counts)
    if len(distinct) <= _FEW_VALUES and shared.all():
        found = np.arange(len(gaps))
    elif len(gaps) > 2 * _BESIDE:
        below = np.cumsum(counts)[:-1] / counts.sum()
        beside = (np.convolve(gaps, np.ones(2 * _BESIDE + 1), "same") - gaps) / (2 * _BESIDE)
        ratios = gaps / (beside + 1e-300) * (np.abs(below - 0.5) < 0.45)
        found = np.argsort(-ratios)[:_MOST_HOLES]
        # On a grid that is nearly full, as of whole numbers, a few skipped steps are a sign.
        full = np.mean(gaps < 1.01 * gaps.min()) > 0.7
        found = found[ratios[found] > (_HOLE / 5 if full else _HOLE)]
    else:
        return ()
    # Where a hole ends must not tell a row's own value.
    shares = np.where(shared, 0.02, secret_rng(distinct).uniform(0.005, 0.03, len(distinct)))
    slack = _ROUNDING * np.abs(distinct[found])
    starts = distinct[found] + shares[found] * gaps[found] + slack
    ends = distinct[found + 1] - shares[found + 1] * gaps[found] - slack
    return tuple(zip(starts.tolist(), ends.tolist(), strict=True))


def is_empty(hole: Stretch, values: np.ndarray) -> bool:
    """Whether none of the values lies in the hole."""
    return not ((hole[0] < values) & (values < hole[1])).any()
