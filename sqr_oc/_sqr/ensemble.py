"""What the torch ensembles share: a gated trunk, its noise, and the way to and from NumPy."""

from abc import ABC, abstractmethod
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sqr_oc._sqr.monotone import MonotoneModule
from sqr_oc._sqr.numpy_monotone import ConstrainedNetwork, free_part
from sqr_oc._sqr.numpy_networks import Network
from sqr_oc._sqr.settings import Settings
from sqr_oc._support.layers import Dense
from sqr_oc._torch.context import to_array
from sqr_oc._torch.linear import Linear

GATE_LIMIT = 20.0  # of a gate's logarithm
# With this many features, the first layer is most of a file, and three digits a weight are enough.
_WIDE_TABLE = 300
_LEAST_NOISE = 0.1  # less than this is not worth drawing
_MONOTONE_SHARE = 0.3
_IDLE = -6.0
_ROWS_AT_ONCE = 1024  # in validation, so that the layers stay in the cache

Exported = Network | ConstrainedNetwork


class Ensemble(nn.Module, ABC):
    """Independent members, batched. Each learns gates, which scale the features.

    Each member is a whole network for each target, batched member by member. One trunk for all
    targets would be no faster at the same quality: it learns a precise target far worse.
    """

    head: nn.Module
    gates: Tensor
    free: Tensor
    by_likelihood: Tensor
    by_pinball: Tensor
    # The shares of the learning rate for the biases and head, and for the gates.
    head_share: float
    gate_share: float

    def __init__(
        self, gates: np.ndarray, sizes: tuple[int, ...], settings: Settings, rng: torch.Generator
    ) -> None:
        super().__init__()
        self.rng, self.n_members, self.n_targets = (
            rng,
            settings.n_members,
            len(settings.by_likelihood),
        )
        self.any_likelihood, self.any_pinball = (
            any(settings.by_likelihood),
            any(settings.by_pinball),
        )
        self.signs = np.array(settings.signs or [0] * len(gates))
        self.n_networks = self.n_members * self.n_targets
        self.factory: dict[str, Any] = {
            "n_members": self.n_networks,
            "generator": rng,
            "device": rng.device,
            "dtype": torch.float32,
        }
        self.widths = (len(gates), *sizes)
        self.width = self.widths[-1]
        self.trunk: Any = nn.ModuleList(
            Linear(a, b, gain=2.0, **self.factory) for a, b in pairwise(self.widths)
        )
        self.monotone: MonotoneModule | None = None
        self.skip: Tensor | None = None
        self.n_noisy, self.most_noise = max(1, len(sizes) - 1), settings.noise
        self.noise: Tensor | None = None
        chance, pinball = (
            np.resize(flags, (self.n_networks, 1))
            for flags in (settings.by_likelihood, settings.by_pinball)
        )
        for name, values in [
            ("gates", gates),
            ("free", self.signs == 0),
            ("by_likelihood", chance),
            ("by_pinball", pinball),
        ]:
            self.register_buffer(name, torch.tensor(values, device=rng.device))
        shape = (self.n_networks, int(gates.max()) + 1, 1)
        zeros = torch.zeros(shape, device=rng.device, dtype=torch.float32)
        self.log_gate = nn.Parameter(zeros, requires_grad=bool(sizes))

    @abstractmethod
    def losses(self, features: Tensor, layers: list[Tensor], targets: Tensor) -> Tensor:
        """Each network's loss on each row, from its `layers` and its targets."""

    @abstractmethod
    def network(self) -> Network:
        """All the networks in NumPy."""

    def unexplained(self, losses: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """For each target, the share of its spread that the held-out `losses` leave."""
        return losses.new_zeros(1)

    def forward(self, features: Tensor, targets: Tensor) -> Tensor:
        """Each member's mean loss over the targets, `(members, n)`, for a `Batch`'s rows."""
        losses = self.losses(features, self.hidden(features), self.by_network(targets))
        return losses if self.n_targets == 1 else losses.unflatten(0, (self.n_members, -1)).mean(1)

    def validate(self, features: Tensor, targets: Tensor, weights: Tensor) -> list[float]:
        """Each target's loss on held-out rows. How much they leave unexplained sets its noise.

        Any fixed amount is too little for a noisy table, or blurs a precise one.
        """
        self.eval()
        with torch.no_grad():
            features = features[:, None].expand(-1, self.n_targets, -1, -1).flatten(0, 1)
            targets = self.by_network(targets)
            size = max(_ROWS_AT_ONCE // self.n_networks, 128)
            parts = zip(features.split(size, 1), targets.split(size, 1), strict=True)
            losses = torch.cat([self.losses(x, self.hidden(x), y) for x, y in parts], dim=1)
            share = self.unexplained(losses, targets, weights).clamp(0, 1).nan_to_num(1)
        self.train()
        noise = (self.most_noise * share**1.5).repeat(self.n_members)[:, None, None]
        self.noise = noise if noise.max() >= _LEAST_NOISE else None
        return self.mean_by_target(losses.cpu().double(), weights.cpu()).tolist()

    def hidden(self, x: Tensor) -> list[Tensor]:
        """The input, each trunk layer's output, and the last of those again with any noise."""
        layers = [x]
        for i, layer in enumerate(self.trunk):
            layers.append(x := F.hardswish(layer(x, None if i else self.gate())))
            noise = self.noise_factors(x.shape[1:]) if self.training and i < self.n_noisy else None
            x = x if noise is None else x * noise
        return [*layers, x]

    def noise_factors(self, shape: tuple[int, ...]) -> Tensor | None:
        """What training multiplies a hidden layer's output by, for `(n, width)` of a member."""
        if self.noise is None:
            return None
        if self.n_targets == 1:
            return self.uniform(shape, -1, 1).mul_(self.noise[0]).add_(1)
        return (self.uniform(shape, -1, 1) * self.noise).add_(1)

    def follow(self, lines: np.ndarray) -> None:
        """Learn what these fixed lines leave, `(members, features + 1, targets)`."""
        lines = lines.transpose(0, 2, 1).reshape(self.n_networks, -1, 1)
        if lines.any():
            self.skip = torch.tensor(lines, dtype=torch.float32, device=self.rng.device)

    def quieten(self, idle: list[bool]) -> None:
        """Start with these columns' gates nearly shut, and the others open to make up for it."""
        if any(idle):
            boost = np.log(len(idle) / (len(idle) - sum(idle))) / 2
            with torch.no_grad():
                _load(self.log_gate[:, : len(idle), 0], np.where(idle, _IDLE, min(boost, 2.0)))

    def add_monotone(self, n_knots: int, layer: int) -> None:
        """Give the constrained features, if any, their own way to the quantiles."""
        if self.signs.any():
            self.monotone = MonotoneModule(self.signs, self.widths[layer], n_knots, self.factory)
            self.monotone_layer = layer

    def mean_by_target(self, losses: Tensor, weights: Tensor) -> Tensor:
        """Each target's weighted mean over members and rows."""
        by_member = losses.unflatten(0, (self.n_members, -1))
        return (by_member * weights[:, None]).mean(dim=(0, 2)) / weights.mean()

    def parameter_groups(self) -> tuple[list[nn.Parameter], list[tuple[nn.Parameter, float]]]:
        """The matrices to precondition, and the rest with their shares of the learning rate."""
        rest = [*(layer.bias for layer in self.trunk), *self.head.parameters()]
        others = [(parameter, self.head_share) for parameter in rest]
        if self.trunk:
            others.append((self.log_gate, self.gate_share))
        if self.monotone is not None:
            others += [(parameter, _MONOTONE_SHARE) for parameter in self._monotone_parameters()]
        return [layer.weight for layer in self.trunk], others

    def export(self, target: int = 0) -> Exported:
        """One target's function in NumPy."""
        own = slice(target, None, self.n_targets)
        network = self.network().members(own)
        if self.monotone is None:
            return network
        return ConstrainedNetwork(network, self.monotone.export().members(own), self.monotone_layer)

    def resume(self, parts: list[Exported]) -> None:
        """Take the weights of each target's export."""
        with torch.no_grad():
            for j, part in enumerate(parts):
                own, network = slice(j, None, self.n_targets), free_part(part)
                _load(self.log_gate[own], network.gate)
                for layer, dense in zip(self._layers(), network.trunk + network.head, strict=True):
                    _load(layer.weight[own], dense.weight)
                    _load(layer.bias[own], dense.bias)
                if isinstance(part, ConstrainedNetwork):
                    for parameter, values in zip(
                        self._monotone_parameters(), part.monotone.raw, strict=True
                    ):
                        _load(parameter[own], values)
            if self.trunk:
                self.trunk[0].weight.div_(self.gate().clamp(min=1e-30))
        if skips := [skip for part in parts if (skip := getattr(part, "skip", None))]:
            self.follow(np.concatenate([np.hstack([p.weight, p.bias]) for p in skips], axis=2))

    def arrays(self) -> tuple[list[Dense], list[Dense], np.ndarray]:
        """The trunk, with the gates in its first layer, the heads, and the gates."""
        layers = [Dense(to_array(layer.weight), to_array(layer.bias)) for layer in self._layers()]
        if self.trunk:
            layers[0].weight *= to_array(self.gate())
        layers = [Dense(one.weight.astype(np.float32), one.bias) for one in layers]
        if self.trunk and layers[0].weight.shape[1] >= _WIDE_TABLE:
            layers[0].weight = layers[0].weight.clip(-6e4, 6e4).astype(np.float16)
        return layers[: len(self.trunk)], layers[len(self.trunk) :], to_array(self.log_gate)

    def uniform(self, shape: tuple[int, ...], low: float, high: float) -> Tensor:
        """Draws from the ensemble's own generator."""
        draws = torch.empty(shape, device=self.rng.device, dtype=torch.float32)
        return draws.uniform_(low, high, generator=self.rng)

    def spaced(self, first: float, last: float, count: int) -> Tensor:
        """Evenly spaced values on the ensemble's device."""
        return torch.linspace(first, last, count, device=self.rng.device, dtype=torch.float32)

    def by_network(self, targets: Tensor) -> Tensor:
        """A `Batch`'s targets as `(networks, n, ...)`."""
        return targets.expand(self.n_members, -1, -1, -1).transpose(1, 2).flatten(0, 1)

    def gate(self) -> Tensor:
        """Each network's scale for each feature, `(networks, features, 1)`."""
        gate = F.hardtanh(self.log_gate, -GATE_LIMIT, GATE_LIMIT).exp().index_select(1, self.gates)
        return gate if self.monotone is None else gate * self.free[:, None]

    def _layers(self) -> list[Linear]:
        return [*self.trunk, *(part for part in self.head.modules() if isinstance(part, Linear))]

    def _monotone_parameters(self) -> list[nn.Parameter]:
        return [] if self.monotone is None else list(self.monotone.parameters())


def _load(tensor: Tensor, values: np.ndarray) -> None:
    tensor.copy_(torch.tensor(values, device="cpu"))
