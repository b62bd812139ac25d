"""Exported networks. Each gives a row's quantiles at fixed probits, its `knots`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from sqr_oc._persistence import saved_as
from sqr_oc._support.layers import Dense, activate, softplus

MIN_SLOPE = 1e-6
MAX_LOG_VARIANCE = 20.0


@dataclass
class Network(ABC):
    """An ensemble of trunks, and the knots at which their heads are read."""

    trunk: list[Dense]
    head: list[Dense]
    gate: np.ndarray  # already part of the first layer; kept so that training can resume
    knots: np.ndarray

    @abstractmethod
    def member_values(self, features: np.ndarray) -> np.ndarray:
        """Each member's quantiles, `(members, n, knots)`, increasing along the knots."""

    def values(self, features: np.ndarray) -> np.ndarray:
        """The ensemble's quantiles, `(n, knots)`. An average of ordered values is ordered."""
        members = self.member_values(features)
        return members[0] if len(members) == 1 else members.sum(axis=0) / len(members)

    def hidden(self, features: np.ndarray) -> list[np.ndarray]:
        """The input, then each trunk layer's output, `(members, n, width)`."""
        outputs = [features]
        for layer in self.trunk:
            outputs.append(activate(layer(outputs[-1])))
        return outputs

    def members(self, which: slice) -> Self:
        """The ensemble of some members."""
        trunk, head = ([layer.members(which) for layer in part] for part in (self.trunk, self.head))
        return replace(self, trunk=trunk, head=head, gate=self.gate[which])

    @property
    def n_members(self) -> int:
        """The size of the ensemble."""
        return len(self.head[0].weight)

    @property
    def row_cost(self) -> int:
        """About how many numbers a row needs at once."""
        return self.n_members * max(layer.weight.shape[2] for layer in self.trunk + self.head)


@saved_as("quantile_network", keeps="aggregates")
@dataclass
class MonotoneNetwork(Network):
    """The NumPy twin of a trunk under `nn.MonotoneQuantileHead`, plus a linear skip connection."""

    skip: Dense | None = None

    def members(self, which: slice) -> Self:
        return replace(super().members(which), skip=self.skip and self.skip.members(which))

    def member_values(self, features: np.ndarray) -> np.ndarray:
        raw = self.head[0](self.hidden(features)[-1])
        medians = raw[..., :1] + self.skip(features) if self.skip else raw[..., :1]
        return medians + (softplus(raw[..., 1:]) + MIN_SLOPE) @ self._runs

    @cached_property
    def _runs(self) -> np.ndarray:
        """How far each slope runs between the median and each knot, `(knots - 1, knots)`."""
        count = len(self.knots)
        runs = np.tri(count, count - 1, -1).T * (self.knots[1] - self.knots[0])
        return runs - runs[:, [count // 2]]


@saved_as("level_input_network", keeps="aggregates")
@dataclass
class LevelInputNetwork(Network):
    """The NumPy twin of a trunk under `nn.LevelInputHead`, with its output sorted."""

    slope: float = 0.0  # of a line in the probit that is added before sorting

    def member_values(self, features: np.ndarray) -> np.ndarray:
        from_features, from_level, output = self.head
        rows, shifts = from_features(self.hidden(features)[-1]), from_level(self.knots[:, None])
        values = [output(np.maximum(rows + shifts[:, [j]], 0)) for j in range(len(self.knots))]
        return (
            np.sort(np.concatenate(values, axis=2) + self.slope * self.knots)
            + MIN_SLOPE * self.knots
        )


@saved_as("gaussian_network", keeps="aggregates")
@dataclass
class GaussianNetwork(Network):
    """A mean and a log variance, read under dropout masks that all rows share."""

    masks: list[np.ndarray]  # for each layer with dropout: (passes, members, 1, width)

    def members(self, which: slice) -> Self:
        return replace(super().members(which), masks=[mask[:, which] for mask in self.masks])

    def moments(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each member's mean, noise variance, and variance of the mean over dropout passes."""
        first = activate(self.trunk[0](features))
        outputs = []
        for masks in zip(*self.masks, strict=True):
            x = first
            for i, layer in enumerate(self.trunk[1:] + self.head):
                x = layer(x * masks[i] if i < len(masks) else x)
                x = x if layer is self.head[0] else activate(x)
            outputs.append(x)
        passes = np.stack(outputs)
        mean, log_variance = passes[..., 0], passes[..., 1]
        variance = np.exp(log_variance.clip(-MAX_LOG_VARIANCE, MAX_LOG_VARIANCE))
        return mean.mean(axis=0), variance.mean(axis=0), mean.var(axis=0)

    def pooled_moments(self, features: np.ndarray) -> np.ndarray:
        """The ensemble's mean, aleatoric variance and epistemic variance, `(n, 3)`."""
        mean, noise, between_passes = self.moments(features)
        epistemic = between_passes.mean(axis=0) + mean.var(axis=0)
        return np.stack([mean.mean(axis=0), noise.mean(axis=0), epistemic], axis=1)

    def member_values(self, features: np.ndarray) -> np.ndarray:
        # The members' disagreement widens the ensemble, so calibration has to see it too.
        mean, noise, between_passes = self.moments(features)
        return (
            mean[..., None]
            + np.sqrt(noise + between_passes + mean.var(axis=0))[..., None] * self.knots
        )

    def values(self, features: np.ndarray) -> np.ndarray:
        mean, aleatoric, epistemic = self.pooled_moments(features).T
        return mean[:, None] + np.sqrt(aleatoric + epistemic)[:, None] * self.knots


@saved_as("link_network", keeps="aggregates")
@dataclass
class LinkNetwork(Network):
    """Gives logits, or a log rate. Its `knots` only count those outputs."""

    def member_values(self, features: np.ndarray) -> np.ndarray:
        return self.head[0](self.hidden(features)[-1])
