"""Intervals that follow drift, for rows that arrive in time order."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from sqr_oc._calibration.online import LEVELS, Tracker
from sqr_oc._estimators.base import all_or_nothing
from sqr_oc._estimators.sqr_regressor import SQRRegressor
from sqr_oc._estimators.wrapping_regressor import WrappingRegressor
from sqr_oc._persistence import public
from sqr_oc._support import parameters as rules
from sqr_oc._support.vectors import interval_levels, read_target
from sqr_oc._wrappers.nest import Nest
from sqr_oc._wrappers.routing import fit_copy
from sqr_oc.distributions import PredictiveDistribution
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._evidence import Evidence
from sqr_oc.distributions._maps import PiecewiseLinear

_KNOTS = ndtri(LEVELS)
# A row's spread on each side of its median is read at this probit.
_REACH = 1.645


@public("sqr_oc")
class AdaptiveIntervalRegressor(WrappingRegressor):
    """Corrects a regressor's location and width as true values arrive, without retraining.

    Call `fit` once. Then predict, and pass the same rows to `update` when their y is known. The
    method is adaptive conformal inference (Gibbs and Candes, 2021) at 17 levels.

    Parameters
    ----------
    estimator : estimator, optional
        One of this package's regressors, alone, in a Pipeline or in a `FrozenEstimator`. The
        default is `SQRRegressor(random_state=0)`.
    window : int, default=150
        How many recent errors set the location and the width. The newer ones count for more.
    learning_rate : float, default=0.002
        How far one miss moves a level. Higher reacts sooner, and makes widths less steady.

    Attributes
    ----------
    estimator_ : estimator
        The fitted copy.
    n_updates_ : int
        The rows that `update` has received.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import AdaptiveIntervalRegressor, SQRRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = AdaptiveIntervalRegressor(SQRRegressor(max_iter=30, random_state=0)).fit(X, y)
    >>> model.update(X, y + 10).predict([[5]]).round()
    array([35.])
    """

    n_updates_: int
    _tracker: Tracker
    _outcomes: np.ndarray  # the probits at which recent rows fell, from left and right

    _STATE = ("estimator_", "_spread", "_tracker", "_outcomes")

    def __init__(
        self, estimator: Any = None, *, window: int = 150, learning_rate: float = 0.002
    ) -> None:
        self.estimator = estimator
        self.window = window
        self.learning_rate = learning_rate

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
        """Fit the estimator, unless it is frozen, and forget all updates.

        Returns
        -------
        self
            The estimator.
        """
        X, y, given = self._arguments(
            X, y, routed, sample_weight=sample_weight, groups=groups, X_val=X_val, y_val=y_val
        )
        if y.ndim > 1 or "censored" in given:
            _refuse("several targets" if y.ndim > 1 else "censored")
        self.estimator_ = fit_copy(self._template(), X, y, **given)
        static = Nest.open(self.estimator_).distribution(X)
        if not isinstance(static, PredictiveDistribution):
            _refuse("several targets")
        median, spreads = _shape(static, 0)
        self._spread = float(spreads.mean()) or 1e-9 * float(np.abs(median).max() or 1)
        self._forget()
        return self

    @all_or_nothing
    def update(self, X: Any, y: ArrayLike, *, strata: ArrayLike | None = None) -> Self:
        """Take in true values, oldest first, in the batches in which they were predicted.

        Returns
        -------
        self
            The estimator.
        """
        static = self._nest().distribution(X, strata)
        y = read_target(y, len(static))
        left, right = (static._output.inverse(y[:, None], side)[:, 0] for side in ("left", "right"))
        fitted_units = np.where(np.isfinite(left), left, right)
        if not np.isfinite(fitted_units).all():
            raise ValueError(
                f"{np.count_nonzero(~np.isfinite(fitted_units))} value(s) of y are outside "
                "target_bounds, or outside what the target's transformer takes. Correct or drop "
                "those rows, or refit with wider bounds or an offset."
            )
        issued = self._adapt(static)
        quantiles = issued._at_probits(_KNOTS[None])
        below = np.where(LEVELS < 0.5, y[:, None] < quantiles, y[:, None] <= quantiles)
        median, spreads = _shape(static, self._spread)
        self._tracker = self._tracker.updated(
            fitted_units - median, spreads, below.mean(axis=0), self.learning_rate
        )
        outcomes = np.c_[issued._probits(y, "left"), issued._probits(y, "right")]
        self._outcomes = np.r_[self._outcomes, outcomes][-self._tracker.window :].copy()
        self.n_updates_ += len(y)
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
        """Calibrate the estimator on fresh rows, and forget all updates.

        Returns
        -------
        self
            The estimator.
        """
        self.estimator_ = copy.deepcopy(self._check_fitted().estimator_)
        self._nest().conformalize(X, y, sample_weight=sample_weight, strata=strata)
        self._forget()
        return self

    def predict_distribution(
        self, X: Any, *, strata: ArrayLike | None = None
    ) -> PredictiveDistribution:
        """The distribution of y for each row of X, given the updates so far.

        Returns
        -------
        PredictiveDistribution
            One distribution a row.
        """
        return self._adapt(self._nest().distribution(X, strata))

    def recent_coverage(self, confidence_level: float = 0.95) -> float:
        """The share of the last `window` rows that fell in their interval.

        Returns
        -------
        float
            NaN before any update.
        """
        low, high = ndtri(interval_levels(confidence_level))
        left, right = self._check_fitted()._outcomes.T
        return float(np.mean((right >= low) & (left <= high))) if len(left) else np.nan

    def _rules(self) -> dict[str, rules.Rule]:
        window = rules.Rule(
            lambda n: rules.COUNT.accepts(n) and n >= 10, "a whole number of at least 10"
        )
        return {"window": window, "learning_rate": rules.RATE}

    def _defaults(self) -> dict[str, Any]:
        return {"estimator": SQRRegressor(random_state=0)}

    def _inner(self) -> Any:
        return self.estimator_

    def _is_static(self) -> bool:
        return not self.n_updates_

    def _forget(self) -> None:
        self._tracker = Tracker.start(int(self.window), self._spread)
        self._outcomes, self.n_updates_ = np.empty((0, 2)), 0

    def _adapt(self, static: PredictiveDistribution) -> PredictiveDistribution:
        if self.n_updates_ == 0:
            return static
        median, spreads = _shape(static, self._spread)
        rows = PiecewiseLinear(_KNOTS, median[:, None] + self._tracker.offsets(spreads))
        return replace(
            static, _model=Chain((rows,)), _evidence=Evidence(), _unrounded=None, _reach=None
        )


def _refuse(what: str) -> None:
    raise ValueError(
        f"AdaptiveIntervalRegressor cannot be combined with {what}: it follows the exact errors of "
        "one target. Use SQRRegressor with time_column, or one wrapper for each target."
    )


def _shape(static: PredictiveDistribution, typical: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row's median, and its spreads below and above, in the units of the network's fit.

    Under ties a row can have no spread, and nothing could then widen it, so there is a floor.
    """
    quantiles = static._model.forward(np.array([[-_REACH, 0, _REACH]]))
    return quantiles[:, 1], np.maximum(np.diff(quantiles) / _REACH, typical / 10)
