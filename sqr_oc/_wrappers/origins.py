"""Which of the user's columns each column inside a Pipeline came from."""

from typing import Any

import numpy as np

from sqr_oc._data.frames import as_table, column_names
from sqr_oc._wrappers.nest import Nest


def names_of(X: Any) -> list[Any]:
    """A frame's column names, or an array's positions."""
    table = as_table(X)
    return column_names(table) or list(range(table.shape[1]))


def inner_names(nest: Nest, X: Any) -> list[Any] | None:
    """What the steps call the columns that they hand on, if they all say."""
    names: Any = [name if isinstance(name, str) else f"x{name}" for name in names_of(X)]
    try:
        for step in nest.steps:
            names = step.get_feature_names_out(getattr(step, "feature_names_in_", names))
    except (AttributeError, ValueError):
        return None
    return list(names)


def origins(nest: Nest, X: Any) -> np.ndarray | None:
    """For each of the core's columns, the position in X of its one source. None if steps mix them.

    scikit-learn names an output after its source, as in "onehot__town_Bath".
    """
    outer = names_of(X)
    if not nest.steps:
        return np.arange(len(outer))
    if (inner := inner_names(nest, X)) is None:
        return None
    known = {name if isinstance(name, str) else f"x{name}": j for j, name in enumerate(outer)}
    found = []
    for name in map(str, inner):
        tails = [name.split("__", k)[-1] for k in range(name.count("__") + 1)]
        tails += [tail.removeprefix("missingindicator_") for tail in tails]
        heads = [tail.rsplit("_", k)[0] for k in range(name.count("_") + 1) for tail in tails]
        if (source := next((known[head] for head in heads if head in known), None)) is None:
            return None
        found.append(source)
    return np.array(found)
