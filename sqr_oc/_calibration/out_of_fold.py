"""The default calibration: a smooth level map, from rows that the model did not train on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit
from scipy.stats import rankdata

from sqr_oc._calibration.horizon import Horizon
from sqr_oc._calibration.ranks import ranked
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
_STRETCHES = 8
_LEAST_WORTH = 5.0


@dataclass
class Probits:
    """Where held-out targets fell in their distributions. A calibrated model gives N(0, 1)."""

    values: np.ndarray
    weights: np.ndarray
    # Rows that err together are worth fewer independent ones: this many, for a mean and a spread.
    worth: tuple[float, float] | None = None

    def level_map(self) -> PiecewiseLinear:
        """The map from a nominal probit to the one that the held-out rows had."""
        values, chances, n = ranked(self.values, self.weights)
        nominal = ndtri(chances)
        lower = ndtri([level for level, needed in _ANCHORS.items() if n >= needed])
        knots = np.r_[lower, 0, -lower[::-1]]
        spread = max(np.ptp(np.interp([-1, 1], nominal, values)) / 2, 1 if n < 10 else 0)
        # With few independent rows, a new one lies further out than they do, as in Student's t.
        n_mean, n_spread = self.worth or (n, n)
        read = stdtrit(n_spread, ndtr(knots)) * np.sqrt(1 + 1 / n_mean) if self.worth else knots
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
        return Probits(values[-keep:], weights[-keep:], worth)


class OutOfFold(NamedTuple):
    """What the held-out rows say of the fitted model's errors on new rows."""

    probits: Probits | None = None
    horizon: Horizon | None = None


def out_of_fold(
    learned: Learned, rows: Rows, splits: Splits, rng: np.random.Generator
) -> OutOfFold:
    """Gather the splits' held-out rows, and estimate the fitted model's probits from them."""
    index = np.concatenate([split.held for split in splits.held_out])
    if len(index) == 0:
        return OutOfFold()
    values, disagreement = map(np.concatenate, zip(*learned.held_out, strict=True))
    knots, times, horizon = learned.model.knots, splits.dependence.times, None
    if times is None:
        index, first = np.unique(index, return_index=True)
        values, disagreement = values[first], disagreement[first]
    targets = rows.jittered_targets(index, rng)
    if times is not None:
        leads = np.concatenate(
            [times[held] - times[train].max() for train, held in splits.held_out]
        )
        if leads.max() > 0:
            horizon = Horizon.fit(float(times.max()), leads, knots, values, targets)
            values = horizon.apply(horizon.end + leads, knots, values)

    probits = (
        PiecewiseLinear(knots, values).inverse(targets[:, None], "right")[:, 0].clip(-1e9, 1e9)
    )
    worth = None
    if splits.dependence.declared:
        worth = _worth(probits, index, splits)
    else:
        probits *= _shrinkage(disagreement, targets - values[:, len(knots) // 2])
    order = rng.permutation(len(index))
    return OutOfFold(
        Probits(probits[order], rows.weights[index[order]], worth), horizon and horizon.doubted()
    )


def _shrinkage(disagreement: np.ndarray, errors: np.ndarray) -> float:
    """A member errs more than its ensemble, whose intervals would else be too wide.

    This is for independent rows only. Members that trained on a row's group or time know much of
    its target, so their disagreement there says nothing of new rows.
    """
    share = _trimmed_mean(disagreement) / max(_trimmed_mean(errors**2), 1e-300)
    return float(np.sqrt(1 - min(_UNDERSTATEMENT * share, _MOST_REMOVED)))


def _worth(probits: np.ndarray, index: np.ndarray, splits: Splits) -> tuple[float, float] | None:
    """The rows over their design effect, by groups or by stretches of time, whichever is less."""
    clusters, times = [], splits.dependence.times
    if splits.dependence.groups is not None:
        clusters.append(splits.units[index])
    if times is not None:
        cuts = np.quantile(times[index], np.arange(1, _STRETCHES) / _STRETCHES)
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
