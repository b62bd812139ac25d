"""Lookups that work on arrays and on the traced values from which `_onnx` builds a graph.

Prediction code is written once, in NumPy. To stay exportable it makes new arrays instead of
assigning into old ones, and looks tables up through these functions.
"""

from typing import Any

import numpy as np


def is_traced(value: Any) -> bool:
    """Whether this stands for a tensor in a graph."""
    return hasattr(value, "graph")


def dense(cells: Any) -> Any:
    """Cells of any kind as an array, unless they are traced."""
    return cells if is_traced(cells) else np.asarray(cells)


def take(table: np.ndarray, index: Any) -> Any:
    """`table[index]`."""
    return index.look_up(table) if is_traced(index) else table[index]


def position_in(keys: np.ndarray, values: Any) -> Any:
    """Each value's position among the sorted keys, or `len(keys)` if it is not one of them."""
    places = np.searchsorted(keys[:-1], values)
    return np.where(take(keys, places) == values, places, len(keys))


def count_at_most(values: Any, limits: np.ndarray) -> Any:
    """How many of each row's values are at most each of the sorted limits, `(n, limits)`."""
    if is_traced(values):
        return (values[:, None] <= limits[:, None]).sum(axis=2)
    n, width = len(values), len(limits) + 1
    places = limits.searchsorted(values) + width * np.arange(n)[:, None]
    return np.bincount(places.ravel(), minlength=n * width).reshape(n, width)[:, :-1].cumsum(axis=1)


def effective_size(weights: np.ndarray) -> float:
    """Kish's effective sample size."""
    return float(weights.sum() ** 2 / (weights @ weights))
