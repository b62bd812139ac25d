"""The arguments of a regressor's or a classifier's `fit`, read and checked before any training."""

import warnings
from typing import Any, Protocol

import numpy as np

from sqr_oc._data.columns import Columns, with_telling_texts
from sqr_oc._data.constraints import with_directions
from sqr_oc._data.dataset import Dataset
from sqr_oc._data.dependence import read_dependence
from sqr_oc._data.frames import as_table, drop_unweighted
from sqr_oc._data.keys import label_keys
from sqr_oc._data.labels import read_labels
from sqr_oc._data.partitions import Partitions
from sqr_oc._data.pooling import pooled
from sqr_oc._data.sparse_cells import stacked
from sqr_oc._features.shards import Shards
from sqr_oc._fitting.config import Config
from sqr_oc._fitting.fitted import Fitted, Progress
from sqr_oc._support.vectors import read_censored, read_weights, targets_of
from sqr_oc.exceptions import CalibrationWarning

_MOST_TARGETS = 100
_OTHER_UNITS, _OTHER_SCALE = 3.0, 50.0  # in ranges of y, and as a ratio of interquartile ranges
_NOT_ON_DASK = (
    *("partial_fit", "warm_start", "time_column", "cv", "base_estimator", "censored", "X_val"),
    *("exposure_column", "time_limit"),
)


class Reader(Protocol):
    """How an estimator reads its tables and its target."""

    def _learn_columns(self, X: Any, time_column: Any) -> Columns: ...

    def _read_cells(self, X: Any, columns: Columns) -> np.ndarray: ...

    def _read_target(self, y: np.ndarray, name: str) -> np.ndarray: ...


def resumed_from(fitted: Fitted | None, config: Config, batch: bool, groups: Any) -> Fitted | None:
    """The last fit, if training resumes from it."""
    fitted = fitted if batch or config.warm_start else None
    if (
        (batch and config.cv is not None)
        or ((batch or fitted) and config.time_column is not None)
        or (fitted and fitted.progress.refitted)
    ):
        raise ValueError(
            "partial_fit cannot be combined with time_column or cv, nor warm_start with splits "
            "that look forward: the model would be validated on its training rows. Call fit "
            "on all the rows, or follow new ones with AdaptiveIntervalRegressor."
        )
    if fitted is None:
        return None
    for name, value in config.architecture.items():
        if value != fitted.progress.architecture.get(name, [None]):
            raise ValueError(
                f"{name} changed since the last fit, so training cannot resume. "
                "Set it back, or call fit with warm_start=False."
            )
    if fitted.base:
        raise ValueError("The last fit had a base_estimator, so training cannot resume. Call fit.")
    if fitted.progress.grouped != (groups is not None):
        raise ValueError(
            "Training cannot resume with groups in some calls and not in others. Pass groups "
            "every time, or start again."
        )
    return fitted


def sampled(
    reader: Reader, config: Config, X: Any, y: Any, given: dict[str, Any], batch: bool, seed: int
) -> tuple[Shards, Any, Any, dict[str, Any]]:
    """A Dask table's shards, and the arguments of `fit` for a sample of its rows."""
    options = {name: getattr(config, name, None) for name in _NOT_ON_DASK} | given
    options |= {"partial_fit": batch or None, "warm_start": config.warm_start or None}
    if refused := [name for name in _NOT_ON_DASK if options[name] is not None]:
        raise ValueError(
            f"A Dask table cannot be combined with {refused[0]}. Drop it, or pass X.compute()."
        )
    parts = Partitions.of(X)
    y, weights = targets_of(y, len(parts)), read_weights(given.get("sample_weight"), len(parts))
    rows, X = parts.sample(weights > 0, np.random.default_rng(seed))
    given, keys = given | {"sample_weight": weights[rows]}, None
    if given.get("groups") is not None:
        labels, ranks = read_labels(given["groups"], len(parts), "groups")
        keys, given["groups"] = label_keys(labels)[ranks], ranks[rows]
    filled = np.where((weights > 0)[:, None], y.reshape(len(y), -1), y[rows[0]])
    Y = _targets(reader, config, filled, "y")
    return Shards(parts, rows, Y, weights / weights[rows].mean(), keys), X, y[rows], given


