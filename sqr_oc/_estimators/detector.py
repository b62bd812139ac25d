"""Orthonormal Certificates as a scikit-learn outlier detector."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from sqr_oc._certificates.blame import blame
from sqr_oc._certificates.certifier import Certifier, fit_by_gradient, fit_closed_form
from sqr_oc._certificates.forms import Form, LinearForm, warn_of_collapse
from sqr_oc._estimators.base import all_or_nothing
from sqr_oc._estimators.featurized import FeaturizedEstimator, counted, kind_of
from sqr_oc._estimators.nesting import Nest
from sqr_oc._inputs import parameters as rules
from sqr_oc._inputs.table import as_table

_CLOSED_FORMS = ("whitened", "bottom")


def _has_regressor(detector: "OrthonormalCertificateDetector") -> bool:
    return kind_of(detector.featurizer) == "regressor"


def _can_stream(detector: "OrthonormalCertificateDetector") -> bool:
    if detector.method in _CLOSED_FORMS and kind_of(detector.featurizer) in (
        "passthrough",
        "module",
    ):
        return True
    raise AttributeError(
        "partial_fit needs given features (featurizer='passthrough' or a torch module) and a "
        "closed form (method='whitened' or 'bottom')."
    )


class OrthonormalCertificateDetector(OutlierMixin, FeaturizedEstimator):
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
    """

    _certifier: Certifier

    def __init__(
        self,
        featurizer: Any = "auto",
        normalize: bool = False,
        false_alarm_rate: float = 0.05,
        *,
        layer: str | Sequence[str] | None = None,
        method: str = "whitened",
        per_class: bool = False,
        n_certificates: int | None = None,
        loss: str = "squared",
        penalty: float = 1.0,
        n_steps: int = 1000,
        batch_size: int = 256,
        random_state: Any = None,
    ) -> None:
        self.featurizer = featurizer
        self.normalize = normalize
        self.false_alarm_rate = false_alarm_rate
        self.layer = layer
        self.method = method
        self.per_class = per_class
        self.n_certificates = n_certificates
        self.loss = loss
        self.penalty = penalty
        self.n_steps = n_steps
        self.batch_size = batch_size
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = kind_of(self.featurizer) in ("auto", "regressor")
        tags.target_tags.required = self.per_class is True or _has_regressor(self)
        return tags

    @all_or_nothing
    def fit(self, X: Any, y: ArrayLike | None = None) -> Self:
        """Fit the featurizer and the certificates. y serves a regressor, or `per_class`."""
        rng = np.random.default_rng(rules.draw_seed(self.random_state))
        batches = counted(self._start(X, y, rng), per_class=self.per_class)
        if self.method in _CLOSED_FORMS:
            self._adopt(fit_closed_form(batches, self._bottom(), rng))
        else:
            self._adopt(fit_by_gradient(batches, lambda rows: self._train(rows, rng), rng))
        if not self._certifier.in_domain.any():
            warn_of_collapse("every row has the same features. Check X and the featurizer.")
        return self

    @available_if(_can_stream)
    @all_or_nothing
    def partial_fit(self, X: Any, y: ArrayLike | None = None) -> Self:
        """Add rows to a closed form on given features, in memory that does not grow with them."""
        rng = np.random.default_rng(rules.draw_seed(self.random_state))
        earlier = self._certifier if self.__sklearn_is_fitted__() else None
        if earlier and not earlier.moments:
            raise ValueError("The last fit was not a closed form, so it cannot be extended.")
        batches = (
            self._training_batches(self._read(X, ordered=False), y)
            if earlier
            else self._start(X, y, rng)
        )
        self._adopt(fit_closed_form(batches, self._bottom(), rng, earlier=earlier))
        return self

    def fit_predict(self, X: Any, y: ArrayLike | None = None) -> np.ndarray:
        """Fit, and find the outliers among those same rows."""
        return self.fit(X, y).predict(X)

    def score_samples(self, X: Any) -> np.ndarray:
        """Minus the certificate score of each row, `(n,)`: higher is more familiar."""
        return -self._score(self._check_fitted()._read(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """`score_samples` less `offset_`: negative for an unfamiliar row."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """+1 for a familiar row and -1 for an unfamiliar one."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def p_values(self, X: Any) -> np.ndarray:
        """`(n,)`: close to uniform on fresh in-domain rows, and small on unfamiliar ones."""
        scores = -self.score_samples(X)
        return self._certifier.reference.p_values(scores)

    def explain_unfamiliar(self, X: Any) -> np.ndarray:
        """Each input column's share of the blame, `(n, n_columns)`. A row sums to 1."""
        ordinary = self._check_fitted()._ordinary
        if ordinary is None:
            raise ValueError("explain_unfamiliar needs a detector fitted on a table of columns.")
        return blame(
            lambda rows: self._score(rows, recall=False), self._read(as_table(X)), ordinary
        )

    @property
    def predict_interval(self) -> Any:
        """`predict_interval(X, confidence_level=0.95)`, with a regressor as the featurizer.

        It gives the regressor's interval on familiar rows, and `(-inf, inf)` on the others.
        """
        # scikit-learn's `available_if` would replace this message with its own.
        if not _has_regressor(self):
            raise AttributeError(
                "predict_interval needs a regressor: use featurizer=SQRRegressor()."
            )
        return self._predict_interval

    def threshold(self, percentile: float) -> float:
        """The `score_samples` at or above which this percentage of fresh in-domain rows lie."""
        rules.Rule(lambda p: rules.POSITIVE.accepts(p) and p < 100, "between 0 and 100").check(
            "percentile", percentile
        )
        return -self._check_fitted()._certifier.reference.threshold(1 - percentile / 100)

    def tail_bound(self, t: ArrayLike, covariance: ArrayLike | None = None) -> np.ndarray:
        """Theorem 1: a bound on the chance that the certificates' norm exceeds its mean by t.

        The norm is `sqrt(-score_samples(X))`. The bound is for Gaussian features under
        `method="bottom"`: in-domain ones, or with `covariance`, those of another domain.
        """
        forms = list(self._check_fitted()._certifier.forms.values())
        if self.method != "bottom" or len(forms) > 1 or not isinstance(forms[0], LinearForm):
            raise ValueError("Theorem 1 holds for method='bottom' with per_class=False only.")
        return forms[0].tail_bound(np.asarray(t, float), covariance)

    @property
    def components_(self) -> np.ndarray:
        """The linear certificates."""
        forms = self._check_fitted()._certifier.forms
        linear = [forms[label] for label in sorted(forms)]
        components = [form.components for form in linear if isinstance(form, LinearForm)]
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
            "method": rules.one_of(*_CLOSED_FORMS, "trained", "nonlinear"),
            "per_class": rules.FLAG,
            "n_certificates": rules.Rule(
                lambda k: k is None, "None with method='whitened', which keeps every direction"
            )
            if self.method == "whitened"
            else rules.COUNT.or_else(None),
            "loss": rules.one_of("squared")
            if self.method in _CLOSED_FORMS
            else rules.one_of("squared", "absolute", "cross_entropy"),
            "penalty": rules.NON_NEGATIVE,
            "n_steps": rules.COUNT,
            "batch_size": rules.COUNT,
        }

    def _adopt(self, certifier: Certifier) -> None:
        self._certifier = certifier
        self.offset_ = -certifier.reference.threshold(self.false_alarm_rate)
        self.__dict__.pop("classes_", None)
        if self.per_class:
            self.classes_ = np.array(sorted(certifier.forms))

    def _score(self, table: Any, *, recall: bool = True) -> np.ndarray:
        batches = self._normalized(self._featurizer.batches(table))
        return np.concatenate([self._certifier.score(batch, recall=recall) for batch in batches])

    def _predict_interval(self, X: Any, confidence_level: float = 0.95) -> np.ndarray:
        unfamiliar = self.predict(X) == -1
        intervals = Nest.open(self.featurizer_).distribution(X).interval(confidence_level)
        intervals[unfamiliar] = -np.inf, np.inf
        return intervals

    def _count(self, width: int) -> int:
        """The number of certificates on features of this width."""
        if self.n_certificates is None:
            return min(100, max(1, width // 2))
        if self.n_certificates > width and self.method != "nonlinear":
            raise ValueError(
                f"n_certificates={self.n_certificates} cannot be orthonormal in {width} "
                f"feature(s). Use at most {width}."
            )
        return int(self.n_certificates)

    def _bottom(self) -> Callable[[int], int] | None:
        return self._count if self.method == "bottom" else None

    def _train(self, features: np.ndarray, rng: np.random.Generator) -> Form:
        from sqr_oc._training.certificates import train_linear, train_nonlinear

        train = train_linear if self.method == "trained" else train_nonlinear
        k = self._count(features.shape[1])
        return train(features, k, self.loss, float(self.penalty), int(self.n_steps), rng)
