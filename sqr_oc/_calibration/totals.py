"""The distribution of a sum over rows whose errors go together."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri

from sqr_oc._calibration.correlations import RowCorrelations
from sqr_oc._support.chunks import by_chunks, chunks
from sqr_oc.distributions import PredictiveDistribution
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import PiecewiseLinear, Side

# The draws give the quantiles at the first probits, and the rows' own tails those at the second.
_KNOTS, _FAR = np.linspace(-2, 2, 81), np.r_[np.arange(2.2, 5.1, 0.2), 5.5, 6, 7, 8]
_FEWEST_DRAWS, _MOST_DRAWS, _WORK = 1000, 10_000, 4 * 10**6
# A network's error in a mean has about this many times the variance of least squares'.
INEFFICIENCY = 2.0
_MOST_SHARED = 0.3
# Draws read each row's quantiles from a grid of probits within this reach: about so many in all.
_GRID_REACH, _GRID_CELLS, _GRID_SIZES = 5.0, 2**19, (64, 4096)
_FEWEST_BEYOND, _JUMPS = 10, np.arange(2, 9.1, 0.5)


class Relations(NamedTuple):
    """What makes rows have correlated errors. Each field has an entry a row."""

    groups: np.ndarray | None  # numbered from 0
    times: np.ndarray | None
    # Whitened linear features and a constant. The model's own error is a random line in these.
    directions: np.ndarray
    # Rows that are new in the same way share the variance that this adds. Numbered from 0.
    novelties: np.ndarray


class Sources(NamedTuple):
    """How the rows of one target came by their distributions."""

    correlations: list[RowCorrelations]  # of each kind of row
    which: np.ndarray  # each row's kind
    # The shares `(n, 1)` of its variance that are owed to its new cells, and to its new group.
    added: np.ndarray
    by_group: np.ndarray
    by_time: tuple[np.ndarray, RowCorrelations] | None = (
        None  # and to drift, with how that goes together
    )


# Draws that many standard normal probits for each row, `(n, size)`, with their correlations.
Sampler = Callable[[int, np.random.Generator], np.ndarray]


class _Factor(NamedTuple):
    """Standard normal variables, each of which some rows share."""

    variance: np.ndarray  # the share of each row's
    names: np.ndarray  # each row's variable
    # If the names are times, the variables are an Ornstein-Uhlenbeck process with this memory.
    memory: float | None = None

    def shared(self) -> "_Factor":
        """With no variance for a row that alone has its variable."""
        if self.memory is not None:
            return self
        counts = np.bincount(self.names, self.variance > 0)
        return self._replace(variance=self.variance * (counts[self.names] > 1))

    def sampler(self) -> Sampler:
        """Of each row's part."""
        rows = np.flatnonzero(self.variance)
        names, which = np.unique(self.names[rows], return_inverse=True)
        entries = np.sqrt(self.variance[rows]), (rows, which)
        loadings = sparse.csr_array(entries, (len(self.names), len(names)), np.float32)
        kept = np.exp(-np.diff(names) / self.memory).tolist() if self.memory else []

        def draw(size: int, rng: np.random.Generator) -> np.ndarray:
            z = rng.standard_normal((len(names), size), np.float32)
            for i, share in enumerate(kept):
                z[i + 1] = share * z[i] + (1 - share**2) ** 0.5 * z[i + 1]
            return loadings @ z

        return draw


