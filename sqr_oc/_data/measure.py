"""Fill each column's record from the training cells."""

from dataclasses import replace

import numpy as np

from sqr_oc._data.columns import COMMON, Column, Columns
from sqr_oc._data.copies import identify
from sqr_oc._data.scaling import LINEAR_REACH, centre_and_scale, soften, winsorised
from sqr_oc._data.times import cycles_in
from sqr_oc._support.chunks import chunks, sample_rows
from sqr_oc._support.masking import FEWEST_ROWS, blurred, secret_rng

_SAMPLE = 20_000
# A category's indicator gives it a vector of its own in the first layer: its embedding. The most
# frequent always get one, and so do further ones that have rows enough to learn it from.
_ROWS_AN_INDICATOR, _MAX_INDICATORS = 30, 256
_MIN_BINS, _MAX_BINS, _ROWS_A_BIN = 8, 16, 150
_BINS_IN_ALL = 192
_ORDINARY_LEVELS = (0.5, 0.1, 0.3, 0.7, 0.9)
# Attribution scores all rows once for each typical value, so a wide table keeps one a column.
_WIDE = 100


def measure(
    columns: Columns, cells: np.ndarray, rng: np.random.Generator, stands_for: float = 1
) -> Columns:
    """Scales and bins come from a sample of the rows; NaNs, ranges and categories from all.

    If the cells are a sample themselves, each row `stands_for` this many. The numbers are blurred.
    """
    n_rows, n_columns = cells.shape
    has_missing = np.zeros(n_columns, bool)
    low, high = np.full((2, n_columns), np.nan)
    for rows in chunks(n_rows, n_columns):
        part = cells[rows].astype(float)
        has_missing |= np.isnan(part).any(axis=0)
        low, high = np.fmin(low, np.fmin.reduce(part)), np.fmax(high, np.fmax.reduce(part))

    sample = cells[sample_rows(n_rows, min(_SAMPLE, 2000 + 10**7 // n_columns), rng)].astype(float)
    # The extremes keep a column that varies outside the sample from looking constant.
    sample = np.vstack([sample, low, high]) if n_rows > len(sample) else sample
    own = _originals(columns, sample)
    tries = len(_ORDINARY_LEVELS) if n_columns <= _WIDE else 1
    large = sum(column.n_categories > COMMON for column in columns)
    records, most = [], max(COMMON, _MAX_INDICATORS // max(large, 1))
    for j, column in enumerate(columns):
        column = replace(
            column, has_missing=bool(has_missing[j]), low=float(low[j]), high=float(high[j])
        )
        if column.kind == "category":
            _count_categories(column, cells[:, j], tries, most, stands_for)
        else:
            sample[:, j] = _measure_numbers(column, sample[:, j], own, tries)
        if column.kind == "date":
            column.cycles = cycles_in(cells[:, j])
        elif column.kind == "time":
            column.cycles = ["day"]
        if j == columns.exposure:  # no model may read it, or the mean would not be in proportion
            column.scale, column.watched = 0.0, False
        records.append(column)
    _place_bins(records, sample[sample_rows(len(sample), 4000, rng)])
    return replace(columns, records=records)


def _originals(columns: Columns, sample: np.ndarray) -> np.ndarray:
    """Flags one of each set of rows that are copies in their first columns."""
    records = []
    for column, values in zip(columns.records[:_WIDE], sample.T, strict=False):
        values = values[~np.isnan(values)]
        centre, scale = centre_and_scale(winsorised(values))
        low, high = (values.min(), values.max()) if len(values) else (np.nan, np.nan)
        records.append(replace(column, centre=centre, scale=scale, low=low, high=high))
    return identify(Columns(records), sample[:, :_WIDE]).originals()


def _count_categories(
    column: Column, codes: np.ndarray, tries: int, most: int, stands_for: float
) -> None:
    counts = np.bincount(codes[codes >= 0].astype(int), minlength=column.n_categories)
    count = np.clip(np.sum(stands_for * counts >= _ROWS_AN_INDICATOR), COMMON, most)
    column.indicators = np.argsort(-counts, kind="stable")[:count].tolist()
    column.ordinary = [float(code) for code in column.indicators[:tries]]


def _measure_numbers(column: Column, exact: np.ndarray, own: np.ndarray, tries: int) -> np.ndarray:
    """Fill in the record, and give the blurred cells."""
    cells, known = blurred(exact, own), ~np.isnan(exact)
    values, exact = cells[known], exact[known]
    # The mean of a column that is nearly constant would give the value of its one odd row.
    nearly_constant = len(exact) and np.sum(own[known] & (exact != np.median(exact))) < FEWEST_ROWS
    column.centre, column.scale = centre_and_scale(winsorised(values if nearly_constant else exact))
    column.scale, column.ordinary = max(column.scale, _scale_of_rare(values)), [np.nan]
    if len(values):
        levels = _ORDINARY_LEVELS[:tries]
        column.ordinary = np.unique(np.quantile(values, levels, method="inverted_cdf")).tolist()
    if column.low < column.high:
        # The blurred ends lie outside the true range, and these lie within it.
        ends = np.array([column.low, column.high])
        ends += secret_rng(values).uniform(0.2, 0.9, 2) * (ends - [values.min(), values.max()])
        column.low, column.high = ends.tolist()
    return cells


def _scale_of_rare(values: np.ndarray) -> float:
    """Where one value fills most rows, a scale on which the others are not all outliers."""
    others = np.abs(values - np.median(values)) if len(values) else values
    others = others[others > 1e-9 * np.abs(values)]
    if not 0 < len(others) < len(values) / 5:
        return 0.0
    return float(np.quantile(others, 0.9, method="lower")) / (LINEAR_REACH - 1)


def _place_bins(records: list[Column], cells: np.ndarray) -> None:
    """Cut each column with more than two values into bins of equal count."""
    graded: list[tuple[Column, np.ndarray]] = []
    for j, column in enumerate(records):
        if column.scale and 2 * len(graded) <= _BINS_IN_ALL:
            with np.errstate(over="ignore"):
                z = (cells[:, j].astype(float) - column.centre) / column.scale
            z = soften(np.where(np.isnan(z), 0, z))
            graded += [(column, z)] * (len(np.unique(z)) > 2)
    most = min(_MAX_BINS, _BINS_IN_ALL // max(len(graded), 1))
    # Few rows bear fewer bins, unless each bin would be one of the column's few values.
    borne = min(most, max(_MIN_BINS, len(cells) // _ROWS_A_BIN))
    for column, z in graded if most > 1 else []:
        n_bins = most if len(np.unique(z)) <= most else borne
        edges = np.quantile(z, np.linspace(0, 1, n_bins + 1), method="inverted_cdf")
        column.edges = edges[np.r_[True, np.diff(edges) > 1e-9]].tolist()
