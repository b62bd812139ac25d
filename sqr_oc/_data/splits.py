"""The splits of one fit, for everything that must not be validated on its own rows.

A *unit* is a group, or else a row with its copies. No split has a unit on both sides.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sqr_oc._data.dependence import Dependence
from sqr_oc._data.keys import mix
from sqr_oc._support.chunks import sample_rows

# More held-out rows than this would teach the model more than they would tell calibration.
ROWS_IN_ALL = 5000
_ROWS_A_SPLIT = 1000
_FOLDS = 5
_FORWARD_SPLITS, _FORWARD_FOLDS = 4, (20, 8)
_MOST_SPLITS = 10


class Split(NamedTuple):
    """Rows to learn from, and rows on which to validate what was learned."""

    train: np.ndarray  # a flag for each row
    held: np.ndarray  # row numbers


@dataclass
class Splits:
    """`held_out` serves stopping, calibration and familiarity, and `folds` the category means."""

    held_out: list[Split]
    folds: list[Split]  # they hold out each learned row once
    learned: np.ndarray  # flags the rows that the fitted model may learn from
    refit: bool  # whether it must be trained apart, as the splits' own models lack needed rows
    units: np.ndarray  # each row's, numbered from 0
    dependence: Dependence
    few_folds: list[Split]  # as `folds`, but fewer through time, for what is slow to fit

    def without(self, flags: np.ndarray) -> "Splits":
        """With these rows neither learned from nor validated on."""
        splits = [Split(train & ~flags, held[~flags[held]]) for train, held in self.held_out]
        return replace(self, held_out=splits, learned=self.learned & ~flags)


def make_splits(
    keys: np.ndarray,
    dependence: Dependence,
    n_splits: int,
    fraction: float,
    seed: int,
    *,
    by_key: bool = False,
) -> Splits:
    """Split rows that have these keys. `by_key` puts a unit on the same side in any table."""
    n, times = len(keys), dependence.times
    if dependence.n_folds:
        n_splits, fraction = dependence.n_folds, 1 / dependence.n_folds
    given = np.arange(n) >= n - dependence.n_given
    if dependence.groups is not None:
        keys = np.r_[dependence.groups, keys[given]]
    shuffled, units = np.unique(mix(keys, seed), return_inverse=True)
    # A unit's place from 0 to 1 comes from its content, so the order of the rows cannot matter.
    places = (shuffled / 2.0**64 if by_key else (np.arange(len(shuffled)) + 0.5) / len(shuffled))[
        units
    ]
    learned = ~given | (times is not None)
    folds = [_window(places, i / _FOLDS, 1 / _FOLDS, learned) for i in range(_FOLDS)]

    if dependence.n_given:
        splits, refit = [Split(~given, np.flatnonzero(given))], times is not None
    elif dependence.chosen:
        splits = _chosen(dependence.chosen, units)
        refit = bool(np.mean([split.train for split in splits], axis=0).min() < 0.5)
        if np.array_equal(np.sort(np.concatenate([split.held for split in splits])), np.arange(n)):
            folds = splits
    elif times is not None and fraction:
        by_group = None if dependence.groups is None else places
        splits = _forward(times, by_group, dependence.n_folds or _FORWARD_SPLITS, fraction)
        refit = True
    else:
        cap = max(_ROWS_A_SPLIT, ROWS_IN_ALL // n_splits)
        count = min(np.ceil(fraction * len(shuffled) - 1e-9), cap, len(shuffled) - 1)
        width = min(fraction, cap / len(shuffled)) if by_key else count / len(shuffled)
        splits = [_window(places, i / n_splits, width, learned) for i in range(n_splits)]
        refit = False

    few_folds = folds
    if times is not None:
        by_group = None if dependence.groups is None else places
        folds, few_folds = (_forward_folds(times, by_group, n) for n in _FORWARD_FOLDS)
    rng, cap = np.random.default_rng(seed), max(_ROWS_A_SPLIT, ROWS_IN_ALL // len(splits))
    splits = [Split(train, held[sample_rows(len(held), cap, rng)]) for train, held in splits]
    return Splits(splits, folds, learned, refit, units, dependence, few_folds)


def _window(places: np.ndarray, start: float, width: float, among: np.ndarray) -> Split:
    """Hold out a run of the places, which wrap around."""
    held = (places - start + 1e-12) % 1 < width
    return Split(among & ~held, np.flatnonzero(among & held))


def _forward(
    times: np.ndarray, places: np.ndarray | None, n_splits: int, fraction: float
) -> list[Split]:
    """Train up to each of a few origins, and hold out what follows: with groups, other groups'."""
    distinct, fraction = np.unique(times), min(fraction, 0.3)
    starts = 1 - 2.5 * fraction * np.arange(n_splits, 0, -1) / n_splits
    origins = np.quantile(times, starts, method="inverted_cdf").clip(max=distinct[-2])
    ends = np.quantile(times, (starts + 1.25 * fraction).clip(max=1), method="inverted_cdf")
    splits = []
    for i, (origin, end) in enumerate(zip(origins, ends, strict=True)):
        before = times <= origin
        after = ~before & (times <= max(end, distinct[distinct > origin][0]))
        if places is not None:
            # Groups that begin after the origin are new already. A share of the others joins them.
            chosen = (places * n_splits).astype(int) == i
            new = ~np.isin(places, places[before & ~chosen])
            before, after = before & ~np.isin(places, places[after & new]), after & new
        if before.any() and after.any():
            splits.append(Split(before, np.flatnonzero(after)))
    if not splits:
        raise ValueError(
            "With both groups and time_column, some groups' later rows must be held out from other "
            "groups' earlier rows, and this table has too few. Pass only one of the two."
        )
    return splits


def _forward_folds(times: np.ndarray, places: np.ndarray | None, count: int) -> list[Split]:
    """Each period learns from those before it: with groups, from other groups'."""
    ends = np.unique(np.quantile(times, np.arange(1, count + 1) / count))
    fold = np.zeros(len(times)) if places is None else 1 + (places * _FOLDS).astype(int)
    return [
        Split(
            (times <= start) & ((fold != i) | (places is None)),
            np.flatnonzero((start < times) & (times <= end) & (fold == i)),
        )
        for start, end in pairwise([-np.inf, *ends])
        for i in np.unique(fold)
    ]


def _chosen(chosen: list[tuple[np.ndarray, np.ndarray]], units: np.ndarray) -> list[Split]:
    """The user's splits, with neighbours joined if there are many, and each unit on one side."""
    splits = []
    for parts in np.array_split(np.arange(len(chosen)), min(len(chosen), _MOST_SPLITS)):
        train = np.ones(len(units), bool)
        for i in parts:
            train &= np.bincount(chosen[i][0], minlength=len(units)) > 0
        held = np.unique(np.concatenate([chosen[i][1] for i in parts]))
        apart = train & ~np.isin(units, units[held])
        if not apart.any() or 10 * apart.sum() < train.sum():
            raise ValueError(
                "cv puts most groups, rows or copies of rows on both sides of a split. Use a "
                "splitter that keeps them whole, such as GroupKFold with groups=, or leave cv out."
            )
        splits.append(Split(apart, held))
    return splits
