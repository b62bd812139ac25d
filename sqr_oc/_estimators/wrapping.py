"""What the regressors that wrap another regressor share."""

from abc import abstractmethod
from typing import Any

import numpy as np
from sklearn.utils import Tags, get_tags

from sqr_oc._estimators.distributional import DistributionalRegressor
from sqr_oc._estimators.nesting import Nest


class WrappingRegressor(DistributionalRegressor):
    """Takes its columns and its certificates from the regressor inside."""

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self._template())
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        tags.target_tags.positive_only = inner.target_tags.positive_only
        return tags

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen in `fit`."""
        return self._check_fitted()._inner().n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns seen in `fit`."""
        return self._check_fitted()._inner().feature_names_in_

    def score_samples(self, X: Any) -> np.ndarray:
        """Minus the certificate score of each row, `(n,)`: higher is more familiar."""
        return self._nest().call("score_samples", X)

    def p_values(self, X: Any) -> np.ndarray:
        """`(n,)`: close to uniform on fresh in-domain rows, and small on unfamiliar ones."""
        return self._nest().call("p_values", X)

    def explain_unfamiliar(self, X: Any) -> np.ndarray:
        """Each input column's share of the blame, `(n, n_columns)`. A row sums to 1."""
        nest = self._nest()
        if nest.steps:
            raise ValueError(
                "The regressor is inside a Pipeline, so its columns are not those of X. Call "
                "explain_unfamiliar on the last step, with X as the earlier steps transform it."
            )
        return nest.call("explain_unfamiliar", X)

    @abstractmethod
    def _template(self) -> Any:
        """The regressor to fit."""

    @abstractmethod
    def _inner(self) -> Any:
        """The fitted regressor."""

    def _nest(self) -> Nest:
        return Nest.open(self._check_fitted()._inner())


def innermost(model: Any) -> Nest:
    """The network inside any wrappers, ours too, and the steps that X takes to reach it."""
    nest = Nest.open(model)
    if not isinstance(nest.core, WrappingRegressor):
        return Nest(nest.core, nest.steps)
    inner = innermost(nest.core._inner())
    return Nest(inner.core, nest.steps + inner.steps)
