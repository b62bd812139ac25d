"""A fitted model's calibration, of either kind."""

from dataclasses import dataclass

import numpy as np

from sqr_oc._calibration import conformal
from sqr_oc._calibration.out_of_fold import Probits
from sqr_oc._data.splits import ROWS_IN_ALL
from sqr_oc.distributions._maps import Map


@dataclass
class Calibration:
    """A map of the levels, and how many rows support it. The default changes nothing."""

    level_map: tuple[Map, ...] = ()
    n_rows: int | None = None
    held_out: Probits | None = None  # kept for later pieces to add to

    def with_held_out(self, probits: Probits | None, n_seen: int) -> "Calibration":
        """The default calibration, from these probits and the newest of the earlier ones."""
        if probits and self.held_out:
            keep = min(ROWS_IN_ALL, max(len(probits.values), n_seen // 2))
            probits = self.held_out.then(probits, keep)
        probits = probits or self.held_out
        if probits is None:
            return Calibration()
        return Calibration((probits.level_map(),), len(probits.values), probits)

    def conformal(self, probits: np.ndarray) -> "Calibration":
        """Split conformal calibration on the probits of fresh rows, in place of this one."""
        return Calibration((conformal.level_map(probits),), len(probits), self.held_out)
