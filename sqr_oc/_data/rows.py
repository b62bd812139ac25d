"""Labelled rows, ready for training or calibration."""

from dataclasses import dataclass, replace

import numpy as np

from sqr_oc._data.encoder import Encoder
from sqr_oc._data.splits import Split, Splits


@dataclass
class Rows:
    """Cells, the stretch of each coded target, and weights with mean 1."""

    encoder: Encoder
    cells: np.ndarray
    targets: np.ndarray
    widths: np.ndarray
    weights: np.ndarray
    category_means: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.cells)

    def features(self, index: np.ndarray | slice, dtype: type = np.float64) -> np.ndarray:
        """A model's input for these rows."""
        means = None if self.category_means is None else self.category_means[index]
        return self.encoder.transform(self.cells[index], means, dtype)

    def jittered_targets(self, index: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The targets of these rows, each drawn uniformly from its stretch."""
        return self.targets[index] + self.widths[index] * rng.uniform(-0.5, 0.5, index.shape)

    def tallied(self, splits: Splits, repeated: np.ndarray) -> "Rows":
        """These rows, with those not `repeated` from earlier pieces added to the category means.

        Each row trains on its fold's means, or a model would learn to read its own target there.
        """
        weights = self.weights * splits.learned * ~repeated
        rows = replace(self, encoder=self.encoder.tallied(self.cells, self.targets, weights))
        rows.category_means = np.zeros((len(self), len(self.encoder.tallies)))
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
        encoder = Encoder(replace(encoder.columns, records=records), encoder.tallies)
        return Rows(
            encoder, self.cells[held], self.targets[held], self.widths[held], self.weights[held]
        )

    def _without(self, rows: np.ndarray) -> Encoder:
        return self.encoder.tallied(self.cells, self.targets, -self.weights * rows)
