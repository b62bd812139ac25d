"""A line for each of many categories, shrunk as in a linear mixed model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from sqr_oc._data.columns import COMMON, Columns
from sqr_oc._data.standardiser import Standardiser
from sqr_oc._features.categories import count_labels, slots_of
from sqr_oc._features.protocol import Cells, SupervisedEncoder
from sqr_oc._persistence import saved_as
from sqr_oc._support.arrays import take
from sqr_oc._support.masking import FEWEST_ROWS

_MOST_SLOPES, _MOST_NUMBERS, _MOST_ROWS = 3, 30, 1_000_000
# Slopes must differ by this many standard errors, and explain this share of what is left.
_SURE, _LEAST_SHARE = 6.0, 0.03


@saved_as("random_effect", keeps="aggregates")
@dataclass
class Effect:
    """One column's categories, for one target."""

    column: int
    target: int
    slots: np.ndarray  # each category's place in the sums, or the last if it has too few rows
    numbers: np.ndarray  # among the standardised values: those that the common line reads
    line: np.ndarray  # the slopes that all categories share, and then a constant
    varying: np.ndarray  # among the standardised values: those with a slope for each category
    penalties: np.ndarray  # the noise variance over each coefficient's variance between categories

    def design(self, z: Any) -> Any:
        """The varying numbers, and a constant."""
        return _with_constant(z[:, self.varying])


@saved_as("random_effects_encoder", keeps="aggregates")
@dataclass
class RandomEffects(SupervisedEncoder):
    """How far a row's category's own line lies from the common one there: the BLUP.

    The sums are each category's normal equations: X'y, then X'X, which ends in the total weight.
    """

    effects: list[Effect]

    kind = "effect"

    @classmethod
    def fit(cls, columns: Columns, cells: np.ndarray, targets: np.ndarray) -> Self:
        many = [
            j
            for j, one in enumerate(columns)
            if count_labels(one) > COMMON and (one.indicators or one.scale)
        ]
        standardiser, effects = Standardiser(columns, reach=0), []
        free = [columns[j].scale and not columns[j].direction for j in standardiser.numeric]
        numbers = np.flatnonzero(free)[:_MOST_NUMBERS]
        if many and len(numbers):
            z = standardiser.values(np.asarray(cells[:_MOST_ROWS], float))
            for j in many:
                slots, _ = slots_of(columns[j], cells[:_MOST_ROWS, j])
                for target, y in enumerate(targets[:_MOST_ROWS].clip(-4, 4).T):
                    found = _effect(slots, count_labels(columns[j]), z, numbers, y)
                    effects += [Effect(j, target, *found)] if found else []
        sizes = [(len(one.penalties), one.slots[-1] + 1) for one in effects]
        return cls(columns, [np.zeros((k + k * k, count)) for k, count in sizes], effects)

    @cached_property
    def owners(self) -> np.ndarray:
        return np.array([effect.column for effect in self.effects], int)

    def sums_of(self, cells: Cells, targets: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        found, z = [], cells.standardised
        for effect, old in zip(self.effects, self.sums, strict=True):
            y = targets[:, effect.target].clip(-4, 4)
            y = y - _with_constant(z[:, effect.numbers]) @ effect.line
            X, slots = effect.design(z).T, self._slots(effect, cells)[0]
            products = [a * b * weights for a in (y, *X) for b in X]
            found.append(np.array([np.bincount(slots, one, old.shape[1]) for one in products]))
            found[-1][:, -1] = 0
        return found

    def transform(self, cells: Cells) -> Any:
        found = []
        for effect, table in zip(self.effects, self._coefficients, strict=True):
            slots, membership = self._slots(effect, cells)
            found.append(
                (take(table, slots) * effect.design(cells.standardised)).sum(axis=1) * membership
            )
        return np.stack(found, axis=1)

    def _slots(self, effect: Effect, cells: Cells) -> tuple[Any, Any]:
        slots, membership = slots_of(self.columns[effect.column], cells.raw[:, effect.column])
        return take(effect.slots, slots), membership

    @cached_property
    def _coefficients(self) -> list[np.ndarray]:
        found = []
        for effect, sums in zip(self.effects, self.sums, strict=True):
            k = len(effect.penalties)
            gram = sums[k:].T.reshape(-1, k, k) + np.diag(effect.penalties)
            found.append(np.linalg.solve(gram, sums[:k].T[..., None])[..., 0])
        return found


def _with_constant(z: Any) -> Any:
    return np.hstack([z, np.zeros_like(z[:, :1]) + 1])


def _effect(
    slots: np.ndarray, n_labels: int, z: np.ndarray, numbers: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, ...] | None:
    """The last fields of an `Effect`, with variances by the method of moments, if slopes vary."""
    counts = np.bincount(slots, minlength=n_labels + 1)
    rows = (slots < n_labels) & (counts[slots] >= 2 * FEWEST_ROWS)
    if rows.sum() < FEWEST_ROWS * COMMON:
        return None
    _, which, sizes = np.unique(slots[rows], return_inverse=True, return_counts=True)

    def centred(x: np.ndarray) -> np.ndarray:
        return x - (np.bincount(which, x) / sizes)[which]

    Z = z[rows][:, numbers]
    within = np.column_stack([*map(centred, Z.T)])
    slopes = np.linalg.solve(within.T @ within + np.eye(len(numbers)), within.T @ y[rows])
    left = y[rows] - Z @ slopes
    line, level_variance = np.r_[slopes, left.mean()], (np.bincount(which, left) / sizes).var()
    left, varying, variances = centred(left), [], []
    squares = [np.bincount(which, x * x) + 1e-6 for x in within.T]
    for step in range(1, _MOST_SLOPES + 1):
        products = [np.bincount(which, x * left) for x in within.T]
        explained = [np.sum(p * p / s) for p, s in zip(products, squares, strict=True)]
        best = int(np.argmax(explained))
        freedom = np.sum(squares[best] > 1e-3)
        noise = (left @ left - explained[best]) / (len(left) - (step + 1) * len(sizes))
        excess = explained[best] - freedom * noise
        if excess <= max(_SURE * np.sqrt(2 * freedom) * noise, _LEAST_SHARE * (left @ left)):
            break
        varying.append(numbers[best])
        variances.append(excess / squares[best].sum())
        left = left - (products[best] / squares[best])[which] * within[:, best]
    if not varying:
        return None
    noise = left @ left / (len(left) - (len(varying) + 1) * len(sizes))
    # Each coefficient must rest on as many rows as any stored statistic of y.
    kept = np.flatnonzero(counts[:-1] >= FEWEST_ROWS * (len(varying) + 1))
    places = np.full(n_labels + 1, len(kept))
    places[kept] = np.arange(len(kept))
    penalties = (noise + 1e-6) / (np.r_[variances, level_variance] + 1e-9)
    return places, numbers, line, np.array(varying), penalties
