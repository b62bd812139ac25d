"""A block of rows' features, with the keys that find their copies."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from sqr_oc._certificates.scatter import Moments
from sqr_oc._data.keys import steps
from sqr_oc._data.standardiser import Standardiser
from sqr_oc._persistence import saved_as
from sqr_oc._support.masking import FEWEST_ROWS, coarse, secret_rng

_PROJECTIONS, _FINER = 6, 4.0
_NOISE = 0.15  # of each given feature's standard deviation


class Block(NamedTuple):
    """Each field has one entry a row."""

    features: np.ndarray
    keys: np.ndarray  # a hash of the row as it was given
    novelty: np.ndarray  # how many of its cells are of a kind that training never showed
    remoteness: np.ndarray  # a part of its score that owes nothing to the certificates
    labels: np.ndarray
    stand_ins: np.ndarray  # (rows, k, features): what is certified in each row's place, if k > 0
    entropy: np.ndarray  # of a classifier's answer, or 0

    @classmethod
    def of(
        cls, features: np.ndarray, source: np.ndarray, standardiser: Standardiser | None = None
    ) -> "Block":
        """A block of one class, keyed by the rows of `source`. A standardiser reads them too."""
        if not np.isfinite(features).all():
            raise ValueError(
                "The features to certify contain NaN or inf. Impute them first, or use "
                "featurizer='auto', which takes tables with missing values."
            )
        zeros = np.zeros(len(features), int)
        none = np.empty((len(features), 0, features.shape[1]))
        if standardiser is None:
            return cls(features, _hash_rows(source), zeros, zeros, zeros, none, zeros)
        novelty, remoteness = standardiser.novelty(source), standardiser.remoteness(source)
        return cls(features, _hash_rows(source), novelty, remoteness, zeros, none, zeros)

    @classmethod
    def join(cls, blocks: Iterable["Block"]) -> "Block":
        """All the rows in one block."""
        return cls(*map(np.concatenate, zip(*blocks, strict=True)))

    @property
    def certified(self) -> np.ndarray:
        """`(rows, k, features)`: the stand-ins, or else the rows themselves."""
        return self.stand_ins if self.stand_ins.shape[1] else self.features[:, None]

    def moments(self) -> Moments:
        """Those of what is certified. A row's stand-ins share its weight."""
        n, k, width = self.certified.shape
        found = Moments.of(self.certified.reshape(-1, width))
        return Moments(n, found.mean, found.scatter / k) if k > 1 else found

    def of_class(self, label: Any) -> "Block":
        """The rows with this label, uncopied if that is all of them."""
        return self if (rows := self.labels == label).all() else self.take(rows)

    def take(self, rows: np.ndarray) -> "Block":
        """Some of the rows."""
        return Block(*(field[rows] for field in self))


@saved_as("sketch", keeps="masked")
@dataclass
class Sketch:
    """Keys rows by a few coarse projections of their features, which rounding leaves alone."""

    centre: np.ndarray
    directions: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, rng: np.random.Generator) -> "Sketch":
        """On the scale of these first rows."""
        centre = np.median(features, axis=0)
        spread = np.quantile(np.abs(features - centre), 0.99, axis=0)
        spread = np.where(spread > 0, spread, np.where(centre, np.abs(centre), 1))
        spread = coarse(spread)
        centre = spread * np.round(centre / spread)
        directions = rng.standard_normal((len(centre), _PROJECTIONS)) / spread[:, None]
        return cls(centre, directions * _FINER / np.sqrt(len(centre)))

    def keyed(self, block: Block) -> Block:
        """The block with these keys."""
        if block.features.shape[1] != len(self.centre):
            raise ValueError(
                f"The rows have {block.features.shape[1]} features, but those in fit had "
                f"{len(self.centre)}. Pass the same kind of rows."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            rounded = steps((block.features - self.centre) @ self.directions)
        return block._replace(keys=_hash_rows(rounded))


class Reservoir:
    """A uniform sample, of bounded size, from blocks that are seen once."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self._size, self._rng, self._cut = size, rng, 1.0
        self._blocks: list[Block] = []
        self._draws = np.empty(0)

    def add(self, block: Block) -> None:
        """Offer these rows to the sample."""
        draws = self._rng.random(len(block.keys))
        kept = draws < self._cut
        self._blocks.append(block if kept.all() else block.take(kept))
        self._draws = np.r_[self._draws, draws[kept]]
        if len(self._draws) > 1.5 * self._size:
            self._blocks = [self.sample()]
            self._draws = np.sort(self._draws)[: self._size]
            self._cut = self._draws[-1]

    def sample(self) -> Block:
        """The sample, in random order."""
        places = np.argsort(np.argsort(self._draws))
        size, ends = min(self._size, len(places)), np.cumsum([len(b.keys) for b in self._blocks])
        fields = []
        # The blocks are large, so each row is copied once, to its place or to one spare place.
        for parts in zip(*self._blocks, strict=True):
            like = np.concatenate([part[:0] for part in parts])
            field = np.empty((size + 1, *like.shape[1:]), like.dtype)
            for part, own in zip(parts, np.split(places.clip(max=size), ends[:-1]), strict=True):
                field[own] = part
            fields.append(field[:size])
        return Block(*fields)


def out_of_their_span(blocks: Iterable[Block]) -> Iterator[Block]:
    """The blocks, with noisy stand-ins if they have too few rows to fill their features' space.

    Their moments would else have a null space, for which each row could be solved.
    """
    blocks, first = iter(blocks), []
    for block in blocks:
        first.append(block)
        if sum(len(one.keys) for one in first) > block.features.shape[1] + FEWEST_ROWS:
            yield from chain(first, blocks)
            return
    if first:
        block = Block.join(first)
        (n, width), rng = block.features.shape, secret_rng(block.features)
        noise = rng.standard_normal((n, 1, width)) + rng.standard_normal(
            (n, -(-2 * width // n) + 1, width)
        )
        sizes = np.minimum(block.features.std(axis=0), 1e100) * _NOISE
        yield block._replace(stand_ins=block.features[:, None] + sizes * noise)


def _hash_rows(rows: np.ndarray) -> np.ndarray:
    values = rows.reshape(len(rows), -1).astype(float, order="C") + 0.0
    values[np.isnan(values)] = np.nan
    bits = values.view(np.uint64)
    bits += np.arange(1, bits.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(0xD6E8FEB86659FD93)
    return bits.sum(axis=1)
