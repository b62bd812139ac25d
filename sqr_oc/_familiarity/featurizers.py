"""Ways to turn a user's rows into blocks of features."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sqr_oc._data.columns import Columns
from sqr_oc._data.standardiser import Standardiser
from sqr_oc._familiarity.block import Block
from sqr_oc._familiarity.hinges import Hinges
from sqr_oc._persistence import saved_as

# Large enough for a scatter matrix's product to run at full speed.
_BLOCK_ROWS = 1024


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
        features = features / np.abs(features).max(axis=1, keepdims=True).clip(min=1e-300)
        return features / np.linalg.norm(features, axis=1, keepdims=True).clip(min=1e-300)


@saved_as("hinge_featurizer")
@dataclass
class HingeFeaturizer(Featurizer):
    """The built-in features of a table's cells."""

    hinges: Hinges

    @property
    def standardiser(self) -> Standardiser:
        return self.hinges.standardiser

    def blocks(self, table: np.ndarray) -> Iterator[Block]:
        for rows in row_blocks(len(table)):
            cells = np.asarray(table[rows])
            yield Block.of(self.hinges.transform(cells), cells, self.standardiser)

    def training_blocks(
        self, table: np.ndarray, index: np.ndarray | None = None
    ) -> Iterator[Block]:
        index = np.arange(len(table)) if index is None else index
        novelty = self.standardiser.novelty_if_left_out(table)
        for rows in row_blocks(len(index)):
            for block in self.blocks(table[index[rows]]):
                yield block._replace(novelty=block.novelty + novelty[index[rows]])


@saved_as("passthrough_featurizer")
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


@saved_as("transformer_featurizer")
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
