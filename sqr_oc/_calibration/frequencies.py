"""Give each tied value, and each part of a long tail, the frequency that the training table has.

The held-out rows may have few of a rare value. This correction needs none, since it compares two
totals, and so it can use every row.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from sqr_oc._calibration.held_out import OutOfFold
from sqr_oc._calibration.protocol import Query, Step, Uncalibrated
from sqr_oc._ensemble.blend import Blend
from sqr_oc._persistence import saved_as
from sqr_oc._support.chunks import chunks, sample_rows
from sqr_oc._targets.coding import TargetCoding
from sqr_oc._uncertainty.groups import GroupEffects
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import Map, PiecewiseLinear

_MOST_ROWS, _FEWEST_BEYOND, _MOST_CUTS = 50_000, 5, 24
_GAP = 0.5
# The shares of the rows at which the map changes nothing, unless a cut is within `_APART` of them.
_FIXED, _APART = np.arange(1, 20) / 20, 0.025


@saved_as("value_map", keeps="predictions")
@dataclass
class ValueMap(Step):
    """A map of the coded target, after the model."""

    map: Map

    @classmethod
    def fit(cls, held: OutOfFold, uncalibrated: Uncalibrated) -> Self | None:
        # With declared splits the training rows are not like the new ones, and a batch has too few.
        unlike = held.censored.any() or held.earlier_steps or held.splits.dependence.declared
        target, rows = held.target, held.rows
        if unlike or not len(held) or not len(target.decode.kinks()) or target.is_constant:
            return None
        # Trees and groups remember their training rows, so they are compared on the held-out ones.
        remembers = isinstance(held.model, Blend) or held.uncertainty.term(GroupEffects)
        index = held.index if remembers else sample_rows(len(rows), _MOST_ROWS, held.rng)
        order = np.argsort(rows.targets().middle[index, 0])
        index = index[order]
        coded = rows.targets().middle[index, 0]
        if not len(cuts := _cuts(target, coded)):
            return None
        predicted = (
            uncalibrated.chain.select(order) if remembers else held.uncalibrated_at(index).chain
        )
        shares = rows.weights[index] / rows.weights[index].sum()
        return cls(_matching(target, predicted, coded, shares, cuts))

    def apply(self, uncalibrated: Uncalibrated, query: Query) -> Uncalibrated:
        return uncalibrated.then(self.map)


def _matching(
    target: TargetCoding, predicted: Chain, coded: np.ndarray, shares: np.ndarray, cuts: np.ndarray
) -> Map:
    """The map under which as many rows are expected below each cut as lie there."""
    # A cut moves no further than rows' own tails reach, so a precise model stays precise.
    reach = np.ptp(predicted.forward(np.array([[-2.5, 2.5]])), axis=1).mean() / 2
    grid = np.unique(cuts + reach * np.array([[-1], [-0.1], [0], [0.1], [1]]))
    expected = sum(
        shares[part] @ ndtr(predicted.select(part).inverse(grid[None], "right"))
        for part in chunks(len(coded), len(grid))
    )
    observed = np.cumsum(shares)[coded.searchsorted(cuts) - 1]
    knots = np.interp(_probit(observed), _probit(expected), grid).clip(cuts - reach, cuts + reach)
    knots += 1e-9 * np.arange(len(cuts))

    if not target.by_likelihood:
        # Away from its cuts, a continuous target is left where the model puts it.
        apart = np.abs(_FIXED[:, None] - coded.searchsorted(cuts) / len(coded)).min(axis=1) > _APART
        beside = np.r_[cuts - 1.5 * reach, cuts + 1.5 * reach]
        beside = beside[np.abs(beside[:, None] - cuts).min(axis=1) > 1.4 * reach]
        fixed = np.setdiff1d(np.r_[coded[(_FIXED[apart] * len(coded)).astype(int)], beside], knots)
        fixed = fixed[knots.searchsorted(fixed) == cuts.searchsorted(fixed)]
        knots, cuts = (np.sort(np.r_[part, fixed]) for part in (knots, cuts))
    knots, cuts = (np.r_[part[0] - 1, part, part[-1] + 1] for part in (knots, cuts))
    return PiecewiseLinear(knots, cuts[None])


def _cuts(target: TargetCoding, coded: np.ndarray) -> np.ndarray:
    """Where to compare the frequencies, given the sorted coded targets."""
    kinks = target.decode.kinks()
    if not target.by_likelihood:
        low, high = np.quantile(coded, _FIXED[[0, -1]])
        kinks = kinks[(kinks < low) | (kinks > high)]
    cuts = np.unique(np.r_[target.ties.low, target.ties.high, kinks])
    below = coded.searchsorted(cuts)
    # Of the cuts that part the same rows, the first is enough, and the last if a gap lies between.
    first, last = below.searchsorted(below), np.diff(below, append=-1) != 0
    usable = (first == np.arange(len(cuts))) | (last & (cuts - cuts[first] > _GAP))
    cuts = cuts[usable & (np.minimum(below, len(coded) - below) >= _FEWEST_BEYOND)]
    if len(cuts) <= _MOST_CUTS:
        return cuts
    # Those that border the most rows, or the widest gaps, matter most.
    sizes = np.diff(_probit(coded.searchsorted(cuts) / len(coded))) + np.diff(cuts)
    return np.sort(
        cuts[np.argsort(np.maximum(np.r_[np.inf, sizes], np.r_[sizes, np.inf]))[-_MOST_CUTS:]]
    )


def _probit(chances: np.ndarray | int) -> np.ndarray:
    return ndtri(np.clip(chances, 1e-12, 1 - 1e-12))
