"""Orthonormal Certificates as a scikit-learn outlier detector."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.metaestimators import available_if

from sqr_oc._certificates.attribution import attribution
from sqr_oc._certificates.fitting import Certifier
from sqr_oc._certificates.solutions import LinearForm, warn_of_collapse
from sqr_oc._data.baseline import Baseline
from sqr_oc._data.columns import Columns
from sqr_oc._data.frames import as_table, is_frame
from sqr_oc._data.record import Record, as_input
from sqr_oc._estimators import detector_fit
from sqr_oc._estimators.base import Estimator, all_or_nothing, reading_tables
from sqr_oc._estimators.detector_features import ON_CELLS, Features, kind_of
from sqr_oc._estimators.detector_fit import CLOSED_FORMS
from sqr_oc._persistence import public
from sqr_oc._support import parameters as rules
from sqr_oc._wrappers.core import Detecting, Monitor
from sqr_oc._wrappers.nest import Nest
from sqr_oc._wrappers.routing import router, unaliased


def _has_regressor(detector: "OrthonormalCertificateDetector") -> bool:
    return kind_of(getattr(detector, "featurizer_", detector.featurizer)) == "regressor"


def _can_stream(detector: "OrthonormalCertificateDetector") -> bool:
    if detector.method in CLOSED_FORMS and kind_of(detector.featurizer) in (
        "passthrough",
        "module",
    ):
        return True
    raise AttributeError(
        "partial_fit needs given features (featurizer='passthrough' or a torch module) and a "
        "closed form (method='whitened' or 'bottom')."
    )


@public("sqr_oc")
class OrthonormalCertificateDetector(OutlierMixin, Estimator, Detecting):
    """Flags rows unlike those it was fitted on.

    A certificate is a function of a row's features that is near zero on every training row
    (Tagasovska and Lopez-Paz, 2019). A row on which the certificates are large is unfamiliar.

    Parameters
    ----------
    featurizer : default="auto"
        "auto" is a built-in non-linear map for raw tables, and "passthrough" takes X itself, for
        embeddings. A scikit-learn transformer gives its output, a torch module the activations of
        `layer`, and one of this package's regressors its hidden layers.
    normalize : bool, default=False
        Scale each row's features to unit length; for a module, each layer's.
    false_alarm_rate : float, default=0.05
        The share of fresh in-domain rows to flag.
    layer : str or list of str, optional
        Names from the module's `named_modules()`. The default is the module's output.
    method : {"whitened", "bottom", "trained", "nonlinear"}, default="whitened"
        "whitened" weights every direction by 1 / variance, and "bottom" keeps the directions of
        least variance; both are closed forms. "trained" minimises the paper's equation 4 by
        gradient, and "nonlinear" trains certificates with a hidden layer.
    per_class : bool, default=False
        Fit certificates to each class of y, and give a row its lowest score.
    entropy : bool, default=False
        For a torch classifier, add the log entropy of its classes to the log score, each over its
        standard deviation. `fit` then needs `X_val`: rows that the classifier was not trained on.
    n_certificates : int, optional
        How many, for all methods but "whitened". The default is half the features, up to 100.
    loss : {"squared", "absolute", "cross_entropy"}, default="squared"
        The loss of the two trained methods.
    penalty : float, default=1.0
        The weight of their orthonormality, or gradient and diversity, penalty. It may be 0.
    n_steps : int, default=1000
        The gradient steps that they take.
    batch_size : int, default=256
        The rows of an array or tensor that a torch module receives at once.
    categorical_features, text_features, time_column, cv : optional
        As in `SQRRegressor`. The last two hold for a regressor as the featurizer too, as its own
        do here.
    store_rows : bool, default=False
        Certify the rows themselves, know them again, and keep rare labels. The saved detector
        then gives up its training rows.
    random_state : int or NumPy generator, optional
        The seed.

    Attributes
    ----------
    offset_ : float
        Rows whose `score_samples` is below this are flagged.
    components_ : ndarray of shape (n_certificates, n_features)
        The linear certificates, as orthonormal rows unless `penalty=0`. With `per_class`, there
        is a leading axis for `classes_`.
    classes_ : ndarray
        The labels, with `per_class`.
    featurizer_ : object
        The fitted transformer or regressor; otherwise `featurizer` itself.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import OrthonormalCertificateDetector
    >>> x = np.random.default_rng(0).uniform(-2, 2, 300)
    >>> detector = OrthonormalCertificateDetector(random_state=0).fit(np.c_[x, x**2])
    >>> detector.predict([[1, 1], [0, 3]])
    array([ 1, -1])
    """

    _features: Features
    _certifier: Certifier
    _method: str
    _dependent: bool
    _baseline: Baseline | None = None

    _STATE = ("_certifier", "_features", "_seen", "_dependent", "offset_")

    def __init__(
        self,
        featurizer: Any = "auto",
        normalize: bool = False,
        false_alarm_rate: float = 0.05,
        *,
        layer: str | Sequence[str] | None = None,
        method: str = "whitened",
        per_class: bool = False,
        entropy: bool = False,
        n_certificates: int | None = None,
        loss: str = "squared",
        penalty: float = 1.0,
        n_steps: int = 1000,
        batch_size: int = 256,
        categorical_features: Any = None,
        text_features: Any = None,
        time_column: str | int | None = None,
        cv: Any = None,
        store_rows: bool = False,
        random_state: Any = None,
    ) -> None:
        self.featurizer = featurizer
        self.normalize = normalize
        self.false_alarm_rate = false_alarm_rate
        self.layer = layer
        self.method = method
        self.per_class = per_class
        self.entropy = entropy
        self.n_certificates = n_certificates
        self.loss = loss
        self.penalty = penalty
        self.n_steps = n_steps
        self.batch_size = batch_size
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.time_column = time_column
        self.cv = cv
        self.store_rows = store_rows
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        kind = kind_of(self.featurizer)
        tags = reading_tables(super().__sklearn_tags__(), kind in ("auto", "regressor"))
        tags.input_tags.sparse = kind != "module"
        tags.target_tags.required = self.per_class is True or kind == "regressor"
        return tags

    def get_metadata_routing(self) -> MetadataRouter:
        """What `fit` asks for: the requests made on the detector, and on a regressor inside.

        Returns
        -------
        MetadataRouter
            For scikit-learn's use.
        """
        return router(self, self.featurizer if kind_of(self.featurizer) == "regressor" else None)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A new `false_alarm_rate` takes effect at once, and the rest at `fit`.

        Returns
        -------
        self
            The estimator.
        """
        moves_threshold = "false_alarm_rate" in params and self.__sklearn_is_fitted__()
        if moves_threshold:
            rules.RATE.check("false_alarm_rate", params["false_alarm_rate"])
        super().set_params(**params)
        if moves_threshold:
            self.offset_ = -self._certifier.reference.threshold(self.false_alarm_rate)
        return self

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        **routed: Any,
    ) -> Self:
        """Fit the featurizer and the certificates. y serves a regressor, or `per_class`.

        With `groups`, the threshold is set for rows of new groups, and with `X_val`, for rows like
        those. A regressor gets `groups` too, and `X_val` if there is a `y_val`.

        Returns
        -------
        self
            The estimator.
        """
        given = unaliased(
            self.featurizer, {"groups": groups, "X_val": X_val, "y_val": y_val}, routed
        )
        self._adopt(detector_fit.fit(self, X, y, **given))
        if not self._certifier.in_domain.any():
            warn_of_collapse("every row has the same features. Check X and the featurizer.")
        return self

    @available_if(_can_stream)
    @all_or_nothing
    def partial_fit(self, X: Any, y: ArrayLike | None = None) -> Self:
        """Add rows to a closed form on given features, in memory that does not grow with them.

        Returns
        -------
        self
            The estimator.
        """
        fitted = self.__sklearn_is_fitted__()
        if self.time_column is not None or self.cv is not None or (fitted and self._dependent):
            raise ValueError(
                "partial_fit cannot be combined with time_column, cv, groups or X_val, since "
                "earlier batches cannot be held out again. Call fit on all the rows."
            )
        if fitted:
            self._adopt(detector_fit.extend(self, self._read(X, ordered=False), y))
        else:
            self._adopt(detector_fit.fit(self, X, y, batch=True))
        return self

    def fit_predict(self, X: Any, y: ArrayLike | None = None, **given: Any) -> np.ndarray:
        """Fit, and find the outliers among those same rows.

        Returns
        -------
        ndarray of shape (n,)
            +1 for a familiar row and -1 for an unfamiliar one.
        """
        return self.fit(X, y, **given).predict(X)

    def score_samples(self, X: Any) -> np.ndarray:
        """Minus the certificate score of each row.

        Returns
        -------
        ndarray of shape (n,)
            Higher is more familiar.
        """
        return -self._score(self._check_fitted()._read(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """`score_samples` less `offset_`.

        Returns
        -------
        ndarray of shape (n,)
            Negative for an unfamiliar row.
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Which rows are familiar.

        Returns
        -------
        ndarray of shape (n,)
            +1 for a familiar row and -1 for an unfamiliar one.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def p_values(self, X: Any) -> np.ndarray:
        """How often a fresh in-domain row is as unfamiliar as each of these.

        Returns
        -------
        ndarray of shape (n,)
            Close to uniform on fresh in-domain rows, and small on unfamiliar ones.
        """
        scores = -self.score_samples(X)
        return self._certifier.reference.p_values(scores)

    def explain_unfamiliar(self, X: Any) -> np.ndarray:
        """Each input column's share of the attribution for a row's score.

        Returns
        -------
        ndarray of shape (n, n_columns)
            Each row sums to 1.
        """
        ordinary = self._check_fitted()._features.replacements()
        return attribution(
            lambda rows: self._score(rows, recall=False), self._read(as_table(X)), ordinary
        )

    @property
    def predict_interval(self) -> Any:
        """`predict_interval(X, confidence_level=0.95)`, with a regressor as the featurizer.

        Returns
        -------
        ndarray of shape (n, 2)
            The regressor's interval on familiar rows, and `(-inf, inf)` on the others.
        """
        # scikit-learn's `available_if` would replace this message with its own.
        if not _has_regressor(self):
            raise AttributeError(
                "predict_interval needs a regressor: use featurizer=SQRRegressor()."
            )
        return self._predict_interval

    def threshold(self, percentile: float) -> float:
        """The `score_samples` at or above which this percentage of fresh in-domain rows lie.

        Returns
        -------
        float
            A cut-off like `offset_`.
        """
        rules.Rule(lambda p: rules.POSITIVE.accepts(p) and p < 100, "between 0 and 100").check(
            "percentile", percentile
        )
        return -self._check_fitted()._certifier.reference.threshold(1 - percentile / 100)

    def tail_bound(self, t: ArrayLike, covariance: ArrayLike | None = None) -> np.ndarray:
        """Theorem 1: a bound on the chance that the certificates' norm exceeds its mean by t.

        The norm is `sqrt(-score_samples(X))`. The bound is for Gaussian features under
        `method="bottom"`: in-domain ones, or with `covariance`, those of another domain.

        Returns
        -------
        ndarray
            A probability for each t.
        """
        forms = [one.form for one in self._check_fitted()._certifier.classes]
        plain = self._method == "bottom" and type(self._certifier) is Certifier
        if not plain or len(forms) > 1 or not isinstance(forms[0], LinearForm):
            raise ValueError(
                "Theorem 1 holds for method='bottom' with per_class=False and entropy=False only."
            )
        return forms[0].tail_bound(np.asarray(t, float), covariance)

    @property
    def components_(self) -> np.ndarray:
        """The linear certificates."""
        forms = [one.form for one in self._check_fitted()._certifier.classes]
        components = [form.components for form in forms if isinstance(form, LinearForm)]
        if not components:
            raise AttributeError("Non-linear certificates have no components_.")
        return np.stack(components) if hasattr(self, "classes_") else components[0]

    def _rules(self) -> dict[str, rules.Rule]:
        kinds = "'auto', 'passthrough', a transformer, a torch module or an sqr_oc regressor"
        is_module = kind_of(self.featurizer) == "module"
        return {
            "featurizer": rules.Rule(kind_of, kinds),
            "normalize": rules.FLAG,
            "false_alarm_rate": rules.RATE,
            "layer": rules.Rule(
                lambda layer: (
                    layer is None or (is_module and isinstance(layer, str | list | tuple))
                ),
                "None, or a name or list of names when featurizer is a torch module",
            ),
            "method": rules.one_of(*CLOSED_FORMS, "trained", "nonlinear"),
            "per_class": rules.FLAG,
            "entropy": rules.Rule(
                lambda flag: rules.FLAG.accepts(flag) and (is_module or not flag),
                "False, or True when featurizer is a torch classifier",
            ),
            "n_certificates": rules.Rule(
                lambda k: k is None, "None with method='whitened', which keeps every direction"
            )
            if self.method == "whitened"
            else rules.COUNT.or_else(None),
            "loss": rules.one_of("squared")
            if self.method in CLOSED_FORMS
            else rules.one_of("squared", "absolute", "cross_entropy"),
            "penalty": rules.NON_NEGATIVE,
            "time_column": rules.COLUMN.or_else(None),
            "n_steps": rules.COUNT,
            "batch_size": rules.COUNT,
        }

    def _columns(self) -> Columns:
        if self._features.columns is None:
            raise AttributeError("This detector was not fitted on a table of columns.")
        return self._features.columns

    def _monitor(self) -> Monitor:
        found = self._certifier.reference, -self.offset_, self.false_alarm_rate
        return Monitor(*found, self._features.columns, self._baseline)

    def _regressor(self) -> Any:
        return self.featurizer_ if _has_regressor(self) else None

    def _read(self, X: Any, *, ordered: bool = True) -> Any:
        """X, checked, in the form that the featurizer takes."""
        features = self._features
        if features.columns and features.kind in ON_CELLS:
            return self._read_cells(X, features.columns)
        if isinstance(X, Record):
            return X if features.kind == "regressor" else as_input(X, self)
        if features.columns and (is_frame(X) or isinstance(X, np.ndarray)):
            self._check_columns(as_table(X), features.columns)
        if ordered:
            features.check_order(X)
        return X

    def _adopt(self, certifier: Certifier) -> None:
        self._certifier, self._method = certifier, self.method
        self.offset_ = -certifier.reference.threshold(self.false_alarm_rate)
        self.__dict__.pop("classes_", None)
        if self.per_class:
            self.classes_ = np.array([one.label for one in certifier.classes])

    def _score(self, table: Any, *, recall: bool = True) -> np.ndarray:
        blocks = self._features.blocks(table)
        return np.concatenate([self._certifier.score(block, recall=recall) for block in blocks])

    def _predict_interval(
        self, X: Any, confidence_level: float = 0.95, *, joint: bool = False, strata: Any = None
    ) -> np.ndarray:
        unfamiliar = self.predict(X) == -1
        intervals = (
            Nest.open(self.featurizer_)
            .distribution(X, strata)
            .interval(confidence_level, joint=joint)
        )
        intervals[unfamiliar] = -np.inf, np.inf
        return intervals
