"""Tables as users hold them: arrays, and the frames that narwhals reads."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies as kinds
from scipy import sparse

from sqr_oc._data.cells import RawColumn
from sqr_oc._support.vectors import read_weights, targets_of

_BY_ROW = {"groups", "strata", "censored"}


def as_table(X: Any) -> Any:
    """X as a frame or a 2-D array. An array, memory-mapped or not, is not copied."""
    if sparse.issparse(X):
        raise TypeError(
            "X is sparse, and sparse input is not supported. Pass X.toarray(). In place of a "
            "one-hot encoder, pass the columns of categories as they are."
        )
    if hasattr(X, "npartitions") or kinds.is_polars_lazyframe(X):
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
    """Whether X is a pandas, polars or Arrow frame."""
    return (
        kinds.is_pandas_like_dataframe(X)
        or kinds.is_polars_dataframe(X)
        or kinds.is_pyarrow_table(X)
    )


def is_numeric_array(X: Any) -> bool:
    """Whether X holds its cells already."""
    return isinstance(X, np.ndarray) and X.dtype.kind in "biuf"


def column_names(X: Any) -> list[str] | None:
    """A frame's column names as text. An array has none."""
    if not is_frame(X):
        return None
    names = [str(name) for name in (X.column_names if kinds.is_pyarrow_table(X) else X.columns)]
    if len(set(names)) < len(names):
        repeated = sorted(name for name, count in Counter(names).items() if count > 1)
        raise ValueError(f"X has several columns named {repeated}. Rename or drop them.")
    return names


def raw_columns(X: Any) -> Iterator[RawColumn]:
    """The columns of a result of `as_table`, in order."""
    if isinstance(X, np.ndarray):
        return (RawColumn.of_array(j, X[:, j]) for j in range(X.shape[1]))
    return map(RawColumn.of_series, nw.from_native(X, eager_only=True).iter_columns())


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """Some rows of a frame, an array, a tensor, a sparse matrix or a list."""
    if is_frame(X):
        return nw.from_native(X, eager_only=True)[rows].to_native()
    if sparse.issparse(X):
        return X.tocsr()[rows]
    return (
        X if hasattr(X, "requires_grad") else np.asarray(X, None if hasattr(X, "dtype") else object)
    )[rows]


def drop_unweighted(
    X: Any, y: np.ndarray, sample_weight: Any
) -> tuple[Any, np.ndarray, np.ndarray]:
    """The rows of positive weight, and their weights scaled to a mean of 1."""
    weights = read_weights(sample_weight, len(y))
    if not weights.all():
        rows = np.flatnonzero(weights)
        X, y, weights = take_rows(X, rows), y[rows], weights[rows]
    weights = weights / weights.max()
    return X, y, weights / weights.mean()


def weighted_rows(X: Any, y: Any, **given: Any) -> tuple[Any, np.ndarray, dict[str, Any]]:
    """X, y and the arguments that were given, less the rows of weight zero."""
    y = targets_of(y, X.shape[0] if hasattr(X, "shape") else None)
    given = {name: value for name, value in given.items() if value is not None}
    if "sample_weight" in given:
        weights = read_weights(given["sample_weight"], len(y))
        for name in given.keys() & _BY_ROW:
            if np.shape(given[name])[:1] != y.shape[:1]:
                raise ValueError(
                    f"{name} must have one entry for each of the {len(y)} rows, but its shape is "
                    f"{np.shape(given[name])}."
                )
            given[name] = take_rows(given[name], np.flatnonzero(weights))
        X, y, given["sample_weight"] = drop_unweighted(X, y, weights)
    return X, y, given


def with_column(X: Any, j: int, value: float | str) -> Any:
    """A copy of a frame or array in which column j holds one value throughout."""
    if isinstance(X, np.ndarray):
        X = X.astype(float if is_numeric_array(X) and not isinstance(value, str) else object)
        X[:, j] = value
        return X
    frame = nw.from_native(X, eager_only=True)
    return frame.with_columns(nw.lit(value).alias(frame.columns[j])).to_native()


def frame_like(X: Any, columns: dict[str, np.ndarray]) -> Any:
    """These columns as X's kind of frame, on its index. An array gives a pandas frame."""
    if is_frame(X) and not kinds.is_pandas_like_dataframe(X):
        return nw.from_dict(columns, backend=nw.get_native_namespace(X)).to_native()
    try:
        import pandas as pd
    except ImportError as error:
        raise ImportError(
            "predict_frame needs pandas for an array. Install it, or use predict_interval."
        ) from error
    return pd.DataFrame(columns, index=X.index if is_frame(X) else None)
