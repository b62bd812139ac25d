"""Whether a batch is like the training rows, by exact tests of how often cells pass some marks.

Rows of one group, or close in time, count as fewer rows, by their design effect (Kish, 1965).
"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import hypergeom

from sqr_oc._data.columns import Column, Columns
from sqr_oc._data.copies import Identities
from sqr_oc._data.splits import Splits
from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import effective_size
from sqr_oc._support.chunks import sample_rows
from sqr_oc._support.masking import FEWEST_ROWS, blurred

_ROWS = 10_000
_LEVELS = np.array([0.01, 0.08, 0.2, 0.35, 0.5, 0.65, 0.8, 0.92, 0.99])
_N_TESTS = len(_LEVELS) + 2
_PERIODS = np.array([8, 32, 128, 512, 2048])
# The rates at which rows are counted as unfamiliar, and those tests' share of the false alarms.
_RATES, _ROWS_SHARE = np.array([0.01, 0.1, 0.5]), 0.2


@saved_as("drift_baseline", keeps="masked")
@dataclass
class Baseline:
    """For each column: the share of training rows past each mark, missing, and novel."""

    marks: np.ndarray  # (columns, marks): quantiles, or the commonest codes
    shares: np.ndarray  # (columns, tests)
    n_rows: int
    unit_size: float  # the mean size of a row's unit: in the table, and in the rows counted here
    counted_size: float
    by_unit: np.ndarray  # each column's correlation within a unit
    by_period: np.ndarray  # (periods, columns): the same with time cut into each of `_PERIODS`
    span: float = 0.0
    # The shares by weight, and their effective sample size, if the rows had weights.
    weighted: tuple[np.ndarray, float] | None = None

    @classmethod
    def of(
        cls,
        columns: Columns,
        cells: np.ndarray,
        splits: Splits,
        rng: np.random.Generator,
        weights: np.ndarray | None = None,
        fewest_rows: int = FEWEST_ROWS,
    ) -> "Baseline":
        """From a sample of the rows. A category was kept if it had `fewest_rows`."""
        rows = sample_rows(len(cells), min(_ROWS, 200 + 10**7 // len(columns)), rng)
        sample, times = np.asarray(cells[rows], float), splits.dependence.times
        units = np.unique(splits.units[rows], return_inverse=True)[1]
        own = Identities(units, False).originals()
        periods = [] if times is None else [_periods(times[rows], k) for k in _PERIODS]
        apart = splits.units if times is None else _periods(times, _PERIODS[0])
        own_rows = Identities(
            splits.units if splits.dependence.groups is None else np.arange(len(cells)), False
        ).originals()
        marks, shares = np.empty((len(columns), len(_LEVELS))), np.empty((len(columns), _N_TESTS))
        weights = np.ones(len(rows)) if weights is None else weights[rows]
        by_weight = np.empty(shares.shape)
        correlations = np.zeros((1 + len(periods), len(columns)))
        for j, (column, values) in enumerate(zip(columns, sample.T, strict=True)):
            marks[j] = _marks(column, values, own)
            passed = _passed(column, marks[j], values)
            if column.kind == "category":
                passed[:, -1] |= _rare(cells[:, j], apart, own_rows, fewest_rows)[rows]
            shares[j] = passed.mean(axis=0)
            by_weight[j] = np.average(passed, 0, weights).clip(max=1)
            correlations[:, j] = [_correlation(passed, labels) for labels in (units, *periods)]
        span = 0.0 if times is None else float(np.ptp(times))
        sizes = _mean_size(splits.units), _mean_size(units)
        weighted = (by_weight, effective_size(weights)) if np.ptp(weights) else None
        return cls(
            marks, shares, len(rows), *sizes, correlations[0], correlations[1:], span, weighted
        )

    def test(
        self, columns: Columns, cells: np.ndarray, groups: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, tuple[float, float]]:
        """Each column's p-value and largest change, and the worst column's two design effects."""
        n = len(cells)
        size = min(n, self.unit_size) if groups is None else _mean_size(groups)
        ours, theirs = (1 + (s - 1) * self.by_unit for s in (self.counted_size, size))
        if columns.time is not None:
            # A batch is one period, of the training's periods that are just shorter than it.
            times = cells[:, columns.time]
            span = np.nan_to_num(np.fmax.reduce(times) - np.fmin.reduce(times))
            k = min(int(np.sum(_PERIODS * span < self.span)), len(_PERIODS) - 1)
            ours = np.maximum(ours, 1 + (self.n_rows / _PERIODS[0] - 1) * self.by_period[0])
            theirs = np.maximum(theirs, 1 + (n - 1) * self.by_period[: k + 1].max(axis=0))
        watched = np.array([column.watched for column in columns])
        shares = np.array(
            [_passed(one, self.marks[j], cells[:, j]).mean(axis=0) for j, one in enumerate(columns)]
        )
        # Weights may count rows or only stress them, so a batch must differ under both readings.
        readings = [(self.shares, self.n_rows), *([self.weighted] if self.weighted else [])]
        effects, choices = np.tile(ours[:, None], _N_TESTS), np.ones(shares.shape)
        for j in columns.categorical:
            # A rare category's rows count as unseen together, and the marked ones led many others.
            effects[j, -1] *= FEWEST_ROWS if self.shares[j, -1] else 1
            count = columns[j].n_categories + self.shares[j, -1] * self.n_rows
            choices[j, :-2] = max(count / len(_LEVELS), 1)
        tests = [
            choices * _fisher(shares, n / theirs[:, None], s, m / effects) for s, m in readings
        ]
        p_values = np.max([test.min(axis=1) for test in tests], axis=0)
        changes = np.abs(np.arcsin(np.sqrt(shares)) - np.arcsin(np.sqrt(self.shares))).max(axis=1)
        worst = (float(part[watched].max(initial=1)) for part in (ours, theirs))
        found = np.where(watched, np.minimum(_N_TESTS * p_values, 1), 1)
        return found, changes * watched, (next(worst), next(worst))


def overall(
    by_column: np.ndarray, by_row: np.ndarray, n_reference: int, effects: tuple[float, float]
) -> float:
    """One p-value, by Bonferroni's bound, from the columns' and from the rows' own p-values.

    The rows' show what no one column does, such as two columns that no longer go together.
    """
    shares = (by_row[:, None] <= _RATES).mean(axis=0)
    rates: np.ndarray = np.maximum(_RATES, 1 / (n_reference + 1))
    n, m = len(by_row) / effects[1], n_reference / effects[0]
    rows = _fisher(np.maximum(shares, rates), n, rates, m)
    bounds = np.r_[len(by_column) * by_column / (1 - _ROWS_SHARE), len(_RATES) * rows / _ROWS_SHARE]
    return float(bounds.min(initial=1))


def _marks(column: Column, values: np.ndarray, own: np.ndarray) -> np.ndarray:
    if column.kind == "category":
        return np.r_[column.indicators, [np.nan] * len(_LEVELS)][: len(_LEVELS)]
    known = np.sort(blurred(values, own)[~np.isnan(values)])
    marks = known[(_LEVELS * len(known)).astype(int)] if len(known) else np.nan * _LEVELS
    return marks + 1e-6 * np.minimum(np.abs(marks), 1e3 * column.scale or np.inf)  # for rounding


def _passed(column: Column, marks: np.ndarray, values: np.ndarray) -> np.ndarray:
    if column.kind == "category":
        return np.c_[values[:, None] == marks, np.isnan(values), values < 0]
    beyond = (values < column.limits[0]) | (values > column.limits[1])
    return np.c_[values[:, None] > marks, np.isnan(values), beyond]


def _periods(times: np.ndarray, count: int) -> np.ndarray:
    return np.unique(np.quantile(times, np.arange(1, count) / count)).searchsorted(times)


def _rare(codes: np.ndarray, units: np.ndarray, own: np.ndarray, fewest: int) -> np.ndarray:
    """Flags the rows whose category the other units have too few `own` rows of to keep it.

    New rows' categories are unseen as often.
    """
    labels = np.nan_to_num(codes, nan=-1).astype(int) + 1
    pairs = np.unique(labels + (labels.max() + 1) * units, return_inverse=True)[1]
    others = np.bincount(labels, own)[labels] - np.bincount(pairs, own)[pairs]
    return (others < fewest) & (labels > 0)


def _mean_size(labels: np.ndarray) -> float:
    sizes = np.bincount(labels).astype(float)
    return float(sizes @ sizes / len(labels))


def _correlation(passed: np.ndarray, labels: np.ndarray) -> float:
    """The largest correlation, between two rows with one label, of passing a mark."""
    sizes = np.bincount(labels)
    if sizes.max() == 1:
        return 0.0
    shares = passed.mean(axis=0)
    usable = np.minimum(shares, 1 - shares) > 0.005
    scaled = (passed - shares)[:, usable] / np.sqrt(shares * (1 - shares))[usable]
    squares = np.array([np.square(np.bincount(labels, x)).sum() for x in scaled.T])
    squares *= 1 + 1 / max(int(np.count_nonzero(sizes)) - 1, 1)
    return float(np.clip((squares.max(initial=0) - len(labels)) / (sizes @ (sizes - 1.0)), 0, 1))


def _fisher(
    share: np.ndarray, n: np.ndarray | float, other: np.ndarray, m: np.ndarray | float
) -> np.ndarray:
    """Fisher's two-sided test of two shares, with counts rounded towards no difference."""
    n, m, higher = np.ceil(n), np.ceil(m), share >= other
    share, other = np.where(higher, share, 1 - share), np.where(higher, other, 1 - other)
    count, others = np.floor(share * n + 1e-9), np.ceil(other * m - 1e-9)
    return np.minimum(2 * hypergeom.sf(count - 1, n + m, count + others, n), 1)
