"""The calibration curve of a predictive distribution."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binom

from sqr_oc._support.vectors import read_censored
from sqr_oc._wrappers.functions import regressor_distribution
from sqr_oc._wrappers.nest import Nest
from sqr_oc.distributions import JointDistribution
from sqr_oc.metrics import calibration_curve
from sqr_oc.plots._display import MODEL, Display, check_one_target

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False)
class CalibrationDisplay(Display):
    """The share of y under each predicted quantile, against the level of that quantile.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor, plots
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = SQRRegressor(n_members=1, max_iter=30, random_state=0).fit(X, y)
    >>> plots.CalibrationDisplay.from_estimator(model, X, y).ax_.get_xlabel()
    'level'
    """

    levels: np.ndarray
    observed: np.ndarray
    n_rows: int

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        quantiles: ArrayLike | None = None,
        censored: ArrayLike | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw for held-out rows. The band is where chance alone puts 95% of points.

        `censored` is as in `fit`. The band is then that of the other rows.

        Returns
        -------
        display
            Its `ax_` and `figure_` hold the picture.
        """
        distribution = regressor_distribution(Nest.open(estimator), X)
        check_one_target(not isinstance(distribution, JointDistribution))
        curve = calibration_curve(y, distribution, quantiles, censored=censored)
        n_exact = np.sum(~read_censored(censored, (len(distribution),)))
        return cls(*curve, max(int(n_exact), 1)).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        grid = np.linspace(0, 1, 101)
        low, high = np.divide(binom.interval(0.95, self.n_rows, grid), self.n_rows)
        ax.fill_between(grid, low, high, color="0.88", lw=0, label="within chance")
        ax.plot([0, 1], [0, 1], color="0.5", linestyle=":")
        ax.plot(self.levels, self.observed, "o-", color=MODEL, markersize=4, label="model")
        ax.set(xlabel="level", ylabel="share of y under the quantile", xlim=(0, 1), ylim=(0, 1))
