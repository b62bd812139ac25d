"""Tell copies of a row from rows that are equal by chance, and from rows of earlier batches.

Equal rows are copies if the table's own frequencies make it unlikely that a row would be drawn
that often. Few columns and a discrete target make it likely, and new rows will then repeat too.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sqr_oc._data.columns import Columns
from sqr_oc._data.keys import cell_steps, mix, row_keys, steps
from sqr_oc._persistence import saved_as

# Equal rows are copies if chance would give less than this share of them.
_UNLIKELY = 0.05
# Fewer distinct rows than this are a list of cases, not a sample that was copied.
_FEWEST = 10
_LEVELS, _SLOTS, _DECOYS = 24, 4096, 1 / 8
_SURE = 4.0  # standard errors
# With few columns, the target alone must tell rows apart, so it is compared more finely.
_FINER = 32


class Identities(NamedTuple):
    """Rows have the same key exactly if they are copies."""

    keys: np.ndarray
    coarse: bool  # whether rows are often equal by chance

    def originals(self) -> np.ndarray:
        """Flags the first of each set of copies."""
        flags = np.zeros(len(self.keys), bool)
        flags[np.unique(self.keys, return_index=True)[1]] = True
        return flags


def identify(columns: Columns, cells: np.ndarray, targets: np.ndarray | None = None) -> Identities:
    """Name the rows. Without coded `targets`, rows are compared by their cells alone."""
    x = row_keys(columns, cells)
    y = np.zeros(len(x), np.int64) if targets is None else _target_keys(targets)
    keys = mix(x, y)
    _, first, sets, counts = np.unique(keys, True, True, True)
    if len(first) == len(keys):
        return Identities(mix(keys), False)

    copied = _unlikely(columns, cells, x, y, first, counts)
    # A row far commoner than the others is a usual case, such as all zeros.
    copied &= (counts <= max(20, 10 * np.median(counts))) & (len(first) >= _FEWEST)
    # Chance never makes every count a multiple of one number, but a join does.
    common = np.gcd.reduce(counts) if len(first) >= 3 * _FEWEST else 1
    size = np.where(copied, counts, common)
    order, place = np.argsort(sets, kind="stable"), np.empty(len(keys), int)
    place[order] = np.arange(len(keys)) - np.repeat(np.cumsum(counts) - counts, counts)
    draw = place // size[sets]
    return Identities(mix(keys, draw), bool(np.mean(draw > 0) > 0.01))


def content_keys(columns: Columns, cells: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Keys that are equal for equal rows, whether copies or not."""
    return mix(row_keys(columns, cells), _target_keys(targets))


def _target_keys(targets: np.ndarray) -> np.ndarray:
    """The steps of one target. Several have no order, so theirs are scrambled into one number."""
    keys, *others = steps(_FINER * targets).reshape(len(targets), -1).T
    for other in others:
        keys = (mix(mix(keys), other) >> np.uint64(12)).astype(np.int64)
    return keys


def _unlikely(
    columns: Columns,
    cells: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    first: np.ndarray,
    counts: np.ndarray,
) -> np.ndarray:
    """For each set of equal rows, whether chance falls far short of explaining it."""
    n, expected = len(x), np.full(len(first), float(len(x)))
    for j, column in enumerate(columns):
        if expected[counts > 1].max() < 1e-3:
            break
        found, beside, n_values = _frequency(
            cell_steps(columns, cells, slice(j, j + 1))[:, 0], first
        )
        # Labels and small whole numbers recur by nature. Other values must show it in other rows.
        whole = float(column.low).is_integer() and column.high - column.low < 2 * n_values
        expected *= (found if whole or n_values < 3 else np.maximum(found - counts, beside)) / n

    _, same_x, n_same_x = np.unique(x, return_inverse=True, return_counts=True)
    mates = n_same_x[same_x[first]] - counts
    if np.average(mates[counts > 1] == 0, weights=counts[counts > 1]) > 0.9:
        # The cells settle the target, so only they have to be equal by chance.
        return expected < 6 * _UNLIKELY * counts
    # The target's chance is its frequency elsewhere, or an even share of what its mates span.
    low, high = np.full(len(n_same_x), np.inf), np.full(len(n_same_x), -np.inf)
    np.minimum.at(low, same_x, y)
    np.maximum.at(high, same_x, y)
    step = np.diff(np.unique(y)).min()
    even = (mates > 0) * step / ((high - low)[same_x[first]] + step)
    found, beside, _ = _frequency(y, first)
    chance = np.maximum(np.maximum(found - counts, beside) / n, even)
    return np.maximum(expected, mates) * chance < _UNLIKELY * counts


def _frequency(steps: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """How often each of these rows' steps occurs, and the steps beside it; and how many do."""
    values, which, counts = np.unique(steps, return_inverse=True, return_counts=True)
    touching = np.diff(values) == 1
    beside = (np.r_[0, counts[:-1] * touching] + np.r_[counts[1:] * touching, 0]) / 2
    return counts[which[rows]], beside[which[rows]], len(counts)


@saved_as("seen_rows", keeps="masked")
@dataclass
class Seen:
    """A multiresolution bitmap of the rows so far (Estan et al., 2003).

    Each level takes half as many rows as the last. An eighth of the slots are set from the start,
    so the bitmap tells a repeated batch, but can neither confirm a row nor be searched for one.
    """

    bits: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint8))
    most: int = 2**64 - 1  # larger keys were not noted

    def repeats(self, rows: Identities) -> np.ndarray:
        """Flags the rows that more likely than not came before, given how many of them hit."""
        if rows.coarse or not len(self.bits):
            return np.zeros(len(rows.keys), bool)
        table, places = np.unpackbits(self.bits).reshape(_LEVELS, _SLOTS), _places(rows.keys)
        unknown = rows.keys > np.uint64(self.most)
        hits = table[places].astype(bool) | unknown
        chances = np.where(unknown, 1, table.mean(axis=1)[places[0]])
        if hits.all() and np.log(chances).sum() < -(_SURE**2):
            return hits
        margin = 2 + _SURE * np.sqrt(chances @ (1 - chances))  # so that no new row is lost
        share = 1 - (np.count_nonzero(~hits) + margin) / (np.sum(1 - chances) + 1e-9)
        return hits & (share > (1 - share) * chances)

    def plus(self, keys: np.ndarray) -> "Seen":
        """With these rows too."""
        if len(self.bits):
            table = np.unpackbits(self.bits).reshape(_LEVELS, _SLOTS)
        else:
            secret = np.random.default_rng(int(keys.astype(np.uint64).sum()))
            table = (secret.random((_LEVELS, _SLOTS)) < _DECOYS).astype(np.uint8)
        table[_places(keys)] = 1
        return Seen(np.packbits(table), self.most)


def _places(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each key's level and slot."""
    rest, slots = np.divmod(mix(keys), np.uint64(_SLOTS))
    levels = (-np.log2((rest + 1.0) * _SLOTS / 2.0**64)).astype(int)
    return levels.clip(0, _LEVELS - 1), slots.astype(int)
