"""Labelled rows, ready for training or calibration."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from sqr_oc._data.splits import Split, Splits
from sqr_oc._features.encoder import Encoder
from sqr_oc._support.chunks import by_chunks
from sqr_oc._targets.coding import Coded, TargetCoding


class Inputs(NamedTuple):
    """What the encoder needs of new rows: their cells, and what was derived from X itself."""

    cells: np.ndarray
    derived: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice) -> "Inputs":
        """Some of the rows."""
        return Inputs(self.cells[rows], None if self.derived is None else self.derived[rows])


@dataclass
class Rows:
    """Cells, their coded targets `(n, m)`, and weights with mean 1."""

    encoder: Encoder
    cells: np.ndarray
    coded: Coded
    weights: np.ndarray
    codings: list[TargetCoding]  # of the selected targets
    derived: np.ndarray | None = None  # by models that did not train on the row
    selected: slice = field(default_factory=lambda: slice(None))
    cross_fitted: np.ndarray | None = None  # the supervised features, each without its row's fold
    sampled: bool = False  # from a larger table, whose other rows are in the encoder too
    counted: np.ndarray | None = None  # the weights that the encoders took, if not `weights`

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def inputs(self) -> Inputs:
        """The rows without their targets."""
        return Inputs(self.cells, self.derived)

    @property
    def by_likelihood(self) -> tuple[bool, ...]:
        """For each selected target, as in `TargetCoding`."""
        return tuple(coding.by_likelihood for coding in self.codings)

    def features(self, index: np.ndarray | slice, dtype: type = np.float64) -> np.ndarray:
        """A model's input for these rows."""
        cross_fitted = None if self.cross_fitted is None else self.cross_fitted[index]
        return self.encoder.transform(*self.inputs.take(index), cross_fitted, dtype)

    def inputs_of(self, used: np.ndarray, index: np.ndarray) -> np.ndarray:
        """Some features of some rows, in float32. The others are never all held at once."""
        found = by_chunks(
            lambda part: self.features(index[part], np.float32)[:, used],
            len(index),
            len(self.encoder.gates),
        )
        return np.ascontiguousarray(found)

    def targets(self) -> Coded:
        """The targets to learn: all of them, or one."""
        return self.coded.take((slice(None), self.selected))

    def select_target(self, target: int) -> "Rows":
        """These rows, with the same features, for one target alone."""
        own = slice(target, target + 1)
        return replace(self, codings=self.codings[own], selected=own)

    def cross_fit(self, splits: Splits, new: np.ndarray) -> "Rows":
        """These rows, with the `new` ones added to the supervised encoders.

        Each row trains on its fold's features, or a model would learn to read its own target there.
        """
        rows = replace(self, encoder=self._plus(self.weights * splits.learned * new))
        rows.cross_fitted = np.zeros(
            (len(self), *self.encoder.supervised_features(self.cells[:0]).shape[1:])
        )
        for train, held in splits.folds if self.encoder.supervised else []:
            encoder = rows._plus(-self.weights * (splits.learned & ~train))
            rows.cross_fitted[held] = encoder.supervised_features(self.cells[held])
        return rows

    def held_out(self, split: Split, splits: Splits) -> "Rows":
        """A split's held-out rows, encoded as they would be had `fit` seen only its others."""
        counted = self.weights if self.counted is None else self.counted
        encoder = self._plus(-counted * (splits.learned & ~split.train))
        records, held = list(encoder.columns), split.held
        for j, column in enumerate(records):
            if not column.watched and split.train.any():
                seen = self.cells[split.train, j]
                records[j] = replace(column, low=np.fmin.reduce(seen), high=np.fmax.reduce(seen))
        cells, derived = self.inputs.take(held)
        kept = self.cross_fitted if self.sampled else None
        return replace(
            self,
            encoder=replace(encoder, columns=replace(encoder.columns, records=records)),
            cells=cells,
            coded=self.coded.take(held),
            weights=self.weights[held],
            derived=derived,
            cross_fitted=None if kept is None else kept[held],
        )

    def _plus(self, weights: np.ndarray) -> Encoder:
        return self.encoder.plus(self.encoder.sums_of(self.cells, self.coded.middle, weights))
