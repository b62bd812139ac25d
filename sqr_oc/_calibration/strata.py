"""A model's conformal calibration: over all rows, and within any strata."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sqr_oc._calibration import conformal
from sqr_oc._calibration.level_map import Probits
from sqr_oc._data.labels import read_labels
from sqr_oc._persistence import saved_as
from sqr_oc.distributions._evidence import Evidence
from sqr_oc.distributions._maps import ByRow, Map
from sqr_oc.exceptions import CalibrationWarning

# The rows that the default interval, at 95%, needs.
_FEW = 39
NO_STRATA = (
    "strata was passed, but the model has no calibration by stratum. "
    "Call conformalize(X, y, strata=...) first."
)


@saved_as("stratum", keeps="aggregates")
@dataclass
class Stratum:
    """The rows of one label, calibrated on their own."""

    label: str
    level_map: Map
    n_rows: int
    unrounded: Map | None = None

    @classmethod
    def fit(cls, label: str, probits: Probits, rows: np.ndarray) -> "Stratum":
        """Censored rows have no rank. With those the map is the likeliest, and proves nothing."""
        values, weights = probits.values[rows], probits.weights[rows]
        count = int(weights.sum() / weights.max() + 1e-9)
        if probits.highs is not None:
            return cls(
                label, Probits(values, weights, None, probits.highs[rows]).level_map(), count
            )
        unrounded = conformal.unrounded_map(values, weights)
        return cls(label, conformal.level_map(values, weights), count, unrounded)


class Levels(NamedTuple):
    """The level map for some rows, any unrounded one, and what supports them."""

    map: Map
    unrounded: Map | None
    evidence: Evidence


@saved_as("conformal", keeps="nothing")
@dataclass
class Conformal:
    """Split conformal calibration, in front of all the steps."""

    whole: Stratum
    strata: list[Stratum]

    @classmethod
    def fit(cls, probits: Probits, strata: Any) -> "Conformal":
        """From the probits of fresh rows."""
        n, parts = len(probits.values), []
        if strata is not None:
            labels, which = read_labels(strata, n, "strata")
            parts = [Stratum.fit(label, probits, which == i) for i, label in enumerate(labels)]
        if small := {part.label: part.n_rows for part in parts if part.n_rows < _FEW}:
            warnings.warn(
                f"{len(small)} strata are too small for a proved 95% interval, which needs {_FEW} "
                f"rows in each stratum: {dict([*small.items()][:5])}. Add rows, or merge strata.",
                CalibrationWarning,
                stacklevel=6,
            )
        return cls(Stratum.fit("", probits, np.arange(n)), parts)

    def levels(self, n_rows: int, strata: Any) -> Levels:
        """For rows of these strata."""
        if strata is None:
            evidence = Evidence(self.whole.n_rows, lacks_strata=bool(self.strata))
            return Levels(self.whole.level_map, self.whole.unrounded, evidence)
        if not self.strata:
            raise ValueError(NO_STRATA)
        labels, which = read_labels(strata, n_rows, "strata")
        known = {part.label: part for part in self.strata}
        if unseen := [label for label in labels if label not in known]:
            raise ValueError(
                f"strata has {unseen[:5]}, unseen by conformalize, which had {[*known][:20]}. "
                "Calibrate on rows of each stratum, or leave strata out for these rows."
            )
        parts = [known[label] for label in labels]
        least = min(parts, key=lambda part: part.n_rows)
        maps = tuple(part.unrounded for part in parts if part.unrounded)
        return Levels(
            ByRow(tuple(part.level_map for part in parts), which),
            ByRow(maps, which) if maps else None,
            Evidence(least.n_rows, least.label),
        )
