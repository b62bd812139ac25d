"""Which column makes a row unfamiliar: the one whose replacement helps most."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sqr_oc._inputs.chunks import sample_rows
from sqr_oc._inputs.table import Schema, with_column

_LEVELS = (0.5, 0.1, 0.3, 0.7, 0.9)
# Each replacement costs a scoring of all rows, so a wide table tries only one a column.
_WIDE = 100


def ordinary_values(
    cells: np.ndarray, schema: Schema, rng: np.random.Generator
) -> list[list[float]]:
    """For each column, a few quantiles, or its most frequent categories."""
    tries = len(_LEVELS) if schema.n_columns <= _WIDE else 1
    found = []
    for j, column in enumerate(cells[sample_rows(len(cells), 2000, rng)].astype(float).T):
        column = column[~np.isnan(column)]
        if len(column) == 0:
            values = np.array([] if j in schema.categories else [np.nan])
        elif j in schema.categories:
            values = np.argsort(-np.bincount(column.astype(int)), kind="stable")[:tries]
        else:
            values = np.unique(np.quantile(column, _LEVELS[:tries], method="inverted_cdf"))
        found.append(values.astype(float).tolist())
    return found


def blame(
    score: Callable[[Any], np.ndarray], table: Any, replacements: Sequence[Sequence[float | str]]
) -> np.ndarray:
    """Each column's share, `(n, n_columns)`, of the falls in log score that replacing gives."""
    before = np.log(score(table) + 1e-300)
    falls = np.zeros((len(before), len(replacements)))
    for j, values in enumerate(replacements):
        for value in values:
            after = np.log(score(with_column(table, j, value)) + 1e-300)
            falls[:, j] = np.maximum(falls[:, j], before - after)
    falls[falls < 1e-9] = 0
    falls[~falls.any(axis=1)] = 1
    return falls / falls.sum(axis=1, keepdims=True)
