"""The splits of one fit, for everything that must not be judged on its own rows."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sqr_oc._support.chunks import sample_rows

# More held-out rows than this would teach the model more than they would tell calibration.
ROWS_IN_ALL = 5000
_ROWS_A_SPLIT = 1000
_FOLDS = 5


class Split(NamedTuple):
    """Rows to learn from, and rows on which to judge what was learned."""

    train: np.ndarray  # a flag for each row
    held: np.ndarray  # row numbers


@dataclass
class Splits:
    """`held_out` serves stopping and calibration. `folds` holds out every row, once."""

    held_out: list[Split]
    folds: list[Split]

    @cached_property
    def learned(self) -> np.ndarray:
        """Flags the rows that the fitted model may learn from."""
        return np.any([fold.train for fold in self.folds], axis=0)


def random_splits(n_rows: int, n_splits: int, fraction: float, seed: int) -> Splits:
    """Evenly spaced windows on one shuffle of the rows.

    The shuffle sorts a random key a row, so rows appended later barely move the earlier ones.
    """
    order = np.argsort(np.random.default_rng(seed).random(n_rows))
    cap = max(_ROWS_A_SPLIT, ROWS_IN_ALL // n_splits)
    size = min(math.ceil(fraction * n_rows - 1e-9), cap, n_rows - 1)
    starts = np.arange(n_splits) * n_rows // n_splits
    windows = order[(starts[:, None] + np.arange(size)) % n_rows]
    folds = np.array_split(order, _FOLDS)
    return Splits(*([_holding(held, n_rows) for held in parts] for parts in (windows, folds)))


def given_splits(n_rows: int, n_given: int, seed: int) -> Splits:
    """Hold out the `n_given` rows that follow the `n_rows` training rows."""
    train, given = np.arange(n_rows + n_given) < n_rows, n_rows + np.arange(n_given)
    folds = [
        Split(np.r_[fold.train, np.zeros(n_given, bool)], fold.held)
        for fold in random_splits(n_rows, 1, 0, seed).folds
    ]
    judged = given[sample_rows(n_given, ROWS_IN_ALL, np.random.default_rng(seed))]
    return Splits([Split(train, judged)], [*folds, Split(train, given)])


def _holding(held: np.ndarray, n_rows: int) -> Split:
    train = np.ones(n_rows, bool)
    train[held] = False
    return Split(train, held)
