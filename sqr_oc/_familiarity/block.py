"""Rows on their way to the certificates."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sqr_oc._data.standardiser import Standardiser


class Block(NamedTuple):
    """Each field has one entry a row."""

    features: np.ndarray
    keys: np.ndarray  # a hash of the row as it was given
    novelty: np.ndarray  # how many of its cells are of a kind that training never showed
    remoteness: np.ndarray  # a part of its score that owes nothing to the certificates
    labels: np.ndarray

    @classmethod
    def of(
        cls, features: np.ndarray, source: np.ndarray, standardiser: Standardiser | None = None
    ) -> "Block":
        """A block of one class, keyed by the rows of `source`. A standardiser reads them too."""
        if not np.isfinite(features).all():
            raise ValueError(
                "The features to certify contain NaN or inf. Fill the gaps first, or use "
                "featurizer='auto', which takes tables with gaps."
            )
        zeros = np.zeros(len(features), int)
        if standardiser is None:
            return cls(features, _hash_rows(source), zeros, zeros, zeros)
        novelty, remoteness = standardiser.novelty(source), standardiser.remoteness(source)
        return cls(features, _hash_rows(source), novelty, remoteness, zeros)

    @classmethod
    def join(cls, blocks: Iterable["Block"]) -> "Block":
        """All the rows in one block."""
        return cls(*map(np.concatenate, zip(*blocks, strict=True)))

    def take(self, rows: np.ndarray) -> "Block":
        """Some of the rows."""
        return Block(*(field[rows] for field in self))


class Reservoir:
    """A uniform sample, of bounded size, from blocks that are seen once."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self._size, self._rng, self._cut = size, rng, 1.0
        self._blocks: list[Block] = []
        self._draws = np.empty(0)

    def add(self, block: Block) -> None:
        """Offer these rows to the sample."""
        draws = self._rng.random(len(block.keys))
        self._blocks.append(block.take(draws < self._cut))
        self._draws = np.r_[self._draws, draws[draws < self._cut]]
        if len(self._draws) > 1.5 * self._size:
            self._blocks = [self.sample()]
            self._draws = np.sort(self._draws)[: self._size]
            self._cut = self._draws[-1]

    def sample(self) -> Block:
        """The sample, in random order."""
        return Block.join(self._blocks).take(np.argsort(self._draws)[: self._size])


def _hash_rows(rows: np.ndarray) -> np.ndarray:
    values = rows.reshape(len(rows), -1).astype(float, order="C") + 0.0
    values[np.isnan(values)] = np.nan
    bits = values.view(np.uint64)
    bits += np.arange(1, bits.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(0xD6E8FEB86659FD93)
    return bits.sum(axis=1)
