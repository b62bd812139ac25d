"""The twin of each model's `values`."""

from functools import singledispatch
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from sqr_oc._models import blend, mixture, networks, trees
from sqr_oc._models.layers import Dense
from sqr_oc._models.linear import Line
from sqr_oc._onnx.graph import DOUBLE, FLOAT, INT, Value
from sqr_oc._onnx.maps import piecewise
from sqr_oc.distributions._maps import PiecewiseLinear

_REFUSED = {"ConstrainedNetwork": "monotonic_cst", "LevelInputNetwork": "head='level_input'"}


@singledispatch
def values_of(model: Any, features: Value) -> Value:
    """`(n, knots)`, or `(n, 1)` for a centre alone."""
    name = type(model).__name__
    raise ValueError(f"to_onnx cannot export a model with {_REFUSED.get(name, name)}. Use joblib.")


@values_of.register
def _monotone(model: networks.MonotoneNetwork, features: Value) -> Value:
    raw, count = _dense(model.head[0], _hidden(model, features)), len(model.knots)
    step = float(model.knots[1] - model.knots[0])
    rises = (raw.pick(np.arange(1, count)).softplus() + networks.MIN_SLOPE) * step
    climbs = np.tri(count, count - 1, -1).T
    values = raw.pick([0]) + rises @ (climbs - climbs[:, [count // 2]])
    if model.path:
        values = values + _dense(model.path, features)
    return values.total(0) / model.n_members


@values_of.register
def _gaussian(model: networks.GaussianNetwork, features: Value) -> Value:
    x, count = _activate(_dense(model.trunk[0], features)), model.masks[0][..., 0].size
    for i, layer in enumerate(model.trunk[1:] + model.head):
        x = _dense(layer, x * model.masks[i] if i < len(model.masks) else x)
        x = x if layer is model.head[0] else _activate(x)
    means, limit = x.pick([0]), networks.MAX_LOG_VARIANCE
    mean = means.total(0).total(0) / count
    variances = x.pick([1]).clip(-limit, limit)("Exp") + (means - mean) * (means - mean)
    return mean + (variances.total(0).total(0) / count)("Sqrt") * model.knots


@values_of.register
def _mixture(model: mixture.MixtureNetwork, features: Value) -> Value:
    raw = _dense(model.head[0], _hidden(model, features))("Transpose", perm=[1, 0, 2])
    count = model.head[0].bias.size // model.n_members // 3
    offsets, scales, logits = (raw.pick(1 + i * count + np.arange(count)) for i in range(3))
    means, scales, weights = (
        part("Reshape", [0, 1, -1])
        for part in (
            raw.pick([0]) + offsets,
            scales.softplus() + mixture.MIN_SCALE,
            logits("Softmax"),
        )
    )
    n_points, guides = count * len(mixture.POINTS), np.arange(count)
    points = means.pick(guides) + scales.pick(guides) * mixture.POINTS[:, None]
    points = points("Reshape", [0, -1]).sorted(n_points)
    z = (points("Unsqueeze", [2]) - means) / scales

    # ONNX has no normal distribution in doubles, so it and its inverse go by tables of log odds.
    grid = np.linspace(-9, 9, 9001)
    odds = log_ndtr(grid) - log_ndtr(-grid)
    ratios = piecewise(PiecewiseLinear(grid, odds[None]), z.clip(-9, 9))("Exp")
    shares = weights / model.n_members / (ratios + 1)
    below, above = ((part.total(2))("Max", 1e-12) for part in (shares * ratios, shares))
    probits = piecewise(PiecewiseLinear(odds, grid[None]), (below / above)("Log"))
    probits = probits + 1e-9 * np.arange(n_points)

    inner = probits.pick(np.arange(1, n_points - 1))("Unsqueeze", [1])
    piece = inner("LessOrEqual", model.knots[:, None]).cast(INT).total(2)
    (z0, z1), (y0, y1) = (
        [table("GatherElements", piece + [i], axis=1) for i in (0, 1)]  # noqa: RUF005
        for table in (probits, points)
    )
    return y0 + (y1 - y0) * ((z0 - model.knots) / (z0 - z1)).clip(-10, 10) + 1e-9 * model.knots


@values_of.register
def _line(model: Line, features: Value) -> Value:
    return features @ model.line[:-1] + model.line[-1]


@values_of.register
def _boosted(model: trees.Boosted, features: Value) -> Value:
    return _leaves(model.trees, features).total(1, keep=True)


@values_of.register
def _forest(model: trees.Forest, features: Value) -> Value:
    return _leaves(model.trees, features).sorted(len(model.smoother)) @ model.smoother


@values_of.register
def _blend(model: blend.Blend, features: Value) -> Value:
    weights, knots = model.weights, model.knots
    centres, spreads = [], []
    for part in model.parts:
        values = values_of(part, features)
        alone = isinstance(part, Line | trees.Boosted)
        centres.append(values if alone else values.pick([len(knots) // 2]))
        spreads += [] if alone else [values - centres[-1]]
    joined, count = features.graph.join(centres), len(centres)
    apart = joined - joined.total(1, keep=True) / count
    spreads.append(((apart * apart).total(1, keep=True) / count)("Sqrt") * knots)
    total = joined @ weights.a[:, None] + (
        weights.b[-1] * weights.shared + blend.LEAST_SLOPE * knots
    )
    for weight, spread in zip(weights.b[:-1], spreads, strict=True):
        total = total + spread * weight
    return total


def _dense(layer: Dense, x: Value) -> Value:
    return x @ layer.weight + layer.bias


def _activate(x: Value) -> Value:
    return x * (x / 6 + 0.5).clip(0, 1)


def _hidden(model: networks.Network, x: Value) -> Value:
    for layer in model.trunk:
        x = _activate(_dense(layer, x))
    return x


def _leaves(model: trees.Trees, features: Value) -> Value:
    graph, table = features.graph, features.pick(model.inputs).cast(FLOAT)
    table = table("Pad", [0, 0, 0, 1], np.float32(-np.inf))
    child, feature, number = (
        graph.constant(model.child).cast(INT),
        graph.constant(model.feature).cast(INT),
        graph.constant(model.number),
    )
    nodes = features.pick([0])("IsNaN").cast(INT) * [0] + model.roots.astype(np.int64)
    level = model.roots
    while len(level := level[model.child[level] != level]):
        level = np.r_[model.child[level], model.child[level] + 1]
        read = table("GatherElements", feature("Gather", nodes), axis=1)
        nodes = child("Gather", nodes) + read("Greater", number("Gather", nodes)).cast(INT)
    return number("Gather", nodes).cast(DOUBLE)
