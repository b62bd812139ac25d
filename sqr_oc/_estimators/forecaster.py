"""Forecasts of many series, by one regressor."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from sqr_oc._data.columns import Columns
from sqr_oc._data.frames import as_table, take_rows
from sqr_oc._estimators.base import all_or_nothing, reading_tables
from sqr_oc._estimators.regressor import Regressor
from sqr_oc._estimators.sqr_regressor import SQRRegressor
from sqr_oc._fitting.config import RULES
from sqr_oc._forecast import design
from sqr_oc._forecast.backtest import rolling_origins
from sqr_oc._forecast.clock import DAY
from sqr_oc._forecast.correlations import ForecastCorrelations
from sqr_oc._forecast.dequantisation import dequantised
from sqr_oc._forecast.features import Featurizer
from sqr_oc._forecast.gaps import check_times, gaps_are_zeros, with_zeros
from sqr_oc._forecast.history import History, read_series
from sqr_oc._forecast.scaling import Scaling
from sqr_oc._forecast.table import Cells, Layout
from sqr_oc._forecast.theta import Features
from sqr_oc._persistence import public
from sqr_oc._support import parameters as rules
from sqr_oc._support.chunks import sample_rows
from sqr_oc._support.schedule import Schedule
from sqr_oc._support.vectors import check_within, interval_levels, read_bounds
from sqr_oc._wrappers.core import Forecasting

_PASSED_ON = ("effort", "max_iter", "n_members", "false_alarm_rate", "verbose")
_LONGEST = 1000
_STEPS = rules.Rule(
    lambda n: rules.COUNT.accepts(n) and n <= _LONGEST,
    f"a whole number of steps from 1 to the limit of {_LONGEST:,}",
)
_SEASONS = rules.Rule(
    lambda n: 0 < np.size(n) <= 5 and all(map(_STEPS.accepts, np.ravel(n))),
    f"{_STEPS.wording}, or a list of up to five",
)
_FEWEST_FORECASTS = 10
_HIDDEN = 0.12  # the share of past forecasts that are also learned with known columns missing
_CHECKED = 2000  # the most new values by which `update` checks its intervals


@public("sqr_oc")
class SQRForecaster(Regressor, Forecasting):
    """The distribution of each series at each step ahead, from one model of them all.

    X is a long table, with a row for each series and time, in any order. Any other column must be
    known ahead, as a price is, or be fixed for its series. An `SQRRegressor` learns the scaled
    errors of a classical forecast from past origins, and is calibrated on whole periods of them.
    A saved forecaster holds each series' name and latest values.

    Parameters
    ----------
    horizon : int
        How many steps past its own end a series can be forecast.
    time_column : str or int
        The column of dates or whole numbers. They must fall on even steps, but may skip some.
        Times of the week that never occur, such as nights, are no steps.
    series_column : str or int, optional
        The column that names each row's series. Without one, all rows are one series.
    season_length : int, list of int or "auto", default="auto"
        The steps in each season, such as [24, 168], or 1 for none. "auto" takes them from the
        dates, or for whole numbers from the autocorrelation.
    holidays : str or collection of dates, optional
        Past and coming holidays. A code such as "US" or "GB-SCT" needs the `holidays` extra.
    missing_rows : {"auto", "zero", "unknown"}, default="auto"
        What a step without a row means. "auto" takes it for zero if the counts call for zeros and
        the table has none, and asks for your choice if it cannot tell.
    target_bounds : (low, high), optional
        The values that y cannot pass. Use None for an open side.
    categorical_features : list of str, int or bool, optional
        The other columns that hold labels, in place of our guess.
    effort, max_iter, n_members, false_alarm_rate, time_limit, random_state, verbose
        As in `SQRRegressor`.

    Attributes
    ----------
    step_ : str
        The time between two rows of a series, such as "1 month".
    season_length_ : int
        The shortest season that was given or found.
    season_lengths_ : list of int
        All of them.
    missing_rows_ : {"zero", "unknown"}
        How a step without a row is read.
    regressor_ : SQRRegressor
        The model of the scaled errors.
    columns_ : dict
        Each column's role, by its name or position.
    n_features_in_, feature_names_in_, format_version_
        The columns seen in `fit`, and the version of the saved format.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from sqr_oc import SQRForecaster
    >>> X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=200)})
    >>> y = np.random.default_rng(0).normal(10 + 10 * (X.day.dt.day_of_week == 5), 0.3)
    >>> model = SQRForecaster(horizon=3, time_column="day", random_state=0).fit(X, y)
    >>> model.predict(model.future_rows()).round()
    array([10., 20., 10.])
    """

    _STATE = ("_layout", "_history", "_featurizer", "_scaling", "_links", "_fixed", "regressor_")

    _layout: Layout
    _history: History
    _featurizer: Featurizer
    _scaling: Scaling
    _links: ForecastCorrelations

    def __init__(
        self,
        horizon: int,
        *,
        time_column: str | int,
        series_column: str | int | None = None,
        season_length: int | Sequence[int] | str = "auto",
        holidays: Any = None,
        missing_rows: str = "auto",
        target_bounds: tuple[float | None, float | None] | None = None,
        categorical_features: Any = None,
        effort: str = "auto",
        max_iter: int | None = None,
        n_members: int | str = "auto",
        false_alarm_rate: float = 0.05,
        time_limit: float | None = None,
        random_state: Any = None,
        verbose: int = False,
    ) -> None:
        self.horizon = horizon
        self.time_column = time_column
        self.series_column = series_column
        self.season_length = season_length
        self.holidays = holidays
        self.missing_rows = missing_rows
        self.target_bounds = target_bounds
        self.categorical_features = categorical_features
        self.effort = effort
        self.max_iter = max_iter
        self.n_members = n_members
        self.false_alarm_rate = false_alarm_rate
        self.time_limit = time_limit
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = reading_tables(super().__sklearn_tags__())
        tags.input_tags.sparse = False
        return tags

    @property
    def columns_(self) -> dict[str | int, str]:
        """Each column's role, by its name or position."""
        layout = self._check_fitted()._layout
        roles = {layout.time: "time", layout.series: "series"}
        roles |= {layout.covariates[j]: "fixed for its series" for j in self._fixed}
        names = layout.columns.descriptions()
        return {name: roles.get(j, "known ahead") for j, name in enumerate(names)}

    @property
    def season_lengths_(self) -> list[int]:
        """All the seasons that were given or found."""
        return [self._check_fitted().season_length_, *self._featurizer.theta.longer]

    @property
    def missing_rows_(self) -> str:
        """How a step without a row is read."""
        return "zero" if self._check_fitted()._layout.omits_zeros else "unknown"

    @all_or_nothing
    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Learn from all series. A row whose y is missing counts as a missing step.

        Returns
        -------
        self
            The estimator.
        """
        X, horizon, schedule = as_table(X), int(self.horizon), Schedule.of(self.time_limit, False)
        layout = self._layout = self._layout_of(X)
        validate_data(self, X, skip_check_array=True)
        history, layout.omits_zeros = self._history_of(X, y)
        featurizer = design.featurizer_for(
            history, layout, horizon, self.season_length, self.holidays
        )
        kinds = [layout.columns[j].kind for j in layout.covariates]
        self._fixed = [j for j in range(len(kinds)) if design.is_fixed(history, j)]

        rng = np.random.default_rng(seed := rules.draw_seed(self.random_state))
        pairs, features, complete = _examples(history, featurizer, horizon, self._fixed, rng)
        values, bounds = history.values[pairs.targets], read_bounds(self.target_bounds)
        found = values - features.base, features.scale, pairs.leads
        scaling = Scaling.fit(history, found, horizon, bounds)
        low, high = scaling.limits(features, values, pairs.leads)
        errors = dequantised(features.X, low, high, rng.random(len(history))[pairs.targets])
        groups, cv = design.held_out(history, pairs, horizon)
        self.regressor_ = SQRRegressor(
            cv=cv,
            time_limit=max(0.9 * schedule.left, 1e-3) if schedule.limited else None,
            categorical_features=[j for j, kind in enumerate(kinds) if kind == "category"],
            random_state=seed,
            **{name: getattr(self, name) for name in _PASSED_ON},
        ).fit(features.X, errors, groups=groups)
        self.regressor_.cv = None  # row numbers, which would only fill a saved file

        self._links = ForecastCorrelations.fit(
            history, pairs.take(complete), errors[complete], horizon
        )
        if featurizer.special_days:
            featurizer.special_days = replace(featurizer.special_days, seen=None)
        self._featurizer, self._scaling = featurizer, scaling
        self._history = history.latest(featurizer.width + horizon)
        self.step_, self.season_length_ = layout.clock.describe(), featurizer.theta.season
        return self

    @all_or_nothing
    def update(self, X: Any, y: ArrayLike) -> Self:
        """Add observations, of old series or new ones, without training again.

        Intervals that missed too many of them widen, and those that missed too few narrow.

        Returns
        -------
        self
            The estimator, whose forecasts now start from each series' new end.
        """
        X, old, horizon = as_table(X), self._check_fitted()._history, self._links.horizon
        layout = self._layout = self._layout.with_labels_of(X)
        cells, y = self._observed(X, y)
        kept = self._featurizer.width + horizon
        check_times(layout, old, cells, design.least_width(horizon), kept)
        added = History.of(cells.series, cells.steps, y, cells.covariates)
        zeros = layout.omits_zeros
        # A zero that stood for a missing row gives way to the row.
        replaced = old.find(cells.series, cells.steps)
        replaced = replaced[zeros & (replaced >= 0) & (old.values[replaced] == 0)]
        joined = zip(
            (np.delete(one, replaced, 0) for one in old.columns), added.columns, strict=True
        )
        history = History.of(*map(np.concatenate, joined))
        layout.check_distinct(history.series, layout.clock.times(history.steps))
        self._fixed = [j for j in self._fixed if design.is_fixed(history, j)]
        if zeros:
            history = with_zeros(history, cells, y, old)
        self._scaling = self._scaling.having_seen(added.values)
        self._adapt(history, np.flatnonzero(old.find(history.series, history.steps) < 0))
        self._history = history.latest(kept)
        return self

    def future_rows(self) -> Any:
        """The next `horizon` times of each series, with the columns that are fixed for it.

        Returns
        -------
        frame
            Of the kind that `fit` had. Add any columns that are known ahead, and predict on it.
        """
        layout, history, horizon = self._check_fitted()._layout, self._history, self._links.horizon
        ends = np.repeat(history.ends, horizon)
        steps = history.steps[ends] + np.resize(np.arange(1, horizon + 1), len(ends))
        if (holidays := self._featurizer.holidays) and holidays.closed:
            occurs = ~np.isin(self._featurizer.local_times(steps) // DAY, holidays.days)
            ends, steps = ends[occurs], steps[occurs]
        cells = {layout.time: layout.clock.times(steps), layout.series: history.series[ends]}
        cells |= {layout.covariates[j]: history.covariates[ends, j] for j in self._fixed}
        names = layout.columns.names or [*map(str, range(len(layout.columns)))]
        found = {name: layout.values(j, cells[j]) for j, name in enumerate(names) if j in cells}
        if layout.library is None:
            return np.array([[*column] for column in found.values()], object).T
        return layout.frame(found, [names[layout.time]])

    def predict_distribution(self, X: Any, *, strata: ArrayLike | None = None) -> Any:
        """The distribution of y for each future row of X, in the order given.

        Returns
        -------
        PredictiveDistribution
            One distribution a row.
        """
        features, _, leads = self._ahead(X)
        errors = self.regressor_.predict_distribution(features.X, strata=strata)
        return self._scaling.decode(errors, features, leads)

    def splits(self, X: Any, n_origins: int = 3) -> list[tuple[np.ndarray, np.ndarray]]:
        """Rolling origins, a horizon apart, for the `cv` of a search or of `cross_validate`.

        Returns
        -------
        list of (train, test)
            Row numbers: all rows up to an origin, and those within the horizon after it.
        """
        _STEPS.check("horizon", self.horizon)
        series, steps, _ = self._layout_of(as_table(X)).read(X)
        return [one[1:] for one in rolling_origins(series, steps, self.horizon, n_origins)]

    def backtest(
        self, X: Any, y: ArrayLike, n_origins: int = 3, *, confidence_level: float = 0.95
    ) -> Any:
        """Fit a copy up to each origin of `splits`, and forecast what followed.

        Returns
        -------
        frame
            `origin`, `series`, `time`, `step`, `observed`, `prediction`, `lower` and `upper`.
        """
        _STEPS.check("horizon", self.horizon)
        levels, X = [0.5, *interval_levels(confidence_level)], as_table(X)
        y, layout = read_series(y, len(X)), self._layout_of(X)
        X, y = take_rows(X, np.flatnonzero(~np.isnan(y))), y[~np.isnan(y)]
        series, steps, _ = layout.read(X)
        origins, trains, tests = zip(
            *rolling_origins(series, steps, self.horizon, n_origins), strict=True
        )
        found = [
            clone(self).fit(take_rows(X, train), y[train]).predict(take_rows(X, test), levels)
            for train, test in zip(trains, tests, strict=True)
        ]
        rows, starts = np.concatenate(tests), np.repeat(origins, [*map(len, tests)])
        names = (
            series[rows] if layout.series is None else layout.labels(layout.series, series[rows])
        )
        columns = {
            "origin": layout.values(layout.time, layout.clock.times(starts)),
            "series": names,
            "time": layout.values(layout.time, layout.clock.times(steps[rows])),
            "step": steps[rows] - starts,
            "observed": y[rows],
        }
        columns |= zip(("prediction", "lower", "upper"), np.concatenate(found).T, strict=True)
        return layout.frame(columns, ["origin", "time"])

    def _rules(self) -> dict[str, rules.Rule]:
        return {name: RULES[name] for name in _PASSED_ON} | {
            "horizon": _STEPS,
            "time_limit": RULES["time_limit"],
            "time_column": rules.COLUMN,
            "series_column": rules.COLUMN.or_else(None),
            "season_length": _SEASONS.or_else("auto"),
            "missing_rows": rules.one_of("auto", "zero", "unknown"),
        }

    def _columns(self) -> Columns:
        return self._layout.columns

    def _layout_of(self, X: Any) -> Layout:
        return Layout.of(X, self.time_column, self.series_column, self.categorical_features)

    def _observed(self, X: Any, y: Any) -> tuple[Cells, np.ndarray]:
        cells = self._layout.read(X)
        self._layout.check_distinct(cells.series, self._layout.clock.times(cells.steps))
        y = read_series(y, len(cells.series))
        check_within(y[~np.isnan(y)], read_bounds(self.target_bounds))
        return cells, y

    def _history_of(self, X: Any, y: Any) -> tuple[History, bool]:
        """The rows of a fit, and whether a step without one is a zero."""
        layout, (cells, y) = self._layout, self._observed(X, y)
        history, meaning = (
            History.of(cells.series, cells.steps, y, cells.covariates),
            self.missing_rows,
        )
        if not len(history):
            raise ValueError("Every y is missing, so there is nothing to learn from.")
        if meaning == "unknown" or (meaning == "auto" and not gaps_are_zeros(history, len(y))):
            order = np.lexsort([cells.steps, cells.series])
            layout.check_even(cells.series[order], cells.steps[order])
            return history, False
        filled = with_zeros(history, cells, y)
        changing = [j for i, j in enumerate(layout.covariates) if not design.is_fixed(history, i)]
        if changing:
            raise ValueError(
                "Steps without a row count as zeros, but column "
                f"{layout.columns.mention(changing[0])} is unknown at those. Add their rows with "
                "y = 0, or drop the column, or pass missing_rows='unknown'."
            )
        return filled, True

    def _adapt(self, history: History, rows: np.ndarray) -> None:
        """Check the forecasts that these new rows would have had, a horizon at a time."""
        horizon, rng = self._links.horizon, np.random.default_rng(len(rows))
        rows = rows[sample_rows(len(rows), _CHECKED, rng)]
        leads = rng.integers(1, horizon + 1, len(rows))
        origins = history.find(history.series[rows], history.steps[rows] - leads)
        origins, rows, leads = design.Pairs(origins, rows, leads).take(origins >= 0)
        if not len(rows):
            return
        features = self._featurizer.transform(history, origins, leads, history.covariates[rows])
        errors, steps = self.regressor_.predict_distribution(features.X), history.steps[rows]
        limits = self._scaling.limits(features, history.values[rows], leads)
        for period in np.unique(periods := (steps - steps.min()) // horizon):
            own = periods == period
            share = len(np.unique(steps[own])) / horizon * len(np.unique(history.series[rows[own]]))
            share /= len(history.ends)
            self._scaling = self._scaling.adapted(errors[own], limits[:, own], share)

    def _inner(self) -> Pipeline:
        """The regressor behind a step that makes its features."""
        features = FunctionTransformer(lambda X: self._ahead(X)[0].X)
        return Pipeline([("features", features), ("regressor", self.regressor_)])

    def _sampler(self, X: Any) -> Any:
        """What draws these rows' probits together, for `predict_total`."""
        return self._links.sampler(*self._ahead(X)[1:])

    def _ahead(self, X: Any) -> tuple[Features, np.ndarray, np.ndarray]:
        """The features of future rows, their series, and their steps past its end."""
        layout, history, horizon = self._check_fitted()._layout, self._history, self._links.horizon
        series, steps, covariates = layout.read(X)
        origins = history.end_of(series)
        if layout.series is not None and (origins < 0).any():
            layout.refuse_unknown(layout.labels(layout.series, np.unique(series[origins < 0])))
        leads = steps - history.steps[origins]
        for wrong, problem, fix in [
            (leads > horizon, f"is past the horizon of {horizon}", "update, or a longer horizon"),
            (leads < 1, "is not in the future", "backtest for times that have been seen"),
        ]:
            if wrong.any():
                k = wrong.argmax()
                asked, end = layout.clock.times(np.array([steps[k], steps[k] - leads[k]]))
                raise ValueError(
                    f"The row for {layout.mention(series[k], asked)} {problem}. In all, "
                    f"{wrong.sum()} row(s) cannot be forecast. The last one seen was "
                    f"{layout.mention(series[k], end)}. Use {fix}."
                )
        return self._featurizer.transform(history, origins, leads, covariates), series, leads


