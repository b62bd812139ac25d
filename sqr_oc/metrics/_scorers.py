"""Scorers for searches and cross-validation. They see through wrappers, and pickle."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import MetadataRequest

from sqr_oc._inputs.vectors import interval_levels, read_levels
from sqr_oc._unwrap import predict_distribution
from sqr_oc.metrics._scores import crps, interval_score, pinball_loss


@dataclass(frozen=True)
class Scorer:
    """Minus a loss of the model's predictive distribution."""

    loss: str
    setting: Any = None

    def __call__(
        self, model: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        distribution = predict_distribution(model, X)
        if self.loss == "crps":
            return -crps(y, distribution, sample_weight=sample_weight)
        if self.loss == "interval":
            intervals = distribution.interval(self.setting)
            return -interval_score(y, intervals, self.setting, sample_weight=sample_weight)
        predicted = distribution.ppf(self.setting)
        return -pinball_loss(y, predicted, self.setting, sample_weight=sample_weight)

    def get_metadata_routing(self) -> MetadataRequest:
        """With routing on, take any weights that the search is given."""
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """With routing off, scikit-learn asks this of each scorer in a dictionary of scorers."""
        return True


def make_crps_scorer() -> Scorer:
    """A scorer of minus the CRPS, which judges the whole distribution."""
    return Scorer("crps")


def make_interval_scorer(confidence_level: float = 0.95) -> Scorer:
    """A scorer of minus Winkler's interval score at this level."""
    interval_levels(confidence_level)
    return Scorer("interval", confidence_level)


def make_pinball_scorer(quantiles: ArrayLike) -> Scorer:
    """A scorer of minus the mean pinball loss at one level or several."""
    return Scorer("pinball", read_levels(quantiles).tolist())
