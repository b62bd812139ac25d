"""Where weighted probits stand among fresh ones."""

import numpy as np


def ranked(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The sorted values, the chance that a fresh one is below each, and the effective count.

    With equal weights the chance for the kth of n values is k / (n + 1).
    """
    order = np.argsort(values)
    shares = weights[order] / weights.sum()
    n = 1 / (shares @ shares)
    return values[order], (n * (np.cumsum(shares) - shares / 2) + 0.5) / (n + 1), n
