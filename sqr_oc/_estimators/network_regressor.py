"""What the two network regressors share."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sqr_oc._calibration import conformal
from sqr_oc._estimators.base import all_or_nothing
from sqr_oc._estimators.distributional import DistributionalRegressor
from sqr_oc._estimators.network import NetworkEstimator
from sqr_oc._inputs.vectors import check_within, finite_numbers, one_target, read_bounds
from sqr_oc.distributions import PredictiveDistribution
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import Clip


class NetworkRegressor(DistributionalRegressor, NetworkEstimator):
    """A network estimator with a numeric target."""

    target_bounds: tuple[float | None, float | None] | None

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Train, calibrate and certify.

        `X_val` and `y_val` replace the random hold-out, for time-ordered or grouped rows. A row
        of weight zero is left out of everything.
        """
        self._bounds = read_bounds(self.target_bounds)
        self._fit(X, y, sample_weight, X_val, y_val)
        return self

    @all_or_nothing
    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from one more piece of the data, in memory that does not grow with the pieces.

        The first piece fixes the columns, categories and scales, so shuffle the rows beforehand.
        """
        self._bounds = read_bounds(self.target_bounds)
        self._fit(X, y, sample_weight, piece=True)
        return self

    @all_or_nothing
    def conformalize(self, X: Any, y: ArrayLike) -> Self:
        """Calibrate on fresh rows, in place of any earlier calibration.

        For n exchangeable rows that `fit` did not see, coverage is then at least nominal at all
        levels from 1 / (n + 1) to n / (n + 1).
        """
        self._check_fitted()._level_map = ()
        raw = self.predict_distribution(X)
        y = self._read_target(one_target(y, len(raw)), "y")
        rng = np.random.default_rng([self._seed, len(y)])
        scores = conformal.break_ties(raw._scores(y, "left"), raw._scores(y, "right"), rng)
        self._level_map, self._n_calibration = (conformal.level_map(scores),), len(y)
        return self

    def predict_distribution(self, X: Any) -> PredictiveDistribution:
        """The distribution of y for each row of X. Every other prediction is read from it."""
        cells = self._cells(X)
        distribution = self._distribution(cells)
        if self._bounds == (-np.inf, np.inf):
            return distribution
        bounds = Clip(*self._bounds)
        atoms = np.union1d(distribution._atoms, bounds.kinks())
        return replace(distribution, _output=Chain((bounds,)), _atoms=atoms)

    def _read_target(self, y: np.ndarray, name: str) -> np.ndarray:
        y = finite_numbers(y, name)
        check_within(y, self._bounds, name)
        return y
