"""Scores of a table of quantiles. They use no code of the package that they judge."""

import numpy as np
from sklearn.metrics import mean_pinball_loss

LEVELS = np.round([0.025, *np.arange(1, 20) / 20, 0.975], 3)


def crps(y: np.ndarray, quantiles: np.ndarray) -> float:
    """Twice the mean pinball loss over the inner 19 of `LEVELS`."""
    pairs = zip(LEVELS[1:-1], np.sort(quantiles, axis=1).T[1:-1], strict=True)
    return 2 * float(np.mean([mean_pinball_loss(y, q, alpha=level) for level, q in pairs]))


def interval_scores(
    y: np.ndarray, lower: np.ndarray, upper: np.ndarray, confidence: float = 0.95
) -> dict[str, float]:
    """Coverage, mean width and Winkler's score."""
    miss = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    return {
        "coverage": np.mean((lower <= y) & (y <= upper)),
        "width": np.mean(upper - lower),
        "interval": np.mean(upper - lower + 2 * miss / (1 - confidence)),
    }
