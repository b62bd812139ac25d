"""Labelled rows, ready for training or calibration."""

from dataclasses import dataclass

import numpy as np

from sqr_oc._data.encoder import Encoder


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
