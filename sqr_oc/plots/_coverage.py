"""Coverage within groups of rows, which a good overall figure can hide."""

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binomtest

from sqr_oc._data.labels import is_gap
from sqr_oc._support.parameters import COUNT
from sqr_oc._support.vectors import read_target
from sqr_oc._wrappers.functions import predict_interval
from sqr_oc.plots._display import MODEL, Display, check_one_target, values_along

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
        ax: "Axes | None" = None,
    ) -> Self:
        """Group `by` a column's name or position, or by one value a row.

        Numbers or times with more than `n_bins` values are cut into bins of equal count.

        Returns
        -------
        display
            Its `ax_` and `figure_` hold the picture.
        """
        COUNT.check("n_bins", n_bins)
        values, label = values_along(X, by)
        lower, upper = predict_interval(estimator, X, confidence_level).T
        check_one_target(lower.ndim == 1)
        y = read_target(y, len(lower))
        names, codes = _groups(values, n_bins)
        counts = np.bincount(codes, minlength=len(names))
        hits = np.bincount(codes, (lower <= y) & (y <= upper), minlength=len(names))
        used = np.flatnonzero(counts)
        groups = [names[i] for i in used]
        return cls(groups, hits[used] / counts[used], counts[used], confidence_level, label).plot(
            ax
        )

    def _draw(self, ax: "Axes") -> None:
        pairs = list(zip(self.coverage, self.counts.tolist(), strict=True))
        ends = np.array([binomtest(round(share * n), n).proportion_ci() for share, n in pairs])
        positions = np.arange(len(self.groups))
        errors = np.abs(ends.T - self.coverage)
        ax.errorbar(
            positions, self.coverage, errors, fmt="o", color=MODEL, capsize=3, label="observed"
        )
        ax.axhline(self.confidence_level, color="0.5", linestyle=":", label="nominal")
        ticks = [f"{name}\n(n={n})" for name, n in zip(self.groups, self.counts, strict=True)]
        ax.set_xticks(positions, ticks, fontsize="small")
        ax.set(xlabel=self.x_label, ylabel="coverage", xlim=(-0.5, len(ticks) - 0.5))


def _groups(values: np.ndarray, n_bins: int) -> tuple[list[str], np.ndarray]:
    """The groups' names, and each row's group. Gaps form the last."""
    ordered = values.dtype.kind in "iufM"
    gaps = np.isnan(values) if ordered else np.array([is_gap(value) for value in values])
    present = values[~gaps] if ordered else values[~gaps].astype(str)
    distinct, found = np.unique(present, return_inverse=True)
    names = [str(value) for value in distinct]
    if ordered and len(distinct) > n_bins:
        edges = np.unique(
            np.sort(present)[np.linspace(0, len(present) - 1, n_bins + 1).astype(int)]
        )
        found = edges[1:-1].searchsorted(present, "right")
        shown = (
            np.datetime_as_string(edges, "D")
            if edges.dtype.kind == "M"
            else map("{:.4g}".format, edges)
        )
        names = [f"{low} to\n{high}" for low, high in pairwise(shown)]
    codes = np.full(len(values), len(names))
    codes[~gaps] = found
    return [*names, "missing"], codes
