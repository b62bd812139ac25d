"""Adaptive conformal inference (Gibbs and Candes, 2021), at a grid of levels.

Each level has a working level, at which the recent errors are read. A miss moves the working
level outward and a hit moves it slightly back, so misses can stay in excess only if it runs away.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri
from sklearn.isotonic import isotonic_regression

from sqr_oc._calibration.conformal import ranked
from sqr_oc._persistence import saved_as
from sqr_oc._support.masking import coarse
from sqr_oc._targets.losses import pinball

_TAILS = np.array([0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.375])
LEVELS = np.r_[_TAILS, 0.5, 1 - _TAILS[::-1]]
# The window starts with this many errors of a calibrated model. Each real one displaces one.
_PRIOR_ERRORS = 19
# Where the method would answer infinity, each unit of level adds this many spreads instead.
_OVERSHOOT = 10.0
# The share of the location that follows the last sixth of the window alone.
_FAST_SHARE = 0.3
# A reading whose recent loss is 10% above the other's gets 1 / e of its weight.
_SHARPNESS = 10.0


@saved_as("tracker", keeps="masked")
@dataclass
class Tracker:
    """The recent errors of a model's median, and the working levels.

    Errors are read in two ways: as they are, and relative to each row's predicted spread. Under
    drift the predicted spreads can stop meaning anything, so the two are blended by recent loss.
    """

    window: int
    working: np.ndarray
    errors: np.ndarray
    spreads: np.ndarray  # (rows, 2): below and above the median
    losses: np.ndarray  # of the two readings
    n_seen: int = 0

    @classmethod
    def start(cls, window: int, spread: float) -> "Tracker":
        """The state before any row has arrived, for a model with this typical spread."""
        prior = ndtri(np.arange(1, _PRIOR_ERRORS + 1) / (_PRIOR_ERRORS + 1))
        errors = spread * prior[np.argsort(np.abs(prior))]
        return cls(window, LEVELS, errors, np.full((len(errors), 2), spread), np.zeros(2))

    def offsets(self, spreads: np.ndarray) -> np.ndarray:
        """What to add to each row's median for each of `LEVELS`, in order."""
        weights = np.exp(
            -_SHARPNESS * (self.losses / max(self.losses.min(), 1e-300) - 1).clip(0, 50)
        )
        absolute, relative = self._readings(spreads)
        return (weights[0] * absolute + weights[1] * relative) / weights.sum()

    def updated(
        self, errors: np.ndarray, spreads: np.ndarray, below: np.ndarray, rate: float
    ) -> "Tracker":
        """The state after a batch. `below` is the share of it that fell below each level."""
        # However large the batch, it cannot say more than the whole gap between the two.
        step = min(rate * len(errors), 1)
        # The first batch was predicted by the model alone, and says nothing of the working levels.
        working = self.working + (step if self.n_seen else 0) * (LEVELS - below)
        # Ties can keep a level from ever missing. It must not drift past the median meanwhile.
        working = np.where(LEVELS < 0.5, working.clip(max=0.5), working)
        working = np.where(LEVELS > 0.5, working.clip(min=0.5), working)

        n_seen = self.n_seen + len(errors)
        last = slice(-min(self.window, max(n_seen, _PRIOR_ERRORS)), None)
        misses = errors[last, None] - self._readings(spreads[last])
        losses = (pinball(misses, LEVELS) / (LEVELS * (1 - LEVELS))).sum(axis=(1, 2))
        return Tracker(
            self.window,
            working,
            np.r_[self.errors, self._dithered(errors)][last].copy(),
            np.r_[self.spreads, coarse(spreads)][last].copy(),
            losses + self.losses * 0.5 ** (len(errors) / self.window),
            n_seen,
        )

    def _dithered(self, errors: np.ndarray) -> np.ndarray:
        """Each rounded to a grid of its own, so that the file gives no target exactly."""
        recent = np.r_[self.errors, errors][-self.window :]
        step = coarse(np.median(np.abs(recent - np.median(recent))))
        offsets = (self.n_seen + np.arange(len(errors))) * (np.sqrt(5) - 1) / 2 % 1
        return (np.round(errors / step + offsets) - offsets) * step if step > 1e-100 else errors

    def _readings(self, spreads: np.ndarray) -> np.ndarray:
        """The offsets `(2, rows, levels)` by absolute errors and by relative ones."""
        recency = 0.5 ** (np.arange(len(self.errors))[::-1] / (self.window / 3))
        latest = np.median(self.errors[-max(self.window // 6, 1) :])
        working, readings = isotonic_regression(self.working), []
        for past, now in [(self.spreads**0, spreads**0), (self.spreads, spreads)]:
            ordered, chances, _ = ranked(self.errors, recency / past.sum(axis=1))
            centre = np.interp(0.5, chances, ordered)
            scaled = (self.errors - centre) / np.where(self.errors < centre, *past.T)
            found = _read(*ranked(scaled, recency)[:2], working)
            shift = centre + _FAST_SHARE * (latest - centre)
            readings.append(shift + found * np.where(found < 0, now[:, :1], now[:, 1:]))
        return np.array(readings)


def _read(ordered: np.ndarray, chances: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Quantiles of the scaled errors, carried on in a straight line for levels beyond them."""
    spread = np.ptp(np.interp([0.1, 0.9], chances, ordered)) / 2.56 or ordered.std()
    beyond = levels - levels.clip(chances[0], chances[-1])
    return np.interp(levels, chances, ordered) + _OVERSHOOT * spread * beyond
