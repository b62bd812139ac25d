"""Put rows into a few groups, with names that a reader can take in."""

from itertools import pairwise
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from sqr_oc._data.cells import RawColumn
from sqr_oc._data.frames import as_table, is_frame
from sqr_oc._data.labels import is_missing, label_of

_LONGEST = 30


def grouped(values: np.ndarray, n_bins: int, most: int = 25) -> tuple[list[str], np.ndarray]:
    """The groups' names, and each row's group. Missing values form the last."""
    ordered = values.dtype.kind in "iufmM"
    missing = np.isnan(values) if ordered else np.array([is_missing(value) for value in values])
    present = values[~missing] if ordered else np.array([*map(label_of, values[~missing])], object)
    distinct, found, counts = np.unique(present, return_inverse=True, return_counts=True)
    names = _written(distinct) if ordered and len(distinct) <= n_bins else list(distinct)
    if ordered and len(distinct) > n_bins:
        edges = np.sort(present)[np.linspace(0, len(present) - 1, n_bins + 1).astype(int)]
        edges = np.unique(edges)
        found = edges[1:-1].searchsorted(present, "right")
        names = [f"{low} to\n{high}" for low, high in pairwise(_written(edges))]
    elif not ordered and len(distinct) > most:
        kept = np.sort(np.argsort(-counts, kind="stable")[: most - 1])
        found = np.where(np.isin(found, kept), kept.searchsorted(found), len(kept))
        names = [*distinct[kept], f"{len(distinct) - len(kept)} others"]
    codes = np.full(len(values), len(names))
    codes[~missing] = found
    return [*names, "missing"], codes


def short(name: str) -> str:
    """On one line of bounded length."""
    name = name.replace("\n", " ")
    return name if len(name) <= _LONGEST else f"{name[: _LONGEST - 1]}…"


def number(value: float, digits: int = 4) -> str:
    """With a few digits, and with no exponent at everyday sizes."""
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e12 else f"{value:.{digits}g}"


def _written(values: np.ndarray) -> list[str]:
    """With as few digits as tell the values apart."""
    if values.dtype.kind == "m":
        return [str(value) for value in values.astype("timedelta64[s]").tolist()]
    for digits, unit in [(4, "D"), (7, "m"), (15, "s")]:
        if values.dtype.kind == "M":
            names = np.datetime_as_string(values, unit).tolist()  # type: ignore[call-overload]
        else:
            names = [number(value, digits) for value in values.tolist()]
        if len(set(names)) == len(names):
            break
    return names


def values_along(X: Any, which: Any) -> tuple[np.ndarray, str]:
    """One value a row, and its name: from a column's name or position, or given outright."""
    X = as_table(X)
    if np.ndim(which) == 1:
        if len(which) != len(X):
            raise ValueError(f"Expected one value for each of the {len(X)} rows; got {len(which)}.")
        return _values(which), str(getattr(which, "name", None) or "")
    names = nw.from_native(X).columns if is_frame(X) else []
    if which in names:
        return _values(X[which]), str(which)
    if not (isinstance(which, int | np.integer) and 0 <= which < X.shape[1]):
        raise ValueError(f"X has no column {which!r}. Give a column's name or position, or values.")
    return (_values(X[names[which]]), str(names[which])) if names else (X[:, which], f"x{which}")


def _values(column: Any) -> np.ndarray:
    """Dates as their own clock showed them, and nullable numbers as floats."""
    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series) and (series.dtype == nw.Datetime or series.dtype.is_numeric()):
        return RawColumn.of_series(series).cells
    return np.asarray(column)
