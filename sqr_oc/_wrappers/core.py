"""What the functions of this package may ask of the estimator inside any wrappers."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from sqr_oc._certificates.p_values import Reference
from sqr_oc._data.baseline import Baseline
from sqr_oc._data.columns import Columns
from sqr_oc._features.rows import Inputs
from sqr_oc._fitting.fitted import Fitted


class Monitor(NamedTuple):
    """What an estimator compares new rows with."""

    reference: Reference  # the certificate scores of in-distribution rows
    threshold: float  # the score above which a row is flagged
    false_alarm_rate: float
    columns: Columns | None  # None where X is no table, as with images
    baseline: Baseline | None


class Core(ABC):
    """An estimator of ours that has certificates. The methods are private only to users."""

    @abstractmethod
    def score_samples(self, X: Any) -> np.ndarray:
        """Minus the certificate score of each row."""

    @abstractmethod
    def p_values(self, X: Any) -> np.ndarray:
        """One a row."""

    @abstractmethod
    def explain_unfamiliar(self, X: Any) -> np.ndarray:
        """Each column's share of each row's score."""

    @abstractmethod
    def _check_fitted(self) -> Self:
        """This estimator, unless it is not fitted."""

    @abstractmethod
    def _columns(self) -> Columns:
        """Those of the table that it was fitted on."""

    @abstractmethod
    def _read_cells(self, X: Any, columns: Columns) -> np.ndarray:
        """The cells of X, which must have these columns."""

    def _inner(self) -> Any:
        """The fitted model whose distributions it passes on, changed, or else None."""
        return None

    def _monitor(self) -> Monitor:
        """Only an estimator without an `_inner` one has its own."""
        raise NotImplementedError

    def _target_names(self) -> list[str] | None:
        """Those of several targets, if it knows them."""
        return None

    def _is_static(self) -> bool:
        """Whether its answers follow from its inner model's by a fixed map."""
        return True


class Predicting(Core):
    """A regressor or a classifier that was fitted on a table."""

    _fitted: Fitted

    @abstractmethod
    def _inputs(self, X: Any) -> Inputs:
        """What its models read of X."""


class Classifying(Predicting):
    """A classifier, whose answers can share one reading of the rows."""

    classes_: np.ndarray

    @abstractmethod
    def _codes(self, y: np.ndarray, name: str) -> np.ndarray:
        """Each label's position in `classes_`."""

    @abstractmethod
    def _probabilities(self, inputs: Inputs) -> np.ndarray:
        """`(n, classes)`."""

    @abstractmethod
    def _sets(
        self, inputs: Inputs, probabilities: np.ndarray, scores: np.ndarray, level: float
    ) -> np.ndarray:
        """`(n, classes)` flags, for rows with these probabilities and certificate scores."""


class Detecting(Core):
    """A detector, whose featurizer may be a regressor."""

    @abstractmethod
    def _regressor(self) -> Any:
        """That fitted regressor, or else None."""


class Forecasting(Core):
    """A forecaster, whose rows mean nothing without their series' past."""

    @abstractmethod
    def _sampler(self, X: Any) -> Any:
        """What draws these rows' probits together."""
