"""The networks behind the model protocol."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from sqr_oc._data.rows import Rows
from sqr_oc._data.splits import Split, Splits
from sqr_oc._models.networks import Network
from sqr_oc._models.protocol import HeldOut, Learned
from sqr_oc._support.chunks import by_chunks
from sqr_oc._torch import loop
from sqr_oc._torch.context import find_device, isolated
from sqr_oc._torch.feed import Feed
from sqr_oc._torch.models import GaussianEnsemble, QuantileEnsemble
from sqr_oc._torch.settings import resolve


@dataclass
class NetworkLearner:
    """Trains an ensemble as one batched network. The members take the splits in turn."""

    parameters: dict[str, Any]  # the estimator's
    n_members: int
    n_seen: int  # the rows so far, these and earlier pieces'

    def fit(
        self, rows: Rows, splits: Splits, rng: np.random.Generator, start: Network | None = None
    ) -> Learned:
        """Train each member on its split's training rows, and stop on the held-out ones."""
        n_splits, n_rows = len(splits.held_out), int(splits.learned.sum())
        members = [splits.held_out[i % n_splits] for i in range(self.n_members)]
        n_columns = len(rows.encoder.standardiser.owners)
        settings = resolve(self.parameters, len(members), n_rows, n_columns, self.n_seen)
        device = find_device(self.parameters["device"])
        with isolated(device):
            generator = torch.Generator(device).manual_seed(int(rng.integers(2**62)))
            kind = GaussianEnsemble if settings.head == "gaussian" else QuantileEnsemble
            ensemble = kind(rows.encoder.gates, settings, generator)
            if start is not None:
                ensemble.resume(start)
            feed = Feed(rows, device, rng)
            validation = feed.validation_batch(members)
            batches = feed.training_batches(members, settings.steps_an_epoch)
            history = loop.run(ensemble, batches, validation, settings, resumed=start is not None)
            network = ensemble.export()
        held_out = [
            _held_out(network, rows, split, slice(i, None, n_splits))
            for i, split in enumerate(splits.held_out)
        ]
        return Learned(network, held_out, history)


def _held_out(network: Network, rows: Rows, split: Split, members: slice) -> HeldOut:
    """The average of the `members` that trained on this split."""
    everyone = len(range(network.n_members)[members]) == network.n_members

    def values_and_disagreement(part: slice) -> np.ndarray:
        features = rows.features(split.held[part])
        if everyone:
            return np.c_[network.values(features), np.zeros(len(features))]
        values = network.member_values(features)
        medians = values[:, :, len(network.knots) // 2]
        return np.c_[values[members].mean(axis=0), medians.var(axis=0)]

    found = by_chunks(values_and_disagreement, len(split.held), network.row_cost)
    found = found.reshape(len(split.held), len(network.knots) + 1)
    return HeldOut(found[:, :-1], found[:, -1])
