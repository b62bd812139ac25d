"""Screen the columns against the target: for waves, numbers that act as categories, and idle ones.

Each test is strict enough that a column of noise all but never passes, so it may use every row.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc
from scipy.stats import rankdata

from sqr_oc._data.columns import Column, Columns
from sqr_oc._data.groups import are_codes, fixed_within
from sqr_oc._data.labels import as_labels
from sqr_oc._data.matching import KnownValues
from sqr_oc._support.chunks import sample_rows

# Past so many columns, idle ones are quietened: among 2,000, that halves the error. From so many
# rows on, they lose their bins, which saves time.
_WIDE, _LONG = 100, 50_000
_ROWS, _FEWEST_ROWS = 20_000, 100  # the first bounds the cost, and under the second no test passes
_SCREEN_BINS, _CHANCE = 6, 0.05  # a chi-squared test, at this level over all columns together
_MOST_ACTIVE = 0.2  # if more of the columns matter, the rest probably do a little
# Fewer values each get a bin of their own, and more are past the limit on categories.
_FEWEST_VALUES, _MOST_VALUES = 33, 100_000
# The periodogram halves the error on a wave of twenty turns. The bins follow fewer turns than the
# least here, and the most have four of the periodogram's own bins each.
_BINS, _PADDING, _MOST_WAVES = 1024, 8, 3
_FEWEST_TURNS, _MOST_TURNS = 5, 250
# A wave's power must be this many times the median around it, which noise is with a chance of 1e-9.
_PEAK = 30.0


def screened(
    columns: Columns,
    cells: np.ndarray,
    targets: np.ndarray,
    rng: np.random.Generator,
    *,
    same_units: bool,
    fewest: int,
) -> Columns:
    """The records, with what these rows' coded targets `(n, m)` show of each column.

    Numbers can act as categories only if new rows will come from the `same_units`, and each
    only if it has the `fewest` rows.
    """
    if len(cells) < _FEWEST_ROWS:
        return columns
    rows = sample_rows(len(cells), min(_ROWS, 500 + 10**7 // len(columns)), rng)
    sample, targets = np.asarray(cells[rows]), targets.clip(-4, 4)
    if len(columns) > _WIDE:
        active = _screen(sample, targets[rows])
        if 0 < active.mean() <= _MOST_ACTIVE:
            pairs = zip(columns, active.tolist(), strict=True)
            columns = replace(columns, records=[replace(one, idle=not on) for one, on in pairs])
    elif len(cells) >= _LONG:
        # Bins are most of a fit's cost, and so many rows would show a column that needs them.
        pairs = zip(columns, _screen(sample, targets[rows]).tolist(), strict=True)
        columns = replace(
            columns, records=[one if on else replace(one, edges=[]) for one, on in pairs]
        )
    records = list(columns)
    searched = [j for j, one in enumerate(columns) if one.scale and not (one.idle or one.direction)]
    searched = [j for j in searched if columns[j].kind != "text"]
    for j in searched if len(searched) <= _WIDE else []:
        known, column = ~np.isnan(sample[:, j]), columns[j]
        n_values = len(np.unique(sample[known, j]))
        if n_values < _FEWEST_VALUES:
            continue
        if not column.cycles:
            found = [_periods(sample[known, j], y, n_values) for y in targets[rows[known]].T]
            column = replace(column, periods=tuple(found[np.argmax([*map(len, found)])]))
        if same_units and column.watched and n_values < 0.9 * known.sum():
            column = _by_value(column, cells[:, j].astype(float), targets, fewest)
        if n_values == len(sample) and column.watched and not column.periods:
            column = replace(column, serial=_numbers_rows(sample[:, j], targets[rows], len(cells)))
        records[j] = column
    columns = replace(columns, records=records)
    return columns if fewest == 1 else _unlinked(columns, sample)


def _unlinked(columns: Columns, cells: np.ndarray) -> Columns:
    """Where groups have several fixed numbers, at most one, a code, acts as their category.

    Lists of their measurements could be joined by their means. The mixed model serves instead.
    """
    records = list(columns)
    lists = {j: one.recurring for j, one in enumerate(records) if one.recurring is not None}
    kept: set[int] = set()
    for j in sorted(lists, key=lambda j: -len(lists[j])):
        partners = fixed_within(columns, cells, j)
        if partners and (kept.intersection(partners) or not are_codes(lists[j])):
            records[j] = replace(records[j], recurring=None)
        else:
            kept.add(j)
    return replace(columns, records=records)


def _numbers_rows(x: np.ndarray, targets: np.ndarray, n_rows: int) -> bool:
    """Whether distinct numbers are whole, nearly fill their range, and say nothing of a target."""
    return bool((x % 1 == 0).all() and np.ptp(x) < 3 * n_rows and not _screen(x[:, None], targets))


def _periods(x: np.ndarray, y: np.ndarray, n_values: int) -> list[float]:
    """The periods of the periodogram's sharp peaks."""
    low, high = np.quantile(x.astype(float), [0.005, 0.995])
    inside = (low <= x) & (x < high)
    if not inside.any():
        return []
    bins = ((x[inside] - low) / (high - low) * _BINS).astype(int).clip(max=_BINS - 1)
    sums, counts = (np.bincount(bins, v, _BINS) for v in (y[inside], None))
    # A trend has power at every frequency, so it is taken out first.
    places = np.linspace(-1, 1, _BINS)
    terms = np.polynomial.legendre.legvander(places, 4) * np.sqrt(counts)[:, None]
    scaled = sums / np.sqrt(counts.clip(min=1))
    sums = (scaled - terms @ np.linalg.lstsq(terms, scaled, rcond=None)[0]) * np.sqrt(counts)
    power = np.abs(np.fft.rfft(sums, _PADDING * _BINS)) ** 2
    first, last = _PADDING * _FEWEST_TURNS, _PADDING * min(_MOST_TURNS, n_values // 2)
    left, periods = power[:last].copy(), []
    left[:first] = 0
    for _ in range(_MOST_WAVES):
        peak = int(left.argmax())
        around = power[peak // 2 : 2 * peak + 1]
        if left[peak] <= _PEAK * np.median(around) or left[peak] < 0.5 * around.max():
            break
        periods.append(float((high - low) * _PADDING / peak))
        left[max(peak - 3 * _PADDING, 0) : peak + 3 * _PADDING] = 0
    return periods


def _by_value(column: Column, x: np.ndarray, targets: np.ndarray, fewest: int) -> Column:
    """Numbers such as a customer's act as categories: neighbouring values' targets differ.

    On a panel whose ids are numbers, this takes a third off the CRPS. The test is of the means'
    second differences, which must pass chance by 30% and by about six standard errors.
    """
    known = ~np.isnan(x)
    values, which, counts = np.unique(as_labels(x[known]), return_inverse=True, return_counts=True)
    if len(values) > min(_MOST_VALUES, known.sum() / 2) or counts.max() < fewest:
        return column
    for y in targets[known].T:
        means = np.bincount(which, y) / counts
        within = np.sum((y - means[which]) ** 2) / (len(y) - len(values))
        by_chance = within * (1 / counts[:-2] + 4 / counts[1:-1] + 1 / counts[2:])
        if np.mean(np.diff(means, 2) ** 2 / (by_chance + 1e-12)) > 1.3 + 12 / len(values) ** 0.5:
            kept = KnownValues(values[counts >= fewest]).masked()
            return replace(column, recurring=kept.values, tolerance=kept.tolerance)
    return column


def _screen(cells: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Flags the columns that move a target, or the size of what those columns leave of it.

    The second test finds a pure interaction, which moves no mean.
    """
    ranks = rankdata(np.nan_to_num(cells, nan=-np.inf), axis=0)
    bins = (ranks.T * (_SCREEN_BINS / (len(cells) + 1))).astype(np.int8)
    active = np.zeros(len(bins), bool)

    def moving(y: np.ndarray) -> np.ndarray:
        z = (y - y.mean()) / (y.std() or 1)
        sums = [np.bincount(b, z) ** 2 / np.bincount(b).clip(min=1) for b in bins]
        return chdtrc(_SCREEN_BINS - 1, [part.sum() for part in sums]) < _CHANCE / len(bins)

    for y in targets.T:
        for _ in range(2):
            active |= (found := moving(y))
            for b in bins[found]:
                y = y - (np.bincount(b, y) / np.bincount(b).clip(min=1))[b]
        active |= moving(rankdata(np.abs(y - y.mean())))
    return active
