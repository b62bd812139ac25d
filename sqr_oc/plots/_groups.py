"""Put rows into a few groups, with names that a reader can take in."""

from itertools import pairwise

import numpy as np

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
