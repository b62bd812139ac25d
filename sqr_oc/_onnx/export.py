"""Join the twins in the order of `Output.distribution`."""

from dataclasses import replace
from functools import reduce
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
from sqr_oc.distributions._maps import Map, Mirror, PiecewiseLinear
from sqr_oc.distributions._pareto import SPAN
from sqr_oc.distributions._splice import Spliced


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
    # The outer maps go first, since they name a transformer that cannot be exported.
    for step in law._output.maps:
        maps.forward(step, Graph().constant(0))

    def through(step: Map, v: Any) -> Any:
        match step:
            case Chain(inner):
                return reduce(lambda v, one: through(one, v), inner, v)
            case Mirror(inner):
                return through(inner, v * -1) * -1
            case Spliced(body, curve):
                ends = through(body, np.array([[step.start - SPAN, step.start]]))
                tails = output.calibration.tails
                tail = (
                    next((t for t in (tails.lower, tails.upper) if t and t.curve is curve), None)
                    if tails
                    else None
                )
                if tail:
                    span = (ends.pick([1]) - ends.pick([0])) / tail.typical
                    scale = span("Max", 1e-30)("Pow", tail.power) * tail.typical
                else:
                    ends = through(body, np.array([[step.start / 2, step.start]]))
                    scale = (ends.pick([1]) - ends.pick([0])) / (step.start / 2)
                excess = curve.forward(np.maximum(v, step.start))
                return through(body, np.minimum(v, step.start)) + scale * excess
            case PiecewiseLinear(knots) if knots is output.model.knots:
                return values @ PiecewiseLinear(knots, np.eye(len(knots))).forward(v)
        return maps.forward(step, v) if isinstance(v, Value) else step.forward(v)

    return through(law._chain, ndtri(levels)[None])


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
