"""Labelled rows, ready for training or calibration."""

from dataclasses import dataclass, field, replace

import numpy as np

from sqr_oc._data.encoder import Encoder
from sqr_oc._data.splits import Split, Splits
from sqr_oc._data.target import Coded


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

    def __len__(self) -> int:
        return len(self.cells)

    def features(self, index: np.ndarray | slice, dtype: type = np.float64) -> np.ndarray:
        """A model's input for these rows."""
        means = None if self.category_means is None else self.category_means[index]
        return self.encoder.transform(self.cells[index], means, dtype)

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
        )

    def _without(self, rows: np.ndarray) -> Encoder:
        return self.encoder.tallied(self.cells, self.coded.middle, -self.weights * rows)
