"""All that a regressor or a classifier learns, and the answers that come from it."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sqr_oc._calibration import conformal
from sqr_oc._calibration.calibration import Calibration
from sqr_oc._data.copies import Seen
from sqr_oc._data.encoder import Encoder
from sqr_oc._data.target import TargetCoding
from sqr_oc._familiarity.familiarity import Familiarity
from sqr_oc._models.protocol import Model
from sqr_oc._support.chunks import by_chunks
from sqr_oc.distributions import PredictiveDistribution
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._evidence import Evidence
from sqr_oc.distributions._maps import Clip, PiecewiseLinear
from sqr_oc.exceptions import CalibrationWarning

_NO_BOUNDS = (-np.inf, np.inf)


@dataclass
class Progress:
    """What the next call must know of the training so far."""

    seed: int
    n_seen: int
    architecture: dict[str, list[Any]]  # the parameters that must stay if training is to resume
    n_members: int
    seen: Seen = field(default_factory=Seen)
    grouped: bool = False
    weighted: bool = False
    refitted: bool = False  # on all rows, so that none can be held out again


@dataclass
class Fitted:
    """The parts that `fitting.fit` makes. None is changed afterwards, only replaced."""

    encoder: Encoder
    target: TargetCoding
    model: Model
    calibration: Calibration
    familiarity: Familiarity
    progress: Progress

    def distribution(
        self, cells: np.ndarray, bounds: tuple[float, float] = _NO_BOUNDS, strata: Any = None
    ) -> PredictiveDistribution:
        """The distribution of y for each row."""
        model, target, clip = self.model, self.target, Clip(*bounds)
        level_map, evidence = self.calibration.levels(len(cells), strata)
        values = by_chunks(
            lambda rows: model.values(self.encoder.transform(cells[rows])),
            len(cells),
            model.row_cost,
        )
        if horizon := self.calibration.horizon:
            values = horizon.apply(cells[:, self.encoder.columns.time], model.knots, values)
        return PredictiveDistribution(
            len(cells),
            Chain((*level_map, PiecewiseLinear(model.knots, values), target.decode)),
            Chain(() if bounds == _NO_BOUNDS else (clip,)),
            target.ties.centre,
            np.union1d(target.ties.values, clip.kinks()),
            Evidence() if target.is_constant else evidence,
        )

    def conformalized(
        self,
        cells: np.ndarray,
        y: np.ndarray,
        bounds: tuple[float, float],
        weights: np.ndarray | None,
        strata: Any,
    ) -> "Fitted":
        """These parts, calibrated on fresh rows."""
        if weights is None and self.progress.weighted:
            warnings.warn(
                "fit had sample_weight, and conformalize has none, so coverage now holds for "
                "unweighted rows. Pass these rows' weights, or sample_weight=1 if they are equal.",
                CalibrationWarning,
                stacklevel=4,
            )
        calibration = self.calibration.without_levels()
        raw = replace(self, calibration=calibration).distribution(cells, bounds)
        rng = np.random.default_rng([self.progress.seed, len(y)])
        probits = conformal.break_ties(raw._probits(y, "left"), raw._probits(y, "right"), rng)
        weights = np.ones(len(y)) if weights is None else weights
        return replace(self, calibration=calibration.conformal(probits, weights, strata))
