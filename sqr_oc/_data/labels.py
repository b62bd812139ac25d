"""Python values as labels: of categories, groups or strata."""

import datetime
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

NUMBER_TYPES = (Real, Decimal, np.bool_)
TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
TRUTH_VALUES = {"false": "0", "true": "1"}
_EXACT = 2.0**24  # float32 has every whole number up to this


def as_labels(x: Any) -> Any:
    """Small numbers as float32 has them, so that a table saved that way gives the same answers."""
    small = np.abs(x) < _EXACT
    return np.where(small, np.where(small, x, 0.0).astype(np.float32).astype(float), x)


def read_labels(values: Any, n_rows: int, name: str) -> tuple[list[str], np.ndarray]:
    """The distinct labels of a vector, in order, and each row's position among them."""
    if np.ma.is_masked(values):
        values = values.tolist()  # with None for what is masked
    values = np.asarray(values, None if hasattr(values, "dtype") else object)
    values = values[:, 0] if values.shape == (n_rows, 1) else values
    if values.shape != (n_rows,):
        raise ValueError(
            f"{name} must have one label for each of the {n_rows} rows, but its shape is "
            f"{values.shape}. Pass the labels themselves, such as X['shop'], of the same length."
        )
    if values.dtype.kind in "biufU":
        distinct, which = np.unique(values, return_inverse=True)
        found = distinct.tolist()
    else:
        numbers: dict[Any, int] = {}
        which = np.array([numbers.setdefault(value, len(numbers)) for value in values])
        found = list(numbers)
    if missing := [i for i, value in enumerate(found) if is_missing(value)]:
        raise ValueError(
            f"{name} has a missing value in row {np.isin(which, missing).argmax()}. "
            "Give every row a label, or drop the row."
        )
    numeric = all(isinstance(value, NUMBER_TYPES) for value in found)
    labels = list(dict.fromkeys(map(label_of, sorted(found, key=None if numeric else str))))
    position = {label: i for i, label in enumerate(labels)}
    return labels, np.array([position[label_of(value)] for value in found])[which]


def is_missing(value: Any) -> bool:
    """Whether a Python object stands for a missing value."""
    if isinstance(value, NUMBER_TYPES + TIME_TYPES):
        return bool(value != value)
    return value is None or type(value).__name__ == "NAType"


def label_of(value: Any) -> str:
    """One label for 3 and 3.0, because a NaN turns a column of integers into floats."""
    if isinstance(value, NUMBER_TYPES) and float(value).is_integer():
        return str(int(value))  # type: ignore[arg-type]
    return str(value)


def is_blank(value: Any) -> bool:
    """Whether a cell is missing, or is text with nothing in it."""
    return is_missing(value) or (isinstance(value, str) and not value.strip())


def folded(label: str, numbered: bool = False) -> str:
    """One form for a label in any case, spacing or Unicode form, and for a number in any type."""
    label = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    if numbered and re.fullmatch(r"-?\d*\.\d+(e-\d+)?", label):
        return str(np.float32(label))
    return TRUTH_VALUES.get(label, label)


def sorted_labels(labels: Iterable[str]) -> list[str]:
    """In an order that their spelling does not change."""
    return sorted(labels, key=lambda label: (folded(label), label))
