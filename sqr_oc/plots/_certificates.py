"""Certificate scores beside the threshold at which rows are flagged."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sqr_oc._estimators.detector import OrthonormalCertificateDetector
from sqr_oc._estimators.wrapping import innermost
from sqr_oc.plots._display import MODEL, WARNING, Display

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False)
class CertificateDisplay(Display):
    """Histograms of the certificate scores of given rows and of in-domain ones."""

    scores: np.ndarray
    reference: np.ndarray
    threshold: float

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, *, ax: "Axes | None" = None) -> Self:
        """Draw for a detector, a regressor or a classifier, inside any wrappers."""
        nest = innermost(estimator)
        core, scores = nest.core, -nest.call("score_samples", X)
        is_detector = isinstance(core, OrthonormalCertificateDetector)
        reference = (core._certifier if is_detector else core._familiarity.certifier).reference
        threshold = -core.offset_ if is_detector else reference.threshold(core.false_alarm_rate)
        return cls(scores, reference.scores, threshold).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        everything = np.r_[self.scores, self.reference, self.threshold]
        low, high = everything[everything > 0].min(initial=self.threshold or 1), everything.max()
        bins = np.geomspace(low / 1.1, max(low, high) * 1.1, 50)
        flagged = np.mean(self.scores > self.threshold)
        for scores, colour, label in [
            (self.reference, MODEL, "in-domain rows"),
            (self.scores, WARNING, f"given rows ({flagged:.0%} flagged)"),
        ]:
            shares = np.full(len(scores), 1 / len(scores))
            ax.hist(
                scores.clip(min=low),
                bins.tolist(),
                weights=shares,
                color=colour,
                alpha=0.6,
                label=label,
            )
        ax.axvline(self.threshold, color="black", linestyle="--", label="threshold")
        ax.set(xscale="log", xlabel="certificate score", ylabel="share of rows")
