"""Groups as a random effect: a linear mixed model on the features, beside f.

f has seen the known groups, and so has learned their levels by heart, through their names or their
measurements. The mixed model keeps the two apart. Its fixed part is validated on whole groups, and
its random part has a level, slopes and curves for each. A known group's centre moves towards the
sum of the two, as far as held-out rows support that. A new group's moves to the fixed part, as far
as f's departures from that belong to groups, and it gets the variance between them.

Validating f itself on whole groups was worse: a tree's steps then stay in a known group's
predictions, and a column that is wrongly taken for a group costs f its fine detail.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from sqr_oc._data.clusters import FEWEST_CLUSTERS, intraclass_correlations
from sqr_oc._data.groups import GroupKeys
from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import take
from sqr_oc._uncertainty.context import Context
from sqr_oc._uncertainty.fixed_part import SPREADS, FixedPart, winsorised
from sqr_oc._uncertainty.mixed_model import (
    FOLDS,
    combined,
)
from sqr_oc._uncertainty.protocol import Effect, Reading, Term
from sqr_oc._uncertainty.random_part import MixedModel, random_effects

# Where groups differ in slopes too, about this share of the variance between them is in the level.
_IN_THE_LEVEL = 0.75
_BY_HEART = 1.3  # f's error variance on a new group, over that of the fixed part
# This many held-out rows of new groups can raise the variance. They are from the smallest groups,
# which are often unlike the rest, so all else that they say is weighed against a prior.
_SHOWN, _PRIOR_ROWS = 20, 150
_PROBED = 200
# Held-out rows see single members of f, whose odds against the mixed model this corrects.
_ENSEMBLE = 0.7


@saved_as("group_effects", keeps="aggregates")
@dataclass
class GroupEffects(Term):
    """Without a mixed model, a new group only gets the variance."""

    keys: GroupKeys
    variance: float
    correlation: float  # of two errors in one new group
    mixed: MixedModel | None = None

    @classmethod
    def fit(cls, context: Context) -> Self | None:
        earlier = context.earlier(cls)
        keys = earlier.keys if earlier else context.keys
        if keys is None or context.rows.encoder.columns[keys.column].direction:
            return None
        found = _fitted(FixedPart(context, keys))
        return found or (earlier and earlier.carried(context))  # type: ignore[return-value]

    def carried(self, context: Context) -> Self:
        """The mixed model would hold every row at what the earlier ones taught."""
        variance = self.variance * (_BY_HEART if self.mixed else 1)
        return replace(self, variance=variance, mixed=None)

    def apply(self, effect: Effect, rows: Reading) -> Effect:
        slots, known, new = self.keys.look_up(rows.raw)
        if not (mixed := self.mixed):
            return self.of(effect, known, new)
        design = mixed.features.design(rows.features)
        fixed = design @ mixed.fixed
        basis = np.hstack([design, fixed[:, :1]])[:, mixed.basis]
        random = combined(basis, take(mixed.coefficients, slots).astype(float))
        to_fixed = fixed[:, :-1] - rows.centres
        to_known = random if mixed.on_f else to_fixed + random
        factors, spreads = take(mixed.factors, slots)[:, None], fixed[:, -1:].clip(*SPREADS)
        return self.of(effect, known, new, to_known, to_fixed, factors, spreads)

    def of(
        self,
        effect: Effect,
        known: Any,
        new: Any,
        to_known: Any = 0.0,
        to_fixed: Any = 0.0,
        factors: Any = 1.0,
        spreads: Any = 1.0,
    ) -> Effect:
        """The effect on rows that are so far in a known group, and so far in a new one."""
        weights = (self.mixed.known_weight, self.mixed.new_weight) if self.mixed else (0, 0)
        known_share, new_share = known * weights[0], new * weights[1]
        return effect.plus(
            known_share * to_known + new_share * to_fixed, new * self.variance * np.square(spreads)
        )._replace(
            factor=effect.factor * (1 + known * (factors - 1)),
            novelty=new,
            retained=1.0 if self.mixed and self.mixed.on_f else 1 - known_share - new_share,
        )


def _fitted(part: FixedPart) -> GroupEffects | None:
    context, held = part.context, part.held
    declared = context.splits.dependence.groups is not None  # then f is for new groups
    if part.n_groups < (FOLDS if declared else FEWEST_CLUSTERS):
        return None
    if declared and context.in_batches:
        return None
    _, known, new = (part[held] for part in part.membership)
    centres = context.scale.centres(context.values)
    residuals, weights = context.errors()[0], part.weights[held] * known[:, 0]
    if np.count_nonzero(weights) < FEWEST_CLUSTERS:
        return None

    unseen = _unseen(part)
    to_fixed = part.out_of_fold(part.fixed)[held] - centres
    own, theirs = (_mean_square(one, weights) for one in (residuals, residuals - to_fixed))
    between = theirs * _pooled_correlation(winsorised(residuals - to_fixed), part.groups[held])
    theirs *= (part.n_groups + 1) / (part.n_groups - 2)  # as in Student's t
    between = 0.0 if declared else max(between, 0) / _IN_THE_LEVEL
    variance = min(between, max(theirs - _left_to_f(part, own, weights > 0), 0))
    term, moves = GroupEffects(part.keys, _BY_HEART * variance, min(between / theirs, 1)), []
    if not context.in_batches:
        mixed, to_known = random_effects(part, centres)
        odds = _slope(residuals, to_known, weights, 0.0, 0)
        mixed.known_weight = odds * _ENSEMBLE / (odds * _ENSEMBLE + 1 - odds)
        ratio = _mean_square(residuals - mixed.known_weight * to_known, weights) / own
        mixed.factors = (mixed.factors * np.sqrt(min(ratio, 1))).clip(max=1 if part.on_f else 9)
        if not (part.on_f or declared):
            prior = min(between / max(theirs - own, 1e-12), 1)
            mixed.new_weight = _slope(residuals, to_fixed, unseen[:, 0], prior, _PRIOR_ROWS)
            term.variance = variance
        spreads = part.out_of_fold(part.spread)[held].clip(*SPREADS)
        factors = mixed.factors[part.membership[0][held], None]
        term.mixed, moves = mixed, [to_known, to_fixed, factors, spreads]
    if declared:
        return term
    if unseen.sum() >= _SHOWN:
        effect = term.of(Effect(), known, new, *moves)
        context.effect = effect._replace(variance=effect.variance * (1 - unseen))
        multiple = context.likeliest(effect.variance * unseen)
        share = 1 if multiple > 1 else unseen.sum() / (unseen.sum() + _PRIOR_ROWS)
        term.variance *= 1 + share * (multiple - 1)
    context.effect = term.of(Effect(), known, new, *moves)
    return term


def _left_to_f(part: FixedPart, own: float, known: np.ndarray) -> float:
    """The variance that f gives a value that it has not seen. `own` is that of the `known` rows."""
    context, j = part.context, part.keys.column
    if context.scale.median is None:
        return own
    rows = context.rng.choice(np.flatnonzero(part.membership[1]), _PROBED)
    column, cells = context.rows.encoder.columns[j], context.rows.cells[part.index[rows], j]
    unknown = cells + 0.01 * column.scale if column.scale else -np.ones(_PROBED)
    expected = context.probe_noise(part.index[rows], [j], unknown[None, :, None]).mean()
    # Calibration will scale it so that known rows are covered.
    targets = context.rows.targets().take(context.index)
    residuals, variances = context.residuals(context.values, targets)
    gain = np.quantile((np.abs(residuals) / np.sqrt(variances + 1e-12))[known], 0.9) / ndtri(0.95)
    return float(expected * gain**2)


def _unseen(part: FixedPart) -> np.ndarray:
    """`(n, 1)`: 1 for the held-out rows whose value the model that predicted them never met."""
    context = part.context
    values = np.asarray(context.rows.cells[:, part.keys.column])
    if not context.is_held_out:
        return np.zeros((len(part.held), 1))
    met = np.concatenate(
        [np.isin(values[held], values[train]) for train, held in context.splits.held_out]
    )
    pooled = context.rows.encoder.columns[part.keys.column].kind == "category"
    return (part.membership[2][part.held, 0] * (pooled | ~met))[:, None]


def _slope(
    errors: np.ndarray, moves: np.ndarray, weights: np.ndarray, prior: float, n: int
) -> float:
    """From 0 to 1, with a prior that is worth n rows.

    It is by least squares, since a class's or a rate's residuals are right only in the mean.
    """
    errors, moves = winsorised(errors), winsorised(moves)
    squares = np.square(moves).sum(axis=1)
    pull = n * squares.mean() + 1e-12
    found = (weights @ (errors * moves).sum(axis=1) + pull * prior) / (weights @ squares + pull)
    return float(np.clip(found, 0, 1))


def _pooled_correlation(errors: np.ndarray, groups: np.ndarray) -> float:
    """The outputs' intraclass correlations, weighted by their variances."""
    weights = np.square(errors).mean(axis=0) + 1e-300
    return float(np.average(intraclass_correlations(errors, groups, sure=0), weights=weights))


def _mean_square(errors: np.ndarray, weights: np.ndarray) -> float:
    return float(np.average(np.square(winsorised(errors)).mean(axis=1), weights=weights)) + 1e-12