def read_dataset(
    reader: Reader,
    config: Config,
    start: Fitted | None,
    shards: Shards | None,
    X: Any,
    y: Any,
    names: list[str] | None,
    sample_weight: Any = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    censored: Any = None,
    censored_val: Any = None,
) -> Dataset:
    """Read the rows by the columns of `start`, or else learn the columns from them."""
    whole, X = X, as_table(X)
    kept = read_weights(sample_weight, len(X)) > 0
    X, y, weights = drop_unweighted(X, targets_of(y, len(X)), sample_weight)
    censored_rows = read_censored(censored, (len(kept), *y.shape[1:]))[kept]
    y = _targets(reader, config, y, "y")
    censored_rows = np.broadcast_to(censored_rows, y.shape)
    if y.shape[1] > _MOST_TARGETS and not config.task.one_target:
        raise ValueError(
            f"y has {y.shape[1]} targets, and the limit is {_MOST_TARGETS}. Fit them in sets, or "
            "stack them in one long table with a column that names the target."
        )
    if start and y.shape[1] != len(start.codings):
        raise ValueError(
            f"y has {y.shape[1]} target(s), but the last fit had {len(start.outputs)}."
        )
    if censored_rows.all(axis=0).any() and not start:
        raise ValueError(
            "censored is True in every row, so no value of y is known. It must be True only where "
            "y is known to be larger: the opposite of an event indicator."
        )
    exact = [one.by_pinball for one in start.codings] if start else [False]
    if (censored_rows & np.array(exact)).any():
        raise ValueError("censored rows cannot follow a fit that had none. Start again with them.")
    if len(y) < 2 and not start:
        raise ValueError("Fitting needs at least 2 rows of positive weight; got 1 sample.")
    columns = (
        start.encoder.columns
        if start
        else with_directions(reader._learn_columns(X, config.time_column), config.monotonic_cst)
    )
    if not (start or shards) and config.text_features is None:
        columns = with_telling_texts(columns, X, y, config.categorical_features)
    if shards and columns.texts:
        raise ValueError(
            f"A Dask table cannot be combined with free text, as in "
            f"{columns.mention(columns.texts[0])}. Pass X.compute(), or text_features=[] to read "
            "it as labels."
        )
    if shards:
        cells, everyone = reader._read_cells(X, columns), np.ones(len(y), bool)
        columns, _ = pooled(columns, cells, y[:, 0], everyone, 1)
        columns = shards.partitions.with_all_labels(columns, config.fewest_rows)
    cells, n_given = reader._read_cells(X, columns), 0
    cells = cells if start else columns.left_out(X, cells)
    if (X_val is None) != (y_val is None):
        raise ValueError("X_val and y_val go together. Pass both, or neither.")
    if X_val is not None:
        n_given = len(given := reader._read_cells(X_val, columns))
        n_targets = 1 if config.task.one_target else y.shape[1]
        y_val = _targets(reader, config, targets_of(y_val, n_given, "y_val", n_targets), "y_val")
        if censored_rows.any() and censored_val is None:
            raise ValueError(
                "With censored and X_val, pass censored_val for the rows of y_val too."
            )
        if not censored_rows.any() and np.any(censored_val):
            raise ValueError("censored_val has censored rows, but censored has none to learn from.")
        censored_rows = np.r_[
            censored_rows, read_censored(censored_val, y_val.shape, "censored_val")
        ]
        y_val = y_val.reshape(n_given, -1)
        if not config.task.one_target and columns.exposure is None:
            _check_units(y, y_val)
        cells, y, weights = stacked(cells, given), np.r_[y, y_val], np.r_[weights, [1] * n_given]
    elif config.calibrate and config.validation_fraction == 0 and config.cv is None:
        raise ValueError(
            "validation_fraction=0 leaves no rows to calibrate on. Raise it, pass X_val "
            "and y_val, or set calibrate=False."
        )
    dependence = read_dependence(
        columns,
        cells,
        config.task.summary(y),
        kept,
        groups=groups,
        cv=config.cv,
        n_given=n_given,
        adding=bool(start),
    )
    rows = np.flatnonzero(kept)
    if columns.exposure is not None:
        y, weights = _as_rates(y, weights, np.asarray(cells[:, columns.exposure], float))
    return Dataset(columns, cells, y, censored_rows, weights, dependence, names, whole, X_val, rows)


def _check_units(y: np.ndarray, y_val: np.ndarray) -> None:
    """Refuse validation targets that lie far from all the others, or are on a far smaller scale."""
    for own, given in zip(y.T, y_val.T, strict=True):
        low, middle, high = np.quantile(given, [0.25, 0.5, 0.75])
        far = abs(middle - np.clip(middle, own.min(), own.max())) > _OTHER_UNITS * np.ptp(own) > 0
        usual = np.ptp(np.quantile(own, [0.25, 0.75]))
        unlike = (
            usual > 0 and high > low and not 1 / _OTHER_SCALE < (high - low) / usual < _OTHER_SCALE
        )
        if far or (unlike and min(len(own), len(given)) >= 20):
            raise ValueError(
                f"y_val runs from {given.min():g} to {given.max():g}, but y from {own.min():g} to "
                f"{own.max():g}, so they seem to be in different units. scikit-learn's "
                "TransformedTargetRegressor does not transform y_val: use "
                "TransformedQuantileRegressor, or transform y_val as y was."
            )


def _as_rates(y: np.ndarray, weights: np.ndarray, exposures: np.ndarray) -> tuple[np.ndarray, ...]:
    """A total says as much as its rate does, weighted by its exposure."""
    if y.shape[1] > 1:
        raise ValueError("exposure_column cannot be combined with several targets. Fit one each.")
    if y.min() < 0 or not y.any():
        raise ValueError(
            "With exposure_column, y is a count or an amount: never negative, and not all 0. It "
            f"runs from {y.min():g} to {y.max():g}. Correct it, and do not transform it."
        )
    return y / exposures[:, None], weights * exposures / np.mean(weights * exposures)


def warn_of_dropped(progress: Progress, given: dict[str, Any]) -> None:
    """Warn if `conformalize` lacks an argument that `fit` had, and so would undo it."""
    for name, had, neutral in [
        ("sample_weight", progress.weighted, "1 if they are equal"),
        ("censored", progress.censored, "all False if none is"),
    ]:
        if had and name not in given:
            warnings.warn(
                f"fit had {name}, and conformalize has none, which undoes it. Pass {name} for "
                f"these rows too: {neutral}.",
                CalibrationWarning,
                stacklevel=4,
            )


def _targets(reader: Reader, config: Config, y: np.ndarray, name: str) -> np.ndarray:
    """`(n, m)`."""
    return config.task.learned(reader._read_target(y, name).reshape(len(y), -1))
