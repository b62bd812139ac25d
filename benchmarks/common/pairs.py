"""Cause-effect pairs: the published ones, and generated ones to choose settings on."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import expit
from scipy.stats import zscore

PUBLISHED = ("an", "an-s", "ls", "ls-s", "mn-u", "tuebingen")
GENERATED = ("additive", "saturating", "scaled", "product", "confounded", "coarse")

Pair = tuple[np.ndarray, np.ndarray, float]


def published(family: str, data_dir: Path) -> Iterator[Pair]:
    """(cause, effect, weight) for each pair of single columns."""
    folder = data_dir / "cause_effect" / family
    for number, cause, last_cause, effect, last_effect, weight in np.loadtxt(
        folder / "pairmeta.txt"
    ):
        if cause == last_cause and effect == last_effect and weight > 0:
            columns = int(cause) - 1, int(effect) - 1
            x, y = np.loadtxt(folder / f"pair{int(number):04d}.txt", usecols=columns).T
            yield x, y, weight


def generated(family: str, n_pairs: int = 60) -> Iterator[Pair]:
    """Pairs with varied causes, mechanisms and noise. The last two families imitate field data."""
    rng = np.random.default_rng(GENERATED.index(family))
    for _ in range(n_pairs):
        n = int(rng.choice([300, 1000]))
        hidden, x, noise = rng.normal(size=n), _draw(n, rng), _draw(n, rng)
        if family == "confounded":
            x = zscore(x + rng.uniform(0, 0.5) * hidden)
        elif family == "coarse":
            x = zscore(np.round(np.exp(rng.uniform(0.05, 0.6) * x) * rng.choice([10, 30, 100])))
        signal, size = _curve(x, rng, monotone=family != "additive"), rng.uniform(0.15, 0.7)
        if family == "scaled":
            y = signal + size * np.exp(0.5 * _curve(x, rng, monotone=False)) * noise
        elif family == "product":
            y = (signal - rng.uniform(-0.3, 1.1) * signal.min()) * rng.uniform(0.7 - size, 1, n)
        elif family == "confounded":
            y = zscore(np.exp(rng.uniform(0.05, 0.7) * (signal + size * noise + 0.3 * hidden)))
            x, y = (np.round(v * rng.choice([3, 10, 100])) for v in (x, y))
        elif family == "coarse":
            y = zscore(signal + rng.uniform(0, 2) * x) + 2 * size * rng.standard_t(8, n)
            y = np.round(zscore(np.exp(rng.uniform(-0.2, 0.6) * y)) * rng.choice([5, 20, 100]))
        else:
            y = signal + size * noise
        yield x, y, 1.0


def _draw(n: int, rng: np.random.Generator) -> np.ndarray:
    normal = rng.normal(size=n)
    mixture = normal + rng.normal(0, 2, 3)[rng.integers(3, size=n)]
    return zscore([normal, normal, rng.random(n), rng.gamma(3, size=n), mixture][rng.integers(5)])


def _curve(x: np.ndarray, rng: np.random.Generator, monotone: bool) -> np.ndarray:
    if monotone:
        return zscore(expit(rng.uniform(0.7, 4) * (x - rng.uniform(-1.5, 1.5))))
    knots = np.linspace(x.min(), x.max(), rng.integers(3, 8))
    return zscore(CubicSpline(knots, rng.normal(size=len(knots)))(x))
