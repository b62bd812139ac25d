"""The default calibration: a smooth level map, from rows that the model did not train on."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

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


@dataclass
class Probits:
    """Where held-out targets fell in their distributions. A calibrated model gives N(0, 1)."""

    values: np.ndarray
    weights: np.ndarray

    def level_map(self) -> PiecewiseLinear:
        """The map from a nominal probit to the one that the held-out rows had."""
        values, chances, n = ranked(self.values, self.weights)
        nominal = ndtri(chances)
        lower = ndtri([level for level, needed in _ANCHORS.items() if n >= needed])
        knots = np.r_[lower, 0, -lower[::-1]]
        spread = max(np.ptp(np.interp([-1, 1], nominal, values)) / 2, 1 if n < 10 else 0)
        beyond = knots - knots.clip(nominal[0], nominal[-1])
        fitted = np.interp(knots, nominal, values) + spread * beyond + 1e-6 * knots
        # A median that is off by no more than its own noise is left alone.
        middle, noise = fitted[len(lower)], 1.25 * spread / np.sqrt(n)
        kept = middle * middle**2 / (middle**2 + noise**2 + 1e-300)
        fitted[len(lower)] = kept.clip(*(middle + fitted[[len(lower) - 1, len(lower) + 1]]) / 2)
        return PiecewiseLinear(knots, fitted[None])

    def then(self, newer: "Probits", keep: int) -> "Probits":
        """The last `keep` of these probits followed by the newer ones."""
        return Probits(
            np.r_[self.values, newer.values][-keep:], np.r_[self.weights, newer.weights][-keep:]
        )


def held_out_probits(
    learned: Learned, rows: Rows, splits: Splits, rng: np.random.Generator
) -> Probits | None:
    """An estimate of the fitted model's probits on fresh rows, if any row was held out.

    A member errs more than its ensemble, by the variance among the members. Its probits are
    shrunk by that share, or the ensemble's intervals would be too wide.
    """
    held = np.concatenate([split.held for split in splits.held_out])
    if len(held) == 0:
        return None
    index, first = np.unique(held, return_index=True)
    values, disagreement = (
        np.concatenate(part)[first] for part in zip(*learned.held_out, strict=True)
    )
    knots, targets = learned.model.knots, rows.jittered_targets(index, rng)
    errors = (targets - values[:, len(knots) // 2]) ** 2
    share = _trimmed_mean(disagreement) / max(_trimmed_mean(errors), 1e-300)
    shrink = np.sqrt(1 - min(_UNDERSTATEMENT * share, _MOST_REMOVED))
    probits = PiecewiseLinear(knots, values).inverse(targets[:, None], "right")[:, 0]
    order = rng.permutation(len(index))
    return Probits(shrink * probits.clip(-1e9, 1e9)[order], rows.weights[index[order]])


def _trimmed_mean(squares: np.ndarray) -> float:
    return float(np.minimum(squares, np.quantile(squares, 0.99, method="lower")).mean())
