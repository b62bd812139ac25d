"""The rows of a Dask table as its workers train on them, under the splits of its sample."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sqr_oc._data.columns import Columns
from sqr_oc._data.copies import content_keys
from sqr_oc._data.keys import mix
from sqr_oc._data.partitions import Partitions
from sqr_oc._features.encoder import Encoder
from sqr_oc._features.rows import Rows
from sqr_oc._targets.coding import Coded, TargetCoding, encode_all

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
    # From `encode` on: the sampled rows' units, and the target encodings without each fold.
    units: Any = None
    encoders: Any = None

    def read(self, columns: Columns) -> np.ndarray:
        """Turn each partition into cells, and give rows of the least, the greatest and NaN."""
        self.partitions = self.partitions.mapped(columns.read)
        low, high, missing = np.stack(self.partitions.collect(_extremes), axis=1)
        low, high = np.fmin.reduce(low), np.fmax.reduce(high)
        return np.array([low, high, np.where(missing.any(axis=0), np.nan, low)])

    def encode(self, rows: Rows, coarse: bool) -> Rows:
        """The sample's rows, with the target encodings of all rows. `coarse` rows are no copies."""
        encoder, parts = rows.encoder, self.partitions.rows
        names = np.arange(len(self.Y)) if coarse and self.groups is None else self.groups
        by_row = (self.Y, self.weights, names)
        own = [[None if values is None else values[part] for part in parts] for values in by_row]
        make = partial(_shard, encoder.columns, rows.codings)
        self.partitions = self.partitions.mapped(make, *own)
        named = None if names is None else names[self.sampled]
        self.units = _units(encoder.columns, rows.cells, rows.coded, named)

        found = self.partitions.collect(partial(_sums_by_fold, encoder))
        sums = [np.sum(parts, axis=0) for parts in zip(*found, strict=True)]
        whole = encoder.plus([by_fold.sum(axis=0) for by_fold in sums])
        self.encoders = [whole.plus([-one[fold] for one in sums]) for fold in range(_FOLDS)]
        cross_fitted = _cross_fitted(self.encoders, rows.cells, self.units)
        return replace(rows, encoder=whole, cross_fitted=cross_fitted, sampled=True)


def joined(shards: list[Shard], like: Rows, encoders: list[Encoder]) -> tuple[Rows, np.ndarray]:
    """A worker's rows, and their units."""
    cells, coded, weights, units = zip(*shards, strict=True)
    cells, weights, units = map(np.concatenate, (cells, weights, units))
    rows = replace(
        like, cells=cells, weights=weights, cross_fitted=_cross_fitted(encoders, cells, units)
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


def _sums_by_fold(encoder: Encoder, shard: Shard) -> list[np.ndarray]:
    folds = [
        encoder.sums_of(
            shard.cells, shard.coded.middle, shard.weights * (shard.units % _FOLDS == i)
        )
        for i in range(_FOLDS)
    ]
    return [np.array(sums) for sums in zip(*folds, strict=True)]


def _cross_fitted(encoders: list[Encoder], cells: np.ndarray, units: np.ndarray) -> np.ndarray:
    found = encoders[0].supervised_features(cells)
    for fold, encoder in enumerate(encoders):
        own = units % _FOLDS == fold
        found[own] = encoder.supervised_features(cells[own])
    return found