def sampler_of(sources: Sources, relations: Relations) -> Sampler:
    """For the rows of a table. What no factor takes of a row's variance is its own."""
    factors = [_Factor(sources.added[:, 0], relations.novelties)]
    if relations.groups is not None:
        factors.append(_Factor(sources.by_group[:, 0], relations.groups))
    left = 1 - sum(one.variance for one in factors)
    if sources.by_time:
        share, drift = sources.by_time
        factors, left = factors + _factors(share[:, 0], drift, relations), left - share[:, 0]
    left = np.maximum(left, 0)

    n_rows = np.array([one.n_rows for one in sources.correlations])[sources.which]
    leverage = np.square(relations.directions).sum(axis=1) * INEFFICIENCY / n_rows
    of_model = left * np.minimum(leverage, _MOST_SHARED)
    lengths = np.linalg.norm(relations.directions, axis=1).clip(min=1e-300)
    loadings = (relations.directions * (np.sqrt(of_model) / lengths)[:, None]).astype(np.float32)
    for i, correlations in enumerate(sources.correlations):
        factors += _factors((left - of_model) * (sources.which == i), correlations, relations)

    factors = [one for one in map(_Factor.shared, factors) if one.variance.any()]
    own = np.maximum(1 - of_model - sum(one.variance for one in factors), 0)
    parts, scale = [one.sampler() for one in factors], np.sqrt(own, dtype=np.float32)[:, None]

    def draw(size: int, rng: np.random.Generator) -> np.ndarray:
        z = rng.standard_normal((len(scale), size), np.float32)
        z *= scale
        z += loadings @ rng.standard_normal((loadings.shape[1], size), np.float32)
        for part in parts:
            z += part(size, rng)
        return z

    return draw


def _factors(
    variance: np.ndarray, correlations: RowCorrelations, relations: Relations
) -> list[_Factor]:
    """Those that give this share of each row's variance the correlations that were measured."""
    found = []
    if relations.groups is not None:
        found.append(_Factor(variance * correlations.group, relations.groups))
    if relations.times is not None:
        times = np.nan_to_num(relations.times)
        found.append(_Factor(variance * correlations.passing, times, correlations.memory))
        found.append(_Factor(variance * correlations.lasting, np.zeros(len(times), int)))
    return found


