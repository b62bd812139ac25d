"""The distribution of a sum of y, through any wrappers."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sqr_oc._calibration.totals import Relations, sampler_of, total
from sqr_oc._data.columns import Columns
from sqr_oc._data.frames import as_table, raw_columns
from sqr_oc._data.labels import read_labels
from sqr_oc._wrappers.core import Forecasting
from sqr_oc._wrappers.nest import Nest, innermost
from sqr_oc.distributions import JointDistribution
from sqr_oc.exceptions import CalibrationWarning


def predict_total(
    model: Any,
    X: Any,
    by: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    *,
    strata: ArrayLike | None = None,
) -> Any:
    """The distribution of the sum of y over all rows, or over those of each label of `by`.

    Errors do not cancel as independent ones would. Rows of a new group are correlated as they were
    in `fit`, and so do later rows near in time, and rows with the same unseen label. All rows share
    the model's own error. `groups` is needed only if no column of X marks them. A forecaster's
    errors go together across steps and across series, as they did from past origins.
    The sum is simulated with a fixed seed, so a call is repeatable.

    Returns
    -------
    PredictiveDistribution
        One row for each sorted label of `by`. Several targets give a `JointDistribution`.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor, predict_total
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> model = SQRRegressor(max_iter=30, random_state=0).fit(X, X[:, 0] + rng.normal(size=500))
    >>> predict_total(model, [[2], [8], [3]], by=["a", "b", "a"]).mean().round()
    array([5., 8.])
    """
    nest = Nest.open(model)
    rows = nest.prepare(X)
    law = replace(nest, steps=[]).distribution(rows, strata)
    labels = np.zeros(len(law), int) if by is None else read_labels(by, len(law), "by")[1]
    if isinstance(nest.core, Forecasting):
        if groups is not None:
            raise ValueError("A forecaster links rows by their series and time. Leave groups out.")
        return total(law, labels, nest.core._sampler(rows))
    inner = innermost(nest.core)
    table = inner.prepare(rows)
    fitted, inputs = inner.predictor._fitted, inner.predictor._inputs(table)
    cells, columns, group = inputs.cells, fitted.encoder.columns, fitted.clusters.group
    if groups is not None and not (fitted.progress.grouped or group is not None):
        raise ValueError(
            "predict_total has groups, but fit had none, so the model does not know how a group's "
            "rows have correlated errors. Pass groups to fit too."
        )
    if groups is None and fitted.progress.grouped and group is None:
        warnings.warn(
            "fit had groups, and predict_total has none, so each row counts as a group of its own. "
            "If rows share groups, the total is too narrow: pass groups.",
            CalibrationWarning,
            stacklevel=2,
        )
    numbered = None if groups is None else read_labels(groups, len(cells), "groups")[1]
    if groups is None and group is not None:
        numbered = _numbered(table, cells, columns, group)
    if groups is None and fitted.progress.in_blocks:
        numbered = np.zeros(len(cells), int)
    relations = Relations(
        numbered,
        None if fitted.time is None else cells[:, fitted.time].astype(float),
        fitted.familiarity.linear_directions(cells),
        _novelties(table, cells, columns),
    )
    laws = law._targets if isinstance(law, JointDistribution) else [law]
    for one in laws:
        one._evidence.check_tail()
    totals = [
        total(
            one,
            labels,
            sampler_of(output.predictor.sources(inputs, output.correlations), relations),
        )
        for one, output in zip(laws, fitted.outputs, strict=True)
    ]
    if len(totals) == 1:
        return totals[0]
    return replace(law, _targets=tuple(totals), _reach=np.empty(0))


def _numbered(table: Any, cells: np.ndarray, columns: Columns, j: int) -> np.ndarray:
    """A number for each value of a column. The cells alone do not tell unseen labels apart."""
    if columns[j].kind != "category":
        return np.unique(cells[:, j], return_inverse=True, equal_nan=False)[1]
    labels = list(raw_columns(as_table(table)))[j].cells.astype(str)
    return np.unique(labels, return_inverse=True)[1]


def _novelties(table: Any, cells: np.ndarray, columns: Columns) -> np.ndarray:
    """One number for rows whose first new cell is the same label, or past the same end."""
    found = np.arange(len(cells))
    for j, column in reversed(list(enumerate(columns))):
        x, first = cells[:, j], found.max() + 1
        if column.kind == "category" and (x < 0).any():
            found = np.where(x < 0, first + _numbered(table, cells, columns, j), found)
        elif column.scale:
            found = np.where(x < column.low, first, np.where(x > column.high, first + 1, found))
    return np.unique(found, return_inverse=True)[1]
