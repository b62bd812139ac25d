"""Two-class probabilities from the quantile function of the label."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.multiclass import check_classification_targets

from sqr_oc._estimators.base import all_or_nothing
from sqr_oc._estimators.network import NetworkEstimator
from sqr_oc._inference.target import TargetCoding
from sqr_oc._inputs import parameters as rules
from sqr_oc._inputs.columns import is_gap
from sqr_oc._inputs.ties import Ties
from sqr_oc._inputs.vectors import one_target, read_weights


class SQRClassifier(ClassifierMixin, NetworkEstimator):
    """A two-class classifier that also says how familiar each row is.

    It learns the quantile function of the label as 0 or 1. The probability of the second class is
    1 - F(0.5 | x). For more classes, wrap it in scikit-learn's `OneVsRestClassifier`.

    Parameters
    ----------
    **parameters
        As in `SQRRegressor`, without `target_bounds`.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels, sorted. The other attributes are those of `SQRRegressor`.
    """

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] = (64, 64, 64),
        *,
        head: str = "monotone",
        learning_rate: float = 0.05,
        weight_decay: float = 0.0,
        batch_size: int | str = "auto",
        max_iter: int | None = None,
        validation_fraction: float = 0.2,
        n_members: int | str = "auto",
        calibrate: bool = True,
        false_alarm_rate: float = 0.05,
        warm_start: bool = False,
        device: Any = "cpu",
        random_state: Any = None,
        verbose: int = False,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.head = head
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.validation_fraction = validation_fraction
        self.n_members = n_members
        self.calibrate = calibrate
        self.false_alarm_rate = false_alarm_rate
        self.warm_start = warm_start
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Train, calibrate and certify. `X_val` and `y_val` replace the random hold-out."""
        y = one_target(y)
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            self.classes_ = _two_classes(y[read_weights(sample_weight, len(y)) > 0])
        self._fit(X, y, sample_weight, X_val, y_val)
        return self

    @all_or_nothing
    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from one more piece of the data. Pass `classes` if the first piece may lack one."""
        y = one_target(y)
        if not self.__sklearn_is_fitted__():
            self.classes_ = _two_classes(y if classes is None else np.asarray(classes))
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} differs from the first call's, {self.classes_}.")
        self._fit(X, y, sample_weight, piece=True)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`, `(n, 2)`."""
        first = self._distribution(self._cells(X)).cdf(0.5)
        return np.c_[first, 1 - first]

    def predict(self, X: Any) -> np.ndarray:
        """The more probable class of each row, `(n,)`."""
        chosen = self.predict_proba(X).argmax(axis=1)
        return self.classes_[chosen]

    def _rules(self) -> dict[str, rules.Rule]:
        return super()._rules() | {"head": rules.one_of("monotone", "level_input")}

    def _read_target(self, y: np.ndarray, name: str) -> np.ndarray:
        _refuse_gaps(y, name)
        unknown = y[~np.isin(y, self.classes_)]
        if len(unknown):
            raise ValueError(
                f"{name} has the label {unknown[0]!r}, which is not in {self.classes_}."
            )
        return (y == self.classes_[1]).astype(float)

    def _code_target(self, y: np.ndarray) -> TargetCoding:
        return TargetCoding.of(Ties.find(np.array([0.0, 0.0, 1.0, 1.0])))


def _refuse_gaps(y: np.ndarray, name: str) -> None:
    if y.dtype.kind in "fO" and any(map(is_gap, y)):
        raise ValueError(f"{name} has gaps (NaN or None). Label or drop those rows.")


def _two_classes(y: np.ndarray) -> np.ndarray:
    _refuse_gaps(y, "y")
    assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    classes = np.unique(y)
    if len(classes) > 2:
        raise ValueError(
            f"Only binary classification is supported. y has {len(classes)} classes: "
            "use OneVsRestClassifier(SQRClassifier())."
        )
    if len(classes) < 2:
        raise ValueError("SQRClassifier needs rows of two classes, but y has only one class.")
    return classes
