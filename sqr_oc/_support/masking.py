"""Statistical disclosure control: stand-ins for values and rows, from which saved parts are made.

Nothing that is computed from a stand-in can show the real thing more exactly than it does. The
noise is seeded by the values themselves, since `random_state` is in the file.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri

from sqr_oc._defaults import MASKING_NOISE, MOST_MASKING_NOISE
from sqr_oc._support.chunks import by_chunks

FEWEST_ROWS = 3  # on which a stored label, value, leaf or group must rest
# Values that enough rows share are nobody's own if they are this few, lie on a grid of this many
# steps, or recur this many times as often as the usual value does.
_FEW_VALUES, _COARSE_GRID, _SPIKE = 9, 1000, 5
_SWAPPED = 0.2  # times that factor: the chance that a label, or a gap, is another row's
_FEWEST_OWNERS = 20  # fewer values lie so far apart that blurring hides them
_NEIGHBOURS, _ANCHORS, _MOST_COLUMNS = 6, 600, 200


def secret_rng(values: np.ndarray) -> np.random.Generator:
    """A generator that takes all the values to rebuild, whatever their units or rows' order."""
    table = np.nan_to_num(np.asarray(values, float)).clip(-1e150, 1e150).reshape(len(values), -1)
    table = table[:, :_MOST_COLUMNS] - np.median(table[:, :_MOST_COLUMNS], axis=0)
    rows = np.arctan(table / (np.abs(table).mean(axis=0) + 1e-300))
    rows = rows @ np.cos(np.arange(rows.shape[1])) / np.sqrt(rows.shape[1] or 1)
    waves = np.cos(np.outer(np.arange(5, 45, 5), rows) + 1, dtype=np.float32)
    sums = waves.sum(axis=1, dtype=float) / np.sqrt(len(rows))
    return np.random.default_rng(np.floor(100 * sums + 0.382).astype(np.int64).view(np.uint64))


def coarse(sizes: np.ndarray) -> np.ndarray:
    """Positive numbers, rounded to steps of 9%."""
    return np.exp2(np.round(8 * np.log2(np.maximum(sizes, 1e-300))) / 8)


