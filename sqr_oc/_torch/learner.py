"""The networks behind the model protocol."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from sqr_oc._data.rows import Rows
from sqr_oc._data.splits import Splits
from sqr_oc._models.networks import Network
from sqr_oc._models.protocol import HeldOut, Learned
from sqr_oc._support.chunks import by_chunks
from sqr_oc._torch import loop
from sqr_oc._torch.context import find_device, isolated
from sqr_oc._torch.feed import Feed, validation_batch
from sqr_oc._torch.models import GaussianEnsemble, QuantileEnsemble
from sqr_oc._torch.settings import resolve


@dataclass
class NetworkLearner:
    """Trains an ensemble as one batched network. The members take the splits in turn.

    If the model must be refitted on all rows, it is further members that train alongside. The
    splits' own members then only say when to stop, and how large the errors are.
    """

    parameters: dict[str, Any]  # the estimator's
    n_members: int
    n_rows: int  # without copies
    n_seen: int  # the same, with the earlier pieces' rows

    def fit(
        self, rows: Rows, splits: Splits, rng: np.random.Generator, start: Network | None = None
    ) -> Learned:
        """Train each member on its split's training rows, and stop on the held-out ones."""
        n_splits = len(splits.held_out)
        n_judged = n_splits if splits.refit else max(n_splits, self.n_members)
        n_refitted = self.n_members if splits.refit else 0
        if start and start.n_members != n_judged:
            raise ValueError("cv changed since the last fit, so training cannot resume.")
        held = [rows.held_out(split, splits) for split in splits.held_out]
        trains = [splits.held_out[i % n_splits].train for i in range(n_judged)]
        trains += [splits.learned] * n_refitted
        n_columns = len(rows.encoder.standardiser.owners)
        settings = resolve(self.parameters, len(trains), self.n_rows, n_columns, self.n_seen)
        device = find_device(self.parameters["device"])
        with isolated(device):
            generator = torch.Generator(device).manual_seed(int(rng.integers(2**62)))
            kind = GaussianEnsemble if settings.head == "gaussian" else QuantileEnsemble
            ensemble = kind(rows.encoder.gates, settings, generator)
            if start is not None:
                ensemble.resume(start)
            judges = [held[i % n_splits] if i < n_judged else None for i in range(len(trains))]
            validation = validation_batch(judges, device, rng)
            batches = Feed(rows, device, rng).training_batches(trains, settings.batch_size)
            history = loop.run(ensemble, batches, validation, settings, resumed=start is not None)
            network = ensemble.export()
        judged = network.members(slice(n_judged))
        held_out = [_held_out(judged, own, slice(i, None, n_splits)) for i, own in enumerate(held)]
        final = network.members(slice(n_judged, None)) if splits.refit else network
        return Learned(final, held_out, history)


def _held_out(network: Network, rows: Rows, members: slice) -> HeldOut:
    """The average of the `members` that did not train on these rows."""
    everyone = len(range(network.n_members)[members]) == network.n_members

    def values_and_disagreement(part: slice) -> np.ndarray:
        features = rows.features(part)
        if everyone:
            return np.c_[network.values(features), np.zeros(len(features))]
        values = network.member_values(features)
        medians = values[:, :, len(network.knots) // 2]
        return np.c_[values[members].mean(axis=0), medians.var(axis=0)]

    found = by_chunks(values_and_disagreement, len(rows), network.row_cost)
    found = found.reshape(len(rows), len(network.knots) + 1)
    return HeldOut(found[:, :-1], found[:, -1])
