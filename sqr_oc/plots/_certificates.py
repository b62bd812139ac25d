"""Certificate scores beside the threshold at which rows are flagged."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sqr_oc._wrappers.nest import innermost
from sqr_oc.plots._display import MODEL, WARNING, Display

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False)
class CertificateDisplay(Display):
    """Histograms of the certificate scores of given rows and of in-domain ones.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor, plots
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = SQRRegressor(n_members=1, max_iter=30, random_state=0).fit(X, y)
    >>> plots.CertificateDisplay.from_estimator(model, X).scores.shape
    (500,)
    """

    scores: np.ndarray
    reference: np.ndarray
    threshold: float

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, *, ax: "Axes | None" = None) -> Self:
        """Draw for a detector, a regressor or a classifier, inside any wrappers.

        Returns
        -------
        display
            Its `ax_` and `figure_` hold the picture.
        """
        nest = innermost(estimator)
        scores = -nest.call("score_samples", X)
        monitor = nest.core._monitor()
        return cls(scores, monitor.reference.scores, monitor.threshold).plot(ax)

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
