"""Forecasts of many series, by one regressor."""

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
from sqr_oc._estimators.config import RULES
from sqr_oc._estimators.regressor import Regressor
from sqr_oc._estimators.sqr_regressor import SQRRegressor
from sqr_oc._forecast import design
from sqr_oc._forecast.backtest import rolling_origins
from sqr_oc._forecast.features import Features, Featurizer
from sqr_oc._forecast.history import History, read_series
from sqr_oc._forecast.links import ForecastLinks
from sqr_oc._forecast.scaling import Scaling
from sqr_oc._forecast.table import Layout
from sqr_oc._persistence import public
from sqr_oc._support import parameters as rules
from sqr_oc._support.schedule import Schedule
from sqr_oc._support.vectors import interval_levels

_PASSED_ON = ("effort", "max_iter", "n_members", "false_alarm_rate", "verbose")
_LONGEST = 1000
_STEPS = rules.Rule(
    lambda n: rules.COUNT.accepts(n) and n <= _LONGEST,
    f"a whole number of steps from 1 to the limit of {_LONGEST:,}",
)
_FEWEST_FORECASTS = 10


@public("sqr_oc")
class SQRForecaster(Regressor):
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
    series_column : str or int, optional
        The column that names each row's series. Without one, all rows are one series.
    season_length : int or "auto", default="auto"
        The steps in a season, or 1 for none. "auto" takes it from the dates, or for whole numbers
        from the autocorrelation.
    categorical_features : list of str, int or bool, optional
        The other columns that hold labels, in place of our guess.
    effort, max_iter, n_members, false_alarm_rate, time_limit, random_state, verbose
        As in `SQRRegressor`.

    Attributes
    ----------
    step_ : str
        The time between two rows of a series, such as "1 month".
    season_length_ : int
        The season that was given or found.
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
    _links: ForecastLinks

    def __init__(
        self,
        horizon: int,
        *,
        time_column: str | int,
        series_column: str | int | None = None,
        season_length: int | str = "auto",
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
        history = _observed(layout, X, y)
        kinds = [layout.columns[j].kind for j in layout.covariates]
        numbers = [j for j, kind in enumerate(kinds) if kind == "number"]
        featurizer = design.featurizer_for(
            history, layout.clock, horizon, self.season_length, numbers
        )

        rng = np.random.default_rng(seed := rules.draw_seed(self.random_state))
        pairs, features = _examples(history, featurizer, horizon, rng)
        values = history.values[pairs.targets]
        scaling = Scaling.fit(features, values, pairs.leads, horizon).having_seen(history.values)
        errors = scaling.encode(
            features, values, pairs.leads, rng.random(len(history))[pairs.targets]
        )
        groups, cv = design.held_out(history, pairs, horizon)
        self.regressor_ = SQRRegressor(
            cv=cv,
            time_limit=max(0.9 * schedule.left, 1e-3) if schedule.limited else None,
            categorical_features=[j for j, kind in enumerate(kinds) if kind == "category"],
            random_state=seed,
            **{name: getattr(self, name) for name in _PASSED_ON},
        ).fit(features.X, errors, groups=groups)
        self.regressor_.cv = None  # row numbers, which would only fill a saved file

        self._links = ForecastLinks.fit(history, pairs, errors, horizon)
        self._featurizer, self._scaling = featurizer, scaling
        self._history = history.latest(featurizer.width)
        self._fixed = [j for j in range(len(kinds)) if design.is_fixed(history, j)]
        self.step_, self.season_length_ = layout.clock.describe(), featurizer.season
        return self

    @all_or_nothing
    def update(self, X: Any, y: ArrayLike) -> Self:
        """Add observations, of old series or new ones, without training again.

        Returns
        -------
        self
            The estimator, whose forecasts now start from each series' new end.
        """
        X = as_table(X)
        layout = self._layout = self._check_fitted()._layout.with_labels_of(X)
        added = _observed(layout, X, y)
        joined = zip(self._history.columns, added.columns, strict=True)
        history = History.of(*map(np.concatenate, joined))
        layout.check_distinct(history.series, layout.clock.times(history.steps))
        self._history = history.latest(self._featurizer.width)
        self._scaling = self._scaling.having_seen(added.values)
        self._fixed = [j for j in self._fixed if design.is_fixed(history, j)]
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
            "season_length": _STEPS.or_else("auto"),
        }

    def _columns(self) -> Columns:
        return self._layout.columns

    def _layout_of(self, X: Any) -> Layout:
        return Layout.of(X, self.time_column, self.series_column, self.categorical_features)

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


def _observed(layout: Layout, X: Any, y: Any) -> History:
    series, steps, covariates = layout.read(X)
    layout.check_distinct(series, layout.clock.times(steps))
    return History.of(series, steps, read_series(y, len(series)), covariates)


def _examples(
    history: History, featurizer: Featurizer, horizon: int, rng: np.random.Generator
) -> tuple[design.Pairs, Features]:
    """The past forecasts to learn from, and their features."""
    pairs = design.past_forecasts(history, horizon, rng)
    if len(pairs.leads):
        known = history.covariates[pairs.targets]
        features = featurizer.transform(history, pairs.origins, pairs.leads, known)
        kept = features.scale > 0
        if len(np.unique(pairs.targets[kept])) >= _FEWEST_FORECASTS:
            pairs = design.Pairs(*(part[kept] for part in pairs))
            return pairs, Features(*(part[kept] for part in features))
    raise ValueError(
        f"The history is too short: it takes at least {_FEWEST_FORECASTS} observations that follow "
        "an earlier one of their series within the horizon. Add more times, or more series."
    )
