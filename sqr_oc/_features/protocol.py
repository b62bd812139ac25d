"""What a column encoder must do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from sqr_oc._data.columns import Columns
from sqr_oc._data.standardiser import Standardiser


@dataclass
class Cells:
    """Some rows, and what several encoders read of them."""

    raw: np.ndarray
    derived: np.ndarray | None  # what was worked out from X itself, such as a base prediction
    standardiser: Standardiser
    dtype: type = np.float64

    @cached_property
    def standardised(self) -> np.ndarray:
        """The columns of numbers."""
        return self.standardiser.values(self.raw).astype(self.dtype, copy=False)


@dataclass
class ColumnEncoder(ABC):
    """Makes one kind of feature, for all the columns that call for it at once.

    `transform` is traced for ONNX, so it keeps to what `_support.arrays` describes.
    """

    columns: Columns

    kind: ClassVar[str]

    @classmethod
    def fit(cls, columns: Columns, cells: np.ndarray, targets: np.ndarray) -> Self:
        """The encoder for these training cells and coded targets, `(n, m)`."""
        return cls(columns)

    @property
    @abstractmethod
    def owners(self) -> np.ndarray:
        """The column behind each feature, or -1."""

    @abstractmethod
    def transform(self, cells: Cells) -> Any:
        """`(n, features)`."""

    def own_gates(self) -> tuple[np.ndarray, int] | None:
        """Each feature's gate in a network and their number, if not its column's."""
        return None


@dataclass
class SupervisedEncoder(ColumnEncoder):
    """Learns from the target, through sums over rows, so that a fold's rows can be taken out."""

    sums: list[np.ndarray]

    @abstractmethod
    def sums_of(self, cells: Cells, targets: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        """What these rows add to `sums`. A negative weight takes a row out."""
