"""The effects that `explain` finds, for one row or for a table."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.stats import rankdata

from sqr_oc._data.labels import NUMBER_TYPES, is_missing, label_of
from sqr_oc._inspection.explain import explain
from sqr_oc._inspection.grouping import number, short, values_along
from sqr_oc._support.parameters import COUNT
from sqr_oc.plots._display import MODEL, WARNING, Display

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False)
class ExplanationDisplay(Display):
    """One row's effects as a waterfall from the base, or a table's as a dot for each row.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor, plots
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 2))
    >>> model = SQRRegressor(max_iter=30, random_state=0).fit(X, X[:, 1] + rng.normal(size=500))
    >>> plots.ExplanationDisplay.from_estimator(model, [[9, 9]]).columns
    ['x1', 'x0']
    """

    columns: list[str]  # with the largest effects first
    values: np.ndarray  # (rows, columns)
    cells: list[np.ndarray | None]
    base: float
    of: str

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        of: str = "median",
        *,
        confidence_level: float = 0.95,
        background: Any = None,
        output: int | None = None,
        max_columns: int = 12,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw what `explain` gives. Beyond `max_columns`, the smallest effects are added up.

        With several targets, or over two classes, `output` is the position of the one to draw.

        Returns
        -------
        display
            Its `ax_` and `figure_` hold the picture.
        """
        COUNT.check("max_columns", max_columns)
        found = explain(estimator, X, of, confidence_level=confidence_level, background=background)
        values, base = found.values, found.base
        if values.ndim == 3:
            if output not in range(values.shape[1]):
                raise ValueError(
                    f"The model has {values.shape[1]} targets or classes, and this display draws "
                    f"one. Pass its position as output; got {output!r}."
                )
            values, base = values[:, output], base[output]
        order = np.argsort(-np.abs(values).mean(axis=0), kind="stable")
        shown, rest = np.split(order, [max_columns - (len(order) > max_columns)])
        pairs = [values_along(X, found.columns[j]) for j in shown]
        cells: list[np.ndarray | None] = [own for own, _ in pairs]
        names, kept = [name for _, name in pairs], values[:, shown]
        if len(rest):
            names, cells = [*names, f"{len(rest)} others"], [*cells, None]
            kept = np.c_[kept, values[:, rest].sum(axis=1)]
        return cls(names, kept, cells, float(base), of).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        names = (self._waterfall if len(self.values) == 1 else self._dots)(ax)
        ax.set_yticks(range(len(names)), [*map(short, names)], parse_math=False)
        ax.set_ylim(len(names) + 0.4, -0.6)  # with a line to spare for the legend

    def _waterfall(self, ax: "Axes") -> list[str]:
        effects = self.values[0]
        ends = self.base + effects[::-1].cumsum()[::-1]
        colours = np.where(effects > 0, WARNING, MODEL)
        bars = ax.barh(range(len(effects)), effects, 0.6, ends - effects, color=colours)
        signed = [f"{'+' * bool(one > 0)}{number(one, 3)}" for one in effects]
        ax.bar_label(bars, signed, padding=3, fontsize="small")
        ax.axvline(self.base, color="0.5", linestyle=":", label=f"base {number(self.base)}")
        ax.axvline(ends[0], color="0.25", lw=1, label=f"this row {number(ends[0])}")
        ax.use_sticky_edges = False
        ax.margins(x=0.22)
        ax.set_xlabel(self.of)
        pairs = zip(self.columns, self.cells, strict=True)
        return [name if own is None else f"{name} = {_written(own[0])}" for name, own in pairs]

    def _dots(self, ax: "Axes") -> list[str]:
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(self.values))
        for i, (effects, cells) in enumerate(zip(self.values.T, self.cells, strict=True)):
            colours: Any = "0.5"
            if cells is not None and cells.dtype.kind in "biufmM":
                shares = rankdata(cells.astype(float), nan_policy="omit")[:, None] / len(cells)
                colours = np.where(np.isnan(shares), 0.5, _LOW + shares * (_HIGH - _LOW))
            ax.scatter(effects, i + jitter, s=10, color=colours, alpha=0.7, lw=0)
        for label, colour in (("low value", _LOW), ("high value", _HIGH)):
            ax.scatter([], [], s=20, color=colour, label=label)
        ax.axvline(0, color="0.5", linestyle=":")
        ax.set_xlabel(f"effect on the {self.of}")
        return self.columns


_LOW, _HIGH = np.array([[0.12, 0.47, 0.71], [1.0, 0.5, 0.05]])


def _written(cell: Any) -> str:
    if is_missing(cell):
        return "missing"
    is_fraction = isinstance(cell, NUMBER_TYPES) and not float(cell).is_integer()
    return number(float(cell)) if is_fraction else label_of(cell)
