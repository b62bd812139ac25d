"""Intervals, or a fan of them, along a feature or time."""

import datetime
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sqr_oc._data.labels import is_missing, label_of
from sqr_oc._inspection.grouping import short, values_along
from sqr_oc._support.vectors import read_target
from sqr_oc._wrappers.functions import distribution_and_familiarity
from sqr_oc.distributions import JointDistribution
from sqr_oc.plots._display import MODEL, WARNING, Display, check_one_target

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Bands can be read if the median crosses its whole range no more often than this.
_TURNS, _TURNS_IN_TIME = 25, 100
_BARS = 120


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

        Where other columns move the prediction too, bands would be a scribble, so a sample of the
        rows gets a bar each.

        Returns
        -------
        display
            Its `ax_` and `figure_` hold the picture.
        """
        x, label = values_along(X, feature)
        if x.dtype.kind not in "biufmM":
            x = np.array(["missing" if is_missing(value) else value for value in x], object)
            x = x if isinstance(x[0], datetime.date) else x.astype(str)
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
        steps, spread = np.abs(np.diff(self.median)).sum(), np.ptp(self.median)
        leaps = np.abs(np.diff(self.median))[self.x[1:] == self.x[:-1]].sum()
        turns = _TURNS_IN_TIME if self.x.dtype.kind in "MO" else _TURNS
        if self.x.dtype.kind == "U" or steps > turns * spread or leaps > spread:
            self._draw_bars(ax)
        else:
            self._draw_bands(ax)
        ax.set_xlabel(self.x_label, parse_math=False)
        ax.set_ylabel("y")
        if self.x.dtype.kind in "UMO":
            ax.tick_params(
                axis="x", labelrotation=90 if self.x.dtype.kind == "U" else 30, labelsize="small"
            )

    def _draw_bars(self, ax: "Axes") -> None:
        rows = np.unique(np.linspace(0, len(self.x) - 1, _BARS).astype(int))
        x = self.x[rows]
        if x.dtype.kind == "U" or len(np.unique(x)) < len(x) / 4:
            # Rows with one value stand side by side around it, in the order of their medians.
            values, which, counts = np.unique(x, return_inverse=True, return_counts=True)
            rows = rows[np.lexsort([self.median[rows], which])]
            within = (np.arange(len(x)) - (np.cumsum(counts) - counts)[which] + 0.5) / counts[which]
            x, every = which + 0.8 * (within - 0.5), len(values) // 30 + 1
            names = [short(label_of(value)) for value in values[::every]]
            ax.set_xticks(np.arange(len(values))[::every], names, parse_math=False)
        for i, level in enumerate(sorted(self.intervals, reverse=True)):
            style: dict[str, Any] = {"alpha": 0.3 + 0.15 * min(i, 4), "lw": 1 + 0.6 * i}
            label = f"{100 * level:g}% interval"
            ax.vlines(x, *self.intervals[level][rows].T, color=MODEL, label=label, **style)
        ax.plot(x, self.median[rows], "_", color="navy", markersize=4, label="median")
        if self.y is not None:
            ax.plot(x, self.y[rows], ".", color="black", markersize=3, label="observed")
        if (odd := ~self.familiar[rows]).any():
            ax.plot(
                x[odd], self.median[rows][odd], "o", mfc="none", color=WARNING, label="unfamiliar"
            )
        if len(rows) < len(self.x):
            ax.set_title(f"{len(rows)} of {len(self.x):,} rows", fontsize="small")

    def _draw_bands(self, ax: "Axes") -> None:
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
