"""The default calibration: a smooth level map, from rows that the model did not train on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit
from scipy.stats import rankdata

from sqr_oc._calibration import by_chance
from sqr_oc._calibration.conformal import break_ties
from sqr_oc._calibration.horizon import Horizon
from sqr_oc._calibration.ranks import ranked
from sqr_oc._data.keys import mix
from sqr_oc._data.rows import Rows
from sqr_oc._data.splits import Splits
from sqr_oc._models.protocol import Learned
from sqr_oc.distributions._maps import PiecewiseLinear

# On a fresh row, the members' mean squared error is the ensemble's plus their variance. A held-out
# row understates that variance, since all members but one trained on it. This factor, and the cap
# below, were fitted on inner splits of the ten tables and the tuning suite.
# `benchmarks.shrinkage` measures both.
_UNDERSTATEMENT = 1.4
# Members share part of their error, however much they disagree, and averaging leaves that part.
_MOST_REMOVED = 0.6
# The lower levels at which the map is fitted, each with the rows it takes to be worth fitting.
_ANCHORS = {0.005: 1000, 0.025: 0, 0.07: 1000, 0.15: 0, 0.3: 1000}
_LEVELS = np.arange(1, 20) / 20
_PERIODS = 8
_LEAST_WORTH = 5.0


@dataclass
class Probits:
    """Where held-out targets fell in their distributions. A calibrated model gives N(0, 1)."""

    values: np.ndarray
    weights: np.ndarray
    # Rows that err together are worth fewer independent ones: this many, for a mean and a spread.
    worth: tuple[float, float] | None = None
    highs: np.ndarray | None = None  # if given, each probit lies anywhere from its value to this

    def level_map(self) -> PiecewiseLinear:
        """The map from a nominal probit to the one that the held-out rows had."""
        values, chances, n = ranked(self.values, self.weights)
        lower = ndtri([level for level, needed in _ANCHORS.items() if n >= needed])
        knots = np.r_[lower, 0, -lower[::-1]]
        # With few independent rows, a new one lies further out than they do, as in Student's t.
        n_mean, n_spread = self.worth or (n, n)
        read = stdtrit(n_spread, ndtr(knots)) * np.sqrt(1 + 1 / n_mean) if self.worth else knots
        if self.highs is not None:
            weights = self.weights * (n_spread / self.weights.sum())
            found = by_chance.level_map(self.values, self.highs, weights)
            return PiecewiseLinear(knots, found.forward(read[None])) if self.worth else found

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
        worth = self.worth and newer.worth and max(self.worth, newer.worth)
        if self.highs is None and newer.highs is None:
            return Probits(values[-keep:], weights[-keep:], worth)
        highs = np.r_[self.limits()[1], newer.limits()[1]]
        return Probits(values[-keep:], weights[-keep:], worth, highs[-keep:])

    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """Between what each probit lies."""
        return self.values, self.values if self.highs is None else self.highs


class OutOfFold(NamedTuple):
    """What the held-out rows say of the fitted model's errors on new rows."""

    probits: Probits
    held: np.ndarray  # the rows, the same for every target
    horizon: Horizon | None
    values: np.ndarray  # their quantiles at the knots


def out_of_fold(
    learned: Learned, rows: Rows, splits: Splits, rng: np.random.Generator
) -> OutOfFold | None:
    """Estimate the fitted model's probits, for `rows` that are aimed at its target."""
    index = np.concatenate([split.held for split in splits.held_out])
    if len(index) == 0:
        return None
    values, disagreement = map(np.concatenate, zip(*learned.held_out, strict=True))
    knots, times, horizon = learned.model.knots, splits.dependence.times, None
    if times is None:
        # In an order that owes nothing to the table's, since later pieces displace the first.
        index, first = np.unique(index, return_index=True)
        order = np.argsort(mix(index))
        index, values, disagreement = index[order], values[first[order]], disagreement[first[order]]
    coded, [chance] = rows.aimed().take(index), rows.by_chance
    limits = np.hstack(coded.limits()) if chance else coded.jittered(rng)

    def probits_of(values: np.ndarray) -> np.ndarray:
        return PiecewiseLinear(knots, values).inverse(limits, "right").clip(-1e9, 1e9).T

    def loss_of(values: np.ndarray) -> float:
        if chance:
            windows = limits + (limits[:, :1] == limits[:, 1:]) * np.array([-0.025, 0.025])
            found = PiecewiseLinear(knots, values).inverse(windows, "right")
            return float(by_chance.surprise(*found.T).mean())
        errors = limits - PiecewiseLinear(knots, values).forward(ndtri(_LEVELS)[None])
        return float(np.mean(errors * (_LEVELS - (errors < 0))))

    if times is not None:
        leads = np.concatenate(
            [times[held] - times[train].max() for train, held in splits.held_out]
        )
        if leads.max() > 0:
            horizon = Horizon.fit(float(times.max()), leads, knots, values, loss_of)
            values, horizon = horizon.apply(horizon.end + leads, knots, values), horizon.doubted()

    low, high = probits_of(values)[[0, -1]]
    worth = None
    if splits.dependence.declared:
        worth = _worth(break_ties(low, high, rng), index, splits)
    elif not chance:
        low = low * _shrinkage(disagreement, limits[:, 0] - values[:, len(knots) // 2])
    return OutOfFold(
        Probits(low, rows.weights[index], worth, high if chance else None), index, horizon, values
    )


def _shrinkage(disagreement: np.ndarray, errors: np.ndarray) -> float:
    """A member errs more than its ensemble, whose intervals would else be too wide.

    This is for independent rows only. Members that trained on a row's group or time know much of
    its target, so their disagreement there says nothing of new rows.
    """
    share = _trimmed_mean(disagreement) / max(_trimmed_mean(errors**2), 1e-300)
    return float(np.sqrt(1 - min(_UNDERSTATEMENT * share, _MOST_REMOVED)))


def _worth(probits: np.ndarray, index: np.ndarray, splits: Splits) -> tuple[float, float] | None:
    """The rows over their design effect, by groups or by periods of time, whichever is less."""
    clusters, times = [], splits.dependence.times
    if splits.dependence.groups is not None:
        clusters.append(splits.units[index])
    if times is not None:
        cuts = np.quantile(times[index], np.arange(1, _PERIODS) / _PERIODS)
        clusters.append(cuts.searchsorted(times[index]))
    if not clusters:
        return None
    ranks, found = rankdata(probits) / (len(probits) + 1), []
    for measure in (ranks - 0.5, np.abs(ranks - 0.5)):
        centred = measure - measure.mean()
        together = max((np.bincount(labels, centred) ** 2).sum() for labels in clusters)
        effect = max(1, together / max(centred @ centred, 1e-300))
        found.append(max(_LEAST_WORTH, len(index) / effect))
    return found[0], found[1]


def _trimmed_mean(squares: np.ndarray) -> float:
    return float(np.minimum(squares, np.quantile(squares, 0.99, method="lower")).mean())
