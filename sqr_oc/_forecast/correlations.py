"""How forecast errors go together: across the steps of a series, and across series."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize import nnls
from scipy.special import ndtri
from scipy.stats import rankdata

from sqr_oc._calibration.totals import INEFFICIENCY
from sqr_oc._forecast.design import Pairs
from sqr_oc._forecast.history import History
from sqr_oc._persistence import saved_as


@saved_as("forecast_links", keeps="aggregates")
@dataclass
class ForecastCorrelations:
    """A Gaussian copula whose correlation is that of the leads times that of the series."""

    horizon: int
    shares: np.ndarray  # of each of `_kernels`
    common: float  # the correlation of two series at one time

    @classmethod
    def fit(cls, history: History, pairs: Pairs, errors: np.ndarray, horizon: int) -> Self:
        """By the method of moments, on the normal scores of past forecasts' scaled errors."""
        probits = ndtri(rankdata(errors) / (len(errors) + 1))
        first = np.flatnonzero(np.diff(pairs.origins) == 0)
        kernels = _kernels(pairs.leads[first], pairs.leads[first + 1])
        products = probits[first] * probits[first + 1]
        shares = nnls(kernels, products)[0] if len(first) else np.eye(kernels.shape[1])[0]
        cells = np.unique(history.steps[pairs.origins] * horizon + pairs.leads, return_inverse=True)
        sizes, sums, squares = (np.bincount(cells[1], v) for v in (None, probits, probits**2))
        common = (sums @ sums - squares.sum()) / max(sizes @ (sizes - 1), 1)
        common, shares = float(np.clip(common, 0, 1)), shares / max(shares.sum(), 1)
        # The model has seen few common shocks, and takes their mean for a rule at every lead.
        n_periods = 1 + np.ptp(history.steps[pairs.origins]) / horizon
        own = INEFFICIENCY * common / (n_periods + INEFFICIENCY)
        return cls(horizon, (1 - own) * shares + own * np.eye(len(shares))[0], common)

    def sampler(
        self, series: np.ndarray, leads: np.ndarray
    ) -> Callable[[int, np.random.Generator], np.ndarray]:
        """What draws that many probits for each of these rows."""
        which = np.unique(series, return_inverse=True)[1]
        used, places = np.unique(leads - 1, return_inverse=True)
        root = np.linalg.cholesky(self._correlation[np.ix_(used, used)])

        def draw(size: int, rng: np.random.Generator) -> np.ndarray:
            paths = root @ rng.standard_normal((which.max() + 2, len(used), size))
            own, shared = paths[which, places], paths[-1, places]
            return np.sqrt(1 - self.common) * own + np.sqrt(self.common) * shared

        return draw

    @cached_property
    def _correlation(self) -> np.ndarray:
        leads = np.arange(1, self.horizon + 1)
        correlation = _kernels(leads[:, None], leads) @ self.shares * (1 - 1e-6)
        np.fill_diagonal(correlation, 1)
        return correlation


def _kernels(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The correlations of a wrong level, of a random walk, and of two autoregressions."""
    ratio, lag = np.minimum(first, second) / np.maximum(first, second), np.abs(first - second)
    return np.stack([np.ones(lag.shape), np.sqrt(ratio), 0.5**lag, 0.9**lag], axis=-1)
