"""A numeric target, learned by its quantiles or as a normal distribution."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from sqr_oc._calibration.correlations import truncated_mean
from sqr_oc._calibration.held_out import OutOfFold
from sqr_oc._calibration.outliers import Outliers
from sqr_oc._calibration.output import NO_BOUNDS, Calibrated, calibrated
from sqr_oc._calibration.predictor import STEPS
from sqr_oc._calibration.widening import Widening, spread_of
from sqr_oc._data.dataset import Dataset
from sqr_oc._data.splits import Splits
from sqr_oc._features.importance_weights import importance_weighted
from sqr_oc._features.rows import Rows
from sqr_oc._features.text import with_texts_read
from sqr_oc._sqr.protocol import Model
from sqr_oc._targets.coding import Coded, TargetCoding, curvature
from sqr_oc._targets.outliers import find_cuts, without_outliers
from sqr_oc._tasks.task import Task
from sqr_oc._uncertainty.context import Residuals
from sqr_oc._uncertainty.model import Uncertainty
from sqr_oc._uncertainty.protocol import LatentScale


class Regression(Task):
    """Simultaneous quantile regression on the coded target."""

    members: ClassVar[str | None] = "quantiles"
    exact: ClassVar[bool] = True  # whether the quantiles of y itself are learned

    def learnable(self, data: Dataset, outputs: Any, rng: np.random.Generator) -> Dataset:
        """Without outliers that the first fit found to be a kind of their own."""
        if not self.exact or data.censored.any():
            return data
        if outputs:
            steps = ([s for s in one.predictor.steps if isinstance(s, Outliers)] for one in outputs)
            cuts = [own[0].cuts if own else NO_BOUNDS for own in steps]
        else:
            cuts = [find_cuts(y, data.cells, rng) for y in data.Y[data.training].T]
        return without_outliers(data, np.array(cuts))

    def codings(
        self, data: Dataset, calibrate: bool, rng: np.random.Generator
    ) -> list[TargetCoding]:
        """Copies count once, or a row's own target could pass for a value that many share."""
        rows, times = _without_copies(data), data.dependence.times
        # A warp is chosen for what X leaves of y, so what a text explains must not pass for noise.
        cells, times = with_texts_read(data)[rows], None if times is None else times[rows]
        pairs = zip(data.Y[rows].T, data.censored[rows].T, strict=True)
        return [TargetCoding.of(y, censored, cells, rng, times) for y, censored in pairs]

    def weighted(self, rows: Rows, splits: Splits, rng: np.random.Generator) -> Rows:
        """Several targets share their rows' weights, so only a single one is emphasised."""
        return (
            importance_weighted(rows, splits, rng)
            if self.exact and len(rows.codings) == 1
            else rows
        )

    def latent(
        self, model: Model, codings: list[TargetCoding], family: Any
    ) -> tuple[LatentScale, Residuals]:
        scale = LatentScale(len(model.knots) // 2, curvature(codings[0].marks))
        return scale, partial(_residuals, model.knots)

    def calibrated(self, held: OutOfFold, earlier: Any, calibrate: bool) -> Calibrated:
        """Without `calibrate` the steps are still fitted, to learn how errors go together."""
        found = calibrated(held, STEPS, earlier)
        if not calibrate:
            steps = [step for step in found.output.predictor.steps[1:] if not step.corrects]
            found.output.predictor = replace(found.output.predictor, steps=[Widening(), *steps])
        return found


class Normal(Regression):
    """A mean and a variance. The networks' own epistemic variance goes on growing past a range."""

    members = None
    exact = False
    reach = np.inf

    def codings(
        self, data: Dataset, calibrate: bool, rng: np.random.Generator
    ) -> list[TargetCoding]:
        rows = _without_copies(data)
        found = map(TargetCoding.plain, data.Y[rows].T, data.censored[rows].T)
        # Without a span nothing tapers the far tail, so under a log this is exactly log-normal.
        return [one if calibrate else replace(one, span=None) for one in found]

    def calibrated(self, held: OutOfFold, earlier: Any, calibrate: bool) -> Calibrated:
        """An uncalibrated normal is its network's own."""
        found = super().calibrated(held, earlier, calibrate)
        if not calibrate:
            found.output.predictor.uncertainty = Uncertainty(held.uncertainty.scale)
        return found


def _without_copies(data: Dataset) -> np.ndarray | slice:
    """The training rows, with one of each set of copies."""
    own = data.originals[data.training]
    return data.training if own.all() else np.flatnonzero(own)


def _residuals(
    knots: np.ndarray, values: np.ndarray, coded: Coded
) -> tuple[np.ndarray, np.ndarray]:
    """A tied or censored target counts as its mean within its limits, under a normal."""
    median, spread = values[:, [len(knots) // 2]], spread_of(knots, values)
    low, high = ((limit - median) / spread for limit in coded.limits())
    return spread * truncated_mean(low, high), np.square(spread)
