"""The labelled rows of one call of `fit`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sqr_oc._data.columns import Columns
from sqr_oc._data.dependence import Dependence


@dataclass(frozen=True)
class Dataset:
    """The rows of positive weight, and after them any validation rows."""

    columns: Columns
    cells: np.ndarray
    Y: np.ndarray  # (n, m)
    censored: np.ndarray  # (n, m)
    weights: np.ndarray
    dependence: Dependence  # each row's group and time
    names: list[str] | None  # of the targets
    # The tables as they were given, for a base estimator, and the numbers of our rows in the first.
    X: Any
    X_val: Any
    kept: np.ndarray

    @property
    def training(self) -> slice:
        """The rows before the validation rows."""
        return slice(len(self.kept))
