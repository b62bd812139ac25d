"""The answers that every regressor reads off its distribution and its certificates."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from sqr_oc._estimators.base import Estimator
from sqr_oc._familiarity.familiarity import Familiarity
from sqr_oc._support.vectors import read_levels
from sqr_oc._wrappers.nest import innermost


class Regressor(RegressorMixin, Estimator, ABC):
    """Turns `predict_distribution` into medians, quantiles and intervals."""

    # Lets Pipeline.predict(X, quantiles=...) through when metadata routing is on.
    __metadata_request__predict = dict.fromkeys(("quantiles", "return_std", "strata"), True)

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
            return distribution.mean(), distribution.std()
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
        """Each input column's share of the blame for a row's score.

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
        return nest.core._fitted.familiarity, nest.call("_cells", X)
