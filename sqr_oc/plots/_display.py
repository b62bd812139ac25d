"""What the displays share."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Self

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
