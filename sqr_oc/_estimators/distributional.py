"""The predictions that every regressor reads off its one distribution."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from sqr_oc._estimators.base import Estimator
from sqr_oc.distributions import PredictiveDistribution


class DistributionalRegressor(RegressorMixin, Estimator, ABC):
    """Turns `predict_distribution` into medians, quantiles and intervals."""

    # Lets Pipeline.predict(X, quantiles=...) through when metadata routing is on.
    __metadata_request__predict = {"quantiles": True}  # noqa: RUF012

    @abstractmethod
    def predict_distribution(self, X: Any) -> PredictiveDistribution:
        """The distribution of y for each row of X."""

    def predict(self, X: Any, quantiles: ArrayLike | None = None) -> np.ndarray:
        """The median of each row, or its quantiles.

        The result has shape `(n,)` for no level or a float, and `(n, k)` for a sequence of k
        levels, in the order given. For the mean, use `predict_distribution(X).mean()`.
        """
        return self.predict_distribution(X).ppf(0.5 if quantiles is None else quantiles)

    def predict_interval(self, X: Any, confidence_level: float = 0.95) -> np.ndarray:
        """The closed central interval of each row, `(n, 2)`."""
        return self.predict_distribution(X).interval(confidence_level)
