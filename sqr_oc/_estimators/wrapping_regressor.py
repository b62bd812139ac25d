"""What the regressors that wrap another regressor share."""

from abc import abstractmethod
from typing import Any

import numpy as np
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter

from sqr_oc._data.frames import weighted_rows
from sqr_oc._estimators.base import reading_tables
from sqr_oc._estimators.regressor import Regressor
from sqr_oc._wrappers.nest import Nest
from sqr_oc._wrappers.routing import router, unaliased


class WrappingRegressor(Regressor):
    """Takes its columns, its tags and its routing from the regressor inside."""

    def __sklearn_tags__(self) -> Tags:
        inner = get_tags(self._template())
        tags = reading_tables(super().__sklearn_tags__(), inner.input_tags.string)
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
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

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen in `fit`."""
        return self._check_fitted()._inner().n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns seen in `fit`."""
        return self._check_fitted()._inner().feature_names_in_

    @abstractmethod
    def _template(self) -> Any:
        """The regressor to fit."""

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
