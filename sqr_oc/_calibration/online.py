"""Adaptive conformal inference (Gibbs and Candes, 2021), at a grid of levels.

Each level has a working level, at which the recent scores are read. A miss moves the working
level outward and a hit moves it slightly back, so misses can stay in excess only if it runs away.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri
from sklearn.isotonic import isotonic_regression

from sqr_oc._lab import L

_TAILS = np.array([0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.375])
LEVELS = np.r_[_TAILS, 0.5, 1 - _TAILS[::-1]]
# The window starts with this many scores from a calibrated model, and real ones push them out.
_PRIOR_SCORES = 39
# Where the method would answer infinity, each unit of level adds this many spreads instead.
_OVERSHOOT = 20.0


@dataclass
class Tracker:
    """Follows errors in location by a running median, and in scale by the working levels."""

    working: np.ndarray
    scores: np.ndarray  # recent errors after the shift, in units of each row's spread
    errors: np.ndarray  # the latest errors before the shift
    precisions: np.ndarray  # and 1 / spread for each of those
    shift: float

    @classmethod
    def start(cls) -> "Tracker":
        """The state before any row has arrived."""
        prior = ndtri(np.arange(1, _PRIOR_SCORES + 1) / (_PRIOR_SCORES + 1))
        return cls(LEVELS, prior[np.argsort(np.abs(prior))], np.empty(0), np.empty(0), 0.0)

    def quantiles(self) -> np.ndarray:
        """The score at each of `LEVELS`, in order."""
        ordered = np.sort(self.scores)
        ranks = np.arange(1, len(ordered) + 1) / (len(ordered) + 1)
        working = isotonic_regression(self.working)
        within = working.clip(ranks[0], ranks[-1])
        spread = np.ptp(np.interp([0.1, 0.9], ranks, ordered)) / 2.56 or ordered.std()
        return np.interp(within, ranks, ordered) + L.get("over", _OVERSHOOT) * spread * (working - within)

    def updated(
        self,
        below: np.ndarray,
        scores: np.ndarray,
        errors: np.ndarray,
        spreads: np.ndarray,
        window: int,
        rate: float,
    ) -> "Tracker":
        """The state after a batch. `below` is the share of it that fell below each level."""
        # However large the batch, it cannot say more than the whole gap between the two.
        working = self.working + min(rate * len(scores), 1) * (LEVELS - below)
        # Ties can keep a level from ever missing. It must not drift past the median meanwhile.
        working = np.where(LEVELS < 0.5, working.clip(max=0.5), working)
        working = np.where(LEVELS > 0.5, working.clip(min=0.5), working)
        latest = max(window // L.get("loc", 4), 1)
        errors = np.r_[self.errors, errors][-latest:]
        precisions = np.r_[self.precisions, 1 / spreads][-latest:]
        order = np.argsort(errors)
        mass = np.cumsum(precisions[order]) - precisions[order] / 2
        median = np.interp(precisions.sum() / 2, mass, errors[order])
        return replace(
            self,
            working=working,
            scores=np.r_[self.scores, scores][-window:],
            errors=errors,
            precisions=precisions,
            shift=float(median) * min(1, len(errors) / min(latest, 10)),
        )
