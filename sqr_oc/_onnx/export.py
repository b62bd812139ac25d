"""Trace a model's own prediction code, from cells to quantiles."""

from dataclasses import replace
from typing import Any

import numpy as np
from onnx import ModelProto
from scipy.special import ndtri

from sqr_oc._features.rows import Inputs
from sqr_oc._onnx.graph import Graph
from sqr_oc._onnx.inputs import cells_of
from sqr_oc._wrappers.core import Classifying, Forecasting, Predicting
from sqr_oc._wrappers.nest import Nest, innermost
from sqr_oc.distributions import JointDistribution


def export(model: Any, levels: Any) -> ModelProto:
    """The graph of `model.predict(X, quantiles=levels)`, or of `predict_proba`."""
    try:
        return _traced(model, levels)
    except NotImplementedError as what:
        raise ValueError(
            f"to_onnx cannot export {what}. Fit a regressor without it, or use joblib."
        ) from None


def _traced(model: Any, levels: Any) -> ModelProto:
    if isinstance(Nest.open(model).core, Forecasting):
        raise NotImplementedError("an SQRForecaster")
    graph = Graph()
    core = _exportable(model)
    cells = cells_of(graph, core._columns())
    if isinstance(core, Classifying) != (levels is None):
        raise ValueError("to_onnx needs quantiles for a regressor, and none for a classifier.")
    if isinstance(core, Classifying):
        chances: Any = core._probabilities(Inputs(cells))
        return graph.finish(chances.name, "probabilities", ["n", len(core.classes_)])
    law = replace(Nest.open(model), steps=[]).distribution(Inputs(cells))
    found = []
    for one in law._targets if isinstance(law, JointDistribution) else [law]:
        replace(one._evidence, shown=None).check(levels)
        found.append(one._chain.forward(ndtri(levels)[None]))
    quantiles: Any = found[0] if len(found) == 1 else np.stack(found, axis=1)
    return graph.finish(quantiles.name, "quantiles", ["n", *quantiles.shape[1:]])


def _exportable(model: Any) -> Predicting:
    nest, outer = innermost(model), Nest.open(model).core
    while outer._inner() is not None and outer._is_static():
        outer = Nest.open(outer._inner()).core
    if nest.steps:
        what = f"the Pipeline step {type(nest.steps[0]).__name__}"
    elif outer is not nest.core:
        what = "an AdaptiveIntervalRegressor that has been updated"
    elif not isinstance(outer, Predicting):
        what = f"{type(outer).__name__}, which has no quantiles"
    elif outer._fitted.base:
        what = "a model with a base_estimator"
    elif (columns := outer._columns()).texts:
        what = f"the free text in column {columns.mention(columns.texts[0])}"
    elif columns.exposure is not None:
        what = "a model with an exposure_column"
    elif getattr(getattr(outer._fitted.outputs[0], "conformal", None), "strata", None):
        what = "a calibration by strata"
    elif (name := "probabilities" if isinstance(outer, Classifying) else "quantiles") in (
        columns.names or []
    ):
        what = f"a column named {name!r}, which is the output's name"
    else:
        return outer
    raise NotImplementedError(what)