def total(law: PredictiveDistribution, labels: np.ndarray, draw: Sampler) -> PredictiveDistribution:
    """The sum of y for each label, numbered from 0, by simulation with a fixed seed."""
    rng, n, law = np.random.default_rng(0), len(law), law._unbiased
    n_draws = int(np.clip(_WORK // n, _FEWEST_DRAWS, _MOST_DRAWS))
    adder = sparse.csr_array((np.ones(n), (labels, np.arange(n))))
    sums, quantiles = np.empty((adder.shape[0], n_draws)), _tabulated(law, rng)
    for part in chunks(n_draws, n // 16, least=1):
        sums[:, part] = adder @ quantiles(draw(part.stop - part.start, rng))

    values = np.quantile(sums, ndtr(_KNOTS), axis=1, method="inverted_cdf").T
    lower, upper = (sign * _tail(sign * sums, sign, law, adder, labels) for sign in (-1, 1))
    values = np.hstack([np.minimum(lower[:, ::-1], values[:, :1]), values, upper])
    # The last pieces are flat, which keeps a total within the target's bounds.
    values = np.maximum.accumulate(np.pad(values, [(0, 0), (1, 1)], "edge"), axis=1)
    rows = PiecewiseLinear(np.r_[-9, -_FAR[::-1], _KNOTS, _FAR, 9], values)
    return PredictiveDistribution(len(values), Chain((rows,)), Chain(()), 0.0, np.empty(0))


def _tail(
    sums: np.ndarray, sign: int, law: PredictiveDistribution, adder: Any, labels: np.ndarray
) -> np.ndarray:
    """The quantiles of sign * total at `_FAR`, where few draws reach. `sums` are its draws.

    A total gets far out by many rows' small errors, which the trend of the draws carries on, or by
    one row's large one, which the rows' own tails give. The further of the two counts.
    """
    start = _KNOTS[-1]
    marks = np.quantile(sums, ndtr([-start, 0, start]), axis=1, method="inverted_cdf")
    low, median, high = marks[..., None]
    # A shifted log-normal through the three marks, less the skew that chance gives so few draws.
    skew = np.log((high - median + 1e-300) / (median - low + 1e-300)).clip(-2, 2) / start
    # It is never lighter than a normal's.
    skew = np.maximum(skew - 1.5 / np.sqrt(sums.shape[1]), 1e-9)
    by_many = median + (high - median) * np.expm1(skew * _FAR) / np.expm1(skew * start)

    jumps = _largest_jumps(sign, law, adder, labels)
    by_one = np.sqrt(np.square(jumps) + np.square(high - median) * (start / _FAR) ** 2) + median
    # No total passes that of all its rows far out at once.
    ceiling = adder @ (sign * law._at_probits(sign * np.minimum(_FAR + 1, _FAR[-1])[None]))
    by_one = np.where(jumps > high - median, by_one, -np.inf)
    tail = np.minimum(np.maximum(by_many, by_one), ceiling)

    # Where ten draws lie beyond a level they are the better guide. The rest goes on from there.
    shown = ndtr(-_FAR) * sums.shape[1] >= _FEWEST_BEYOND
    drawn = np.quantile(sums, ndtr(_FAR[shown]), axis=1, method="inverted_cdf").T
    gap = drawn[:, -1:] - tail[:, shown][:, -1:]
    # Single marks are noisy, so a normal with the spread of all draws on this side is a floor.
    spread = np.sqrt(2 * np.mean(np.maximum(sums - median, 0) ** 2, axis=1, keepdims=True))
    tail = np.maximum(tail + gap, median + np.minimum(spread, 0.6 * (high - median)) * _FAR)
    tail = np.hstack([drawn, np.minimum(tail, ceiling)[:, ~shown]])
    whole = (sums == sums.round()).all(axis=1, keepdims=True)
    return np.where(whole, np.ceil(tail - 1e-9), tail)


def _largest_jumps(
    sign: int, law: PredictiveDistribution, adder: Any, labels: np.ndarray
) -> np.ndarray:
    """For each total, the rise over its median that some row passes with each chance of `_FAR`."""
    medians = law._at_probits(np.zeros((1, 1)))
    # Each total has its own grid of rises: the largest of its rows', at each of these probits.
    grid = np.full((adder.shape[0], len(_JUMPS)), -np.inf)
    np.maximum.at(grid, labels, sign * (law._at_probits(sign * _JUMPS[None]) - medians))
    side: Side = "right" if sign > 0 else "left"
    chances = adder @ ndtr(-sign * law._probits(medians + sign * grid[labels], side))
    probits = -ndtri(-np.expm1(-chances).clip(max=-1e-30)).clip(max=10)
    return np.array([np.interp(_FAR, *pair) for pair in zip(probits, grid, strict=True)])


def _tabulated(
    law: PredictiveDistribution, rng: np.random.Generator
) -> Callable[[np.ndarray], np.ndarray]:
    """Gives each row's quantiles at the probits of a grid that are nearest those given.

    A tied value stays exact. Each row's grid is shifted at random, so rounding biases no total.
    """
    n, size = len(law), int(np.clip(_GRID_CELLS // len(law), *_GRID_SIZES))
    step, shifts = 2 * _GRID_REACH / size, rng.random((n, 1), np.float32)
    grid, chain = np.arange(size) + 0.5 - size / 2, law._chain
    table = by_chunks(
        lambda rows: chain.select(rows).forward((grid - shifts[rows]) * step), n, 4 * size, least=8
    )
    # Rounding adds a variance of step^2 / 12, which the draws give up first (Sheppard).
    gain, offsets = (1 - step**2 / 12) ** 0.5 / step, shifts + np.float32(size / 2)
    starts = size * np.arange(n)[:, None]

    def quantiles(z: np.ndarray) -> np.ndarray:
        def read(rows: slice) -> np.ndarray:
            places = (gain * z[rows] + offsets[rows]).clip(0, size - 1).astype(int)
            return table.take(places + starts[rows])

        return by_chunks(read, n, 4 * z.shape[1], least=1)

    return quantiles
