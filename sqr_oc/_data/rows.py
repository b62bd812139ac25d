"""Labelled rows, ready for training or calibration."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from sqr_oc._data.encoder import Encoder
from sqr_oc._data.splits import Split, Splits
from sqr_oc._data.target import Coded, TargetCoding


class Inputs(NamedTuple):
    """What the encoder needs of new rows: their cells, and any base estimator's coded centres."""

    cells: np.ndarray
    centres: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice) -> "Inputs":
        """Some of the rows."""
        return Inputs(self.cells[rows], None if self.centres is None else self.centres[rows])


@dataclass
class Rows:
    """Cells, their coded targets `(n, m)`, and weights with mean 1."""

    encoder: Encoder
    cells: np.ndarray
    coded: Coded
    weights: np.ndarray
    # For each target that is aimed at, as in `TargetCoding`.
    by_chance: tuple[bool, ...] = (False,)
    by_pinball: tuple[bool, ...] = (True,)
    aim: slice = field(default_factory=lambda: slice(None))
    category_means: np.ndarray | None = None
    centres: np.ndarray | None = None  # from a base estimator that did not train on the row
    sampled: bool = False  # from a larger table, whose other rows are in the means too

    @classmethod
    def of(
        cls,
        encoder: Encoder,
        cells: np.ndarray,
        coded: Coded,
        weights: np.ndarray,
        targets: list[TargetCoding],
        centres: np.ndarray | None,
    ) -> "Rows":
        """Rows that are aimed at all these targets."""
        by_chance, by_pinball = zip(*((t.by_chance, t.by_pinball) for t in targets), strict=True)
        return cls(encoder, cells, coded, weights, by_chance, by_pinball, centres=centres)

    def __len__(self) -> int:
        return len(self.cells)

    def features(self, index: np.ndarray | slice, dtype: type = np.float64) -> np.ndarray:
        """A model's input for these rows."""
        means = None if self.category_means is None else self.category_means[index]
        inputs = Inputs(self.cells, self.centres).take(index)
        return self.encoder.transform(*inputs, means, dtype)

    def aimed(self) -> Coded:
        """The targets to learn: all of them, or one."""
        return self.coded.take((slice(None), self.aim))

    def aimed_at(self, target: int) -> "Rows":
        """These rows, with the same features, for one target alone."""
        own = slice(target, target + 1)
        return replace(
            self, by_chance=self.by_chance[own], by_pinball=self.by_pinball[own], aim=own
        )

    def tallied(self, splits: Splits, repeated: np.ndarray) -> "Rows":
        """These rows, with those not `repeated` from earlier pieces added to the category means.

        Each row trains on its fold's means, or a model would learn to read its own target there.
        """
        weights = self.weights * splits.learned * ~repeated
        rows = replace(self, encoder=self.encoder.tallied(self.cells, self.coded.middle, weights))
        rows.category_means = np.zeros((len(self), self.encoder.n_means))
        for train, held in splits.folds if self.encoder.tallies else []:
            encoder = rows._without(splits.learned & ~train)
            rows.category_means[held] = encoder.category_means(self.cells[held])
        return rows

    def held_out(self, split: Split, splits: Splits) -> "Rows":
        """A split's held-out rows, encoded as they would be had `fit` seen only its others."""
        encoder, held = self._without(splits.learned & ~split.train), split.held
        records = list(encoder.columns)
        for j, column in enumerate(records):
            if not column.watched and split.train.any():
                seen = self.cells[split.train, j]
                records[j] = replace(column, low=np.fmin.reduce(seen), high=np.fmax.reduce(seen))
        encoder = replace(encoder, columns=replace(encoder.columns, records=records))
        return Rows(
            encoder,
            self.cells[held],
            self.coded.take(held),
            self.weights[held],
            self.by_chance,
            self.by_pinball,
            self.aim,
            self.category_means[held] if self.sampled and self.category_means is not None else None,
            centres=None if self.centres is None else self.centres[held],
        )

    def _without(self, rows: np.ndarray) -> Encoder:
        return self.encoder.tallied(self.cells, self.coded.middle, -self.weights * rows)
