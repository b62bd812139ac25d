"""What a task must say, so that one fit serves them all."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from sqr_oc._calibration.held_out import OutOfFold
from sqr_oc._calibration.output import Calibrated
from sqr_oc._data.dataset import Dataset
from sqr_oc._data.splits import Splits
from sqr_oc._features.rows import Rows
from sqr_oc._sqr.protocol import Model
from sqr_oc._targets.coding import TargetCoding
from sqr_oc._targets.families import Family
from sqr_oc._uncertainty.context import Residuals
from sqr_oc._uncertainty.protocol import LatentScale


class Task(ABC):
    """A kind of target. `Y` is `(n, m)`, with a column for each target or class."""

    members: ClassVar[str | None]  # the presets of its blend, or None for the networks alone
    reach: ClassVar[float] = 0.0  # how far past its range a model reads a column
    one_target: ClassVar[bool] = False  # whether all the columns of Y stand for one y

    def check(self, options: dict[str, bool]) -> None:  # noqa: B027
        """Refuse any of these options that is on, if the task cannot be combined with it."""

    def learned(self, Y: np.ndarray) -> np.ndarray:
        """The columns of Y that the models learn."""
        return Y

    def summary(self, Y: np.ndarray) -> np.ndarray:
        """One number a row, for a splitter to stratify by."""
        return Y[:, 0]

    def learnable(self, data: Dataset, outputs: Any, rng: np.random.Generator) -> Dataset:
        """The rows as a model should learn from them. Training resumes from any `outputs`."""
        return data

    @abstractmethod
    def codings(
        self, data: Dataset, calibrate: bool, rng: np.random.Generator
    ) -> list[TargetCoding]:
        """One for each column of Y."""

    def family(self, data: Dataset, codings: list[TargetCoding]) -> Family | None:
        """The link through which the targets are learned, unless it is by their quantiles."""
        return None

    def splits(self, splits: Splits) -> Splits:
        """The splits to validate on."""
        return splits

    def weighted(self, rows: Rows, splits: Splits, rng: np.random.Generator) -> Rows:
        """A whole table's rows, with the weights to learn them by."""
        return rows

    @abstractmethod
    def latent(
        self, model: Model, codings: list[TargetCoding], family: Any
    ) -> tuple[LatentScale, Residuals]:
        """The scale on which the terms of the uncertainty add up, and the residuals on it."""

    @abstractmethod
    def calibrated(self, held: OutOfFold, earlier: Any, calibrate: bool) -> Calibrated:
        """The output. `earlier` is that of the last call of `partial_fit`."""
