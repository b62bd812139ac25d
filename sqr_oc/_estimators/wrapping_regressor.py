"""What the regressors that wrap another regressor share."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter

from sqr_oc._data.columns import Columns
from sqr_oc._data.frames import weighted_rows
from sqr_oc._estimators.base import reading_tables
from sqr_oc._estimators.regressor import Regressor
from sqr_oc._wrappers.nest import Nest, innermost
from sqr_oc._wrappers.routing import router, unaliased


class WrappingRegressor(Regressor):
    """Takes its columns, its tags and its routing from the regressor inside."""

    def __sklearn_tags__(self) -> Tags:
        inner = get_tags(self._template())
        tags = reading_tables(super().__sklearn_tags__(), inner.input_tags.string)
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.target_tags.positive_only = inner.target_tags.positive_only
        return tags

    def get_metadata_routing(self) -> MetadataRouter:
        """What `fit` asks for: the requests made on this wrapper, and on the regressor inside.

        Returns
        -------
        MetadataRouter
            For scikit-learn's use.
        """
        return router(self, self._template())

    def set_params(self, **params: Any) -> Self:
        """Set parameters. One of a part that was left at its default, None, makes that part.

        Returns
        -------
        self
            The estimator.
        """
        for name, default in self._defaults().items():
            nested = any(key.startswith(f"{name}__") for key in params)
            if nested and params.get(name, getattr(self, name)) is None:
                params[name] = default
        return super().set_params(**params)

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen in `fit`."""
        return self._check_fitted()._inner().n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns seen in `fit`."""
        return self._check_fitted()._inner().feature_names_in_

    @property
    def dependence_(self) -> dict[str, Any]:
        """What the regressor inside found or was told of rows that have correlated errors."""
        return innermost(self).predictor._fitted.dependence()

    @abstractmethod
    def _defaults(self) -> dict[str, Any]:
        """What None stands for in each parameter that holds a part, the regressor first."""

    def _part(self, name: str) -> Any:
        return self._defaults()[name] if getattr(self, name) is None else getattr(self, name)

    def _template(self) -> Any:
        """The regressor to fit."""
        return self._part(next(iter(self._defaults())))

    def _columns(self) -> Columns:
        return innermost(self).core._columns()

    @abstractmethod
    def _inner(self) -> Any:
        """The fitted regressor."""

    def _arguments(
        self, X: Any, y: Any, routed: dict[str, Any], **given: Any
    ) -> tuple[Any, np.ndarray, dict[str, Any]]:
        """X, y and the other arguments for the regressor's `fit`, less the rows of weight zero."""
        return weighted_rows(X, y, **unaliased(self._template(), given, routed))

    def _nest(self) -> Nest:
        return Nest.open(self._check_fitted()._inner())
