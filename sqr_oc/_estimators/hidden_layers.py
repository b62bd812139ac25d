"""The hidden layers of one of our fitted networks, as features to certify."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sqr_oc._certificates.batch import Batch
from sqr_oc._certificates.featurizers import Featurizer, row_batches
from sqr_oc._estimators.wrapping import innermost

_WIDTH = 600


@dataclass
class HiddenLayers(Featurizer):
    """The scaled input and every hidden layer, of as many members as fit in about 600 features."""

    model: Any
    network: Any  # as it was at fit: a later refit of the model would make the certificates stale

    @classmethod
    def of(cls, model: Any) -> "HiddenLayers":
        """The featurizer of a fitted model."""
        return cls(model, innermost(model).core._network)

    def training_batches(self, table: Any) -> Iterator[Batch]:
        return self.batches(table, training=True)

    def batches(self, table: Any, *, training: bool = False) -> Iterator[Batch]:
        nest = innermost(self.model)
        core = nest.core
        if not np.array_equal(core._network.head[0].weight, self.network.head[0].weight):
            raise ValueError(
                "The regressor was refitted after the detector. Fit the detector again."
            )
        cells, standardiser = core._cells(nest.prepare(table)), core._encoder.standardiser
        extra = standardiser.novelty_if_left_out(cells) if training else np.zeros(len(cells), int)
        for rows in row_batches(len(cells)):
            _, *layers = self.network.hidden(core._encoder.transform(cells[rows]))
            members = max(1, _WIDTH // max(1, sum(layer.shape[2] for layer in layers)))
            parts = [part for layer in layers for part in layer[:members]]
            features = np.hstack([standardiser.transform(cells[rows]), *parts])
            batch = Batch.of(features, cells[rows], standardiser)
            yield batch._replace(novelty=batch.novelty + extra[rows])
