"""The torch ensembles that the estimators train, and their export to NumPy."""

import math
from abc import ABC, abstractmethod
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sqr_oc._models import networks
from sqr_oc._models.layers import Dense
from sqr_oc._torch.settings import Settings
from sqr_oc.nn import LevelInputHead, MonotoneQuantileHead, SimultaneousQuantileLoss
from sqr_oc.nn._linear import Linear

_DROPOUT_PASSES = 50
_OUTLIER = 6.0
# The quantile loss on a standard normal target that the features say nothing about.
_UNAIDED_LOSS = 1 / (2 * math.sqrt(math.pi))
_LEAST_NOISE = 0.1  # less than this is not worth drawing
_POOLING = 4.0


class Ensemble(nn.Module, ABC):
    """Independent members, batched. Each learns gates, which scale the features."""

    head: nn.Module
    gates: Tensor
    # The shares of the learning rate for the biases and head, and for the gates.
    head_share: float
    gate_share: float

    def __init__(
        self, gates: np.ndarray, sizes: tuple[int, ...], settings: Settings, rng: torch.Generator
    ) -> None:
        super().__init__()
        self.rng, self.n_members = rng, settings.n_members
        self.factory: dict[str, Any] = {
            "n_members": settings.n_members,
            "generator": rng,
            "device": rng.device,
            "dtype": torch.float32,
        }
        widths = (len(gates), *sizes)
        self.width = widths[-1]
        self.trunk: Any = nn.ModuleList(
            Linear(a, b, gain=2.0, **self.factory) for a, b in pairwise(widths)
        )
        self.n_noisy = max(1, len(sizes) - 1)
        self.register_buffer("gates", torch.tensor(gates, device=rng.device))
        shape = (settings.n_members, int(gates.max()) + 1, 1)
        zeros = torch.zeros(shape, device=rng.device, dtype=torch.float32)
        self.log_gate = nn.Parameter(zeros, requires_grad=bool(sizes))

    @abstractmethod
    def forward(self, features: Tensor, targets: Tensor) -> Tensor:
        """Each member's loss on each row, `(members, n)`."""

    @abstractmethod
    def export(self) -> networks.Network:
        """The same function in NumPy."""

    @abstractmethod
    def perturb(self, units: Tensor) -> Tensor:
        """A hidden layer's output, `(members, n, width)`, with the noise that training adds."""

    def observe(self, losses: Tensor, weights: Tensor) -> None:
        """Take note of the latest losses on the validation rows."""

    def hidden(self, x: Tensor) -> Tensor:
        """The last trunk layer's output."""
        for i, layer in enumerate(self.trunk):
            x = F.hardswish(layer(x, None if i else self._gate()))
            if self.training and i < self.n_noisy:
                x = self.perturb(x)
        return x

    def parameter_groups(self) -> tuple[list[nn.Parameter], list[tuple[nn.Parameter, float]]]:
        """The matrices to precondition, and the rest with their shares of the learning rate."""
        rest = [*(layer.bias for layer in self.trunk), *self.head.parameters()]
        others = [(parameter, self.head_share) for parameter in rest]
        if self.trunk:
            others.append((self.log_gate, self.gate_share))
        return [layer.weight for layer in self.trunk], others

    def resume(self, network: networks.Network) -> None:
        """Take the weights of an exported network of the same shape."""
        with torch.no_grad():
            self.log_gate.copy_(torch.tensor(network.gate, device="cpu"))
            for layer, dense in zip(self._layers(), network.trunk + network.head, strict=True):
                layer.weight.copy_(torch.tensor(dense.weight, device="cpu"))
                layer.bias.copy_(torch.tensor(dense.bias, device="cpu"))
            if self.trunk:
                self.trunk[0].weight.div_(self._gate())

    def _gate(self) -> Tensor:
        return F.hardtanh(self.log_gate, -20, 20).exp().index_select(1, self.gates)

    def _uniform(self, shape: tuple[int, ...], low: float, high: float) -> Tensor:
        draws = torch.empty(shape, device=self.rng.device, dtype=torch.float32)
        return draws.uniform_(low, high, generator=self.rng)

    def _layers(self) -> list[Linear]:
        return [*self.trunk, *(part for part in self.head.modules() if isinstance(part, Linear))]

    def _arrays(self) -> tuple[list[Dense], list[Dense], np.ndarray]:
        layers = [Dense(_array(layer.weight), _array(layer.bias)) for layer in self._layers()]
        if self.trunk:
            layers[0].weight *= _array(self._gate())
        return layers[: len(self.trunk)], layers[len(self.trunk) :], _array(self.log_gate)


