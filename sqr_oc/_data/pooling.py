"""Choose the categories that a model keeps: join variant spellings, and pool rare categories."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from scipy.stats import f as f_distribution
from scipy.stats import rankdata

from sqr_oc._data.columns import Column, Columns

# The chance that a column's spellings are kept apart though their targets are alike.
_LEVEL = 0.002
_MOST_COLUMNS = 50


def pooled(
    columns: Columns, cells: np.ndarray, y: np.ndarray | None, own: np.ndarray, fewest: int
) -> tuple[Columns, np.ndarray]:
    """The records and cells, where a category with under `fewest` of the `own` rows is unknown.

    Spellings stay apart only if y shows that they differ. Without a change, nothing is copied.
    """
    records, recoded = list(columns), cells
    for j in columns.categorical:
        column, known = columns[j], own & (cells[:, j] >= 0)
        codes = cells[known, j].astype(int)
        counts = np.bincount(codes, minlength=column.n_categories)
        sets = _spellings(column)
        if sets and y is not None:
            sets = _alike(sets, codes, _residuals(columns, cells[known], y[known]))
        target = np.arange(len(counts))
        for members in sets:
            target[members] = members[counts[members].argmax()]
        kept = np.flatnonzero(np.bincount(target, counts, len(counts)) >= fewest)
        if len(kept) < len(counts):
            new = np.full(len(counts) + 1, -1.0)
            new[kept] = np.arange(len(kept))
            new[:-1] = new[target]
            recoded = cells.copy() if recoded is cells else recoded
            present = ~np.isnan(cells[:, j])
            recoded[present, j] = new[cells[present, j].astype(int)]
            records[j] = replace(column, categories=[(column.categories or [])[i] for i in kept])
    return replace(columns, records=records), recoded


def _spellings(column: Column) -> list[np.ndarray]:
    """The codes of each set of categories that fold to one."""
    found = defaultdict(list)
    for code, label in enumerate(column.categories or []):
        found[column.fold(label)].append(code)
    return [np.array(codes) for codes in found.values() if len(codes) > 1]


def _residuals(columns: Columns, cells: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The ranks of y, less a line in the other columns' ranks, which would hide a difference."""
    numbers = [j for j, one in enumerate(columns) if one.kind != "category"]
    numbers = numbers[: min(_MOST_COLUMNS, len(y) // 20)]
    X = np.c_[rankdata(np.nan_to_num(cells[:, numbers]), axis=0), np.ones(len(y))]
    ranks = rankdata(y)
    return ranks - X @ np.linalg.lstsq(X, ranks, rcond=None)[0]


def _alike(sets: list[np.ndarray], codes: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """The sets within which an analysis of variance finds no difference, alone or together."""
    size = max(map(np.max, sets)) + 1
    counts = np.bincount(codes, minlength=size)
    means = np.bincount(codes, y, size) / counts.clip(min=1)
    freedom = max(len(y) - np.count_nonzero(counts), 1)
    within = np.sum((y - means[codes]) ** 2) / freedom + 1e-9
    between, extra = np.zeros((2, len(sets)))
    for i, members in enumerate(sets):
        n, own = counts[members], means[members]
        between[i] = n @ (own - n @ own / max(n.sum(), 1)) ** 2 / within
        extra[i] = max(int(np.count_nonzero(n)) - 1, 1)
    alike = f_distribution.sf(between / extra, extra, freedom) > _LEVEL / len(sets)
    total = max(extra[alike].sum(), 1)
    if f_distribution.sf(between[alike].sum() / total, total, freedom) < _LEVEL:
        return []
    return [members for members, same in zip(sets, alike, strict=True) if same]
