"""The hidden layers of one of our fitted networks, as features to certify."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sqr_oc._certificates.block import Block
from sqr_oc._certificates.features import Featurizer, row_blocks
from sqr_oc._data.standardiser import Standardiser
from sqr_oc._ensemble.blend import network_of
from sqr_oc._persistence import saved_as
from sqr_oc._sqr.numpy_monotone import free_part
from sqr_oc._wrappers.core import Predicting
from sqr_oc._wrappers.nest import innermost

_WIDTH = 600


@saved_as("hidden_layer_featurizer", keeps="nothing")
@dataclass
class HiddenLayers(Featurizer):
    """The scaled input and every hidden layer, of as many members as fit in about 600 features."""

    model: Any
    network: Any  # as it was at fit: a later refit of the model would make the certificates stale

    @classmethod
    def of(cls, model: Any) -> "HiddenLayers":
        """The featurizer of a fitted model."""
        return cls(model, _network(innermost(model).predictor))

    @property
    def standardiser(self) -> Standardiser:
        return innermost(self.model).predictor._fitted.familiarity.featurizer.standardiser

    def training_blocks(self, table: Any) -> Iterator[Block]:
        return self.blocks(table, training=True)

    def blocks(self, table: Any, *, training: bool = False) -> Iterator[Block]:
        nest = innermost(self.model)
        core = nest.predictor
        now = _network(core)
        if not np.array_equal(now.head[0].weight, self.network.head[0].weight):
            raise ValueError(
                "The regressor was refitted after the detector. Fit the detector again."
            )
        inputs, encoder = core._inputs(nest.prepare(table)), core._fitted.encoder
        cells = inputs.cells
        standardiser = self.standardiser
        extra = standardiser.novelty_if_left_out(cells) if training else np.zeros(len(cells), int)
        for rows in row_blocks(len(cells)):
            part = np.asarray(cells[rows])
            _, *layers = self.network.hidden(encoder.transform(*inputs.take(rows)))
            members = max(1, _WIDTH // max(1, sum(layer.shape[2] for layer in layers)))
            parts = [own for layer in layers for own in layer[:members]]
            features = np.hstack([standardiser.transform(part), *parts])
            block = Block.of(features, part, standardiser)
            yield block._replace(novelty=block.novelty + extra[rows])


def _network(core: Predicting) -> Any:
    return free_part(network_of(core._fitted.outputs[0].model))
