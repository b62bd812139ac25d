"""Two-class probabilities from the quantile function of the label."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.multiclass import check_classification_targets

from sqr_oc._data.labels import is_missing
from sqr_oc._estimators.base import all_or_nothing, reading_tables
from sqr_oc._estimators.config import HEAD, RULES
from sqr_oc._estimators.supervised import Supervised
from sqr_oc._features.rows import Inputs
from sqr_oc._persistence import public
from sqr_oc._support import parameters as rules
from sqr_oc._support.vectors import one_target, read_weights


@public("sqr_oc")
class SQRClassifier(ClassifierMixin, Supervised):
    """A two-class classifier that also says how familiar each row is.

    It learns the quantile function of the label as 0 or 1. The probability of the second class is
    1 - F(0.5 | x). For more classes, wrap it in scikit-learn's `OneVsRestClassifier`.

    Parameters
    ----------
    **parameters
        As in `SQRRegressor`, without `target_bounds` and `base_estimator`. `monotonic_cst` is for
        the second class. The model is the networks alone, and `effort="best"` triples them.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels, sorted. The other attributes are those of `SQRRegressor`.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = SQRClassifier(max_iter=30, random_state=0).fit(X, y > 25)
    >>> model.predict([[1], [9]])
    array([False,  True])
    """

    _TASK = "classes"
    _STATE = ("_fitted", "_unseen", "classes_")

    _unseen: float  # the least probability: that of half a row in all those seen

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] = (64, 64, 64),
        *,
        effort: str = "auto",
        head: str = "monotone",
        learning_rate: float = 0.05,
        weight_decay: float = 0.0,
        batch_size: int | str = "auto",
        max_iter: int | None = None,
        validation_fraction: float = 0.2,
        n_members: int | str = "auto",
        calibrate: bool = True,
        false_alarm_rate: float = 0.05,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        time_column: str | int | None = None,
        cv: Any = None,
        store_rows: bool = False,
        warm_start: bool = False,
        device: Any = "cpu",
        random_state: Any = None,
        verbose: int = False,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.effort = effort
        self.head = head
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.validation_fraction = validation_fraction
        self.n_members = n_members
        self.calibrate = calibrate
        self.false_alarm_rate = false_alarm_rate
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.time_column = time_column
        self.cv = cv
        self.store_rows = store_rows
        self.warm_start = warm_start
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = reading_tables(super().__sklearn_tags__())
        tags.classifier_tags.multi_class = False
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
    ) -> Self:
        """Train, calibrate and certify. The arguments are those of `SQRRegressor.fit`.

        Returns
        -------
        self
            The estimator.
        """
        y = one_target(y)
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            self.classes_ = _two_classes(y[read_weights(sample_weight, len(y)) > 0])
        self._train(X, y, sample_weight=sample_weight, groups=groups, X_val=X_val, y_val=y_val)
        self._unseen = 0.5 / (self._fitted.progress.n_seen + 1)
        return self

    @all_or_nothing
    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from one more batch of rows. Pass `classes` if the first batch may lack one.

        Returns
        -------
        self
            The estimator.
        """
        y = one_target(y)
        if not self.__sklearn_is_fitted__():
            self.classes_ = _two_classes(y if classes is None else np.asarray(classes))
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} differs from the first call's, {self.classes_}.")
        self._train(X, y, batch=True, sample_weight=sample_weight, groups=groups)
        self._unseen = 0.5 / (self._fitted.progress.n_seen + 1)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`.

        Returns
        -------
        ndarray of shape (n, 2)
            Each row sums to 1.
        """
        cells = self._cells(X)
        law = self._fitted.distribution(Inputs(cells))
        chances = np.c_[law.cdf(0.5), law.sf(0.5)]
        return chances + self._unseen * (1 - 2 * chances)

    def predict(self, X: Any) -> np.ndarray:
        """The more probable class of each row.

        Returns
        -------
        ndarray of shape (n,)
            Labels from `classes_`.
        """
        chosen = self.predict_proba(X).argmax(axis=1)
        return self.classes_[chosen]

    def score_samples(self, X: Any) -> np.ndarray:
        """Minus the certificate score of each row.

        Returns
        -------
        ndarray of shape (n,)
            Higher is more familiar.
        """
        return -self._check_fitted()._fitted.familiarity.score(self._cells(X))

    def p_values(self, X: Any) -> np.ndarray:
        """How often a fresh in-domain row is as unfamiliar as each of these.

        Returns
        -------
        ndarray of shape (n,)
            Close to uniform on fresh in-domain rows, and small on unfamiliar ones.
        """
        return self._check_fitted()._fitted.familiarity.p_values(self._cells(X))

    def explain_unfamiliar(self, X: Any) -> np.ndarray:
        """Each input column's share of the blame for a row's score.

        Returns
        -------
        ndarray of shape (n, n_columns)
            Each row sums to 1.
        """
        return self._check_fitted()._fitted.familiarity.explain(self._cells(X))

    def _rules(self) -> dict[str, rules.Rule]:
        return RULES | HEAD

    def _read_target(self, y: np.ndarray, name: str) -> np.ndarray:
        _refuse_missing(y, name)
        unknown = y[~np.isin(y, self.classes_)]
        if len(unknown):
            raise ValueError(
                f"{name} has the label {unknown[0]!r}, which is not in {self.classes_}."
            )
        return (y == self.classes_[1]).astype(float)


def _refuse_missing(y: np.ndarray, name: str) -> None:
    if y.dtype.kind in "fO" and any(map(is_missing, y.ravel())):
        raise ValueError(f"{name} has gaps (NaN or None). Label or drop those rows.")


def _two_classes(y: np.ndarray) -> np.ndarray:
    _refuse_missing(y, "y")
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
