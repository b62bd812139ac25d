"""Predictions from a model inside wrappers that do not forward our methods."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from sqr_oc._data.frames import frame_like
from sqr_oc._data.record import Record
from sqr_oc._support.vectors import interval_levels
from sqr_oc._wrappers.core import Classifying, Detecting
from sqr_oc._wrappers.nest import Nest, copy_frozen_part, innermost

Model = TypeVar("Model")


def predict_distribution(model: Any, X: Any, *, strata: ArrayLike | None = None) -> Any:
    """The distribution of y for each row, in the units of the y that `model` was fitted on.

    `model` is one of this package's regressors, inside any nesting of `Pipeline`,
    `TransformedTargetRegressor`, `FrozenEstimator` and searches such as `GridSearchCV`.

    Returns
    -------
    PredictiveDistribution
        One distribution a row.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> from sqr_oc import SQRRegressor, predict_distribution
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = make_pipeline(SQRRegressor(n_members=1, max_iter=30, random_state=0)).fit(X, y)
    >>> predict_distribution(model, [[5]]).mean().round()
    array([25.])
    """
    return Nest.open(model).distribution(X, strata)


def predict_interval(
    model: Any,
    X: Any,
    confidence_level: float = 0.95,
    *,
    joint: bool = False,
    strata: ArrayLike | None = None,
) -> np.ndarray:
    """The closed central interval of each row, through any wrappers.

    A detector on a regressor gives `(-inf, inf)` where it abstains.

    Returns
    -------
    ndarray of shape (n, 2)
        The lower and upper ends.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> from sqr_oc import SQRRegressor, predict_interval
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = make_pipeline(SQRRegressor(n_members=1, max_iter=30, random_state=0)).fit(X, y)
    >>> predict_interval(model, [[5]], confidence_level=0.68).round()
    array([[24., 26.]])
    """
    nest = Nest.open(model)
    if isinstance(nest.core, Detecting) and not nest.target_transformers:
        return nest.call("predict_interval", X, confidence_level, joint=joint, strata=strata)
    return nest.distribution(X, strata).interval(confidence_level, joint=joint)


def predict_set(model: Any, X: Any, confidence_level: float = 0.95) -> np.ndarray:
    """The prediction set of each row, from an `SQRClassifier` inside any wrappers.

    Returns
    -------
    ndarray of shape (n, k)
        Booleans, in the order of `classes_`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> from sqr_oc import SQRClassifier, predict_set
    >>> X = np.random.default_rng(0).uniform(0, 3, (500, 1))
    >>> model = make_pipeline(SQRClassifier(max_iter=30, random_state=0)).fit(X, X[:, 0] // 1)
    >>> predict_set(model, [[1.5]], confidence_level=0.9)
    array([[False,  True, False]])
    """
    nest = Nest.open(model)
    if not isinstance(nest.core, Classifying):
        raise TypeError(
            "predict_set needs an SQRClassifier. For a regressor, use predict_interval."
        )
    return nest.call("predict_set", X, confidence_level)


def conformalize(
    model: Model,
    X: Any,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    strata: ArrayLike | None = None,
    censored: ArrayLike | None = None,
    per_class: bool = False,
) -> Model:
    """Calibrate the regressor or the classifier inside `model` on fresh rows, in place.

    What a `FrozenEstimator` was given stays as it is: `model` gets a calibrated copy of it.

    Returns
    -------
    model
        The object that was passed.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> from sqr_oc import SQRRegressor, conformalize
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = make_pipeline(SQRRegressor(n_members=1, max_iter=30, random_state=0)).fit(X, y)
    >>> fresh = rng.uniform(0, 10, (300, 1))
    >>> model = conformalize(model, fresh, 21 + fresh[:, 0] + rng.normal(size=300))
    >>> model.predict([[5]]).round()
    array([26.])
    """
    copy_frozen_part(model)
    Nest.open(model).conformalize(
        X,
        y,
        sample_weight=sample_weight,
        strata=strata,
        censored=censored,
        per_class=per_class or None,
    )
    return model


def predict_frame(
    model: Any, X: Any, confidence_level: float = 0.95, *, strata: ArrayLike | None = None
) -> Any:
    """The median, the interval and the familiarity of each row, side by side.

    With several targets, the first three columns come once for each, as in `lower_<name>`.
    A detector on a regressor abstains as in `predict_interval`. A Dask frame stays lazy, and is
    predicted by the model as it is at this call.

    Returns
    -------
    frame
        `prediction` (the median), `lower`, `upper`, `p_value` and `familiar`, as X's kind of frame
        and on its index. An array gives a pandas frame. A classifier's first three are
        `prediction`, its `probability`, and `labels`: the set as a list, likeliest first.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> from sqr_oc import SQRRegressor, predict_frame
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = make_pipeline(SQRRegressor(n_members=1, max_iter=30, random_state=0)).fit(X, y)
    >>> predict_frame(model, [[5], [50]])["familiar"].tolist()
    [True, False]
    """
    interval_levels(confidence_level)
    if hasattr(X, "map_partitions"):
        if strata is not None:
            raise ValueError(
                "strata cannot be matched to the partitions of a Dask frame. Call predict_frame "
                "on each partition, with X.map_partitions."
            )
        snapshot = copy.deepcopy(model)
        compute = partial(_predict_partition, snapshot, confidence_level=confidence_level)
        return X.map_partitions(compute, meta=_kinds(model))

    return frame_like(X, _answers(model, X, confidence_level, strata))


def predict_record(
    model: Any, record: Mapping[Any, Any], confidence_level: float = 0.95, *, stratum: Any = None
) -> dict[str, Any]:
    """`predict_frame` for one row, given by column name in any order. It suits a web service.

    None is missing, a date may be ISO 8601 text, and keys that are no column are ignored. A model
    fitted on an array takes positions as keys. Only a Pipeline's own steps need a frame library.

    Returns
    -------
    dict
        Plain Python values, under `predict_frame`'s column names.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor, predict_record
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> model = SQRRegressor(max_iter=30, random_state=0).fit(X, X[:, 0] + rng.normal(size=500))
    >>> answer = predict_record(model, {0: 5.0})
    >>> round(answer["prediction"]), answer["familiar"]
    (5, True)
    """
    if not hasattr(record, "items"):
        raise TypeError(
            f"record must map column names to cells; got {type(record).__name__}. "
            "For a table, use predict_frame."
        )
    strata = None if stratum is None else [stratum]
    answers = _answers(model, Record(record), confidence_level, strata)
    return {name: values.item() for name, values in answers.items()}


def p_values(model: Any, X: Any) -> np.ndarray:
    """How often a fresh in-domain row is as unfamiliar as each of these, through any wrappers.

    Returns
    -------
    ndarray of shape (n,)
        Close to uniform on fresh in-domain rows, and small on unfamiliar ones.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> from sqr_oc import OrthonormalCertificateDetector, p_values
    >>> X = np.random.default_rng(0).uniform(0, 10, (500, 1))
    >>> model = make_pipeline(OrthonormalCertificateDetector(random_state=0)).fit(X)
    >>> p_values(model, [[5], [50]]) > 0.01
    array([ True, False])
    """
    return Nest.open(model).call("p_values", X)


def _answers(model: Any, X: Any, level: float, strata: Any) -> dict[str, np.ndarray]:
    levels, nest = interval_levels(level), Nest.open(model)
    if isinstance(nest.core, Classifying):
        return _class_answers(nest.core, nest.prepare(X), level)
    distribution, p_values, familiar = distribution_and_familiarity(model, X, strata)
    quantiles = distribution.ppf([0.5, *levels])
    if isinstance(nest.core, Detecting):
        quantiles[~familiar, ..., 1:] = -np.inf, np.inf
    columns = (*quantiles.reshape(len(quantiles), -1).T, p_values, familiar)
    return dict(zip(_kinds(model), columns, strict=True))


def _class_answers(core: Classifying, X: Any, level: float) -> dict[str, np.ndarray]:
    inputs = core._inputs(X)
    chances, scores = core._probabilities(inputs), core._fitted.familiarity.score(inputs.cells)
    sets = core._sets(inputs, chances, scores, level)
    order = np.argsort(-chances, axis=1, kind="stable")
    labels = (core.classes_[own[kept[own]]].tolist() for own, kept in zip(order, sets, strict=True))
    reference, threshold, *_ = core._monitor()
    return {
        "prediction": core.classes_[order[:, 0]],
        "probability": chances.max(axis=1),
        "labels": np.fromiter(labels, object, len(order)),
        "p_value": reference.p_values(scores),
        "familiar": scores <= threshold,
    }


def regressor_distribution(nest: Nest, X: Any, strata: Any = None) -> Any:
    """The nest's distribution, or that of the regressor inside its detector."""
    if isinstance(nest.core, Detecting) and (regressor := nest.core._regressor()) is not None:
        return predict_distribution(regressor, nest.prepare(X), strata=strata)
    return nest.distribution(X, strata)


def distribution_and_familiarity(
    model: Any, X: Any, strata: Any = None
) -> tuple[Any, np.ndarray, np.ndarray]:
    """The regressor's distribution, each row's p-value, and whether the row is familiar."""
    nest = Nest.open(model)
    # The steps of a Pipeline can cost more than the model, so they run once for both answers.
    rows = nest.prepare(X)
    distribution = regressor_distribution(replace(nest, steps=[]), rows, strata)
    certified = innermost(nest.core)
    scores = -certified.call("score_samples", rows)
    reference, threshold, *_ = certified.core._monitor()
    return distribution, reference.p_values(scores), scores <= threshold


def _kinds(model: Any) -> dict[str, Any]:
    """The columns of `predict_frame`, and their types."""
    core = Nest.open(model).core
    if isinstance(core, Classifying):
        first = {"prediction": core.classes_.dtype, "probability": float, "labels": object}
        return first | {"p_value": float, "familiar": bool}
    core = Nest.open(core._regressor()).core if isinstance(core, Detecting) else core
    names = core._target_names() or innermost(core).core._target_names() or []
    suffixes = [f"_{name}" for name in names] if len(names) > 1 else [""]
    ends = [f"{end}{suffix}" for suffix in suffixes for end in ("prediction", "lower", "upper")]
    return dict.fromkeys([*ends, "p_value"], float) | {"familiar": bool}


def _predict_partition(model: Any, X: Any, confidence_level: float) -> Any:
    if len(X) == 0:
        return frame_like(X, {name: np.empty(0, kind) for name, kind in _kinds(model).items()})
    return predict_frame(model, X, confidence_level)
