"""Attribute a row's score to its columns, by how far replacing each one lowers it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sqr_oc._data.frames import with_column


def attribution(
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
