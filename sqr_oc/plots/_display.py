"""What the displays share."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from sqr_oc._data.cells import RawColumn
from sqr_oc._data.frames import as_table, is_frame

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MODEL = "tab:blue"
WARNING = "tab:orange"


class Display(ABC):
    """Holds computed values, and draws them."""

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw on `ax`, or on a new figure.

        Returns
        -------
        display
            Its `ax_` and `figure_` hold the picture.
        """
        if ax is None:
            try:
                from matplotlib import pyplot
            except ImportError as error:
                raise ImportError(
                    "sqr_oc.plots needs matplotlib: pip install matplotlib"
                ) from error
            ax = pyplot.subplots(layout="constrained")[1]
        self._draw(ax)
        ax.legend(loc="best", fontsize="small")
        self.ax_, self.figure_ = ax, ax.figure
        return self

    @abstractmethod
    def _draw(self, ax: "Axes") -> None:
        """Add the marks and the axis labels."""


def check_one_target(is_one: bool) -> None:
    """Refuse a model of several targets."""
    if not is_one:
        raise ValueError(
            "This display draws one target, but the model has several. Fit a model on that target "
            "alone, or draw from predict_distribution(X).marginal(target)."
        )


def values_along(X: Any, which: Any) -> tuple[np.ndarray, str]:
    """One value a row, and its name: from a column's name or position, or given outright."""
    X = as_table(X)
    if np.ndim(which) == 1:
        if len(which) != len(X):
            raise ValueError(f"Expected one value for each of the {len(X)} rows; got {len(which)}.")
        return _values(which), str(getattr(which, "name", None) or "")
    names = nw.from_native(X).columns if is_frame(X) else []
    if which in names:
        return _values(X[which]), str(which)
    if not (isinstance(which, int | np.integer) and 0 <= which < X.shape[1]):
        raise ValueError(f"X has no column {which!r}. Give a column's name or position, or values.")
    return (_values(X[names[which]]), str(names[which])) if names else (X[:, which], f"x{which}")


def _values(column: Any) -> np.ndarray:
    """Dates as their own clock showed them, and nullable numbers as floats."""
    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series) and (series.dtype == nw.Datetime or series.dtype.is_numeric()):
        return RawColumn.of_series(series).cells
    return np.asarray(column)
