"""How errors go together: across a row's targets, within a group, and through time.

Each is a correlation of probits, in a Gaussian copula.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import nnls
from scipy.special import ndtr, ndtri

from sqr_oc._data.splits import Splits
from sqr_oc._persistence import saved_as

_PAIRS = 40_000
_BOX_POINTS = 1000


@saved_as("row_links", keeps="aggregates")
@dataclass
class RowCorrelations:
    """The shares of a row's probit variance that it has in common with other rows."""

    group: float = 0.0
    lasting: float = 0.0  # with all later rows
    passing: float = 0.0  # with rows near it in time...
    memory: float = 1.0  # ...falling by 1 / e over this long
    # The model's own error is about that of a mean of this many rows.
    n_rows: float = np.inf


@saved_as("target_links", keeps="aggregates")
@dataclass
class TargetCorrelations:
    """The dependence of several targets."""

    names: list[str] = field(default_factory=list)
    correlation: np.ndarray = field(default_factory=lambda: np.ones((1, 1)))
    # Evenly spaced order statistics of each held-out row's largest absolute probit.
    reach: np.ndarray = field(default_factory=lambda: np.empty(0))


def truncated_mean(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The mean of a standard normal between two limits."""
    near, far = low.clip(-6, 6), high.clip(-6, 6)
    mass = ndtr(far) - ndtr(near)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = (np.exp(-(near**2) / 2) - np.exp(-(far**2) / 2)) / (np.sqrt(2 * np.pi) * mass)
    return np.where(mass > 1e-6, mean, np.where(low > 0, low, high))


def expected_probits(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The mean of a standard normal between two probits.

    Where targets tie, these vary less than the probits behind them. Dividing by that variance
    restores the products of different rows or targets, to first order.
    """
    low, high = low.clip(-6, 6), high.clip(-6, 6)
    mean = truncated_mean(low, high).clip(-4, 4)
    square = np.maximum(np.mean(mean**2, axis=0), 1e-3)
    return mean / np.where((high - low > 1e-6).any(axis=0), square, np.sqrt(square))


def correlate_targets(
    names: list[str],
    low: np.ndarray,
    high: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> TargetCorrelations:
    """From the calibrated probits `(n, m)` between which held-out targets fell."""
    probits = expected_probits(low, high)
    products = (probits.T * weights) @ probits / weights.sum()
    np.fill_diagonal(products, 1)
    variances, axes = np.linalg.eigh(products.clip(-1, 1))
    products = (axes * variances.clip(min=1e-9)) @ axes.T
    spread = np.sqrt(np.diag(products))
    drawn = ndtri(ndtr(low) + rng.random(low.shape) * (ndtr(high) - ndtr(low))).clip(low, high)
    largest = np.abs(drawn).max(axis=1).clip(max=8)
    order, count = np.argsort(largest), min(len(largest), _BOX_POINTS)
    at = (np.cumsum(weights[order]) / weights.sum()).searchsorted((np.arange(count) + 0.5) / count)
    return TargetCorrelations(names, products / np.outer(spread, spread), largest[order[at]])


def correlate_rows(
    low: np.ndarray, high: np.ndarray, index: np.ndarray, splits: Splits, rng: np.random.Generator
) -> RowCorrelations:
    """From the calibrated probits between which the targets of the rows `index` fell."""
    probits, correlations, times = (
        expected_probits(low, high),
        RowCorrelations(),
        splits.dependence.times,
    )
    correlations.n_rows = float(len(index))
    if times is not None:
        correlations.lasting, correlations.passing, correlations.memory = _through_time(
            probits, times[index], splits, rng
        )
    if splits.dependence.groups is not None:
        units = splits.units[index]
        sizes, sums, squares = (np.bincount(units, v) for v in (None, probits, probits**2))
        pairs = max(int(sizes @ (sizes - 1)), 1)
        share = (sums @ sums - squares.sum()) / pairs - correlations.lasting
        correlations.group = float(
            np.clip(share, 0, 1 - correlations.lasting - correlations.passing)
        )
        correlations.n_rows /= 1 + correlations.group * pairs / len(index)
    return correlations


def _through_time(
    probits: np.ndarray, times: np.ndarray, splits: Splits, rng: np.random.Generator
) -> tuple[float, float, float]:
    """Fit lasting + passing * exp(-lag / memory) to the products of pairs within each split."""
    split = np.repeat(np.arange(len(splits.held_out)), [len(held) for _, held in splits.held_out])
    order = np.lexsort([times, split])
    first = rng.integers(len(order), size=_PAIRS)
    second = first + np.exp(rng.uniform(0, np.log(np.bincount(split).max() + 1), _PAIRS)).astype(
        int
    )
    first, second = (order[part[second < len(order)]] for part in (first, second))
    first, second = (part[split[first] == split[second]] for part in (first, second))
    lags, products = times[second] - times[first], probits[first] * probits[second]
    if not lags.any():
        return float(np.clip(products.sum() / max(len(products), 1), 0, 1)), 0.0, 1.0
    fits = [
        (*nnls(np.c_[np.ones(len(lags)), np.exp(-lags / memory)], products), memory)
        for memory in np.geomspace(lags[lags > 0].min() / 3, lags.max(), 12)
    ]
    shares, _, memory = min(fits, key=lambda fit: fit[1])
    lasting, passing = shares / max(shares.sum(), 1)
    return float(lasting), float(passing), float(memory)
