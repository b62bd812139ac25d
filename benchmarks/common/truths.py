"""Generated targets whose whole distribution is known, and how far a model's answers are off."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from sqr_oc import predict_total

Quantile = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
CONFIDENCES = (0.5, 0.9, 0.99, 0.999)


def _two_modes(u: np.ndarray, centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    within = np.where(u < 0.7, u / 0.7, (u - 0.7) / 0.3).clip(1e-12, 1 - 1e-12)
    return centre + size * stats.norm.ppf(within) + 30 * (u >= 0.7)


def _zeros(amount: Any) -> Quantile:
    return lambda u, _, size: 100 * size * amount.ppf(((u - 0.85) / 0.15).clip(0, 1))


# Each is the quantile at level u of a row with this centre and this size of noise.
TRUTHS: dict[str, Quantile] = {
    "light": lambda u, centre, size: centre + size * stats.norm.ppf(u),
    "skewed": lambda u, centre, size: size * stats.lognorm(1).ppf(u) + centre - 5,
    "very_skewed": lambda u, _, size: size * stats.lognorm(2).ppf(u),
    "heavy": lambda u, centre, size: centre + size * stats.t(3).ppf(u),
    "heavy_above": lambda u, _, size: size * stats.pareto(2.5).ppf(u),
    "heavy_below": lambda u, centre, size: centre - size * stats.pareto(2.5).ppf(1 - u),
    "bounded": lambda u, _, size: stats.beta(2 * size, 2).ppf(u),
    "capped": lambda u, centre, size: np.minimum(centre + size * stats.norm.ppf(u), 8),
    "counts": lambda u, _, size: stats.poisson(2 * size).ppf(u),
    "spread_counts": lambda u, _, size: stats.nbinom(0.7, 0.7 / (0.7 + 2 * size)).ppf(u),
    "mostly_zeros": _zeros(stats.gamma(1)),
    "zeros_and_skew": _zeros(stats.lognorm(1.5)),
    "two_modes": _two_modes,
}


def draw(truth: str, n: int, uneven: bool, seed: int) -> tuple[np.ndarray, np.ndarray, Callable]:
    """X, y, and the rows' true quantile function, which takes levels `(n, k)` or `(1, k)`."""
    rng = np.random.default_rng(seed)
    X = rng.random((n, 3))
    centre, size = 5 + 2 * X[:, :1], 0.5 + 2 * X[:, 1:2] if uneven else np.ones((n, 1))

    def quantile(u: np.ndarray) -> np.ndarray:
        return TRUTHS[truth](u, centre, size)

    return X, quantile(rng.random((n, 1)))[:, 0], quantile


def judge(model: Any, truth: str, n: int, uneven: bool, seed: int = 0) -> dict[str, float]:
    """Fit the model, and compare each kind of answer with the truth on fresh rows."""
    X, y, _ = draw(truth, n, uneven, seed)
    model.fit(X, y)
    X_new, _, quantile = draw(truth, 300, uneven, seed + 1000)
    # Evenly spaced probits reach far into both tails, and weigh as the normal curve does.
    probits = np.linspace(-5.5, 5.5, 1101)
    true, weights = quantile(stats.norm.cdf(probits)[None]), stats.norm.pdf(probits)
    weights /= weights.sum()
    law = model.predict_distribution(X_new)

    mean = float(law.mean().mean())
    found = {
        "mean_over_sample": mean / y.mean(),
        "standard_errors": (mean - y.mean()) / (y.std() / np.sqrt(n)),
        "mean": mean / np.mean(true @ weights),
    }
    for confidence in CONFIDENCES:
        low, high = law.interval(confidence).T[..., None]
        missed = np.mean(((true < low) | (true > high)) @ weights)
        found[f"missed_{confidence:g}"] = missed / (1 - confidence)
    worst = weights * (probits > stats.norm.ppf(0.99))
    found["shortfall"] = law.tail_mean(0.99).mean() / np.mean(true @ worst / worst.sum())
    found["zeros_off_by"] = np.mean(law.cdf(0) - law.cdf(-1e-9) - (true == 0) @ weights)
    totals = quantile(np.random.default_rng(seed).random((300, 400))).sum(axis=0)
    [[low, high]] = predict_total(model, X_new).interval(0.9)
    found["total_covers"] = np.mean((low <= totals) & (totals <= high))
    return found


def mean_is_right(found: dict[str, float]) -> bool:
    """Whether the predicted mean is within 10% of the sample's, or two of its standard errors."""
    return bool(abs(found["mean_over_sample"] - 1) <= 0.1 or abs(found["standard_errors"]) <= 2)