def _examples(
    history: History,
    featurizer: Featurizer,
    horizon: int,
    fixed: list[int],
    rng: np.random.Generator,
) -> tuple[design.Pairs, Features, np.ndarray]:
    """The past forecasts to learn from, their features, and flags of those with nothing hidden.

    Some come a second time with one changing column hidden, or all, as a user may lack them.
    """
    pairs = design.past_forecasts(history, horizon, rng)
    n, changing = len(pairs.leads), np.setdiff1d(np.arange(history.covariates.shape[1]), fixed)
    again = np.flatnonzero(rng.random(n) < _HIDDEN * bool(len(changing)))
    pairs = pairs.take(np.r_[np.arange(n), again])
    known, draws = history.covariates[pairs.targets], rng.random((len(again), 1))
    hidden = (draws > 0.5) | (np.floor(2 * draws * len(changing)) == np.arange(len(changing)))
    known[n:, changing] = np.where(hidden, np.nan, known[n:, changing])
    if n:
        features = featurizer.transform(history, pairs.origins, pairs.leads, known, seen=True)
        kept = np.flatnonzero(features.scale > 0)
        if len(np.unique(pairs.targets[kept])) >= _FEWEST_FORECASTS:
            return pairs.take(kept), Features(*(part[kept] for part in features)), kept < n
    raise ValueError(
        f"The history is too short: it takes at least {_FEWEST_FORECASTS} observations that follow "
        "an earlier one of their series within the horizon. Add more times, or more series."
    )
