"""What the two network regressors share."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from sqr_oc._data.frames import as_table, weighted_rows
from sqr_oc._estimators.arguments import warn_of_dropped
from sqr_oc._estimators.base import all_or_nothing, reading_tables
from sqr_oc._estimators.regressor import Regressor
from sqr_oc._estimators.supervised import Supervised
from sqr_oc._support.vectors import (
    check_within,
    finite_numbers,
    read_bounds,
    read_censored,
    targets_of,
)


class NetworkRegressor(Regressor, Supervised):
    """The methods that take a numeric target."""

    target_bounds: tuple[float | None, float | None] | None

    _STATE = ("_fitted", "_bounds")

    def __sklearn_tags__(self) -> Tags:
        tags = reading_tables(super().__sklearn_tags__())
        tags.target_tags.multi_output = True
        return tags

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        censored: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        censored_val: ArrayLike | None = None,
    ) -> Self:
        """Train, calibrate and certify.

        y is `(n,)`, or `(n, m)` for m targets. `censored`, in the same shape, is True where y is
        only known to be larger, and `censored_val` says the same of `y_val`.

        `groups` has a label for each row, and says that new rows will come from new groups.
        `X_val` and `y_val` are rows like the new ones, to hold out in place of our choice. A row
        of weight zero is left out of everything. A Dask frame or array is trained on across the
        workers of the current `Client`.

        Returns
        -------
        self
            The estimator.
        """
        self._bounds = read_bounds(self.target_bounds)
        self._train(
            X,
            y,
            sample_weight=sample_weight,
            groups=groups,
            X_val=X_val,
            y_val=y_val,
            censored=censored,
            censored_val=censored_val,
        )
        return self

    @all_or_nothing
    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        censored: ArrayLike | None = None,
    ) -> Self:
        """Learn from one more batch of rows, in memory that does not grow with the batches.

        The first batch fixes the columns, categories and scales, so shuffle the rows beforehand.

        Returns
        -------
        self
            The estimator.
        """
        self._bounds = read_bounds(self.target_bounds)
        self._train(X, y, batch=True, censored=censored, sample_weight=sample_weight, groups=groups)
        return self

    @all_or_nothing
    def conformalize(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        strata: ArrayLike | None = None,
        censored: ArrayLike | None = None,
    ) -> Self:
        """Calibrate on fresh rows, in place of any earlier calibration.

        For n exchangeable rows that `fit` did not see, coverage is then at least nominal at all
        levels from 1 / (n + 1) to n / (n + 1). With `sample_weight` it is the weighted coverage.
        With `strata`, a label for each row, it holds within each stratum, and the prediction
        methods take the new rows' `strata`. With `censored` rows the calibration is not proved.

        Returns
        -------
        self
            The estimator.
        """
        fitted = self._check_fitted()._fitted
        X, y, given = weighted_rows(
            as_table(X), y, sample_weight=sample_weight, strata=strata, censored=censored
        )
        warn_of_dropped(fitted.progress, given)
        y = self._read_target(targets_of(y, n_targets=len(fitted.outputs)), "y")
        self._fitted = fitted.conformalized(
            self._inputs(X),
            y.reshape(len(y), -1),
            read_censored(given.get("censored"), y.shape),
            given.get("sample_weight", np.ones(len(y))),
            self._bounds,
            given.get("strata"),
        )
        return self

    def predict_distribution(self, X: Any, *, strata: ArrayLike | None = None) -> Any:
        """The distribution of y for each row of X. Every other prediction is read from it.

        Returns
        -------
        PredictiveDistribution
            One distribution a row. Several targets give a `JointDistribution`.
        """
        inputs = self._inputs(X)
        return self._fitted.distribution(inputs, self._bounds, strata)

    def _read_target(self, y: np.ndarray, name: str) -> np.ndarray:
        y = finite_numbers(y, name)
        check_within(y, self._bounds, name)
        return y
