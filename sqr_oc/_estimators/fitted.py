"""All that a regressor or a classifier learns, and the answers that come from it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sqr_oc._calibration.links import TargetLinks, link_targets
from sqr_oc._calibration.output import NO_BOUNDS, Output
from sqr_oc._data.copies import Seen
from sqr_oc._data.encoder import Encoder
from sqr_oc._familiarity.familiarity import Familiarity
from sqr_oc.distributions import JointDistribution, PredictiveDistribution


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
    censored: bool = False


@dataclass
class Fitted:
    """The parts that `fitting.fit` makes. None is changed afterwards, only replaced."""

    encoder: Encoder
    outputs: list[Output]  # one a target
    familiarity: Familiarity
    progress: Progress
    links: TargetLinks = field(default_factory=TargetLinks)

    def distribution(
        self, cells: np.ndarray, bounds: tuple[float, float] = NO_BOUNDS, strata: Any = None
    ) -> PredictiveDistribution | JointDistribution:
        """The distribution of y for each row."""
        parts = [one.distribution(self.encoder, cells, bounds, strata) for one in self.outputs]
        if len(parts) == 1:
            return parts[0]
        links = self.links
        return JointDistribution(tuple(parts), links.names, links.correlation, links.reach)

    def conformalized(
        self,
        cells: np.ndarray,
        Y: np.ndarray,
        censored: np.ndarray,
        weights: np.ndarray,
        bounds: tuple[float, float],
        strata: Any,
    ) -> "Fitted":
        """These parts, calibrated on fresh rows. Y and `censored` are `(n, m)`."""
        rng, outputs, limits = np.random.default_rng([self.progress.seed, len(Y)]), [], []
        for output, y, cut in zip(self.outputs, Y.T, censored.T, strict=True):
            output, found = output.conformalized(
                self.encoder, cells, y, cut, weights, bounds, strata, rng
            )
            outputs.append(output)
            limits.append(found)
        if len(outputs) == 1:
            return replace(self, outputs=outputs)
        low, high = np.stack(limits, axis=-1)
        return replace(
            self, outputs=outputs, links=link_targets(self.links.names, low, high, weights, rng)
        )
