"""Calibrated class probabilities, prediction sets and familiarity."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.multiclass import check_classification_targets

from sqr_oc._calibration.classes import ClassOutput, ClassScores, prediction_sets
from sqr_oc._calibration.output import Output
from sqr_oc._data.frames import as_table, weighted_rows
from sqr_oc._data.labels import is_missing
from sqr_oc._estimators.base import all_or_nothing, reading_tables
from sqr_oc._estimators.supervised import Supervised
from sqr_oc._features.rows import Inputs
from sqr_oc._fitting.config import HEAD, RULES
from sqr_oc._persistence import public
from sqr_oc._support import parameters as rules
from sqr_oc._support.vectors import interval_levels, one_target, read_weights
from sqr_oc._tasks.classification import BinaryQuantiles, Classification
from sqr_oc._tasks.task import Task
from sqr_oc._wrappers.core import Classifying

_MOST_CLASSES = 1000


@public("sqr_oc")
class SQRClassifier(ClassifierMixin, Supervised, Classifying):
    """Probabilities and prediction sets for any number of classes, and how familiar each row is.

    Softmax networks, a logistic regression and boosted trees are blended, and their temperature is
    set on held-out rows. With `monotonic_cst` or `head="level_input"`, which need two classes, it
    learns the quantile function of the label as the paper does, and uses the networks alone.

    Parameters
    ----------
    **parameters
        As in `SQRRegressor`, without `target_bounds`, `base_estimator` and `exposure_column`.
        `monotonic_cst` is for the second class. `effort="best"` triples the networks.

    Attributes
    ----------
    classes_ : ndarray of shape (k,)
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

    _STATE = ("_fitted", "_unseen", "_conformal", "classes_")

    _unseen: float  # the least probability under the quantile function: half a row's
    _conformal: ClassScores | None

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
        text_features: Any = None,
        time_column: str | int | None = None,
        cv: Any = None,
        dependence: str = "auto",
        store_rows: bool = False,
        time_limit: float | None = None,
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
        self.text_features = text_features
        self.time_column = time_column
        self.cv = cv
        self.dependence = dependence
        self.store_rows = store_rows
        self.time_limit = time_limit
        self.warm_start = warm_start
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        return reading_tables(super().__sklearn_tags__())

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
            self.classes_ = _classes_of(y[read_weights(sample_weight, len(y)) > 0])
        self._train(X, y, sample_weight=sample_weight, groups=groups, X_val=X_val, y_val=y_val)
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
            self.classes_ = _classes_of(y if classes is None else np.asarray(classes))
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} differs from the first call's, {self.classes_}.")
        self._train(X, y, batch=True, sample_weight=sample_weight, groups=groups)
        return self

    @all_or_nothing
    def conformalize(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        per_class: bool = False,
    ) -> Self:
        """Calibrate the sets on fresh rows. The probabilities stay as they are.

        For exchangeable rows that `fit` did not see, a set then holds the true class with at least
        the chance asked for. With `per_class`, that holds among the rows of each true class.

        Returns
        -------
        self
            The estimator.
        """
        self._check_fitted()
        X, y, given = weighted_rows(as_table(X), one_target(y), sample_weight=sample_weight)
        codes = self._codes(y, "y")
        scores = self.predict_proba(X)[np.arange(len(codes)), codes]
        weights = given.get("sample_weight", np.ones(len(codes)))
        self._conformal = ClassScores.of(scores, weights, codes if per_class else None)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`.

        Returns
        -------
        ndarray of shape (n, k)
            Each row sums to 1.
        """
        return self._probabilities(self._inputs(X))

    def predict_set(self, X: Any, confidence_level: float = 0.95) -> np.ndarray:
        """The fewest classes that hold the true one with this chance, over all rows.

        No set is empty, and an unfamiliar row gets a larger one.

        Returns
        -------
        ndarray of shape (n, k)
            Booleans, in the order of `classes_`.
        """
        inputs = self._inputs(X)
        scores = self._fitted.familiarity.score(inputs.cells)
        return self._sets(inputs, self._probabilities(inputs), scores, confidence_level)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row.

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
        """Each input column's share of the attribution for a row's score.

        Returns
        -------
        ndarray of shape (n, n_columns)
            Each row sums to 1.
        """
        return self._check_fitted()._fitted.familiarity.explain(self._cells(X))

    def _rules(self) -> dict[str, rules.Rule]:
        return RULES | HEAD

    def _task(self, batch: bool) -> Task:
        if (batch or self.warm_start) and self.__sklearn_is_fitted__():
            return Classification() if self._output else BinaryQuantiles()
        if self.monotonic_cst is None and self.head == "monotone":
            return Classification()
        if len(self.classes_) > 2:
            raise ValueError(
                f"monotonic_cst and head='level_input' need two classes, but y has "
                f"{len(self.classes_)}. Drop them, or use OneVsRestClassifier(SQRClassifier(...))."
            )
        return BinaryQuantiles()

    def _train(self, X: Any, y: Any, *, batch: bool = False, **given: Any) -> None:
        super()._train(X, y, batch=batch, **given)
        self._unseen, self._conformal = 0.5 / (self._fitted.progress.n_seen + 1), None

    def _read_target(self, y: np.ndarray, name: str) -> np.ndarray:
        codes = self._codes(y.ravel(), name)
        return (codes[:, None] == np.arange(len(self.classes_))).astype(float)

    def _codes(self, y: np.ndarray, name: str) -> np.ndarray:
        _refuse_missing(y, name)
        places = {label: code for code, label in enumerate(self.classes_.tolist())}
        codes = np.array([places.get(label, -1) for label in y.tolist()])
        if (codes < 0).any():
            raise ValueError(
                f"{name} has the label {y[codes.argmin()]!r}, which is not in {self.classes_}."
            )
        return codes

    @property
    def _output(self) -> ClassOutput | None:
        output = self._fitted.outputs[0]
        return None if isinstance(output, Output) else output

    def _probabilities(self, inputs: Inputs) -> np.ndarray:
        if self._output:
            return self._output.probabilities(inputs)
        chain = self._fitted.distribution(inputs)._chain  # type: ignore[union-attr]
        chances = ndtr(chain.inverse(np.array([[0.5]]), "right") * np.array([1.0, -1.0]))
        return chances + self._unseen * (1 - 2 * chances)

    def _sets(
        self, inputs: Inputs, probabilities: np.ndarray, scores: np.ndarray, level: float
    ) -> np.ndarray:
        interval_levels(level)
        thresholds: Any = 1 - level
        least = 0.0
        if self._conformal:
            self._conformal.check(level, len(self.classes_))
            thresholds = self._conformal.thresholds(level, len(self.classes_))
        if self._output:
            thresholds, least = self._output.thresholds(inputs, level, self._conformal)
        # Past the score of all but 1% of fresh rows, a set only grows, so any proof still holds.
        usual = self._fitted.familiarity.certifier.reference.threshold(0.01)
        trust = np.square(usual / np.maximum(scores, usual))[:, None] if usual < np.inf else 1.0
        floor = np.minimum(thresholds, np.where(trust < 1, (1 - level) * trust, 1))
        return prediction_sets(probabilities, floor, least)


def _refuse_missing(y: np.ndarray, name: str) -> None:
    if y.dtype.kind in "fO" and any(map(is_missing, y.ravel())):
        raise ValueError(f"{name} has missing values (NaN or None). Label or drop those rows.")


def _classes_of(y: np.ndarray) -> np.ndarray:
    _refuse_missing(y, "y")
    assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    classes = np.unique(y)
    if len(classes) > _MOST_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {_MOST_CLASSES:,}. Join the rare "
            "ones, or if y is a quantity, use SQRRegressor."
        )
    if len(classes) < 2:
        raise ValueError("SQRClassifier needs rows of two classes, but y has only one class.")
    return classes
