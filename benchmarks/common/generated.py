"""A large generated table whose true quantiles are known."""

import numpy as np
from scipy.special import ndtri


def friedman(n_rows: int, seed: int, n_columns: int = 20) -> tuple[np.ndarray, np.ndarray]:
    """Friedman's first function of five columns, with noise that grows with the sixth."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, n_columns))
    return X, friedman_quantiles(X, rng.random((n_rows, 1)))[:, 0]


def friedman_quantiles(X: np.ndarray, levels: np.ndarray) -> np.ndarray:
    a, b, c, d, e, f = X[:, :6].T[:, :, None]
    mean = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    return mean + (0.5 + 2 * f) * ndtri(levels)
