"""What the torch ensembles share: a gated trunk, its noise, and the way to and from NumPy."""

from abc import ABC, abstractmethod
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sqr_oc._models.constrained import ConstrainedNetwork, free_part
from sqr_oc._models.layers import Dense
from sqr_oc._models.networks import Network
from sqr_oc._torch.context import to_array
from sqr_oc._torch.settings import Settings
from sqr_oc._torch.stream import StreamModule
from sqr_oc.nn._linear import Linear

_LEAST_NOISE = 0.1  # less than this is not worth drawing
_STREAM_SHARE = 0.3

Exported = Network | ConstrainedNetwork


class Ensemble(nn.Module, ABC):
    """Independent members, batched. Each learns gates, which scale the features.

    A member has one trunk, and a head for each target. The heads are batched member by member.
    """

    head: nn.Module
    gates: Tensor
    free: Tensor
    by_chance: Tensor
    # The shares of the learning rate for the biases and head, and for the gates.
    head_share: float
    gate_share: float

    def __init__(
        self, gates: np.ndarray, sizes: tuple[int, ...], settings: Settings, rng: torch.Generator
    ) -> None:
        super().__init__()
        self.rng, self.n_members, self.n_targets = rng, settings.n_members, len(settings.by_chance)
        self.any_chance, self.all_chance = any(settings.by_chance), all(settings.by_chance)
        self.signs = np.array(settings.signs or [0] * len(gates))
        common: dict[str, Any] = {"generator": rng, "device": rng.device, "dtype": torch.float32}
        self.factory: dict[str, Any] = common | {"n_members": self.n_members * self.n_targets}
        self.widths = (len(gates), *sizes)
        self.width = self.widths[-1]
        self.trunk: Any = nn.ModuleList(
            Linear(a, b, self.n_members, gain=2.0, **common) for a, b in pairwise(self.widths)
        )
        self.stream: StreamModule | None = None
        self.n_noisy, self.most_noise, self.noise = max(1, len(sizes) - 1), settings.noise, 0.0
        chance = np.tile(settings.by_chance, self.n_members)[:, None]
        for name, values in [("gates", gates), ("free", self.signs == 0), ("by_chance", chance)]:
            self.register_buffer(name, torch.tensor(values, device=rng.device))
        shape = (settings.n_members, int(gates.max()) + 1, 1)
        zeros = torch.zeros(shape, device=rng.device, dtype=torch.float32)
        self.log_gate = nn.Parameter(zeros, requires_grad=bool(sizes))

    @abstractmethod
    def losses(self, features: Tensor, layers: list[Tensor], targets: Tensor) -> Tensor:
        """Each head's loss on each row, from the trunk's `layers` and each head's targets."""

    @abstractmethod
    def network(self) -> Network:
        """The trunk and all the heads in NumPy."""

    def unexplained(self, losses: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """For each target, the share of its spread that the held-out `losses` leave."""
        return losses.new_zeros(1)

    def forward(self, features: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
        """Each member's loss on each row, `(members, n)`. `targets` are as in a `Batch`.

        Held-out rows come with their `weights`, and set the noise by how much is unexplained. Any
        fixed amount is too little for a noisy table, or blurs a precise one.
        """
        targets = targets.expand(self.n_members, -1, -1, -1).transpose(1, 2).flatten(0, 1)
        losses = self.losses(features, self.hidden(features), targets)
        if weights is not None:
            share = self.unexplained(losses, targets, weights).clamp(0, 1).nan_to_num(1)
            self.noise = self.most_noise * (share**1.5).log().mean().exp().item()
        return losses if self.n_targets == 1 else losses.unflatten(0, (self.n_members, -1)).mean(1)

    def hidden(self, x: Tensor) -> list[Tensor]:
        """The input, each trunk layer's output, and the last of those again with any noise."""
        layers = [x]
        for i, layer in enumerate(self.trunk):
            layers.append(x := F.hardswish(layer(x, None if i else self._gate())))
            if self.training and i < self.n_noisy:
                x = self.perturb(x)
        return [*layers, x]

    def perturb(self, units: Tensor) -> Tensor:
        """A hidden layer's output, `(members, n, width)`, with the noise that training adds."""
        if self.noise < _LEAST_NOISE:
            return units
        return units * self.uniform(units.shape[1:], 1 - self.noise, 1 + self.noise)

    def add_stream(self, n_knots: int, layer: int) -> None:
        """Give the constrained features, if any, their own way to the quantiles."""
        if self.signs.any():
            self.stream = StreamModule(self.signs, self.widths[layer], n_knots, self.factory)
            self.stream_layer = layer

    def for_each_target(self, x: Tensor) -> Tensor:
        """Each member's rows, repeated for each of its heads."""
        if self.n_targets == 1 or x.ndim == 2:
            return x
        return x[:, None].expand(-1, self.n_targets, -1, -1).flatten(0, 1)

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
        if self.stream is not None:
            others += [(parameter, _STREAM_SHARE) for parameter in self._stream_parameters()]
        return [layer.weight for layer in self.trunk], others

    def export(self) -> list[Exported]:
        """The same functions in NumPy, one a target. They share the trunk's arrays."""
        whole, parts = self.network(), []
        for own in (slice(j, None, self.n_targets) for j in range(self.n_targets)):
            part: Exported = replace(whole, head=[layer.members(own) for layer in whole.head])
            if self.stream is not None:
                stream = self.stream.export().members(own)
                part = ConstrainedNetwork(free_part(part), stream, self.stream_layer)
            parts.append(part)
        return parts

    def resume(self, parts: list[Exported]) -> None:
        """Take the weights of an export of the same shape."""
        with torch.no_grad():
            _load(self.log_gate, free_part(parts[0]).gate)
            for j, part in enumerate(parts):
                own, network = slice(j, None, self.n_targets), free_part(part)
                layers = zip(self._layers(), network.trunk + network.head, strict=True)
                for i, (layer, dense) in enumerate(layers):
                    members = own if i >= len(self.trunk) else slice(None)
                    _load(layer.weight[members], dense.weight)
                    _load(layer.bias[members], dense.bias)
                if isinstance(part, ConstrainedNetwork):
                    for parameter, values in zip(
                        self._stream_parameters(), part.stream.raw, strict=True
                    ):
                        _load(parameter[own], values)
            if self.trunk:
                self.trunk[0].weight.div_(self._gate().clamp(min=1e-30))

    def arrays(self) -> tuple[list[Dense], list[Dense], np.ndarray]:
        """The trunk, with the gates in its first layer, the heads, and the gates."""
        layers = [Dense(to_array(layer.weight), to_array(layer.bias)) for layer in self._layers()]
        if self.trunk:
            layers[0].weight *= to_array(self._gate())
        return layers[: len(self.trunk)], layers[len(self.trunk) :], to_array(self.log_gate)

    def uniform(self, shape: tuple[int, ...], low: float, high: float) -> Tensor:
        """Draws from the ensemble's own generator."""
        draws = torch.empty(shape, device=self.rng.device, dtype=torch.float32)
        return draws.uniform_(low, high, generator=self.rng)

    def spaced(self, first: float, last: float, count: int) -> Tensor:
        """Evenly spaced values on the ensemble's device."""
        return torch.linspace(first, last, count, device=self.rng.device, dtype=torch.float32)

    def _gate(self) -> Tensor:
        gate = F.hardtanh(self.log_gate, -20, 20).exp().index_select(1, self.gates)
        return gate if self.stream is None else gate * self.free[:, None]

    def _layers(self) -> list[Linear]:
        return [*self.trunk, *(part for part in self.head.modules() if isinstance(part, Linear))]

    def _stream_parameters(self) -> list[nn.Parameter]:
        return [] if self.stream is None else list(self.stream.parameters())


def _load(tensor: Tensor, values: np.ndarray) -> None:
    tensor.copy_(torch.tensor(values, device="cpu"))
