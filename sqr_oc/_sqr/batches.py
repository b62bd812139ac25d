"""Rows as torch batches."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sqr_oc._features.rows import Rows
from sqr_oc._support.chunks import by_chunks

# A longer table is read only about once, so that encoding it in advance would save nothing.
_CACHED_NUMBERS, _CACHED_ROWS = 2**24, 150_000
_NUMBERS_AT_ONCE = 2**18
_WINDOW = 0.05
_OPEN = 1e4  # stands for an infinite limit


class Batch(NamedTuple):
    """Rows for all members, `(n, ...)`, or for each member, `(members, n, ...)`."""

    features: Tensor
    # For each row and target: a point in its stretch, and if any target is learned by its chance,
    # the two limits between which it lies.
    targets: Tensor
    weights: Tensor  # always (members, n): 0 keeps a row from a member


@dataclass
class Feed:
    """Encodes a small table once, and a large one batch by batch so that it is never copied."""

    rows: Rows
    device: torch.device
    rng: np.random.Generator

    def training_batches(self, members: list[np.ndarray], size: int) -> Iterator[Batch]:
        """Shuffled epochs without end. A member gets weight 0 on the rows it does not flag."""
        allowed = np.stack(members)
        usable = np.flatnonzero(allowed.any(axis=0))
        n_batches = math.ceil(len(self.rows) / size)
        size = math.ceil(len(usable) / n_batches)
        # An epoch's last batch is filled up from its first.
        shape = (n_batches, size)
        indices = (i for _ in count() for i in np.resize(self.rng.permutation(usable), shape))
        # Making a batch costs more in calls than in copying, so several are made at once.
        at_once = np.clip(_NUMBERS_AT_ONCE // (size * len(self.rows.encoder.gates)), 1, 32)
        while True:
            index = np.stack(list(islice(indices, at_once)))
            features, targets, weights = self.batch(index, allowed[:, index])
            yield from map(Batch, features, targets, weights.unbind(1))

    def batch(self, index: np.ndarray, allowed: np.ndarray) -> Batch:
        """The rows at `index`, with each tied target at a fresh random place in its stretch."""
        rows = self.rows
        if self._features is None:
            features = self._tensor(rows.features(index.ravel(), np.float32))
        else:
            features = self._features.index_select(
                0, torch.from_numpy(index.ravel()).to(self.device)
            )
        coded = rows.targets().take(index)
        targets = coded.jittered(self.rng)[..., None]
        if any(rows.by_likelihood):
            limits = np.stack(coded.limits(), axis=-1)
            # An exact target counts as a short window. Its random offset keeps the loss proper.
            exact = limits[..., 0] == limits[..., 1]
            limits[exact] += _WINDOW * (np.array([-1, 0]) + self.rng.random((exact.sum(), 1)))
            targets = np.concatenate([targets, limits.clip(-_OPEN, _OPEN)], axis=-1)
        weights = rows.weights[index] * allowed
        return Batch(features.unflatten(0, index.shape), *map(self._tensor, (targets, weights)))

    @cached_property
    def _features(self) -> Tensor | None:
        width = len(self.rows.encoder.gates)
        if len(self.rows) * width > _CACHED_NUMBERS or len(self.rows) > _CACHED_ROWS:
            return None
        features = by_chunks(
            lambda rows: self.rows.features(rows, np.float32), len(self.rows), width
        )
        return self._tensor(np.ascontiguousarray(features))

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device, torch.float32)


def validation_batch(
    members: list[Rows | None], device: torch.device, rng: np.random.Generator
) -> Batch | None:
    """Each member's held-out rows, if it has any, padded with weight 0 to one length."""
    longest = max(members, key=lambda rows: len(rows or []))
    if not longest:
        return None
    places, parts = np.arange(len(longest)), []
    for own in members:
        rows = own or longest
        parts.append(Feed(rows, device, rng).batch(places % len(rows), places < len(own or [])))
    return Batch(*map(torch.stack, zip(*parts, strict=True)))
