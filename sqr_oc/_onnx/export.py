"""Join the twins in the order of `Output.distribution`."""

from dataclasses import replace
from typing import Any

import numpy as np
from onnx import ModelProto
from scipy.special import ndtri

from sqr_oc._calibration.output import Output
from sqr_oc._data.rows import Inputs
from sqr_oc._onnx import maps
from sqr_oc._onnx.features import cells_of, features_of
from sqr_oc._onnx.graph import DOUBLE, Graph, Value
from sqr_oc._onnx.models import values_of
from sqr_oc._wrappers.nest import Nest, innermost
from sqr_oc.distributions import JointDistribution, PredictiveDistribution
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import PiecewiseLinear


def export(model: Any, levels: np.ndarray) -> ModelProto:
    """The graph of `model.predict(X, quantiles=levels)`."""
    fitted = _exportable(model)
    encoder, graph = fitted.encoder, Graph()
    # Any one row's distribution shows the maps that all rows share, through every wrapper.
    row = np.array([[(column.ordinary or [np.nan])[0] for column in encoder.columns]])
    law = replace(Nest.open(model), steps=[]).distribution(Inputs(row))
    laws = law._targets if isinstance(law, JointDistribution) else [law]

    cells = cells_of(graph, encoder)
    features, found = features_of(cells, encoder), []
    for output, one in zip(fitted.outputs, laws, strict=True):
        replace(one._evidence, shown=None).check(levels)
        values = values_of(output.model, features)
        if output.trend:
            values = maps.trended(output.trend, values, features)
        if horizon := output.calibration.horizon:
            times = cells.pick([encoder.columns.time])
            values = maps.later(horizon, times, output.model.knots, values)
        found.append(_quantiles(output, one, values, levels)("Unsqueeze", [1]))
    quantiles = graph.join(found, axis=1)
    if fitted.margins and len(fitted.margins.complete):
        gaps = cells.pick(fitted.margins.complete)("IsNaN").cast(DOUBLE).total(1, keep=True)
        quantiles = gaps("Unsqueeze", [1])("Greater", 0).where(np.nan, quantiles)
    if len(laws) == 1:
        return graph.finish(quantiles.pick(0, axis=1), "quantiles", ["n", len(levels)])
    return graph.finish(quantiles, "quantiles", ["n", len(laws), len(levels)])


def _quantiles(
    output: Output, law: PredictiveDistribution, values: Value, levels: np.ndarray
) -> Value:
    knots, level_map = output.model.knots, output.calibration.level_map
    probits = Chain(level_map).forward(ndtri(levels)[None])
    quantiles = values @ PiecewiseLinear(knots, np.eye(len(knots))).forward(probits)
    # The outer maps go first, since they name a transformer that cannot be exported.
    for step in law._output.maps:
        maps.forward(step, Graph().constant(0))
    for step in law._chain.maps[len(level_map) + 1 :]:
        quantiles = maps.forward(step, quantiles)
    return quantiles


def _exportable(model: Any) -> Any:
    nest, outer = innermost(model), Nest.open(model).core
    while hasattr(outer, "_inner") and not getattr(outer, "n_updates_", 0):
        outer = Nest.open(outer._inner()).core
    if nest.steps:
        what = f"the Pipeline step {type(nest.steps[0]).__name__}"
    elif outer is not nest.core:
        what = "an AdaptiveIntervalRegressor that has been updated"
    elif not hasattr(outer, "predict_distribution"):
        what = f"{type(outer).__name__}, which has no quantiles"
    elif outer._fitted.base:
        what = "a model with a base_estimator"
    elif outer._fitted.outputs[0].calibration.strata:
        what = "a calibration by strata"
    elif "quantiles" in (outer._columns().names or []):
        what = "a column named 'quantiles', which is the output's name"
    else:
        return outer._fitted
    raise ValueError(f"to_onnx cannot export {what}. Fit a regressor without it, or use joblib.")