def shared_among(distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Flags the sorted distinct values that may be stored as they are."""
    plain = len(distinct) <= _FEW_VALUES or bool(_grid_step(distinct))
    return (counts >= FEWEST_ROWS) & (plain | (counts >= _SPIKE * np.median(counts)))


def blurred(values: np.ndarray, own: np.ndarray | None = None) -> np.ndarray:
    """Each value that is not shared, moved by up to the distance to its second nearest.

    Equal values move together. The two ends move outwards, but not across 0, or 1 if all are
    shares. `own` flags one of each set of copies.
    """
    found = np.array(values, float)
    known = np.isfinite(found)
    v, which = np.unique(found[known], return_inverse=True)
    if len(v) < 2:
        return found
    kept = shared_among(v, np.bincount(which, None if own is None else own[known]))
    if kept.all():
        return found
    padded = np.r_[-np.inf, -np.inf, v, np.inf, np.inf]
    shifts = secret_rng(v).uniform(-1, 1, len(v))
    with np.errstate(over="ignore", invalid="ignore"):
        near = np.sort([np.abs(padded[i : i + len(v)] - v) for i in (0, 1, 3, 4)], axis=0)
        shifts[[0, -1]] = (0.1 + 0.4 * np.abs(shifts[[0, -1]])) * [-1, 1]
        moves = shifts * np.minimum(near[min(len(v) - 2, 1)], 1e300)
        if v[0] >= 0:
            moves[0] = max(moves[0], shifts[0] * v[0])
        if v[-1] <= 0 or (v[0] >= 0 and v[-1] <= 1):
            moves[-1] = min(moves[-1], shifts[-1] * (float(v[-1] > 0) - v[-1]))
        step = _grid_step(v)
        step *= step == 1 or len(v) > _FEW_VALUES  # any two values lie on a grid of their own
        moved = v + np.where(kept, 0, np.round(moves / step) * step if step else moves)
    # What would pass an end stays halfway to it.
    for sign, end in ((-1, moved[0]), (1, moved[-1])):
        moved = np.where(sign * moved > sign * end, v / 2 + end / 2, moved)
    found[known] = np.nan_to_num(moved)[which]
    return found


def lowered(values: np.ndarray) -> np.ndarray:
    """Each value, less a part of the gap to its nearest. A bound by rank then still holds."""
    v, which = np.unique(values, return_inverse=True)
    if len(v) < 2:
        return values
    gaps = np.minimum(np.diff(v, prepend=-np.inf), np.diff(v, append=np.inf))
    return (v - secret_rng(v).uniform(0, 0.5, len(v)) * gaps)[which]


def noise_for(n_rows: int) -> float:
    """The share of its neighbours' spread by which `stand_ins` moves each of so many rows."""
    return float(min(MASKING_NOISE / np.sqrt(n_rows), MOST_MASKING_NOISE))


class _Ranks(NamedTuple):
    probits: np.ndarray  # of each row's rank, with ties broken at random
    middles: np.ndarray  # the same with ties left as they are
    ordered: np.ndarray  # the blurred values, with the outermost winsorised


def stand_ins(cells: np.ndarray, labels: list[int] | None = None, least: int = 1) -> np.ndarray:
    """`(n, k, columns)`: k stand-ins for each row, which make at `least` so many in all.

    Each row is moved once, by noise in its ranks that is spread as its neighbours are. That keeps
    each column's gaps, ties and range. Its k stand-ins are spread around that place, so that a
    matrix of their moments has no null space. The columns of `labels` have no order.
    """
    cells = np.asarray(cells, float)
    (n, d), rng = cells.shape, secret_rng(cells)
    k, noise = -(-least // n), noise_for(n)
    ranks = [_ranked(cells[:, j], rng) for j in range(d)]
    probits, middles = (np.array([one[i] for one in ranks], np.float32).T for i in (0, 1))
    others = middles[rng.permutation(n)[:_ANCHORS]]
    neighbours, probits = _nearest(middles, others), probits[:, None]
    for size in (1, k)[: 1 + (k > 1)]:
        draws = _local_draws(others, neighbours.repeat(size, axis=0), rng).reshape(n, size, d)
        # This part takes few rows of many columns out of their own span.
        draws += d / (d + n) * rng.standard_normal(draws.shape, np.float32)
        probits = probits + noise * draws

    found = np.empty((n, k, d))
    for j, (own, (*_, ordered)) in enumerate(zip(probits.transpose(2, 0, 1), ranks, strict=True)):
        is_label, column = j in (labels or ()), cells[:, j]
        if is_label or len(ordered) < n:
            column = np.where(rng.random(n) < _SWAPPED * noise, rng.permutation(column), column)
        found[..., j] = column[:, None]
        if len(ordered) and not is_label:
            places = (ndtr(own) * len(ordered)).astype(int).clip(max=len(ordered) - 1)
            found[..., j] = np.where(np.isnan(column)[:, None], np.nan, ordered[places])
    return found


def _ranked(column: np.ndarray, rng: np.random.Generator) -> _Ranks:
    rows = rng.permutation(np.flatnonzero(~np.isnan(column)))
    rows = rows[np.argsort(column[rows])]
    probits, middles = np.zeros((2, len(column)))
    probits[rows] = ndtri((np.arange(len(rows)) + 0.5) / len(rows))
    ties = np.cumsum(np.diff(column[rows], prepend=-np.inf) > 0) - 1
    counts = np.bincount(ties)
    middles[rows] = (np.bincount(ties, probits[rows]) / counts)[ties]
    if _FEWEST_OWNERS <= len(counts) <= len(rows) / 2:
        # Such values are a group's own, and noise on each of its rows would average out.
        own = ~shared_among(column[rows][np.cumsum(counts) - 1], counts)
        probits[rows] += (own * rng.normal(0, noise_for(len(counts)) / 2, len(counts)))[ties]
    # Noise hardly moves a rank so far out, and a lone value would single its row out.
    ordered, trim = np.sort(blurred(column[rows])), min(len(rows) // 20, FEWEST_ROWS - 1)
    return _Ranks(
        probits, middles, ordered.clip(ordered[trim], ordered[-1 - trim]) if trim else ordered
    )


def _nearest(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The numbers of each row's nearest others."""
    rows, others = rows[:, :_MOST_COLUMNS], others[:, :_MOST_COLUMNS]
    count = min(_NEIGHBOURS, len(others))
    halves = np.square(others).sum(axis=1) / 2
    return by_chunks(
        lambda part: np.argpartition(halves - rows[part] @ others.T, count - 1)[:, :count],
        len(rows),
        len(others),
    )


def _local_draws(
    others: np.ndarray, neighbours: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For each row of `neighbours`, a normal draw with the covariance of those others."""
    n, count = neighbours.shape
    weights = rng.standard_normal((n, count), np.float32) / np.float32(np.sqrt(count))
    weights -= weights.mean(axis=1, keepdims=True)
    mixer = weights.ravel(), neighbours.ravel(), count * np.arange(n + 1)
    return sparse.csr_array(mixer, (n, len(others))) @ others


def _grid_step(distinct: np.ndarray) -> float:
    """The step of a coarse grid on which sorted distinct values all lie, or 0."""
    if not 2 <= len(distinct) <= _COARSE_GRID:
        return 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        gaps = np.diff(distinct)
        steps = gaps / gaps.min()
        on_grid = steps.sum() <= _COARSE_GRID and np.abs(steps - steps.round()).max() < 1e-3
    return float(gaps.min()) if on_grid else 0.0
