"""The default calibration: a smooth level map, from rows that the model did not train on."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit
from scipy.stats import rankdata

from sqr_oc._calibration import interval_censored
from sqr_oc._calibration.conformal import break_ties, ranked
from sqr_oc._calibration.held_out import OutOfFold
from sqr_oc._calibration.protocol import Query, Step, Uncalibrated
from sqr_oc._data.splits import ROWS_IN_ALL
from sqr_oc._persistence import saved_as
from sqr_oc._support.masking import blurred, secret_rng
from sqr_oc.distributions._maps import Map, PiecewiseLinear

# The lower levels at which the map is fitted, each with the rows it takes to be worth fitting.
_ANCHORS = {0.005: 1000, 0.025: 0, 0.07: 300, 0.15: 0, 0.3: 1000}
_PERIODS = 8
_FRESH = 400  # probits, which set a coverage to within about 0.015
_LEAST_SIZE = 5.0


@saved_as("probits", keeps="masked")
@dataclass
class Probits:
    """Where held-out targets fell in their distributions. A calibrated model gives N(0, 1)."""

    values: np.ndarray
    weights: np.ndarray
    # For a mean and for a spread, if rows have correlated errors.
    effective_sizes: tuple[float, float] | None = None
    highs: np.ndarray | None = None  # if given, each probit lies anywhere from its value to this

    def level_map(self) -> PiecewiseLinear:
        """The map from a nominal probit to the one that the held-out rows had."""
        values, chances, n = ranked(self.values, self.weights)
        lower = ndtri([level for level, needed in _ANCHORS.items() if n >= needed])
        knots = np.r_[lower, 0, -lower[::-1]]
        # With few independent rows, a new one lies further out than they do, as in Student's t.
        n_mean, n_spread = self.effective_sizes or (n, n)
        read = (
            stdtrit(n_spread, ndtr(knots)) * np.sqrt(1 + 1 / n_mean)
            if self.effective_sizes
            else knots
        )
        if self.highs is not None:
            weights = self.weights * (n_spread / self.weights.sum())
            found = interval_censored.level_map(self.values, self.highs, weights)
            return (
                PiecewiseLinear(knots, found.forward(read[None])) if self.effective_sizes else found
            )

        nominal = ndtri(chances)
        spread = max(np.ptp(np.interp([-1, 1], nominal, values)) / 2, 1 if n < 10 else 0)
        beyond = read - read.clip(nominal[0], nominal[-1])
        fitted = np.interp(read, nominal, values) + spread * beyond + 1e-6 * knots
        # A median that is off by no more than its own noise is left alone.
        middle, noise = fitted[len(lower)], 1.25 * spread / np.sqrt(n_mean)
        kept = middle * middle**2 / (middle**2 + noise**2 + 1e-300)
        fitted[len(lower)] = kept.clip(*(middle + fitted[[len(lower) - 1, len(lower) + 1]]) / 2)
        return PiecewiseLinear(knots, fitted[None])

    def then(self, newer: "Probits", keep: int) -> "Probits":
        """The last `keep` of these probits followed by the newer ones."""
        values, weights = np.r_[self.values, newer.values], np.r_[self.weights, newer.weights]
        sizes = (
            self.effective_sizes
            and newer.effective_sizes
            and max(self.effective_sizes, newer.effective_sizes)
        )
        if self.highs is None and newer.highs is None:
            return Probits(values[-keep:], weights[-keep:], sizes)
        highs = np.r_[self.limits()[1], newer.limits()[1]]
        return Probits(values[-keep:], weights[-keep:], sizes, highs[-keep:])

    def masked(self) -> "Probits":
        """Blurred and shuffled, or each would give its row's target."""
        order = secret_rng(self.values).permutation(len(self.values))
        highs = None if self.highs is None else self.highs[order]
        values = blurred(self.values) if highs is None else self.values
        return Probits(values[order], self.weights[order], self.effective_sizes, highs)

    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """Between what each probit lies."""
        return self.values, self.values if self.highs is None else self.highs


@saved_as("level_map", keeps="predictions")
@dataclass
class LevelMap(Step):
    """Reads each row at the probits that the held-out rows had."""

    map: Map
    probits: Probits  # kept for later calls of `partial_fit` to add to

    @classmethod
    def fit(cls, held: OutOfFold, uncalibrated: Uncalibrated) -> Self | None:
        """From these rows' probits, and the newest of the earlier ones."""
        earlier = held.earlier(cls)
        if not len(held):
            return earlier
        low, high = held.probits(uncalibrated)
        sizes = effective_sizes(held, break_ties(low, high, held.rng))
        highs = high if held.target.by_likelihood else None
        probits = Probits(low * held.shrinkage, held.weights, sizes, highs)
        kept = probits.masked()
        if earlier:
            # Once the weights have moved, the earlier probits are those of another model.
            useful = _FRESH if held.learned.history.best_step else held.n_seen // 2
            keep = min(ROWS_IN_ALL, max(len(held), useful))
            probits, kept = (earlier.probits.then(one, keep) for one in (probits, kept))
        return cls(probits.level_map(), kept)

    def apply(self, uncalibrated: Uncalibrated, query: Query) -> Uncalibrated:
        return uncalibrated.before(self.map)


def effective_sizes(held: OutOfFold, probits: np.ndarray) -> tuple[float, float] | None:
    """The rows over their design effect, by groups or by periods of time, whichever is less."""
    clusters, splits, times = [], held.splits, held.splits.dependence.times
    if splits.dependence.groups is not None:
        clusters.append(splits.units[held.index])
    if times is not None:
        cuts = np.quantile(times[held.index], np.arange(1, _PERIODS) / _PERIODS)
        clusters.append(cuts.searchsorted(times[held.index]))
    if not clusters:
        return None
    ranks, found = rankdata(probits) / (len(probits) + 1), []
    for measure in (ranks - 0.5, np.abs(ranks - 0.5)):
        centred = measure - measure.mean()
        together = max((np.bincount(labels, centred) ** 2).sum() for labels in clusters)
        effect = max(1, together / max(centred @ centred, 1e-300))
        found.append(max(_LEAST_SIZE, len(held) / effect))
    return found[0], found[1]
