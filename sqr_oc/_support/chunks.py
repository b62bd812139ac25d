"""Work on many rows a few at a time, so that temporary arrays stay in the processor's cache."""

from collections.abc import Callable, Iterator

import numpy as np

_CELLS = 2**17


def chunks(n_rows: int, width: int, least: int = 64) -> Iterator[slice]:
    """Slices that cover `n_rows` rows, each of which needs about `width` numbers."""
    size = max(least, _CELLS // max(width, 1))
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


def by_chunks(
    compute: Callable[[slice], np.ndarray], n_rows: int, width: int, least: int = 64
) -> np.ndarray:
    """The results of `compute` on each chunk, stacked along the first axis."""
    result = np.empty(0)
    for rows in chunks(n_rows, width, least):
        part = compute(rows)
        if len(part) == n_rows:
            return part
        if rows.start == 0:
            result = np.empty((n_rows, *part.shape[1:]), part.dtype)
        result[rows] = part
    return result


def sample_rows(n_rows: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """All row numbers, or `size` of them drawn at random, in order."""
    if n_rows <= size:
        return np.arange(n_rows)
    return np.sort(rng.choice(n_rows, size, replace=False))
