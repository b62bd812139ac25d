"""Ways to turn a user's rows into blocks of features."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sqr_oc._certificates.block import Block
from sqr_oc._certificates.random_features import RandomReLUFeatures
from sqr_oc._data.columns import Columns
from sqr_oc._data.standardiser import Standardiser
from sqr_oc._defaults import STAND_IN_LEAKAGE
from sqr_oc._persistence import saved_as
from sqr_oc._support.masking import noise_for, stand_ins

# Large enough for a scatter matrix's product to run at full speed.
_BLOCK_ROWS = 1024
_ROWS_A_RELU, _MASKED_CELLS = 2, 2**22  # of stand-ins: at least, and at once


class Featurizer(ABC):
    """A fitted map from rows to features."""

    @property
    def standardiser(self) -> Standardiser | None:
        """What counts novel cells, if anything does."""
        return None

    @abstractmethod
    def blocks(self, table: Any) -> Iterator[Block]:
        """The rows' features, in order."""

    def training_blocks(self, table: Any) -> Iterator[Block]:
        """The same for the training rows, each as novel as it would be had it been left out."""
        return self.blocks(table)


def row_blocks(n_rows: int) -> Iterator[slice]:
    """Slices that cover the rows."""
    return (slice(start, start + _BLOCK_ROWS) for start in range(0, n_rows, _BLOCK_ROWS))


def unit_rows(features: np.ndarray) -> np.ndarray:
    """Each row scaled to length 1. A row of zeros stays as it is."""
    with np.errstate(invalid="ignore"):
        features = features / np.abs(features).max(axis=-1, keepdims=True).clip(min=1e-300)
        return features / np.linalg.norm(features, axis=-1, keepdims=True).clip(min=1e-300)


@saved_as("hinge_featurizer", keeps="nothing")
@dataclass
class ReLUFeaturizer(Featurizer):
    """The built-in features of a table's cells."""

    relus: RandomReLUFeatures
    masked: bool = True  # whether stand-ins are certified in place of the training rows

    @property
    def standardiser(self) -> Standardiser:
        return self.relus.standardiser

    def blocks(self, table: np.ndarray) -> Iterator[Block]:
        for rows in row_blocks(len(table)):
            cells = np.asarray(table[rows])
            yield Block.of(self.relus.transform(cells), cells, self.standardiser)

    def training_blocks(
        self, table: np.ndarray, index: np.ndarray | None = None
    ) -> Iterator[Block]:
        index = np.arange(len(table)) if index is None else index
        novelty = self.standardiser.novelty_if_left_out(table)
        parts = np.array_split(index, -(-len(index) * table.shape[1] // _MASKED_CELLS))
        for part in parts:
            for rows, block in zip(
                row_blocks(len(part)), self.certified(table[part], len(index)), strict=True
            ):
                yield block._replace(novelty=block.novelty + novelty[part[rows]])

    def optimism(self, n_rows: int) -> float:
        """A fresh row's score over a left-out one's, which its neighbours' stand-ins echo."""
        return 1 + STAND_IN_LEAKAGE * self.masked * noise_for(n_rows) ** 2

    def certified(self, table: np.ndarray, n_rows: int) -> Iterator[Block]:
        """The blocks of some rows to certify, which make `n_rows` with the others."""
        relus = self.relus
        if not self.masked:
            yield from self.blocks(table)
            return
        k = -(-_ROWS_A_RELU * len(relus.offsets) // n_rows)
        made = stand_ins(table, relus.columns.categorical, k * len(table))
        for rows, block in zip(row_blocks(len(table)), self.blocks(table), strict=True):
            features = relus.transform(made[rows].reshape(-1, table.shape[1]))
            yield block._replace(stand_ins=features.reshape(len(block.keys), k, -1))


@saved_as("passthrough_featurizer", keeps="nothing")
@dataclass
class Passthrough(Featurizer):
    """The cells themselves, but for the columns in which new values are expected."""

    ignored: tuple[int, ...] = ()

    @classmethod
    def of(cls, columns: Columns) -> "Passthrough":
        """Check that the columns hold numbers."""
        if labels := [j for j in columns.categorical if columns[j].watched]:
            raise ValueError(
                "featurizer='passthrough' takes numbers, but column "
                f"{columns.mention(labels[0])} holds labels. Use featurizer='auto'."
            )
        return cls(tuple(j for j, column in enumerate(columns) if not column.watched))

    def blocks(self, table: np.ndarray) -> Iterator[Block]:
        for rows in row_blocks(len(table)):
            features = table[rows].astype(float)
            features[:, self.ignored] = 0
            yield Block.of(features, np.asarray(table[rows]))


@saved_as("transformer_featurizer", keeps="rows")
@dataclass
class TransformerFeaturizer(Featurizer):
    """The output of a fitted scikit-learn transformer."""

    transformer: Any

    def blocks(self, table: Any) -> Iterator[Block]:
        output = self.transformer.transform(table)
        output = output.tocsr() if hasattr(output, "tocsr") else np.asarray(output)
        for rows in row_blocks(output.shape[0]):
            part = output[rows]
            features = (part.toarray() if hasattr(part, "toarray") else part).astype(float)
            # The last digits of a transformer's output can vary with the block.
            yield Block.of(features, features.astype(np.float32))
