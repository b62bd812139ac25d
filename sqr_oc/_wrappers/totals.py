"""The distribution of a sum of y, through any wrappers."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sqr_oc._calibration.totals import Relations, total
from sqr_oc._data.labels import read_labels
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

    Errors do not cancel as independent ones would. Rows of one of the `groups` err together as
    they did in `fit`, and so do rows near in `time_column`. All rows share the model's own error.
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
    inner = innermost(nest.core)
    fitted, cells = inner.core._fitted, inner.call("_cells", rows)
    if groups is not None and not fitted.progress.grouped:
        raise ValueError(
            "predict_total has groups, but fit had none, so the model does not know how a group's "
            "rows err together. Pass groups to fit too."
        )
    if groups is None and fitted.progress.grouped:
        warnings.warn(
            "fit had groups, and predict_total has none, so each row counts as a group of its own. "
            "If rows share groups, the total is too narrow: pass groups.",
            CalibrationWarning,
            stacklevel=2,
        )
    labels = np.zeros(len(cells), int) if by is None else read_labels(by, len(cells), "by")[1]
    time = fitted.encoder.columns.time
    relations = Relations(
        None if groups is None else read_labels(groups, len(cells), "groups")[1],
        None if time is None else cells[:, time].astype(float),
        fitted.familiarity.linear_directions(cells),
    )
    laws = law._targets if isinstance(law, JointDistribution) else [law]
    for one in laws:
        one._evidence.check_tail()
    totals = [
        total(one, labels, output.links, relations)
        for one, output in zip(laws, fitted.outputs, strict=True)
    ]
    if len(totals) == 1:
        return totals[0]
    return replace(law, _targets=tuple(totals), _reach=np.empty(0))
