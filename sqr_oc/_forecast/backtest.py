"""Rolling origins, which all series share."""

from typing import NamedTuple

import numpy as np

from sqr_oc._support.parameters import COUNT


class Origin(NamedTuple):
    """A step, the rows up to it, and those that can be forecast from it, by series and step."""

    step: int
    train: np.ndarray
    test: np.ndarray


def rolling_origins(
    series: np.ndarray, steps: np.ndarray, horizon: int, count: int
) -> list[Origin]:
    """They are a horizon apart, and the last is a horizon before the last step."""
    COUNT.check("n_origins", count)
    found, order = [], np.lexsort([steps, series])
    for origin in steps.max() - horizon * np.arange(count, 0, -1):
        past = steps <= origin
        ends = np.full(series.max() + 1, -np.inf)
        np.maximum.at(ends, series[past], steps[past])
        test = order[(~past & (steps <= ends[series] + horizon))[order]]
        if not len(test):
            raise ValueError(
                f"The history is too short for {count} origin(s) that are {horizon} steps apart. "
                "Lower n_origins or horizon."
            )
        found.append(Origin(int(origin), np.flatnonzero(past), test))
    return found
