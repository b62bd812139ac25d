"""A fitted model's calibration, of either kind."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sqr_oc._calibration import conformal
from sqr_oc._calibration.horizon import Horizon
from sqr_oc._calibration.links import RowLinks
from sqr_oc._calibration.out_of_fold import OutOfFold, Probits
from sqr_oc._calibration.tails import Tails
from sqr_oc._data.labels import read_labels
from sqr_oc._data.splits import ROWS_IN_ALL
from sqr_oc.distributions._evidence import Evidence
from sqr_oc.distributions._maps import ByRow, Map
from sqr_oc.exceptions import CalibrationWarning

# The rows that the default interval, at 95%, needs.
_FEW = 39


@dataclass
class Stratum:
    """The rows of one label, calibrated on their own."""

    label: str
    level_map: Map
    n_rows: int
    unrounded: Map | None = None


@dataclass
class Calibration:
    """A map of the levels, and how many rows support it. The default changes nothing."""

    level_map: tuple[Map, ...] = ()
    n_rows: int | None = None
    held_out: Probits | None = None  # kept for later pieces to add to
    horizon: Horizon | None = None
    strata: list[Stratum] = field(default_factory=list)
    value_map: tuple[Map, ...] = ()  # of the coded target, after the model
    links: RowLinks = field(default_factory=RowLinks)
    # The default level map, which stays as it is when `conformal` replaces the one in use.
    held_out_map: tuple[Map, ...] = ()
    # With tails, the default map is part of the body, and `level_map` is only ever a conformal one.
    tails: Tails | None = None
    unrounded: Map | None = None

    def with_held_out(self, found: OutOfFold | None, n_seen: int) -> "Calibration":
        """The default calibration, from these probits and the newest of the earlier ones."""
        probits = found.probits if found else None
        if probits and self.held_out:
            keep = min(ROWS_IN_ALL, max(len(probits.values), n_seen // 2))
            probits = self.held_out.then(probits, keep)
        probits = probits or self.held_out
        if probits is None:
            return Calibration()
        level_map = (probits.level_map(),)
        return Calibration(
            level_map,
            len(probits.values),
            probits,
            found.horizon if found else None,
            links=self.links,
            held_out_map=level_map,
        )

    def without_levels(self) -> "Calibration":
        """What `conformal` starts from."""
        return replace(self, level_map=(), n_rows=None, strata=[], unrounded=None)

    def conformal(self, probits: Probits, strata: Any) -> "Calibration":
        """Split conformal calibration on the probits of fresh rows, in place of this one.

        Censored rows have no rank, so with those the map is the likeliest one, and proves nothing.
        """

        def calibrate(label: str, rows: np.ndarray) -> Stratum:
            values, weights = probits.values[rows], probits.weights[rows]
            count = int(weights.sum() / weights.max() + 1e-9)
            if probits.highs is None:
                unrounded = conformal.unrounded_map(values, weights)
                return Stratum(label, conformal.level_map(values, weights), count, unrounded)
            return Stratum(
                label, Probits(values, weights, None, probits.highs[rows]).level_map(), count
            )

        n = len(probits.values)
        whole, parts = calibrate("", np.arange(n)), []
        if strata is not None:
            labels, which = read_labels(strata, n, "strata")
            parts = [calibrate(label, which == i) for i, label in enumerate(labels)]
        if small := {part.label: part.n_rows for part in parts if part.n_rows < _FEW}:
            warnings.warn(
                f"{len(small)} strata are too small for a proved 95% interval, which needs {_FEW} "
                f"rows in each stratum: {dict([*small.items()][:5])}. Add rows, or merge strata.",
                CalibrationWarning,
                stacklevel=6,
            )
        return replace(
            self,
            level_map=(whole.level_map,),
            n_rows=whole.n_rows,
            strata=parts,
            unrounded=whole.unrounded,
        )

    def levels(self, n_rows: int, strata: Any) -> tuple[tuple[Map, ...], Map | None, Evidence]:
        """The level map for rows of these strata, any unrounded one, and what supports them."""
        if strata is None:
            return (
                self.level_map,
                self.unrounded,
                Evidence(self.n_rows, lacks_strata=bool(self.strata)),
            )
        if not self.strata:
            raise ValueError(
                "strata was passed, but the model has no calibration by stratum. "
                "Call conformalize(X, y, strata=...) first."
            )
        labels, which = read_labels(strata, n_rows, "strata")
        known = {part.label: part for part in self.strata}
        if unseen := [label for label in labels if label not in known]:
            raise ValueError(
                f"strata has {unseen[:5]}, unseen by conformalize, which had {[*known][:20]}. "
                "Calibrate on rows of each stratum, or leave strata out for these rows."
            )
        parts = [known[label] for label in labels]
        least = min(parts, key=lambda part: part.n_rows)
        level_map = ByRow(tuple(part.level_map for part in parts), which)
        maps = tuple(part.unrounded for part in parts if part.unrounded)
        return (
            (level_map,),
            ByRow(maps, which) if maps else None,
            Evidence(least.n_rows, least.label),
        )
