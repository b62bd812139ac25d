"""Scaling that one outlying value cannot ruin."""

import numpy as np

LINEAR_REACH = 4.0


def centre_and_scale(values: np.ndarray) -> tuple[float, float]:
    """The mean and standard deviation after pulling in the outer 1% at each end.

    The scale is 0 for values that differ only by rounding.
    """
    if len(values) == 0:
        return 0.0, 0.0
    ordered = np.sort(values)
    middle = ordered[len(ordered) // 2]
    for trim in (max(len(ordered) // 100, int(len(ordered) >= 10)), 0):
        low, high = ordered[trim], ordered[-1 - trim]
        if high - low > 1e-15 * abs(middle):
            unit = (np.clip(ordered, low, high) - middle) / (high - low)
            return float(middle + unit.mean() * (high - low)), float(unit.std() * (high - low))
    return float(middle), 0.0


def winsorised(values: np.ndarray) -> np.ndarray:
    """Values held within three spans of the middle 90%, for when over 1% of them are outliers."""
    if len(values) == 0:
        return values
    low, high = np.quantile(values, [0.05, 0.95], method="nearest")
    return values.clip(low - 3 * (high - low), high + 3 * (high - low)) if high > low else values


def soften(z: np.ndarray) -> np.ndarray:
    """Let standardised values grow only logarithmically beyond 4.

    A outlying cell then cannot swamp training, yet further is still further to the certificates.
    """
    inside = np.clip(z, -LINEAR_REACH, LINEAR_REACH)
    if not (inside != z).any():
        return z
    return inside + np.sign(z) * np.log1p(np.minimum(np.abs(z - inside), 1e300))


def unsoften(z: np.ndarray) -> np.ndarray:
    """The inverse of `soften`, for values up to about a thousand."""
    inside = np.clip(z, -LINEAR_REACH, LINEAR_REACH)
    return inside + np.sign(z) * np.expm1(np.minimum(np.abs(z - inside), 7))
