"""Ridge regression: a model of its own, and the linear skip connection through a network."""

from dataclasses import dataclass

import numpy as np

from sqr_oc._features.rows import Rows
from sqr_oc._persistence import saved_as
from sqr_oc._support.chunks import sample_rows

_ROWS, _MOST_FEATURES = 10_000, 1500
_CLOSE = 0.2
_PENALTIES = np.r_[np.geomspace(1e-5, 30, 14), np.inf]


@saved_as("linear_model", keeps="aggregates")
@dataclass
class Line:
    """A centre that is straight in the features."""

    line: np.ndarray  # (features + 1, 1)
    row_cost = 1

    def values(self, features: np.ndarray) -> np.ndarray:
        """`(n, 1)`."""
        return along(self.line, features)


def ridge_lines(
    rows: Rows, trains: list[np.ndarray], held: list[Rows], rng: np.random.Generator
) -> np.ndarray:
    """Slopes and then a constant for each set of training rows, `(sets, features + 1, targets)`.

    The first sets each have `held` rows, which choose the penalty. Without any, the lines are 0.
    """
    encoder, targets = rows.encoder, rows.targets().middle
    used = np.flatnonzero(encoder.unbinned)
    lines = np.zeros((len(_PENALTIES), len(trains), len(encoder.gates) + 1, targets.shape[1]))
    if len(used) > _MOST_FEATURES or not any(held):
        return lines[0]
    index = sample_rows(len(rows), _ROWS, rng)
    X, Y = rows.features(index, np.float32)[:, used], targets[index].clip(-6, 6)
    errors = np.zeros((len(_PENALTIES), Y.shape[1]))
    for i, train in enumerate(trains):
        shares = rows.weights[index] * train[index]
        shares /= shares.sum() or 1
        x_mean, y_mean = shares @ X, shares @ Y
        scaled = (X - x_mean) * np.sqrt(shares)[:, None]
        variances, axes = np.linalg.eigh(scaled.T @ scaled)
        products = axes.T @ (scaled.T @ ((Y - y_mean) * np.sqrt(shares)[:, None]))
        slopes = axes @ (products / (variances.clip(0) + _PENALTIES[:, None])[..., None])
        lines[:, i, used], lines[:, i, -1] = slopes, y_mean - x_mean @ slopes
        if i < len(held) and held[i]:
            found = along(lines[:, i], held[i].features(slice(None)))
            errors += held[i].weights @ np.abs(found - held[i].targets().middle)
    best = errors.argmin(axis=0)
    return np.stack([lines[k, ..., j] for j, k in enumerate(best)], axis=-1)


def skip_connections(
    rows: Rows, trains: list[np.ndarray], held: list[Rows], rng: np.random.Generator
) -> np.ndarray:
    """The lines from which networks start: a base estimator's centre, or a ridge that is close.

    A line that leaves much unexplained does more harm than good, as the network must undo it.
    """
    encoder, n_targets = rows.encoder, len(rows.codings)
    if "centre" in encoder.kinds:
        lines = np.zeros((len(trains), len(encoder.gates) + 1, n_targets))
        own = np.flatnonzero(encoder.kinds == "centre")[rows.selected]
        lines[:, own, np.arange(n_targets)] = np.logical_not(rows.by_likelihood)
        return lines
    lines, left, whole = ridge_lines(rows, trains, held, rng), 0, 0
    for line, part in zip(lines, held, strict=False):
        y = part.targets().middle
        left += np.abs(y - along(line, part.features(slice(None)))).sum(axis=0)
        whole += np.abs(y).sum(axis=0)
    return lines * (left < _CLOSE * whole) * np.logical_not(rows.by_likelihood)


def along(lines: np.ndarray, features: np.ndarray) -> np.ndarray:
    """The heights `(..., n, k)` of lines `(..., features + 1, k)`."""
    return features @ lines[..., :-1, :] + lines[..., -1:, :]
