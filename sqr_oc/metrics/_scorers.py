"""Scorers for searches and cross-validation. They see through wrappers, and pickle."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRequest

from sqr_oc._calibration.censoring import warn_if_censored
from sqr_oc._persistence import public
from sqr_oc._support.vectors import interval_levels, read_levels
from sqr_oc._wrappers.functions import predict_distribution
from sqr_oc.metrics._scores import crps, integrated_brier_score, interval_score, pinball_loss


@public("sqr_oc.metrics")
@dataclass(unsafe_hash=True)
class Scorer:
    """Minus a loss of the model's predictive distribution."""

    loss: str
    setting: Any = None
    weights_request: bool | str | None = field(default=True, repr=False, compare=False)

    def __call__(
        self,
        model: Any,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        censored: ArrayLike | None = None,
    ) -> float:
        distribution = predict_distribution(model, X)
        if censored is None:
            warn_if_censored(distribution)
        elif self.loss != "brier":
            raise ValueError(f"The {self.loss} scorer cannot take censored. Use make_brier_scorer.")
        if self.loss == "brier":
            options = {"censored": censored, "times": self.setting, "sample_weight": sample_weight}
            return -integrated_brier_score(y, distribution, **options)
        if self.loss == "crps":
            return -crps(y, distribution, sample_weight=sample_weight)
        if self.loss == "interval":
            intervals = distribution.interval(self.setting)
            return -interval_score(y, intervals, self.setting, sample_weight=sample_weight)
        predicted = distribution.ppf(self.setting)
        return -pinball_loss(y, predicted, self.setting, sample_weight=sample_weight)

    def set_score_request(self, *, sample_weight: bool | str | None = True) -> Self:
        """Say whether, or under what name, routed weights reach this scorer. By default they do."""
        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                "set_score_request needs metadata routing: call "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        replace(self, weights_request=sample_weight).get_metadata_routing()  # checks the value
        self.weights_request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """What this scorer asks of a search, with routing on."""
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=self.weights_request)
        if self.loss == "brier":
            request.score.add_request(param="censored", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """With routing off, scikit-learn asks this of each scorer in a dictionary of scorers."""
        return True


def make_crps_scorer() -> Scorer:
    """A scorer of minus the CRPS, which scores the whole distribution.

    Returns
    -------
    callable
        `scorer(model, X, y)`, for the `scoring` of a search. Higher is better.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor
    >>> from sqr_oc.metrics import make_crps_scorer
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = SQRRegressor(n_members=1, max_iter=30, random_state=0).fit(X, y)
    >>> scorer = make_crps_scorer()
    >>> scorer(model, X, y) > scorer(model, X, y + 3)
    True
    """
    return Scorer("crps")


def make_brier_scorer(times: ArrayLike | None = None) -> Scorer:
    """A scorer of minus `integrated_brier_score`. With metadata routing on, it gets `censored`.

    Returns
    -------
    callable
        `scorer(model, X, y, censored=flags)`, for the `scoring` of a search. Higher is better.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor
    >>> from sqr_oc.metrics import make_brier_scorer
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = SQRRegressor(n_members=1, max_iter=30, random_state=0).fit(X, y)
    >>> scorer = make_brier_scorer(times=[22, 25, 28])
    >>> scorer(model, X, y) > scorer(model, X, y + 3)
    True
    """
    return Scorer("brier", None if times is None else np.ravel(times).tolist())


def make_interval_scorer(confidence_level: float = 0.95) -> Scorer:
    """A scorer of minus Winkler's interval score at this level.

    Returns
    -------
    callable
        `scorer(model, X, y)`, for the `scoring` of a search. Higher is better.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor
    >>> from sqr_oc.metrics import make_interval_scorer
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = SQRRegressor(n_members=1, max_iter=30, random_state=0).fit(X, y)
    >>> scorer = make_interval_scorer(0.9)
    >>> scorer(model, X, y) > scorer(model, X, y + 3)
    True
    """
    interval_levels(confidence_level)
    return Scorer("interval", confidence_level)


def make_pinball_scorer(quantiles: ArrayLike) -> Scorer:
    """A scorer of minus the mean pinball loss at one level or several.

    Returns
    -------
    callable
        `scorer(model, X, y)`, for the `scoring` of a search. Higher is better.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor
    >>> from sqr_oc.metrics import make_pinball_scorer
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = SQRRegressor(n_members=1, max_iter=30, random_state=0).fit(X, y)
    >>> scorer = make_pinball_scorer([0.1, 0.9])
    >>> scorer(model, X, y) > scorer(model, X, y + 3)
    True
    """
    return Scorer("pinball", read_levels(quantiles).tolist())
