"""The rows of a Dask table as its workers train on them, under the splits of its sample."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sqr_oc._data.columns import Columns
from sqr_oc._data.copies import content_keys
from sqr_oc._data.encoder import Encoder
from sqr_oc._data.keys import mix
from sqr_oc._data.partitions import Partitions
from sqr_oc._data.rows import Rows
from sqr_oc._data.target import Coded, TargetCoding, encode_all

_FOLDS = 5


class Shard(NamedTuple):
    """One partition's rows."""

    cells: np.ndarray
    coded: Coded
    weights: np.ndarray
    units: np.ndarray  # keys


@dataclass
class Shards:
    """The partitions, and the per-row arguments of `fit`, which stay whole in this process."""

    partitions: Partitions
    sampled: np.ndarray  # the numbers of the rows that `fit` sees
    Y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None  # keys
    # From `encode` on: the sampled rows' units, and the category means without each fold.
    units: Any = None
    encoders: Any = None

    def read(self, columns: Columns) -> np.ndarray:
        """Turn each partition into cells, and give rows of the least, the greatest and gaps."""
        self.partitions = self.partitions.mapped(columns.read)
        low, high, gaps = np.stack(self.partitions.collect(_extremes), axis=1)
        low, high = np.fmin.reduce(low), np.fmax.reduce(high)
        return np.array([low, high, np.where(gaps.any(axis=0), np.nan, low)])

    def encode(self, rows: Rows, targets: list[TargetCoding], coarse: bool) -> Rows:
        """The sample's rows, with the category means of all rows. `coarse` rows are no copies."""
        encoder, parts = rows.encoder, self.partitions.rows
        names = np.arange(len(self.Y)) if coarse and self.groups is None else self.groups
        by_row = (self.Y, self.weights, names)
        own = [[None if values is None else values[part] for part in parts] for values in by_row]
        make = partial(_shard, encoder.columns, targets)
        self.partitions = self.partitions.mapped(make, *own)
        named = None if names is None else names[self.sampled]
        self.units = _units(encoder.columns, rows.cells, rows.coded, named)

        found = self.partitions.collect(partial(_tallies, encoder))
        sums = {j: np.sum([part[j] for part in found], axis=0) for j in encoder.tallies}
        whole = replace(encoder, tallies={j: by_fold.sum(axis=0) for j, by_fold in sums.items()})
        self.encoders = [
            replace(whole, tallies={j: whole.tallies[j] - sums[j][fold] for j in sums})
            for fold in range(_FOLDS)
        ]
        means = _means(self.encoders, rows.cells, self.units)
        return replace(rows, encoder=whole, category_means=means, sampled=True)


def joined(shards: list[Shard], like: Rows, encoders: list[Encoder]) -> tuple[Rows, np.ndarray]:
    """A worker's rows, and their units."""
    cells, coded, weights, units = zip(*shards, strict=True)
    cells, weights, units = map(np.concatenate, (cells, weights, units))
    rows = replace(
        like, cells=cells, weights=weights, category_means=_means(encoders, cells, units)
    )
    return replace(rows, coded=Coded(*map(np.concatenate, zip(*coded, strict=True)))), units


def _extremes(cells: np.ndarray) -> np.ndarray:
    return np.array(
        [np.fmin.reduce(cells), np.fmax.reduce(cells), np.isnan(cells).any(axis=0)], float
    )


def _shard(
    columns: Columns,
    targets: list[TargetCoding],
    cells: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    names: np.ndarray | None,
) -> Shard:
    coded = encode_all(targets, Y, np.zeros(Y.shape, bool))
    return Shard(cells, coded, weights, _units(columns, cells, coded, names))


def _units(
    columns: Columns, cells: np.ndarray, coded: Coded, names: np.ndarray | None
) -> np.ndarray:
    return mix(content_keys(columns, cells, coded.middle) if names is None else names)


def _tallies(encoder: Encoder, shard: Shard) -> dict[int, np.ndarray]:
    folds = [
        encoder.tallied(
            shard.cells, shard.coded.middle, shard.weights * (shard.units % _FOLDS == i)
        )
        for i in range(_FOLDS)
    ]
    return {j: np.array([fold.tallies[j] for fold in folds]) for j in encoder.tallies}


def _means(encoders: list[Encoder], cells: np.ndarray, units: np.ndarray) -> np.ndarray:
    means = np.zeros((len(cells), encoders[0].n_means))
    for fold, encoder in enumerate(encoders if means.size else []):
        own = units % _FOLDS == fold
        means[own] = encoder.category_means(cells[own])
    return means
