"""Trace a model's own prediction code, from cells to quantiles."""

from dataclasses import replace
from typing import Any

import numpy as np
from onnx import ModelProto
from scipy.special import ndtri

from sqr_oc._features.rows import Inputs
from sqr_oc._onnx.graph import Graph
from sqr_oc._onnx.inputs import cells_of
from sqr_oc._wrappers.nest import Nest, innermost
from sqr_oc.distributions import JointDistribution


def export(model: Any, levels: np.ndarray) -> ModelProto:
    """The graph of `model.predict(X, quantiles=levels)`."""
    try:
        return _traced(model, levels)
    except NotImplementedError as what:
        raise ValueError(
            f"to_onnx cannot export {what}. Fit a regressor without it, or use joblib."
        ) from None


def _traced(model: Any, levels: np.ndarray) -> ModelProto:
    graph = Graph()
    cells = cells_of(graph, _exportable(model)._columns())
    law = replace(Nest.open(model), steps=[]).distribution(Inputs(cells))
    found = []
    for one in law._targets if isinstance(law, JointDistribution) else [law]:
        replace(one._evidence, shown=None).check(levels)
        found.append(one._chain.forward(ndtri(levels)[None]))
    quantiles: Any = found[0] if len(found) == 1 else np.stack(found, axis=1)
    return graph.finish(quantiles.name, "quantiles", ["n", *quantiles.shape[1:]])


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
    elif (conformal := outer._fitted.outputs[0].conformal) and conformal.strata:
        what = "a calibration by strata"
    elif "quantiles" in (outer._columns().names or []):
        what = "a column named 'quantiles', which is the output's name"
    else:
        return outer
    raise NotImplementedError(what)
