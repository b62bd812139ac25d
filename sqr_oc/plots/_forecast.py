"""A fan chart of one series."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sqr_oc._data.frames import as_table, take_rows
from sqr_oc._estimators.forecaster import SQRForecaster
from sqr_oc._forecast.history import read_series
from sqr_oc._wrappers.functions import distribution_and_familiarity
from sqr_oc._wrappers.nest import Nest
from sqr_oc.plots._display import MODEL, WARNING, Display

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False)
class ForecastDisplay(Display):
    """A series' latest values, and its forecast with a fan of intervals.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sqr_oc import SQRForecaster, plots
    >>> X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=200)})
    >>> y = np.random.default_rng(0).normal(10, 1, 200)
    >>> model = SQRForecaster(horizon=7, time_column="day", max_iter=20, random_state=0).fit(X, y)
    >>> plots.ForecastDisplay.from_estimator(model).median.shape
    (7,)
    """

    past_times: np.ndarray
    past_values: np.ndarray
    times: np.ndarray
    median: np.ndarray
    intervals: dict[float, np.ndarray]
    familiar: np.ndarray
    y: np.ndarray | None = None
    title: str = ""

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: ArrayLike | None = None,
        *,
        series: Any = None,
        confidence_levels: ArrayLike = (0.5, 0.8, 0.95),
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw one series of the future rows X: by default, the first of `future_rows()`.

        `y` is what was then observed, if that is known.

        Returns
        -------
        display
            Its `ax_` and `figure_` hold the picture.
        """
        nest = Nest.open(estimator)
        model = nest.core
        if not isinstance(model, SQRForecaster) or nest.target_transformers:
            raise TypeError("ForecastDisplay needs an SQRForecaster. Try IntervalDisplay.")
        X = as_table(model.future_rows() if X is None else nest.prepare(X))
        layout, history = model._layout, model._history
        codes, steps, _ = layout.read(X)
        code, title = codes[0], ""
        if layout.series is not None:
            code = code if series is None else layout.columns[layout.series].code_of(series)
            if code not in codes:
                raise ValueError(f"X has no rows of the series {series!r}.")
            title = str(layout.labels(layout.series, np.array([code]))[0])
        rows = np.flatnonzero(codes == code)
        rows = rows[np.argsort(steps[rows])]
        law, _, familiar = distribution_and_familiarity(model, take_rows(X, rows))

        end = history.end_of(np.array([code]))
        width = min(
            max(4 * model._links.horizon, 3 * model.season_length_), model._featurizer.width
        )
        past = history.steps[end] + np.arange(1 - width, 1)
        times = [layout.values(layout.time, layout.clock.times(one)) for one in (past, steps[rows])]
        intervals = {float(level): law.interval(level) for level in np.ravel(confidence_levels)}
        observed = None if y is None else read_series(y, len(X))[rows]
        values = history.windows(end, width)[0][0]
        return cls(
            times[0], values, times[1], law.median(), intervals, familiar, observed, title
        ).plot(ax)

    def _draw(self, ax: "Axes") -> None:
        ax.plot(self.past_times, self.past_values, ".-", color="0.25", ms=3, lw=1, label="history")
        for i, level in enumerate(sorted(self.intervals, reverse=True)):
            alpha = 0.15 + 0.25 * i / len(self.intervals)
            ends, label = self.intervals[level].T, f"{level * 100:g}% interval"
            ax.fill_between(self.times, *ends, color=MODEL, alpha=alpha, lw=0, label=label)
        ax.plot(self.times, self.median, ".-", color=MODEL, ms=3, label="median")
        if not self.familiar.all():
            odd = ~self.familiar
            ax.plot(self.times[odd], self.median[odd], "x", color=WARNING, label="unfamiliar")
        if self.y is not None:
            ax.plot(self.times, self.y, "o", color="0.25", ms=3, label="observed")
        if self.times.dtype.kind == "M":
            from matplotlib.dates import ConciseDateFormatter

            ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
        ax.set_title(self.title, parse_math=False)
