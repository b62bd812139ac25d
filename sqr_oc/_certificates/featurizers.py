"""Ways to turn a user's rows into batches of features."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sqr_oc._certificates.batch import Batch
from sqr_oc._certificates.hinges import Hinges

# Large enough for a scatter matrix's product to run at full speed.
_BATCH_ROWS = 1024


class Featurizer(ABC):
    """A fitted map from rows to features."""

    @abstractmethod
    def batches(self, table: Any) -> Iterator[Batch]:
        """The rows' features, in order."""

    def training_batches(self, table: Any) -> Iterator[Batch]:
        """The same for the training rows, each as novel as it would be had it been left out."""
        return self.batches(table)


def row_batches(n_rows: int) -> Iterator[slice]:
    """Slices that cover the rows."""
    return (slice(start, start + _BATCH_ROWS) for start in range(0, n_rows, _BATCH_ROWS))


def unit_rows(features: np.ndarray) -> np.ndarray:
    """Each row scaled to length 1. A row of zeros stays as it is."""
    with np.errstate(invalid="ignore"):
        features = features / np.abs(features).max(axis=1, keepdims=True).clip(min=1e-300)
        return features / np.linalg.norm(features, axis=1, keepdims=True).clip(min=1e-300)


@dataclass
class HingeFeaturizer(Featurizer):
    """The built-in features of a table's cells."""

    hinges: Hinges

    def batches(self, table: np.ndarray) -> Iterator[Batch]:
        for rows in row_batches(len(table)):
            cells = table[rows]
            yield Batch.of(self.hinges.transform(cells), cells, self.hinges.standardiser)

    def training_batches(
        self, table: np.ndarray, index: np.ndarray | None = None
    ) -> Iterator[Batch]:
        index = np.arange(len(table)) if index is None else index
        novelty = self.hinges.standardiser.novelty_if_left_out(table)
        for rows in row_batches(len(index)):
            for batch in self.batches(table[index[rows]]):
                yield batch._replace(novelty=batch.novelty + novelty[index[rows]])


@dataclass
class Passthrough(Featurizer):
    """The cells themselves."""

    def batches(self, table: np.ndarray) -> Iterator[Batch]:
        for rows in row_batches(len(table)):
            yield Batch.of(table[rows].astype(float), table[rows])


@dataclass
class TransformerFeaturizer(Featurizer):
    """The output of a fitted scikit-learn transformer."""

    transformer: Any

    def batches(self, table: Any) -> Iterator[Batch]:
        output = self.transformer.transform(table)
        output = output.tocsr() if hasattr(output, "tocsr") else np.asarray(output)
        for rows in row_batches(output.shape[0]):
            part = output[rows]
            features = (part.toarray() if hasattr(part, "toarray") else part).astype(float)
            # The last digits of a transformer's output can vary with the batch.
            yield Batch.of(features, features.astype(np.float32))
