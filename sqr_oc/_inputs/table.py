"""Read a table as *cells*: one numeric matrix, with NaN for a gap and codes for categories."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from sqr_oc._inputs.chunks import chunks
from sqr_oc._inputs.columns import Column
from sqr_oc._inputs.vectors import read_weights


def as_table(X: Any) -> Any:
    """X as a frame or a 2-D array. An array, memory-mapped or not, is not copied."""
    if sparse.issparse(X):
        raise TypeError(
            "X is sparse, and sparse input is not supported. Pass X.toarray(). In place of a "
            "one-hot encoder, pass the columns of categories as they are."
        )
    if hasattr(X, "npartitions") or type(X).__name__ == "LazyFrame":
        raise TypeError("X is a lazy table. Pass X.compute() or X.collect().")
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float), np.nan)
    elif not is_frame(X):
        array = np.asarray(X)
        X = np.asarray(X, dtype=object) if array.dtype.kind == "U" else array
    if len(X.shape) != 2:
        raise ValueError(
            f"X must be a table of rows and columns, but its shape is {X.shape}. Reshape your "
            "data with X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
        )
    for size, unit in zip(X.shape, ("sample(s)", "feature(s)"), strict=True):
        if size == 0:
            raise ValueError(f"X has 0 {unit} (shape={X.shape}) while a minimum of 1 is required.")
    return X


def is_frame(X: Any) -> bool:
    """Whether X is a pandas or polars frame."""
    return hasattr(X, "columns") and (hasattr(X, "iloc") or hasattr(X, "to_series"))


def drop_unweighted(
    X: Any, y: np.ndarray, sample_weight: Any
) -> tuple[Any, np.ndarray, np.ndarray]:
    """The rows of positive weight, and their weights scaled to a mean of 1."""
    weights = read_weights(sample_weight, len(y))
    if not weights.all():
        rows = np.flatnonzero(weights)
        X = X if is_frame(X) or sparse.issparse(X) else np.asarray(X, getattr(X, "dtype", object))
        X, y, weights = X.iloc[rows] if hasattr(X, "iloc") else X[rows], y[rows], weights[rows]
    weights = weights / weights.max()
    return X, y, weights / weights.mean()


def with_column(X: Any, j: int, value: float | str) -> Any:
    """A copy of a frame or array in which column j holds one value throughout."""
    if isinstance(X, np.ndarray):
        X = X.astype(float if X.dtype.kind in "biuf" and not isinstance(value, str) else object)
        X[:, j] = value
    elif hasattr(X, "iloc"):
        X = X.copy()
        X.isetitem(j, [value] * len(X))
    else:
        X = X.with_columns(type(X.to_series(j))(X.columns[j], [value] * len(X)))
    return X


@dataclass
class Schema:
    """The columns seen in `fit`: their labels in a frame, and the categories of each."""

    n_columns: int
    labels: list[str] | None
    categories: dict[int, np.ndarray]

    @classmethod
    def learn(cls, X: Any) -> "Schema":
        """The schema of a result of `as_table`."""
        labels = _labels(X)
        if labels and len(set(labels)) < len(labels):
            repeated = sorted({label for label in labels if labels.count(label) > 1})
            raise ValueError(f"X has several columns named {repeated}. Rename or drop them.")
        found = {}
        if not _is_numeric_array(X):
            found = {j: _column(X, j).categories() for j in range(X.shape[1])}
        return cls(X.shape[1], labels, {j: c for j, c in found.items() if c is not None})

    def check_labels(self, X: Any) -> None:
        """Refuse a frame with other columns. scikit-learn checks only labels that are strings."""
        labels = _labels(X)
        if labels and self.labels and labels != self.labels:
            raise ValueError(
                f"X has the columns {labels}, but the model was fitted on {self.labels}. "
                "Pass those columns, in that order."
            )

    def read(self, X: Any) -> np.ndarray:
        """The cells of a result of `as_table`. A category that `fit` did not see has code -1."""
        if _is_numeric_array(X) and not self.categories:
            cells = X
        else:
            cells = np.empty(X.shape)
            for j in range(self.n_columns):
                column, known = _column(X, j), self.categories.get(j)
                cells[:, j] = column.numbers() if known is None else column.codes(known)
        for rows in chunks(*cells.shape):
            if np.isinf(cells[rows]).any():
                row, j = np.argwhere(np.isinf(cells[rows]))[0]
                raise ValueError(
                    f"X has an infinite value (inf) in column {self.name(j)}, row "
                    f"{rows.start + row}. Replace it with a number, or with NaN if it is unknown."
                )
        return cells

    def label_of(self, column: int, cell: float) -> float | str:
        """What a user's table holds where the cells hold `cell`."""
        return str(self.categories[column][int(cell)]) if column in self.categories else cell

    def name(self, column: int) -> str:
        """How an error message refers to this column."""
        return repr(self.labels[column]) if self.labels else str(column)


def _labels(X: Any) -> list[str] | None:
    return [str(label) for label in X.columns] if is_frame(X) else None


def _is_numeric_array(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.dtype.kind in "biuf"


def _column(X: Any, j: int) -> Column:
    if isinstance(X, np.ndarray):
        return Column.of(j, X[:, j])
    return Column.of(X.columns[j], X.iloc[:, j] if hasattr(X, "iloc") else X.to_series(j))
