"""The fixed part of the groups' mixed model: what a row gets in a group that is new."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.stats import rankdata

from sqr_oc._data.clusters import within_share
from sqr_oc._data.groups import GroupKeys
from sqr_oc._support.chunks import by_chunks, sample_rows
from sqr_oc._uncertainty.context import Context
from sqr_oc._uncertainty.mixed_model import (
    FOLDS,
    RandomFeatures,
    Ridge,
    ridge_by_folds,
)

_ROWS, _FIXED_ROWS, _MOST_INPUTS = 100_000, 6000, 160  # these bound the time and the size
# A column may have a slope in each group if this share of its variance lies within groups. Under
# the second share, its values as good as name the group.
_VARIES, _DESCRIBES = 0.01, 0.2
SPREADS = 0.3, 3.0  # the limits of a row's relative spread between groups


@dataclass
class FixedPart:
    """A ridge regression on random features, validated on whole groups, and its rows."""

    context: Context
    keys: GroupKeys

    @cached_property
    def index(self) -> np.ndarray:
        context = self.context
        sample = sample_rows(len(context.rows), _ROWS, context.rng)
        return np.union1d(context.index, sample[context.splits.learned[sample]])

    @cached_property
    def held(self) -> np.ndarray:
        """The held-out rows' places in `index`."""
        return self.index.searchsorted(self.context.index)

    @cached_property
    def weights(self) -> np.ndarray:
        weights = self.context.weights[self.index]
        return weights / weights.mean()

    @cached_property
    def membership(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.keys.look_up(self.context.rows.cells[self.index])

    @cached_property
    def groups(self) -> np.ndarray:
        """A number for each row's group. A row in no known one is a group with its copies."""
        slots, known, _ = self.membership
        names = np.where(known[:, 0] > 0.5, slots, -1 - self.context.splits.units[self.index])
        return np.unique(names, return_inverse=True)[1]

    @cached_property
    def n_groups(self) -> int:
        return int(np.sum(np.bincount(self.groups) > 1))

    @cached_property
    def folds(self) -> np.ndarray:
        return self.context.rng.permutation(self.groups.max() + 1)[self.groups] % FOLDS

    @cached_property
    def on_f(self) -> bool:
        return bool(self.context.constrained.any())

    @cached_property
    def sample(self) -> np.ndarray:
        """The places of the rows that the fixed part learns from."""
        return sample_rows(len(self.index), _FIXED_ROWS, self.context.rng)

    @cached_property
    def responses(self) -> tuple[np.ndarray, np.ndarray]:
        """f's centres, and the working response: those plus the residuals, as in IRLS."""
        context, targets = self.context, self.context.rows.targets().take(self.index)
        if not (any(context.rows.by_likelihood) or self.on_f):
            return targets.middle, winsorised(targets.middle)
        values = context.fitted_values(self.index)
        centres = context.scale.centres(values)
        return centres, winsorised(centres + context.residuals(values, targets)[0])

    @cached_property
    def features(self) -> tuple[RandomFeatures, np.ndarray, np.ndarray]:
        """The features, their design on the sample, and which vary within groups."""
        encoder, j = self.context.rows.encoder, self.keys.column
        features = self.context.features(self.index[self.sample])
        cells = np.nan_to_num(np.asarray(self.context.rows.cells[self.index[self.sample]], float))
        known = self.membership[1][self.sample, 0] > 0.5
        within = within_share(rankdata(cells[known], axis=0), self.groups[self.sample][known])
        within = np.r_[within, 1][encoder.owners]
        # What was learned from a group's own targets would hide its effect. So would its name,
        # though numbers such as years keep their trend.
        learned = np.isin(encoder.kinds, ["mean", "effect"])
        named = (encoder.owners == j) & (self.keys.are_names | learned)
        usable = (
            ~encoder.idle
            & (encoder.kinds != "wave")
            & ~(learned & (within < _DESCRIBES))
            & (~named | (encoder.kinds == "value"))
        )
        centred, y = features - features.mean(axis=0), self.responses[1][self.sample]
        strengths = np.abs(centred.T @ y).max(axis=1) / (centred.std(axis=0) + 1e-9)
        order = np.lexsort([-strengths, encoder.kinds == "bin"])
        inputs = np.sort(order[usable[order]][:_MOST_INPUTS])
        mixed = (encoder.unbinned & ~named)[inputs]
        found = RandomFeatures.draw(features, inputs, mixed, self.context.rng)
        return found, found.design(features), within[inputs] > _VARIES

    def ridge(self, y: np.ndarray) -> Ridge:
        """`ridge_by_folds` of a response on the sample."""
        features, design, _ = self.features
        curved = np.ones(design.shape[1], bool)
        curved[1 : 1 + len(features.inputs)] = ~self.context.rows.encoder.unbinned[features.inputs]
        given = self.weights[self.sample], self.folds[self.sample], self.n_groups
        return ridge_by_folds(design, curved, y, *given)

    @cached_property
    def fit(self) -> Ridge:
        """That of the response."""
        return self.ridge(self.responses[1][self.sample])

    @property
    def fixed(self) -> np.ndarray:
        """Its coefficients."""
        return self.fit.coefficients

    def leverages(self) -> np.ndarray:
        """`(held, 1)`: the share of each held-out row's own response in the last fit's answer."""
        found = self.designed(
            lambda design, _: (design @ self.fit.covariance * design).sum(axis=1), self.held
        )
        return (found * self.weights[self.held] * np.isin(self.held, self.sample))[:, None]

    @cached_property
    def spread(self) -> np.ndarray:
        """The size of the errors on new groups, over its root mean square."""
        found = np.zeros((*self.fixed.shape[:2], 1))
        found[:, 0] = 1
        if self.on_f or any(self.context.rows.by_likelihood):
            return found
        sizes = np.abs(self.responses[1] - self.out_of_fold(self.fixed))[self.sample]
        found = self.ridge(sizes / (sizes.mean() + 1e-12)).coefficients
        return found / np.sqrt(np.square((self.features[1] @ found[-1]).clip(*SPREADS)).mean())

    def designed(self, compute: Any, places: np.ndarray) -> np.ndarray:
        """A function of the design and the places, for these rows."""
        features, design, _ = self.features
        if len(self.sample) == len(self.index):
            return compute(design[places], places)
        return by_chunks(
            lambda part: compute(
                features.design(self.context.rows.features(self.index[places[part]])), places[part]
            ),
            len(places),
            design.shape[1] // 4,
        )

    def out_of_fold(self, coefficients: np.ndarray) -> np.ndarray:
        """A ridge's answers for the held-out rows and the sample, each without its own group."""
        places = np.union1d(self.held, self.sample)
        found = np.zeros((len(self.index), coefficients.shape[2]))
        found[places] = self.designed(
            lambda design, own: (design @ coefficients)[self.folds[own], np.arange(len(own))],
            places,
        )
        return found


def winsorised(values: np.ndarray) -> np.ndarray:
    """Held within the outer percentiles, and half their span beyond."""
    low, high = np.quantile(values, [0.01, 0.99], axis=0)
    return values.clip(low - (high - low) / 2, high + (high - low) / 2)
