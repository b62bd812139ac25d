"""Fitted certificates. Each form scores features: higher is less familiar."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from sqr_oc._certificates.cholesky import PackedForm
from sqr_oc._certificates.scatter import Moments
from sqr_oc._persistence import saved_as
from sqr_oc._support.layers import Dense, softplus
from sqr_oc.exceptions import CollapsedCertificatesWarning

RIDGE = 1e-5
# A new group or a later time differs in directions that few groups or times cannot span. Without
# more ridge those would swamp the score, and hide what is really wrong with a row.
DEPENDENT_RIDGE = 0.03


@saved_as("linear_certificates", keeps="masked")
@dataclass
class LinearForm:
    """The sum of weights[i] * (components[i] . (x - mean))^2."""

    mean: np.ndarray
    components: np.ndarray
    variances: np.ndarray  # of the training rows along each component
    weights: np.ndarray
    logit_scale: float = 0.0  # above 0 if the outputs, times this, are logits

    @classmethod
    def whitened(cls, moments: Moments, share: float = RIDGE) -> "LinearForm":
        """Every direction, weighted by 1 / variance: a soft form of keeping the smallest."""
        variances, components = _directions(moments)
        ridge = max(ridge_for(moments, share), 1e-14 * variances[-1])
        return cls(moments.mean, components, variances, 1 / (variances + ridge))

    @classmethod
    def bottom(cls, moments: Moments, k: int) -> "LinearForm":
        """The k directions of least variance, which minimise the paper's squared loss."""
        variances, components = _directions(moments)
        return cls(moments.mean, components[:k].copy(), variances[:k], np.ones(k))

    def score(self, features: np.ndarray) -> np.ndarray:
        """One score a row."""
        return _squared_norm(
            (features - self.mean) @ self.components.T, self.weights, self.logit_scale
        )

    def whiten(self, features: np.ndarray) -> np.ndarray:
        """Vectors whose squared lengths are the scores."""
        return (features - self.mean) @ self.components.T * np.sqrt(self.weights)

    def tail_bound(self, t: np.ndarray, covariance: ArrayLike | None) -> np.ndarray:
        """Gaussian concentration: exp(-t^2 / 2L), with L the certificates' largest variance.

        For another domain L is the top eigenvalue of C' covariance C. The paper's expression,
        a maximum over that domain's axes one at a time, can be smaller, and is then no bound.
        """
        largest, width = self.variances.max(), len(self.mean)
        if covariance is not None:
            if np.shape(covariance) != (width, width):
                raise ValueError(
                    f"covariance needs shape {(width, width)}; got {np.shape(covariance)}."
                )
            largest = np.linalg.eigvalsh(
                self.components @ np.asarray(covariance) @ self.components.T
            )[-1]
        return np.exp(-(t.clip(min=0) ** 2) / max(2 * largest, 1e-300))


@saved_as("nonlinear_certificates", keeps="masked")
@dataclass
class NonlinearForm:
    """The NumPy twin of `nn.NonlinearCertificates`, on scaled features."""

    mean: np.ndarray
    scale: float
    hidden: Dense
    output: Dense
    logit_scale: float

    def score(self, features: np.ndarray) -> np.ndarray:
        """One score a row."""
        outputs = self.output(softplus(self.hidden((features - self.mean) / self.scale)))
        return _squared_norm(outputs, np.ones(outputs.shape[1]), self.logit_scale)


Form = LinearForm | NonlinearForm | PackedForm


def ridge_for(moments: Moments, share: float) -> float:
    """What to add to every variance: this share of a usual feature's."""
    by_feature = np.diag(moments.scatter) / moments.count
    positive = by_feature[by_feature > 0]
    # One outlying feature must not raise the ridge until it hides all the others.
    usual = np.minimum(by_feature, 1e3 * np.median(positive)).mean() if len(positive) else 1.0
    # With few rows, a tiny ridge would magnify rounding errors in the leave-out scores.
    return float((share + moments.count**-2) * usual)


def leave_out(scores: np.ndarray, n_rows: int, copies: np.ndarray | int = 1) -> np.ndarray:
    """The whitened scores that training rows would get had `copies` of each been left out.

    This is the Sherman-Morrison formula, so it needs no refit.
    """
    rest = np.maximum(n_rows - copies, 1)
    leverage = scores / rest
    return n_rows * leverage / np.maximum(1 - copies * leverage, 1e-12)


def leave_stand_ins_out(
    form: Any, n_rows: int, rows: np.ndarray, stand_ins: np.ndarray
) -> np.ndarray:
    """The same for rows whose `(rows, k, features)` stand-ins were certified, by Woodbury's."""
    n, k, width = stand_ins.shape
    rest, U = max(n_rows - 1, 1), form.whiten(stand_ins.reshape(-1, width)).reshape(n, k, width)
    with np.errstate(over="ignore", invalid="ignore"):
        x = form.whiten(rows) + U.mean(axis=1) / rest  # about the mean of the others
        inner = k * (n_rows * np.eye(k) - 1 / k) - U @ U.swapaxes(1, 2)
        variances, axes = np.linalg.eigh(inner)
        along = (x[:, None] @ U.swapaxes(1, 2) @ axes)[:, 0]
        lost = np.square(along) / variances.clip(min=1e-9 * n_rows)
        return np.fmin((np.square(x).sum(axis=1) + lost.sum(axis=1)) * rest / n_rows, 1e300)


def warn_of_collapse(cause: str) -> None:
    """Report certificates that cannot do their job."""
    warnings.warn(
        f"The certificates collapsed: {cause}", CollapsedCertificatesWarning, stacklevel=2
    )


def _directions(moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    variances, vectors = np.linalg.eigh(moments.scatter / moments.count)
    return variances.clip(min=0), np.ascontiguousarray(vectors.T)


def _squared_norm(outputs: np.ndarray, weights: np.ndarray, logit_scale: float) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        scores = np.square(expit(logit_scale * outputs) if logit_scale else outputs) @ weights
    return np.fmin(scores, 1e300)
