"""Each column of categories as a random effect.

The model holds each category's shrunken mean. This term adds the posterior variance: all of the
variance between the categories for an unseen one, and a part of it for a rare one.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sqr_oc._data.clusters import within_share
from sqr_oc._data.columns import Column
from sqr_oc._data.matching import KnownValues
from sqr_oc._features.categories import count_labels, slots_of, unlearned_shares
from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import is_traced, take
from sqr_oc._uncertainty.context import MOST_COLUMNS, Context
from sqr_oc._uncertainty.groups import GroupEffects
from sqr_oc._uncertainty.protocol import Effect, Reading, Term

_ROWS = 3000  # probed, for all columns together
_SHOWN = 20  # with this many held-out rows of unseen categories, their errors set the variance
_FIXED = 0.01  # the share of a nested column's variance that may lie within groups


@saved_as("category_effect", keeps="aggregates")
@dataclass
class CategoryEffect:
    """One column's. Numbers that act as categories count too."""

    position: int
    column: Column
    shift: np.ndarray  # (1, outputs): from an unseen category's centre to the average one's
    variance: float  # for an unseen category
    rare: np.ndarray | None  # the variance in each slot
    nested: bool  # whether it is fixed within a group, whose effect then stands for its own

    def unseen(self, cells: Any) -> tuple[Any, Any]:
        """Each `(n, 1)`: the rows' slots, and how far their category is a new one."""
        x = cells[:, [self.position]]
        slots, membership = slots_of(self.column, x)
        # A missing value is a category of its own if training had any.
        return slots, np.where(np.isnan(x) & self.column.has_missing, 0.0, 1.0 - membership)

    def apply(self, effect: Effect, cells: Any) -> Effect:
        """With this column's part."""
        slots, unseen = self.unseen(cells)
        rare = 0.0 if self.rare is None else (1 - unseen) * take(self.rare, slots)
        if not self.nested:
            return effect.plus(unseen @ self.shift, self.variance * unseen + rare)
        variance = np.square(effect.retained) * (self.variance * unseen + rare)
        effect = effect.plus(effect.retained * unseen @ self.shift)
        return effect._replace(variance=np.maximum(effect.variance, variance))


@saved_as("category_effects", keeps="nothing")
@dataclass
class CategoryEffects(Term):
    """The columns' effects, taken as independent."""

    effects: list[CategoryEffect]

    @classmethod
    def fit(cls, context: Context) -> Self | None:
        records = enumerate(context.rows.encoder.columns)
        columns = [j for j, one in records if one.indicators or one.recurring is not None]
        size = int(np.clip(_ROWS // max(len(columns), 1), 30, 400))
        effects = [_fitted(context, j, size) for j in columns[:MOST_COLUMNS]]
        effects.sort(key=lambda one: not one.nested)
        return cls(effects) if effects else None

    def apply(self, effect: Effect, rows: Reading) -> Effect:
        wanted = np.ones(len(self.effects), bool)
        if not is_traced(rows.raw):  # most columns add nothing, and a single record cannot wait
            codes = rows.raw[:, [one.position for one in self.effects]]
            always = [one.rare is not None or one.column.kind != "category" for one in self.effects]
            wanted = ~(codes >= 0).all(axis=0) | always
        for i in np.flatnonzero(wanted):
            effect = self.effects[i].apply(effect, rows.raw)
        return effect


def _fitted(context: Context, j: int, size: int) -> CategoryEffect:
    """Each probed row gets another's category, drawn evenly, since a new one is no common one."""
    encoder, index = context.rows.encoder, context.draw(size)
    column = encoder.columns[j]
    count = count_labels(column)
    slots = np.resize(context.rng.permutation(count), len(index))
    keys = KnownValues(np.arange(count, dtype=float)) if column.recurring is None else column.keys
    values = np.array(
        [keys.values[slots], keys.unknown(slots) if column.scale else -np.ones(len(index))]
    )
    lost = np.subtract(*context.probe(index, [j], values[..., None]))
    variance = float(lost.var(axis=0).mean()) * (count + 1) / max(count - 1, 1)
    shift, nested = lost.mean(axis=0, keepdims=True), False
    if groups := next((one for one in context.terms if isinstance(one, GroupEffects)), None):
        numbers, known, _ = groups.keys.look_up(context.sample)
        own = np.nan_to_num(context.sample[known[:, 0] > 0][:, [j]])
        nested = bool(within_share(own, numbers[known[:, 0] > 0])[0] < _FIXED)
    found = CategoryEffect(j, column, shift, variance, None, nested)

    slots, unseen = found.unseen(context.cells)
    scale = variance * (np.square(context.effect.retained) if nested else 1.0)
    if unseen.sum() >= _SHOWN:  # the model has learned from such rows too
        found.shift = 0 * shift
        found.variance *= context.likeliest(scale * unseen)
    context.effect = found.apply(context.effect, context.cells)
    if nested and groups and groups.mixed:  # which has each known group's own variance
        return found
    # A held-out row was not among its category's rows.
    shares, held = (unlearned_shares(encoder.parts, j, left_out) for left_out in (0, 1))
    if shares is not None and held is not None:
        rare = scale * (1 - unseen) * np.square(held)[slots]
        if rare.sum() >= variance and (multiple := context.likeliest(rare)):
            found.rare = multiple * variance * np.square(shares)
            context.effect = context.effect.plus(variance=multiple * rare)
    return found
