"""Certificates trained by gradient: equation 4 of the paper, and its non-linear form."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from sqr_oc._certificates.layers import NonlinearCertificates, OrthonormalCertificates
from sqr_oc._certificates.solutions import LinearForm, NonlinearForm, warn_of_collapse
from sqr_oc._support.layers import Dense
from sqr_oc._torch.context import isolated
from sqr_oc._torch.optimiser import Optimiser
from sqr_oc.exceptions import DivergenceError

_CPU = torch.device("cpu")
_BATCH = 256


def train_linear(
    features: np.ndarray, k: int, loss: str, penalty: float, steps: int, rng: np.random.Generator
) -> LinearForm:
    """k linear certificates. With a penalty, they are returned exactly orthonormal."""
    mean, scale = _centre_and_scale(features, loss)
    with isolated(_CPU):
        layer = OrthonormalCertificates(
            features.shape[1], k, loss, generator=_generator(rng), device=_CPU, dtype=torch.float32
        )
        rate = 0.1 / features.shape[1] ** 0.5
        rows = (features - mean) / scale
        _minimise(
            lambda x: layer.loss(x) + penalty * layer.penalty(), layer, rows, rate, steps, rng
        )
    components = layer.weight.detach().numpy().astype(float)
    left, lengths, right = np.linalg.svd(components, full_matrices=False)
    if lengths[-1] < 0.1:
        warn_of_collapse("they shrank to zero, or onto one another. Raise penalty.")
    components = left @ right if penalty else components
    variances = (features @ components.T).var(axis=0)
    return LinearForm(mean, components, variances, np.ones(k), (loss == "cross_entropy") / scale)


def train_nonlinear(
    features: np.ndarray, k: int, loss: str, penalty: float, steps: int, rng: np.random.Generator
) -> NonlinearForm:
    """k non-linear certificates. `penalty` weighs both the gradient and the diversity terms."""
    mean, scale = _centre_and_scale(features, "squared")
    with isolated(_CPU):
        layer = NonlinearCertificates(
            features.shape[1],
            k,
            loss=loss,
            generator=_generator(rng),
            device=_CPU,
            dtype=torch.float32,
        )

        def objective(x: Tensor) -> Tensor:
            return layer.loss(x) + penalty * (
                layer.gradient_penalty(x) + 0.1 * layer.diversity_penalty(x)
            )

        _minimise(objective, layer, (features - mean) / scale, 0.02, steps, rng)
        probe = torch.from_numpy((features[:_BATCH] - mean) / scale).float()
        if layer.gradient_penalty(probe) > 0.8:
            warn_of_collapse("they went flat. Raise penalty.")
    hidden, output = (
        Dense(*(p.detach().numpy().astype(float) for p in (part.weight, part.bias)))
        for part in (layer.hidden, layer.output)
    )
    return NonlinearForm(mean, scale, hidden, output, float(loss == "cross_entropy"))


def _centre_and_scale(features: np.ndarray, loss: str) -> tuple[np.ndarray, float]:
    """Cross-entropy pushes logits down without end, which centred features would not allow."""
    mean = features.mean(axis=0) * (loss != "cross_entropy")
    return mean, float(np.sqrt(np.mean((features - mean) ** 2))) or 1.0


def _generator(rng: np.random.Generator) -> torch.Generator:
    return torch.Generator(_CPU).manual_seed(int(rng.integers(2**62)))


def _minimise(
    objective: Callable[[Tensor], Tensor],
    layer: nn.Module,
    features: np.ndarray,
    rate: float,
    steps: int,
    rng: np.random.Generator,
) -> None:
    optimiser = Optimiser([], [(parameter, 1.0) for parameter in layer.parameters()], decay=0)
    rows = features.astype(np.float32)
    for step in range(steps):
        batch = torch.from_numpy(rows[rng.integers(len(rows), size=_BATCH)])
        optimiser.step(objective(batch), rate * (1 - step / steps))
    if not optimiser.weights.isfinite().all():
        raise DivergenceError("Training the certificates diverged. Lower penalty.")
