"""The labelled rows of one call of `fit`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from sqr_oc._data.columns import Columns
from sqr_oc._data.copies import identify
from sqr_oc._data.dependence import Dependence


class Contamination(NamedTuple):
    """The outliers that were set aside, and every row's targets and weight as they were given."""

    cuts: np.ndarray  # (m, 2): beyond which a target is one
    flags: np.ndarray
    Y: np.ndarray
    weights: np.ndarray

    def of(self, target: int) -> "Contamination":
        """One target's."""
        return self._replace(cuts=self.cuts[target], Y=self.Y[:, target])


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
    outliers: Contamination | None = None

    @property
    def given_weights(self) -> np.ndarray:
        """The weights before any outlier lost its own."""
        return self.outliers.weights if self.outliers else self.weights

    @property
    def training(self) -> slice:
        """The rows before the validation rows."""
        return slice(len(self.kept))

    @cached_property
    def originals(self) -> np.ndarray:
        """Flags one of each set of copies among the training rows. The columns are measured."""
        own = identify(self.columns, self.cells, rankdata(self.Y, "dense", axis=0)).originals()
        own[len(self.kept) :] = False
        return own
