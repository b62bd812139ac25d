"""The answers that every regressor reads off its distribution and its certificates."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from sqr_oc._calibration import censoring
from sqr_oc._certificates.of_table import Familiarity
from sqr_oc._estimators.base import Estimator
from sqr_oc._support.vectors import (
    finite_numbers,
    read_censored,
    read_levels,
    read_weights,
    targets_of,
)
from sqr_oc._wrappers.core import Core
from sqr_oc._wrappers.nest import innermost


class Moments(NamedTuple):
    """What `predict` gives with `return_std`."""

    mean: np.ndarray
    std: np.ndarray

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"return_std gives a pair of arrays, which has no {name!r}. scikit-learn's "
            "TransformedTargetRegressor cannot take a mean back to the units of y: use "
            "sqr_oc.predict_distribution(model, X), or TransformedQuantileRegressor."
        )


class Regressor(RegressorMixin, Estimator, Core):
    """Turns `predict_distribution` into medians, quantiles and intervals."""

    # Lets Pipeline.predict(X, quantiles=...) through when metadata routing is on.
    __metadata_request__predict = dict.fromkeys(("quantiles", "return_std", "strata"), True)
    __metadata_request__score = dict.fromkeys(["censored"], True)

    @abstractmethod
    def predict_distribution(self, X: Any, *, strata: ArrayLike | None = None) -> Any:
        """The distribution of y for each row of X."""

    def predict(
        self,
        X: Any,
        quantiles: ArrayLike | None = None,
        *,
        return_std: bool = False,
        strata: ArrayLike | None = None,
    ) -> Any:
        """The median of each row, or its quantiles.

        With `return_std`, it gives a pair instead: the mean and the standard deviation.

        Returns
        -------
        ndarray
            `(n,)` for no level or a float, and `(n, k)` for k levels, in the order given. Several
            targets add an axis after the rows.
        """
        if return_std and quantiles is not None:
            raise ValueError("return_std gives the mean, and no quantiles. Pass one of the two.")
        distribution = self.predict_distribution(X, strata=strata)
        if return_std:
            return Moments(distribution.mean(), distribution.std())
        return distribution.ppf(0.5 if quantiles is None else read_levels(quantiles))

    def predict_interval(
        self,
        X: Any,
        confidence_level: float = 0.95,
        *,
        joint: bool = False,
        strata: ArrayLike | None = None,
    ) -> np.ndarray:
        """The closed central interval of each row. With `joint`, of all its targets at once.

        Returns
        -------
        ndarray of shape (n, 2), or (n, m, 2) for m targets
            The lower and upper ends.
        """
        return self.predict_distribution(X, strata=strata).interval(confidence_level, joint=joint)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        censored: ArrayLike | None = None,
    ) -> float:
        """The median's R². With `censored`, the share of the integrated Brier score that is saved.

        Returns
        -------
        float
            1 is perfect, and 0 is no better than the mean of y, or its Kaplan-Meier curve.
        """
        law = self.predict_distribution(X)
        if censored is None:
            censoring.warn_if_censored(law)
            return float(r2_score(y, law.ppf(0.5), sample_weight=sample_weight))
        laws, weights, saved = censoring.marginals(law), read_weights(sample_weight, len(law)), []
        y = finite_numbers(targets_of(y, len(law), n_targets=len(laws)), "y")
        columns = y.reshape(len(y), -1).T, laws, read_censored(censored, y.shape).T
        for own, one, flags in zip(*columns, strict=True):
            times = censoring.usual_times(own, flags, weights)
            ours, plain = censoring.brier_scores(own, one, flags, weights, times)
            saved.append(1 - ours / max(plain, 1e-12))
        return float(np.mean(saved))

    def score_samples(self, X: Any) -> np.ndarray:
        """Minus the certificate score of each row.

        Returns
        -------
        ndarray of shape (n,)
            Higher is more familiar.
        """
        familiarity, cells = self._certified(X)
        return -familiarity.score(cells)

    def p_values(self, X: Any) -> np.ndarray:
        """How often a fresh in-domain row is as unfamiliar as each of these.

        Returns
        -------
        ndarray of shape (n,)
            Close to uniform on fresh in-domain rows, and small on unfamiliar ones.
        """
        familiarity, cells = self._certified(X)
        return familiarity.p_values(cells)

    def explain_unfamiliar(self, X: Any) -> np.ndarray:
        """Each input column's share of the attribution for a row's score.

        Returns
        -------
        ndarray of shape (n, n_columns)
            Each row sums to 1.
        """
        if innermost(self).steps:
            raise ValueError(
                "The regressor is inside a Pipeline, so its columns are not those of X. Call "
                "sqr_oc.explain(model, X, of='unfamiliarity')."
            )
        familiarity, cells = self._certified(X)
        return familiarity.explain(cells)

    def _certified(self, X: Any) -> tuple[Familiarity, np.ndarray]:
        nest = innermost(self)
        return nest.predictor._fitted.familiarity, nest.call("_cells", X)
