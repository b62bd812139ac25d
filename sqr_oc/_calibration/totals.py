"""The distribution of a sum over rows whose errors go together."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr

from sqr_oc._calibration.links import RowLinks
from sqr_oc._support.chunks import chunks
from sqr_oc.distributions import PredictiveDistribution
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import PiecewiseLinear

_KNOTS = np.linspace(-3, 3, 121)
_FEWEST_DRAWS, _MOST_DRAWS, _WORK = 500, 10_000, 4 * 10**6
# A network's error in a mean has about this many times the variance of least squares'.
_INEFFICIENCY = 2.0
_MOST_SHARED = 0.3


class Relations(NamedTuple):
    """What makes rows err together. Each field has an entry a row."""

    groups: np.ndarray | None  # numbered from 0
    times: np.ndarray | None
    # Whitened linear features and a constant. The model's own error is a random line in these.
    directions: np.ndarray


def total(
    law: PredictiveDistribution, labels: np.ndarray, links: RowLinks, relations: Relations
) -> PredictiveDistribution:
    """The sum of y for each label, numbered from 0, by simulation with a fixed seed."""
    rng, n = np.random.default_rng(0), len(law)
    n_draws = int(np.clip(_WORK // n, _FEWEST_DRAWS, _MOST_DRAWS))
    adder = sparse.csr_array((np.ones(n), (labels, np.arange(n))))
    loadings = relations.directions * np.sqrt(_INEFFICIENCY / links.n_rows)
    own = np.square(loadings).sum(axis=1, keepdims=True)
    loadings *= np.sqrt(np.minimum(1, _MOST_SHARED / np.maximum(own, 1e-300)))
    rest = np.sqrt(1 - np.minimum(own, _MOST_SHARED))

    sums = np.empty((adder.shape[0], n_draws))
    for part in chunks(n_draws, n // 16, least=1):
        size = part.stop - part.start
        z = rest * _probits(n, size, links, relations, rng)
        z += loadings @ rng.standard_normal((loadings.shape[1], size))
        sums[:, part] = adder @ law._at_probits(z)

    values = np.quantile(sums, ndtr(_KNOTS), axis=1, method="inverted_cdf").T
    # The tails end at the furthest draws, which keeps a total within the target's bounds.
    low, high = sums.min(axis=1, keepdims=True), sums.max(axis=1, keepdims=True)
    rows = PiecewiseLinear(np.r_[-5, -4, _KNOTS, 4, 5], np.hstack([low, low, values, high, high]))
    return PredictiveDistribution(len(values), Chain((rows,)), Chain(()), 0.0, np.empty(0))


def _probits(
    n: int, size: int, links: RowLinks, relations: Relations, rng: np.random.Generator
) -> np.ndarray:
    """Standard normal draws `(n, size)` with the correlations that the links give."""
    z, left = np.zeros((n, size)), 1.0
    if relations.groups is not None:
        shared = rng.standard_normal((relations.groups.max() + 1, size))
        z, left = np.sqrt(links.group) * shared[relations.groups], left - links.group
    if relations.times is not None:
        times, which = np.unique(np.nan_to_num(relations.times), return_inverse=True)
        walk = rng.standard_normal((len(times), size))
        for i, kept in enumerate(np.exp(-np.diff(times) / links.memory)):
            walk[i + 1] = kept * walk[i] + np.sqrt(1 - kept**2) * walk[i + 1]
        z += np.sqrt(links.passing) * walk[which] + np.sqrt(links.lasting) * rng.standard_normal(
            size
        )
        left -= links.passing + links.lasting
    return z + np.sqrt(max(left, 0)) * rng.standard_normal((n, size))
