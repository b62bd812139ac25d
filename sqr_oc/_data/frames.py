"""Tables as users hold them: arrays, and the frames that narwhals reads."""

import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies as kinds
from scipy import sparse

from sqr_oc._data.cells import RawColumn
from sqr_oc._data.sparse_cells import SparseCells
from sqr_oc._support.vectors import read_weights, targets_of

_BY_ROW = {"groups", "strata", "censored"}


def as_table(X: Any) -> Any:
    """X as a frame, a 2-D array or sparse cells. An array, memory-mapped or not, is not copied."""
    if hasattr(X, "npartitions") or kinds.is_polars_lazyframe(X):
        raise TypeError("X is a lazy table. Pass X.compute() or X.collect().")
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float if X.dtype.kind in "biuf" else object), np.nan)
    elif sparse.issparse(X) and X.ndim == 2:
        X = SparseCells(X)
    elif not (is_frame(X) or isinstance(X, SparseCells)):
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
    return isinstance(X, SparseCells) or (isinstance(X, np.ndarray) and X.dtype.kind in "biuf")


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
    if not is_frame(X):
        return (RawColumn.of_array(j, X[:, j]) for j in range(X.shape[1]))
    return map(RawColumn.of_series, nw.from_native(X, eager_only=True).iter_columns())


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """Some rows of a frame, an array, a tensor, a sparse matrix or a list."""
    if kinds.is_pyarrow_table(X):
        import pyarrow as pa

        # Arrow cannot take rows of a string view.
        views = {field.name for field in X.schema if str(field.type) == "string_view"}
        X = X.cast(pa.schema(f.with_type(pa.string()) if f.name in views else f for f in X.schema))
    if is_frame(X):
        return nw.from_native(X, eager_only=True)[rows].to_native()
    if sparse.issparse(X):
        return X.tocsr()[rows]
    if isinstance(X, SparseCells):
        return X[rows]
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
    lazy = hasattr(X, "npartitions")
    y = targets_of(y, X.shape[0] if hasattr(X, "shape") and not lazy else None)
    given = {name: value for name, value in given.items() if value is not None}
    if "sample_weight" in given and not lazy:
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


def with_column(X: Any, j: int, value: Any) -> Any:
    """A copy of a frame or array in which column j holds one value throughout."""
    if not is_frame(X):
        X = X.astype(float if is_numeric_array(X) and isinstance(value, float) else object)
        X[:, j] = value
        return X
    frame = nw.from_native(X, eager_only=True)
    return frame.with_columns(nw.lit(value).alias(frame.columns[j])).to_native()


def crossed(first: Any, second: Any, from_first: np.ndarray) -> Any:
    """A table with the cells of `first` where flagged, and elsewhere those of `second`."""
    if not is_frame(first):
        return np.where(from_first, first, second)
    one, other = (nw.from_native(part, eager_only=True) for part in (first, second))
    both, rows = (
        nw.concat([one, other[:, [other.columns.index(name) for name in one.columns]]]),
        np.arange(len(one)),
    )
    columns = [
        nw.maybe_reset_index(both[:, [j]][np.where(flags, rows, rows + len(rows))])
        for j, flags in enumerate(from_first.T)
    ]
    return nw.concat(columns, how="horizontal").to_native()


def warn_of_order(X: Any, given: dict[str, Any]) -> None:
    """Warn of a pandas argument that has X's index in another order. Rows go by position."""
    for name, values in given.items() if kinds.is_pandas_like_dataframe(X) else []:
        if kinds.is_pandas_like_series(values) or kinds.is_pandas_like_dataframe(values):
            index = values.index
            if len(index) == len(X) and not index.equals(X.index) and index.isin(X.index).all():
                warnings.warn(
                    f"{name} has the index of X in another order, but rows are matched by "
                    f"position. Pass {name}.loc[X.index], or an array if the order is right.",
                    stacklevel=3,
                )


def frame_like(X: Any, columns: dict[str, np.ndarray]) -> Any:
    """These columns as X's kind of frame, on its index. An array gives a pandas frame."""
    if is_frame(X) and not kinds.is_pandas_like_dataframe(X):
        plain = {k: v.tolist() if v.dtype == object else v for k, v in columns.items()}
        return nw.from_dict(plain, backend=nw.get_native_namespace(X)).to_native()
    try:
        import pandas as pd
    except ImportError as error:
        raise ImportError(
            "predict_frame needs pandas for an array. Install it, or use predict_interval."
        ) from error
    return pd.DataFrame(columns, index=X.index if is_frame(X) else None)
