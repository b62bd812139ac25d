"""Intervals, or a fan of them, along a feature or time."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sqr_oc._support.vectors import read_target
from sqr_oc._wrappers.functions import distribution_and_familiarity
from sqr_oc.distributions import JointDistribution
from sqr_oc.plots._display import MODEL, WARNING, Display, check_one_target, values_along

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False)
class IntervalDisplay(Display):
    """The median and its intervals, with unfamiliar stretches shaded. All are sorted by `x`.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor, plots
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = SQRRegressor(n_members=1, max_iter=30, random_state=0).fit(X, y)
    >>> plots.IntervalDisplay.from_estimator(model, X, y).median.shape
    (500,)
    """

    x: np.ndarray
    median: np.ndarray
    intervals: dict[float, np.ndarray]
    familiar: np.ndarray
    y: np.ndarray | None = None
    x_label: str = ""

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike | None = None,
        *,
        feature: Any = 0,
        confidence_levels: ArrayLike = (0.5, 0.8, 0.95),
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw along `feature`: a column's name or position, or one value a row, such as a time.

        Returns
        -------
        display
            Its `ax_` and `figure_` hold the picture.
        """
        x, label = values_along(X, feature)
        order = np.argsort(x, kind="stable")
        distribution, _, familiar = distribution_and_familiarity(estimator, X)
        check_one_target(not isinstance(distribution, JointDistribution))
        levels = np.atleast_1d(confidence_levels).tolist()
        return cls(
            x[order],
            distribution.median()[order],
            {level: distribution.interval(level)[order] for level in levels},
            familiar[order],
            None if y is None else read_target(y, len(x))[order],
            label,
        ).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        for i, level in enumerate(sorted(self.intervals, reverse=True)):
            low, high = self.intervals[level].T
            label = f"{100 * level:g}% interval"
            ax.fill_between(
                self.x, low, high, color=MODEL, alpha=0.15 + 0.1 * min(i, 4), lw=0, label=label
            )
        ax.plot(self.x, self.median, color=MODEL, label="median")
        if self.y is not None:
            ax.plot(self.x, self.y, ".", color="black", markersize=2, alpha=0.5, label="observed")
        # Each run of unfamiliar rows is shaded halfway to its neighbours, so a lone row shows too.
        x = np.asarray(ax.convert_xunits(self.x), float)
        edges = np.r_[x[0], (x[1:] + x[:-1]) / 2, x[-1]]
        runs = np.flatnonzero(np.diff(np.r_[True, self.familiar, True])).reshape(-1, 2)
        for i, (start, stop) in enumerate(edges[runs]):
            ax.axvspan(
                start, stop, color=WARNING, alpha=0.2, lw=0, label=None if i else "unfamiliar"
            )
        ax.set(xlabel=self.x_label, ylabel="y")
