"""A regressor that learns a transformed target and answers in the original units."""

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Tags

from sqr_oc._data.frames import weighted_rows
from sqr_oc._data.ties import Ties
from sqr_oc._estimators.base import all_or_nothing
from sqr_oc._estimators.log_transformer import LogStandardTargetTransformer
from sqr_oc._estimators.sqr_regressor import SQRRegressor
from sqr_oc._estimators.wrapping_regressor import WrappingRegressor
from sqr_oc._support.vectors import check_within, finite_numbers, one_target, read_bounds
from sqr_oc._wrappers.routing import fit_copy
from sqr_oc._wrappers.target_units import in_original_units, transform_target
from sqr_oc.distributions import PredictiveDistribution


class TransformedQuantileRegressor(WrappingRegressor):
    """Fits on a transformed target, and keeps every prediction in the original units.

    Unlike scikit-learn's `TransformedTargetRegressor`, it gives intervals, the distribution and
    the true mean, and it transforms `y_val`.

    Parameters
    ----------
    regressor : estimator, optional
        One of this package's regressors, or a Pipeline that ends in one. The default is
        `SQRRegressor(random_state=0)`.
    transformer : transformer, optional
        Any monotone transformer with an inverse, increasing or decreasing. The default is
        `LogStandardTargetTransformer()`.
    target_bounds : (low, high), optional
        The range that y cannot leave, in the original units.

    Attributes
    ----------
    regressor_, transformer_
        The fitted copies.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor, TransformedQuantileRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = TransformedQuantileRegressor(SQRRegressor(max_iter=30, random_state=0))
    >>> law = model.fit(X, np.exp(y)).predict_distribution([[5]])
    >>> np.log(law.median()).round(), law.mean() > law.median()
    (array([25.]), array([ True]))
    """

    def __init__(
        self,
        regressor: Any = None,
        transformer: Any = None,
        target_bounds: tuple[float | None, float | None] | None = None,
    ) -> None:
        self.regressor = regressor
        self.transformer = transformer
        self.target_bounds = target_bounds

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = isinstance(
            self.transformer, LogStandardTargetTransformer | None
        )
        return tags

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        **routed: Any,
    ) -> Self:
        """Fit the transformer on y, and the regressor on its output.

        Returns
        -------
        self
            The estimator.
        """
        regressor = self._template()
        for name, value in regressor.get_params().items():
            if name.endswith("target_bounds") and value is not None:
                raise ValueError(
                    "target_bounds on the inner regressor would be in transformed units. "
                    "Set target_bounds on TransformedQuantileRegressor instead."
                )
        self._bounds = read_bounds(self.target_bounds)
        X, y, given = self._arguments(
            X, y, routed, sample_weight=sample_weight, groups=groups, X_val=X_val, y_val=y_val
        )
        y = self._read_target(y, "y")
        transformer = (
            LogStandardTargetTransformer() if self.transformer is None else self.transformer
        )
        self.transformer_ = clone(transformer).fit(y[:, None])
        transformed = transform_target(self.transformer_, y)
        self._check_monotone(y, transformed)
        self._tied = Ties.find(y).values
        if "y_val" in given:
            y_val = self._read_target(given["y_val"], "y_val")
            given["y_val"] = transform_target(self.transformer_, y_val)
        self.regressor_ = fit_copy(regressor, X, transformed, **given)
        return self

    @all_or_nothing
    def conformalize(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        strata: ArrayLike | None = None,
    ) -> Self:
        """Calibrate on fresh rows, with y in original units, replacing any earlier calibration.

        Returns
        -------
        self
            The estimator.
        """
        self.regressor_ = copy.deepcopy(self._check_fitted().regressor_)
        X, y, given = weighted_rows(X, y, sample_weight=sample_weight, strata=strata)
        y = transform_target(self.transformer_, self._read_target(y, "y"))
        self._nest().conformalize(X, y, **given)
        return self

    def predict_distribution(
        self, X: Any, *, strata: ArrayLike | None = None
    ) -> PredictiveDistribution:
        """The distribution of y for each row of X, in the original units.

        Returns
        -------
        PredictiveDistribution
            One distribution a row.
        """
        distribution = self._nest().distribution(X, strata)
        return in_original_units(distribution, self.transformer_, self._bounds, self._tied)

    def _template(self) -> Any:
        return SQRRegressor(random_state=0) if self.regressor is None else self.regressor

    def _inner(self) -> Any:
        return self.regressor_

    def _read_target(self, y: Any, name: str) -> np.ndarray:
        y = finite_numbers(one_target(y, name=name), name)
        check_within(y, self._bounds, name)
        return y

    def _check_monotone(self, y: np.ndarray, transformed: np.ndarray) -> None:
        name = type(self.transformer_).__name__
        steps = np.diff(transformed[np.argsort(y)])
        slack = 1e-9 * np.ptp(transformed)
        if (steps > slack).any() and (steps < -slack).any():
            raise ValueError(
                f"{name} is not monotone on this y, so quantiles cannot pass through it."
            )
        back = getattr(self.transformer_, "inverse_transform", lambda _: np.nan)(
            transformed[:, None]
        )
        if not np.median(np.abs(np.ravel(back) - y)) <= 1e-3 * np.ptp(y) + 1e-9 * np.abs(y).max():
            raise ValueError(
                f"The inverse_transform of {name} does not undo its transform. Give it a true "
                "inverse, such as FunctionTransformer(np.log1p, np.expm1)."
            )
