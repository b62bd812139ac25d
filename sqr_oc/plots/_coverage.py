"""Coverage within groups of rows, which a good overall figure can hide."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binomtest

from sqr_oc._inspection.grouping import grouped, short, values_along
from sqr_oc._support.parameters import COUNT
from sqr_oc._support.vectors import read_censored, read_target
from sqr_oc._wrappers.functions import predict_interval
from sqr_oc.metrics import coverage
from sqr_oc.plots._display import MODEL, Display, check_one_target

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LETTERS = 60  # that fit along the axis


@dataclass(eq=False)
class CoverageDisplay(Display):
    """Each group's coverage, with an exact 95% binomial interval.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor, plots
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = SQRRegressor(n_members=1, max_iter=30, random_state=0).fit(X, y)
    >>> plots.CoverageDisplay.from_estimator(model, X, y, n_bins=2).counts
    array([249, 251])
    """

    groups: list[str]
    coverage: np.ndarray
    counts: np.ndarray
    confidence_level: float
    x_label: str = ""

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        by: Any = 0,
        n_bins: int = 5,
        confidence_level: float = 0.95,
        censored: ArrayLike | None = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Group `by` a column's name or position, or by one value a row.

        Numbers or times with more than `n_bins` values are cut into bins of equal count. Beyond
        25 labels, the rarest are pooled. With `censored`, as in `fit`, the coverage is Kaplan and
        Meier's estimate, and only rows whose outcome is known are counted.

        Returns
        -------
        display
            Its `ax_` and `figure_` hold the picture.
        """
        COUNT.check("n_bins", n_bins)
        values, label = values_along(X, by)
        intervals = predict_interval(estimator, X, confidence_level)
        check_one_target(intervals.ndim == 2)
        y = read_target(y, len(intervals))
        flags, (names, codes) = read_censored(censored, y.shape)[:, 0], grouped(values, n_bins)
        counts = np.bincount(codes[~flags | (y >= intervals[:, 1])], minlength=len(names))
        used = np.flatnonzero(counts)
        groups = (codes == code for code in used)
        shares = np.array([coverage(y[own], intervals[own], censored=flags[own]) for own in groups])
        return cls([names[i] for i in used], shares, counts[used], confidence_level, label).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        pairs = list(zip(self.coverage, self.counts.tolist(), strict=True))
        ends = np.array([binomtest(round(share * n), n).proportion_ci() for share, n in pairs])
        positions = np.arange(len(self.groups))
        errors = np.abs(ends.T - self.coverage)
        style: dict[str, Any] = {"fmt": "o", "color": MODEL, "capsize": 3, "label": "observed"}
        lines = [line for name in self.groups for line in name.split("\n")]
        if len(self.groups) * max(8, *map(len, lines)) > _LETTERS:
            # Names that would collide along the axis are listed down the side.
            ax.errorbar(self.coverage, positions, xerr=errors, **style)
            ax.axvline(self.confidence_level, color="0.5", linestyle=":", label="nominal")
            ticks = [
                f"{short(name)} (n={n})" for name, n in zip(self.groups, self.counts, strict=True)
            ]
            ax.set_yticks(positions, ticks, fontsize="x-small", parse_math=False)
            ax.set(xlabel="coverage", ylim=(len(ticks) - 0.5, -0.5))
            ax.set_ylabel(self.x_label, parse_math=False)
            return
        ax.errorbar(positions, self.coverage, errors, **style)
        ax.axhline(self.confidence_level, color="0.5", linestyle=":", label="nominal")
        ticks = [f"{name}\n(n={n})" for name, n in zip(self.groups, self.counts, strict=True)]
        ax.set_xticks(positions, ticks, fontsize="small", parse_math=False)
        ax.set_xlabel(self.x_label, parse_math=False)
        ax.set(ylabel="coverage", xlim=(-0.5, len(ticks) - 0.5))
