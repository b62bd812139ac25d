"""The twin of each map's `forward`, and of what moves a row's knots before them."""

import numpy as np

from sqr_oc._calibration.horizon import Horizon
from sqr_oc._models.trend import Trend
from sqr_oc._onnx.graph import INT, Value
from sqr_oc.distributions import _maps as maps
from sqr_oc.distributions._warp import Warp


def forward(step: maps.Map, v: Value) -> Value:
    """A map that all rows share."""
    match step:
        case maps.Affine(shift, scale):
            return v * float(scale) + float(shift)
        case maps.PiecewiseLinear():
            return piecewise(step, v)
        case maps.Clip(low, high):
            return v.clip(float(low), float(high))
        case maps.Exp(mean, std, offset):
            return (v * float(std) + float(mean))("Exp") - float(offset)
        case maps.Taper(start, scale):
            return v("Min", start) + ((v - start)("Max", 0) / scale + 1)("Log") * scale
        case maps.Pinned(inner, inputs, outputs):
            fence = np.r_[-np.inf, outputs, np.inf]
            below, above = _rank(inputs, v), _rank(np.nextafter(inputs, np.inf), v)
            return forward(inner, v).clip(below.look_up(fence), above.look_up(fence[1:]))
    inner = getattr(step, "inner", step)
    name = type(inner.transformer if isinstance(inner, Warp) else step).__name__
    raise ValueError(
        f"to_onnx cannot export the target's {name}. Use LogStandardTargetTransformer, or joblib."
    )


def piecewise(line: maps.PiecewiseLinear, v: Value) -> Value:
    """A map that all rows share."""
    piece, [values] = _rank(line.knots[1:-1], v), line.values
    slopes = np.diff(values) / np.diff(line.knots)
    return piece.look_up(values) + (v - piece.look_up(line.knots)) * piece.look_up(slopes)


def trended(trend: Trend, values: Value, features: Value) -> Value:
    """As `values + trend.shift(features)`."""
    excess = (features.pick(trend.inputs) - trend.ends) * trend.signs.astype(float)
    return values + excess("Max", 0) @ trend.slopes[:, None]


def later(horizon: Horizon, times: Value, knots: np.ndarray, values: Value) -> Value:
    """As `horizon.apply`."""
    lead = times("IsNaN").where(1, (times - horizon.end) / horizon.unit).clip(0, 1e6)
    median = values.pick([len(knots) // 2])
    added = lead * horizon.walk**2 + lead * lead * horizon.doubt**2
    spread = ((values - median) * (values - median) + added * knots**2)("Sqrt")
    return median + lead * horizon.drift + spread * np.sign(knots)


def _rank(points: np.ndarray, v: Value) -> Value:
    """How many of the sorted points are at most v, by bisection."""
    depth = max(len(points).bit_length(), 1)
    table = v.graph.constant(np.r_[-np.inf, points, [np.nan] * (2**depth - len(points))])
    count = v("IsNaN").cast(INT) * np.int64(0)
    for stride in 2 ** np.arange(depth)[::-1]:
        count = count + table("Gather", count + stride)("LessOrEqual", v).cast(INT) * stride
    return count
