"""The three neural rivals of the paper's Table 1, on the paper's network of one hidden layer.

Each is fitted at several settings, and chosen as in the paper: the narrowest whose coverage of the
validation rows is near the target. The settings train side by side, as members of one batch.
"""

from itertools import product

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor
from torch.nn import functional as F

SETTINGS = list(product([1e-2, 1e-3], [0, 1e-3, 1e-1]))  # learning rate, weight decay
DROPOUTS = (0.1, 0.25, 0.5)
STEPS, BATCH, WIDTH, PASSES = 1500, 128, 64, 50


class Networks:
    """One network for each setting, trained by Adam."""

    def __init__(self, n_inputs: int, settings: list[tuple[float, float, float]]) -> None:
        self.rate, self.decay, self.dropout = torch.tensor(settings).T[:, :, None, None]
        shapes = [(n_inputs, WIDTH), (1, WIDTH), (WIDTH, 2), (1, 2)]
        fans = [n_inputs, n_inputs, WIDTH, WIDTH]
        self.weights = [
            ((2 * torch.rand(len(settings), *shape) - 1) / fan**0.5).requires_grad_()
            for shape, fan in zip(shapes, fans, strict=True)
        ]

    def __call__(self, x: Tensor) -> Tensor:
        """Two outputs, each `(settings, n)`."""
        first, first_bias, second, second_bias = self.weights
        hidden = F.relu(x @ first + first_bias)
        if self.dropout.any():
            hidden = hidden * (torch.rand(hidden.shape) >= self.dropout) / (1 - self.dropout)
        return (hidden @ second + second_bias).permute(2, 0, 1)

    def train(self, X: Tensor, y: Tensor, loss) -> None:
        moments = [(torch.zeros_like(w), torch.zeros_like(w)) for w in self.weights]
        for step in range(1, STEPS + 1):
            rows = torch.randint(len(y), (BATCH,))
            gradients = torch.autograd.grad(loss(*self(X[rows]), y[rows]).sum(), self.weights)
            rate = self.rate * (1 - step / STEPS) * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
            for weight, gradient, (mean, square) in zip(
                self.weights, gradients, moments, strict=True
            ):
                gradient = gradient + self.decay * weight.detach()
                mean.lerp_(gradient, 0.1), square.lerp_(gradient**2, 0.001)
                weight.detach().sub_(rate * mean / (square.sqrt() + 1e-8))


def _gaussian_loss(mean: Tensor, log_variance: Tensor, y: Tensor) -> Tensor:
    return ((y - mean) ** 2 * (-log_variance).exp() + log_variance).mean(1)


def _quality_loss(low: Tensor, high: Tensor, y: Tensor, confidence: float) -> Tensor:
    """Pearce et al. (2018): the width of the intervals that capture y, and a coverage penalty."""
    low, high = low - 2, high + 2
    captured = ((low <= y) & (y <= high)).float()
    width = ((high - low) * captured).sum(1) / (captured.sum(1) + 1e-3)
    soft = (torch.sigmoid(160 * (y - low)) * torch.sigmoid(160 * (high - y))).mean(1)
    return width + 15 * len(y) ** 0.5 * F.relu(confidence - soft) ** 2


def candidates(
    method: str, X: np.ndarray, y: np.ndarray, rows: np.ndarray, confidence: float, seed: int
) -> np.ndarray:
    """Intervals `(settings, n, 2)` for `rows`. X and y are standardised."""
    torch.manual_seed(seed)
    X_fit, y_fit, new = (torch.tensor(part, dtype=torch.float32) for part in (X, y, rows))
    settings = [(rate, decay, 0.0) for rate, decay in SETTINGS]
    if method == "Dropout":
        settings = [(1e-2, decay, dropout) for decay in (0, 1e-3) for dropout in DROPOUTS]
    networks, z = Networks(X.shape[1], settings), ndtri((1 + confidence) / 2)
    losses = {
        "ConditionalGaussian": _gaussian_loss,
        "Dropout": lambda mean, _, y: ((y - mean) ** 2).mean(1),
        "QualityDriven": lambda low, high, y: _quality_loss(low, high, y, confidence),
    }
    networks.train(X_fit, y_fit, losses[method])
    with torch.no_grad():
        if method == "QualityDriven":
            low, high = networks(new)
            return torch.stack([low - 2, high + 2], 2).numpy()
        if method == "Dropout":
            std, mean = torch.std_mean(torch.stack([networks(new)[0] for _ in range(PASSES)]), 0)
        else:
            mean, log_variance = networks(new)
            std = (log_variance / 2).exp()
        return torch.stack([mean - z * std, mean + z * std], 2).numpy()
