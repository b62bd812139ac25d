"""A regressor that learns a transformed target and answers in the original units."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags

from sqr_oc._data.frames import column_names, weighted_rows
from sqr_oc._estimators.base import all_or_nothing
from sqr_oc._estimators.log_transformer import LogStandardTargetTransformer
from sqr_oc._estimators.network_regressor import NetworkRegressor
from sqr_oc._estimators.sqr_regressor import SQRRegressor
from sqr_oc._estimators.wrapping_regressor import WrappingRegressor
from sqr_oc._persistence import public
from sqr_oc._support.vectors import check_within, finite_numbers, read_bounds, targets_of
from sqr_oc._targets.ties import tied_values
from sqr_oc._wrappers.nest import Nest, is_frozen
from sqr_oc._wrappers.routing import fit_copy
from sqr_oc._wrappers.target_units import check_rising, in_original_units, transform_target
from sqr_oc.distributions import JointDistribution


@public("sqr_oc")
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

    _names: list[str] | None = None  # of the targets, which the regressor inside never sees

    _STATE = ("regressor_", "transformer_", "_bounds", "_tied")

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
            if name.endswith("exposure_column") and value is not None:
                raise ValueError(
                    "exposure_column cannot be combined with TransformedQuantileRegressor: the "
                    "mean of a transformed y is not in proportion to it. Use SQRRegressor alone."
                )
            if name.endswith("base_estimator") and isinstance(value, FrozenEstimator):
                raise ValueError(
                    "A frozen base_estimator cannot be combined with TransformedQuantileRegressor, "
                    "as it would have to predict in transformed units. Unfreeze it, or use "
                    "SQRRegressor alone."
                )
        self._bounds = read_bounds(self.target_bounds)
        names = column_names(y)
        X, y, given = self._arguments(
            X,
            y,
            routed,
            sample_weight=sample_weight,
            groups=groups,
            X_val=X_val,
            y_val=y_val,
            censored=censored,
            censored_val=censored_val,
        )
        y = self._read_target(y, "y")
        self.transformer_ = clone(self._part("transformer")).fit(y.reshape(len(y), -1))
        transformed = transform_target(self.transformer_, y)
        self._check_monotone(y, transformed)
        self._tied = np.concatenate([tied_values(column) for column in y.reshape(len(y), -1).T])
        self._names = names
        constraints = (
            v for name, v in regressor.get_params().items() if name.endswith("monotonic_cst")
        )
        check_rising(
            self.transformer_,
            y,
            censored=given.get("censored"),
            monotonic_cst=next(constraints, None),
        )
        if "y_val" in given:
            y_val = self._read_target(given["y_val"], "y_val")
            given["y_val"] = transform_target(self.transformer_, y_val)
        self.regressor_ = fit_copy(regressor, X, transformed, **given)
        if isinstance(core := Nest.open(self.regressor_).core, NetworkRegressor) and not is_frozen(
            self.regressor_
        ):
            with np.errstate(all="ignore"):
                core._fitted = core._fitted.in_units_of(self.transformer_.inverse_transform)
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
        """Calibrate on fresh rows, with y in original units, replacing any earlier calibration.

        Returns
        -------
        self
            The estimator.
        """
        self.regressor_ = copy.deepcopy(self._check_fitted().regressor_)
        X, y, given = weighted_rows(
            X, y, sample_weight=sample_weight, strata=strata, censored=censored
        )
        y = self._read_target(y, "y")
        check_rising(self.transformer_, y, censored=censored)
        self._nest().conformalize(X, transform_target(self.transformer_, y), **given)
        return self

    def predict_distribution(self, X: Any, *, strata: ArrayLike | None = None) -> Any:
        """The distribution of y for each row of X, in the original units.

        Returns
        -------
        PredictiveDistribution
            One distribution a row. Several targets give a `JointDistribution`.
        """
        distribution = self._nest().distribution(X, strata)
        if self._names and isinstance(distribution, JointDistribution):
            distribution = replace(distribution, _names=self._names)
        return in_original_units(distribution, self.transformer_, self._bounds, self._tied)

    def _defaults(self) -> dict[str, Any]:
        return {
            "regressor": SQRRegressor(random_state=0),
            "transformer": LogStandardTargetTransformer(),
        }

    def _inner(self) -> Any:
        return self.regressor_

    def _target_names(self) -> list[str] | None:
        return self._names

    def _read_target(self, y: Any, name: str) -> np.ndarray:
        y = finite_numbers(targets_of(y, name=name), name)
        check_within(y, self._bounds, name)
        return y

    def _check_monotone(self, y: np.ndarray, transformed: np.ndarray) -> None:
        name = type(self.transformer_).__name__
        y, transformed = y.reshape(len(y), -1), transformed.reshape(len(y), -1)
        steps = np.diff(np.take_along_axis(transformed, y.argsort(axis=0), axis=0), axis=0)
        slack = 1e-9 * np.ptp(transformed, axis=0)
        if ((steps > slack).any(axis=0) & (steps < -slack).any(axis=0)).any():
            raise ValueError(
                f"{name} is not monotone on this y, so quantiles cannot pass through it."
            )
        back = getattr(self.transformer_, "inverse_transform", lambda v: v * np.nan)(transformed)
        error = np.median(np.abs(np.reshape(back, y.shape) - y), axis=0)
        if not (error <= 1e-3 * np.ptp(y, axis=0) + 1e-9 * np.abs(y).max(axis=0)).all():
            raise ValueError(
                f"The inverse_transform of {name} does not undo its transform. Give it a true "
                "inverse, such as FunctionTransformer(np.log1p, np.expm1)."
            )
