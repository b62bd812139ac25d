"""A sparse matrix that is read like an array of cells, a part at a time."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

_DENSE_CELLS = 2**20


class SparseCells:
    """Indexing gives an array, except that many whole rows stay sparse."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = sparse.csr_array(matrix, dtype=float)
        self.shape: tuple[int, int] = self.matrix.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, tuple):
            part = self.matrix[index]
            few = part.shape[0] <= 64 or part.shape[0] * part.shape[1] <= _DENSE_CELLS
            return part.toarray() if few else SparseCells(part)
        rows, columns = index
        if np.ndim(columns) == 0 and not isinstance(columns, slice):
            return self[rows, [columns]][:, 0]
        if isinstance(columns, np.ndarray) and columns.dtype == bool:
            columns = np.flatnonzero(columns)
        return self._by_column[:, columns][rows].toarray()

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return self.matrix.toarray().astype(dtype or float, copy=False)

    def astype(self, dtype: Any) -> np.ndarray:
        """All the cells as an array."""
        return np.asarray(self, dtype)

    @cached_property
    def _by_column(self) -> Any:
        return self.matrix.tocsc()


def stacked(first: Any, second: Any) -> Any:
    """The rows of both, sparse if the first are."""
    if not isinstance(first, SparseCells):
        return np.r_[first, np.asarray(second)]
    below = sparse.csr_array(getattr(second, "matrix", second))
    return SparseCells(sparse.vstack([first.matrix, below]))