class QuantileEnsemble(Ensemble):
    """A trunk and a quantile head, under the simultaneous quantile loss."""

    head_share, gate_share = 0.2, 4.0

    def __init__(self, gates: np.ndarray, settings: Settings, rng: torch.Generator) -> None:
        sizes = settings.hidden_layer_sizes
        if settings.head == "level_input":
            super().__init__(gates, sizes[:-1], settings, rng)
            self.head = LevelInputHead(self.width, sizes[-1], **self.factory)
        else:
            super().__init__(gates, sizes, settings, rng)
            self.head = MonotoneQuantileHead(self.width, **self.factory)
            self.head.linear.weight.register_hook(_pool_slopes)
        self.criterion = SimultaneousQuantileLoss(reduction="none", generator=rng)
        self.fixed_levels = torch.linspace(
            1 / 32, 31 / 32, 16, dtype=torch.float32, device=rng.device
        )
        self.most_noise, self.noise = settings.noise, 0.0

    def observe(self, losses: Tensor, weights: Tensor) -> None:
        """Set the noise by how much of the target is still unexplained.

        Any fixed amount is too little for a noisy table, or blurs a precise one. The clamp keeps
        a few wild targets from passing for a noisy table.
        """
        unexplained = (losses.clamp(max=1) * weights).mean() / weights.mean() / _UNAIDED_LOSS
        self.noise = self.most_noise * min(unexplained.item(), 1) ** 1.5

    def perturb(self, units: Tensor) -> Tensor:
        if self.noise < _LEAST_NOISE:
            return units
        return units * self._uniform(units.shape[1:], 1 - self.noise, 1 + self.noise)

    def forward(self, features: Tensor, targets: Tensor) -> Tensor:
        hidden = self.hidden(features)
        if self.training:
            return self.criterion(self.head, hidden, targets).mean(dim=2)
        quantiles = self.head(hidden, self.fixed_levels)
        return self.criterion.pinball(quantiles, targets, self.fixed_levels).mean(dim=2)

    def export(self) -> networks.Network:
        if isinstance(self.head, MonotoneQuantileHead):
            return networks.MonotoneNetwork(*self._arrays(), _array(self.head.knots))
        return networks.LevelInputNetwork(*self._arrays(), np.linspace(-3, 3, 25))


class GaussianEnsemble(Ensemble):
    """A trunk that predicts a mean and a log variance, under the Gaussian likelihood."""

    head_share, gate_share = 1 / 3, 2.0

    def __init__(self, gates: np.ndarray, settings: Settings, rng: torch.Generator) -> None:
        super().__init__(gates, settings.hidden_layer_sizes, settings, rng)
        self.head = Linear(self.width, 2, gain=0.1, **self.factory)
        self.dropout = settings.dropout

    def perturb(self, units: Tensor) -> Tensor:
        return units * self._mask(units.shape[1:]) if self.dropout else units

    def forward(self, features: Tensor, targets: Tensor) -> Tensor:
        mean, log_variance = self.head(self.hidden(features)).unbind(dim=2)
        log_variance = log_variance.clamp(-networks.MAX_LOG_VARIANCE, networks.MAX_LOG_VARIANCE)
        squares = (targets - mean).square() * (-log_variance).exp()
        # Past six standard deviations the loss grows as a logarithm, so that one mistyped
        # target cannot set the variance of every row.
        limit = _OUTLIER**2
        squares = squares.clamp(max=limit) + limit * (squares / limit).clamp(min=1).log()
        return (squares + log_variance) / 2

    def export(self) -> networks.Network:
        passes = max(2, _DROPOUT_PASSES // self.n_members) if self.dropout else 1
        masks = [
            _array(self._mask((passes, self.n_members, 1, layer.weight.shape[2])))
            for layer in self.trunk[: self.n_noisy]
        ]
        return networks.GaussianNetwork(*self._arrays(), np.array([-1.0, 0.0, 1.0]), masks)

    def _mask(self, shape: tuple[int, ...]) -> Tensor:
        return self._uniform(shape, 0, 1).ge_(self.dropout).div_(1 - self.dropout)


def _pool_slopes(gradient: Tensor) -> Tensor:
    """Add the slopes' mean gradient to each, so that the spread is learned before the shape.

    Few rows reach a tail, so its slope alone would learn little before training stops.
    """
    pooled = gradient.clone()
    pooled[..., 1:].add_(gradient[..., 1:].mean(dim=-1, keepdim=True), alpha=_POOLING)
    return pooled


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().astype(float)
