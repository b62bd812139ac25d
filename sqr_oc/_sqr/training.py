"""One run of the training loop: in this process, or on each Dask worker under DDP."""

import os
import socket
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

import numpy as np
import torch
from torch import distributed

from sqr_oc._features.encoder import Encoder
from sqr_oc._features.rows import Rows
from sqr_oc._features.shards import Shard, Shards, joined
from sqr_oc._sqr import loop
from sqr_oc._sqr.batches import Feed, validation_batch
from sqr_oc._sqr.ensemble import Exported
from sqr_oc._sqr.objectives import GaussianEnsemble, LinkEnsemble, MixtureEnsemble, QuantileEnsemble
from sqr_oc._sqr.protocol import History
from sqr_oc._sqr.settings import Settings
from sqr_oc._support.schedule import Schedule
from sqr_oc._torch.context import find_device, isolated

_KINDS = {"gaussian": GaussianEnsemble, "mixture": MixtureEnsemble, "link": LinkEnsemble}

Trained = tuple[list[Exported], list[History]]


@dataclass
class Training:
    """All that a run needs but its training rows."""

    settings: Settings
    device: Any
    validation_sets: list[Rows | None]  # each member's held-out rows
    lines: np.ndarray | None  # each member's linear skip connections
    start: Any
    rng: np.random.Generator
    schedule: Schedule | None = None

    def run(self, rows: Rows, trains: list[np.ndarray], share: float | None = None) -> Trained:
        """Train each member on its flagged rows, which under DDP are this `share` of the table."""
        settings, device, rng = self.settings, find_device(self.device), self.rng
        with isolated(device):
            generator = torch.Generator(device).manual_seed(int(rng.integers(2**62)))
            kind: Any = _KINDS.get(settings.head, QuantileEnsemble)
            ensemble = kind(rows.encoder.gates, settings, generator)
            if self.start:
                ensemble.resume(self.start)
            else:
                ensemble.quieten([column.idle for column in rows.encoder.columns])
            if self.lines is not None:
                ensemble.follow(self.lines)
            validation = validation_batch(self.validation_sets, device, rng)
            size = max(1, round(settings.batch_size * (share or 1)))
            batches = Feed(rows, device, rng).training_batches(trains, size)
            resumed, shared = bool(self.start), share is not None
            return loop.run(ensemble, batches, validation, settings, resumed, shared, self.schedule)

    def run_on(self, shards: Shards, sample: Rows, trains: list[np.ndarray]) -> Trained:
        """The same on all rows, less the units that `trains` leaves out of the sample."""
        parts, workers = shards.partitions, sorted(set(shards.partitions.workers))
        places = parts.client.gather([parts.submit(worker, _process) for worker in workers])
        if len(set(places)) < len(workers):
            raise ValueError(
                "Training across workers needs each in a process of its own. Start the cluster "
                "with processes=True."
            )
        plan = _Plan(
            replace(self, schedule=None),
            replace(
                sample,
                cells=sample.cells[:0],
                coded=sample.coded.take(slice(0)),
                weights=np.empty(0),
                cross_fitted=None,
            ),
            shards.encoders,
            [shards.units[~train] for train in trains],
            len(parts),
            uuid4().hex,
            len(workers),
        )
        futures = []
        for rank, worker in enumerate(workers):
            own = [
                f
                for f, keeper in zip(parts.futures, parts.workers, strict=True)
                if keeper == worker
            ]
            futures.append(parts.submit(worker, plan.run, rank, own))
        parts.wait(futures)
        self.rng.random()  # the workers drew from copies
        return futures[0].result()


@dataclass
class _Plan:
    training: Training
    like: Rows
    encoders: list[Encoder]
    left_out: list[np.ndarray]  # each member's units
    n_rows: int
    name: str  # under which the workers meet
    n_workers: int

    def run(self, rank: int, shards: list[Shard]) -> Trained:
        rows, units = joined(shards, self.like, self.encoders)
        trains = [~np.isin(units, keys) for keys in self.left_out]
        if not np.any(trains):  # a worker must take every step, if only with weights of zero
            trains, rows = [~train for train in trains], replace(rows, weights=0 * rows.weights)
        if self.n_workers == 1:
            return self.training.run(rows, trains)
        from sqr_oc._sqr.rendezvous import process_group  # which some builds of torch cannot load

        try:
            with process_group(self.name, rank, self.n_workers):
                return self.training.run(rows, trains, len(rows) / self.n_rows)
        except RuntimeError as error:
            if not isinstance(error, distributed.DistError) and "gloo" not in str(error).lower():
                raise
            raise RuntimeError(
                "A Dask worker died, or could not be reached, during the fit. The estimator is as "
                "it was before. Check the workers' memory and logs, and fit again."
            ) from error


def _process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()
