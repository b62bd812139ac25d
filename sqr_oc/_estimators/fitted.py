"""All that a regressor or a classifier learns, and the answers that come from it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sqr_oc._calibration import conformal
from sqr_oc._calibration.calibration import Calibration
from sqr_oc._data.encoder import Encoder
from sqr_oc._data.target import TargetCoding
from sqr_oc._familiarity.familiarity import Familiarity
from sqr_oc._models.protocol import Model
from sqr_oc._support.chunks import by_chunks
from sqr_oc.distributions import PredictiveDistribution
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import Clip, PiecewiseLinear

_NO_BOUNDS = (-np.inf, np.inf)


@dataclass
class Fitted:
    """The parts that `fitting.fit` makes. None is changed afterwards, only replaced."""

    encoder: Encoder
    target: TargetCoding
    model: Model
    calibration: Calibration
    familiarity: Familiarity
    seed: int
    n_seen: int
    n_members: int
    architecture: dict[str, list[Any]]  # the parameters that must stay if training is to resume

    def distribution(
        self, cells: np.ndarray, bounds: tuple[float, float] = _NO_BOUNDS
    ) -> PredictiveDistribution:
        """The distribution of y for each row."""
        model, target, clip = self.model, self.target, Clip(*bounds)
        values = by_chunks(
            lambda rows: model.values(self.encoder.transform(cells[rows])),
            len(cells),
            model.row_cost,
        )
        rows = PiecewiseLinear(model.knots, values)
        return PredictiveDistribution(
            len(cells),
            Chain((*self.calibration.level_map, rows, target.decode)),
            Chain(() if bounds == _NO_BOUNDS else (clip,)),
            target.ties.centre,
            np.union1d(target.ties.values, clip.kinks()),
            None if target.is_constant else self.calibration.n_rows,
        )

    def conformalized(
        self, cells: np.ndarray, y: np.ndarray, bounds: tuple[float, float]
    ) -> "Fitted":
        """These parts, calibrated on fresh rows."""
        raw = replace(self, calibration=Calibration()).distribution(cells, bounds)
        rng = np.random.default_rng([self.seed, len(y)])
        probits = conformal.break_ties(raw._probits(y, "left"), raw._probits(y, "right"), rng)
        return replace(self, calibration=self.calibration.conformal(probits))
