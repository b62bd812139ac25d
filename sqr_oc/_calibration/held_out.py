"""The default calibration: a smooth level map, from rows that the network did not train on."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from sqr_oc._calibration.ranks import ranked
from sqr_oc._inference.networks import Network
from sqr_oc._inputs.chunks import by_chunks
from sqr_oc._inputs.rows import Rows
from sqr_oc.distributions._maps import PiecewiseLinear

KEPT = 5000
# Members disagree less on a row that most of them trained on than they do on a fresh one.
_UNDERSTATEMENT = 1.4
# Members share part of their error, however much they disagree, and averaging leaves that part.
_MOST_REMOVED = 0.6
# The lower levels at which the map is fitted, each with the rows it takes to be worth fitting.
_ANCHORS = {0.005: 1000, 0.025: 0, 0.07: 1000, 0.15: 0, 0.3: 1000}


@dataclass
class Scores:
    """Where held-out targets fell, as normal scores. A calibrated model gives N(0, 1)."""

    values: np.ndarray
    weights: np.ndarray

    def level_map(self) -> PiecewiseLinear:
        """The map from a nominal score to the one that the held-out rows had."""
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

    def then(self, newer: "Scores", keep: int) -> "Scores":
        """The last `keep` of these scores followed by the newer ones."""
        return Scores(
            np.r_[self.values, newer.values][-keep:], np.r_[self.weights, newer.weights][-keep:]
        )


def fresh_scores(
    network: Network, rows: Rows, index: np.ndarray, rng: np.random.Generator
) -> Scores:
    """The ensemble's scores on rows that no member trained on."""
    values = by_chunks(
        lambda part: network.values(rows.features(index[part])), len(index), network.row_cost
    )
    return Scores(_scores(network, values, rows.jittered_targets(index, rng)), rows.weights[index])


def out_of_fold_scores(
    network: Network, rows: Rows, held_out: np.ndarray, rng: np.random.Generator
) -> Scores:
    """An estimate of the ensemble's scores, from each member's on the rows it held out.

    A member errs more than the ensemble, by the variance among the members. Its scores are
    shrunk by that share, or the ensemble's intervals would be too wide.
    """
    index, first = np.unique(held_out, return_index=True)
    member = first // held_out.shape[1]

    def own_values_and_disagreement(part: slice) -> np.ndarray:
        values = network.member_values(rows.features(index[part]))
        medians = values[:, :, len(network.knots) // 2]
        return np.c_[values[member[part], np.arange(values.shape[1])], medians.var(axis=0)]

    found = by_chunks(own_values_and_disagreement, len(index), network.row_cost)
    values, disagreement = found[:, :-1], found[:, -1]
    targets = rows.jittered_targets(index, rng)
    errors = (targets - values[:, len(network.knots) // 2]) ** 2
    share = _trimmed_mean(disagreement) / max(_trimmed_mean(errors), 1e-300)
    shrink = np.sqrt(1 - min(_UNDERSTATEMENT * share, _MOST_REMOVED))
    order = rng.permutation(len(index))
    return Scores(shrink * _scores(network, values, targets)[order], rows.weights[index[order]])


def _scores(network: Network, values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    scores = PiecewiseLinear(network.knots, values).inverse(targets[:, None], "right")
    return scores[:, 0].clip(-1e9, 1e9)


def _trimmed_mean(squares: np.ndarray) -> float:
    return float(np.minimum(squares, np.quantile(squares, 0.99, method="lower")).mean())
