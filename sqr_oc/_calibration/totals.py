"""The distribution of a sum over rows whose errors go together."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri

from sqr_oc._calibration.correlations import RowCorrelations
from sqr_oc._support.chunks import chunks
from sqr_oc.distributions import PredictiveDistribution
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import PiecewiseLinear, Side

# The draws give the quantiles at the first probits, and the rows' own tails those at the second.
_KNOTS, _FAR = np.linspace(-2, 2, 81), np.r_[np.arange(2.2, 5.1, 0.2), 5.5, 6, 7, 8]
_FEWEST_DRAWS, _MOST_DRAWS, _WORK = 1000, 10_000, 4 * 10**6
# A network's error in a mean has about this many times the variance of least squares'.
INEFFICIENCY = 2.0
_MOST_SHARED = 0.3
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


def sampler_of(sources: Sources, relations: Relations) -> Sampler:
    """For the rows of a table."""
    n_rows = np.array([correlations.n_rows for correlations in sources.correlations])[
        sources.which, None
    ]
    loadings = relations.directions * np.sqrt(INEFFICIENCY / n_rows)
    own = np.square(loadings).sum(axis=1, keepdims=True)
    loadings *= np.sqrt(np.minimum(1, _MOST_SHARED / np.maximum(own, 1e-300)))
    rest = np.sqrt(1 - np.minimum(own, _MOST_SHARED))

    def draw(size: int, rng: np.random.Generator) -> np.ndarray:
        z = np.empty((len(rest), size))
        for i in np.unique(sources.which):
            served = np.flatnonzero(sources.which == i)
            z[served] = _probits(served, size, sources.correlations[i], relations, rng)
        z = rest * z + loadings @ rng.standard_normal((loadings.shape[1], size))
        shared = [(sources.added, relations.novelties), (sources.by_group, relations.groups)]
        parts = [
            (share, rng.standard_normal((names.max() + 1, size))[names])
            for share, names in shared
            if share.any() and names is not None
        ]
        if sources.by_time:
            share, correlations = sources.by_time
            parts.append((share, _probits(np.arange(len(z)), size, correlations, relations, rng)))
        left = np.maximum(1 - sum(share for share, _ in parts), 0)
        return sum((np.sqrt(share) * draws for share, draws in parts), np.sqrt(left) * z)

    return draw


def total(law: PredictiveDistribution, labels: np.ndarray, draw: Sampler) -> PredictiveDistribution:
    """The sum of y for each label, numbered from 0, by simulation with a fixed seed."""
    rng, n, law = np.random.default_rng(0), len(law), law._unbiased
    n_draws = int(np.clip(_WORK // n, _FEWEST_DRAWS, _MOST_DRAWS))
    adder = sparse.csr_array((np.ones(n), (labels, np.arange(n))))
    sums = np.empty((adder.shape[0], n_draws))
    for part in chunks(n_draws, n // 16, least=1):
        sums[:, part] = adder @ law._at_probits(draw(part.stop - part.start, rng))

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


def _probits(
    rows: np.ndarray,
    size: int,
    correlations: RowCorrelations,
    relations: Relations,
    rng: np.random.Generator,
) -> np.ndarray:
    """Standard normal draws `(rows, size)` with the correlations that were measured."""
    n = len(rows)
    z, left = np.zeros((n, size)), 1.0
    if relations.groups is not None:
        shared = rng.standard_normal((relations.groups.max() + 1, size))
        z, left = (
            np.sqrt(correlations.group) * shared[relations.groups[rows]],
            left - correlations.group,
        )
    if relations.times is not None:
        times, which = np.unique(np.nan_to_num(relations.times[rows]), return_inverse=True)
        walk = rng.standard_normal((len(times), size))
        for i, kept in enumerate(np.exp(-np.diff(times) / correlations.memory)):
            walk[i + 1] = kept * walk[i] + np.sqrt(1 - kept**2) * walk[i + 1]
        z += np.sqrt(correlations.passing) * walk[which] + np.sqrt(
            correlations.lasting
        ) * rng.standard_normal(size)
        left -= correlations.passing + correlations.lasting
    return z + np.sqrt(max(left, 0)) * rng.standard_normal((n, size))
