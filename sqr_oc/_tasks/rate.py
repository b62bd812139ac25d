"""A count or an amount over an exposure, learned as a log rate."""

from dataclasses import replace
from typing import Any

import numpy as np

from sqr_oc._calibration.exposure import RATE_STEPS
from sqr_oc._calibration.held_out import OutOfFold
from sqr_oc._calibration.output import Calibrated, calibrated
from sqr_oc._data.dataset import Dataset
from sqr_oc._data.splits import Splits
from sqr_oc._sqr.protocol import Model
from sqr_oc._targets.coding import TargetCoding
from sqr_oc._targets.families import Tweedie, are_counts, linear_coding
from sqr_oc._tasks.task import Task
from sqr_oc._uncertainty.context import Residuals
from sqr_oc._uncertainty.protocol import LatentScale


class Rate(Task):
    """Y is each row's total over its exposure, and its weight has the exposure in it."""

    members = "rate"

    def check(self, options: dict[str, bool]) -> None:
        if clashes := [name for name, on in options.items() if on]:
            raise ValueError(f"exposure_column cannot be combined with {clashes[0]}. Drop one.")

    def codings(
        self, data: Dataset, calibrate: bool, rng: np.random.Generator
    ) -> list[TargetCoding]:
        y, weights = data.Y[data.training, 0], data.weights[data.training]
        mean = np.average(y, weights=weights)
        spread = np.sqrt(np.average((y - mean) ** 2, weights=weights))
        # No rate may be so far out that the coding would clip it.
        return [linear_coding(mean, max(spread, y.max() / 500))]

    def family(self, data: Dataset, codings: list[TargetCoding]) -> Tweedie:
        totals = data.Y[:, 0] * data.cells[:, data.columns.exposure]
        return Tweedie.of(codings[0], are_counts(totals.round(7)))

    def splits(self, splits: Splits) -> Splits:
        """Events are rare, so it takes every row to validate a rate."""
        stated = splits.dependence
        own = stated.times is None and not (stated.n_given or stated.chosen)
        return replace(splits, held_out=splits.folds) if own else splits

    def latent(
        self, model: Model, codings: list[TargetCoding], family: Any
    ) -> tuple[LatentScale, Residuals]:
        return LatentScale(None, curvature=1.0), family.residuals

    def calibrated(self, held: OutOfFold, earlier: Any, calibrate: bool) -> Calibrated:
        return calibrated(held, RATE_STEPS, earlier)
