"""The kinds of ensemble: quantiles, a normal, a mixture of normals, and a linear predictor."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sqr_oc._sqr import numpy_mixture, numpy_networks
from sqr_oc._sqr.ensemble import Ensemble
from sqr_oc._sqr.heads import LevelInputHead, MonotoneQuantileHead
from sqr_oc._sqr.loss import SimultaneousQuantileLoss, interpolate, interval_nll
from sqr_oc._sqr.settings import Settings
from sqr_oc._support.layers import Dense
from sqr_oc._targets.families import LOG_LIMIT, Multinomial
from sqr_oc._torch.context import to_array
from sqr_oc._torch.linear import Linear

_DROPOUT_PASSES = 50
_OUTLIER = 6.0
# The quantile loss on a standard normal target that the features say nothing about.
_UNAIDED_LOSS = 1 / (2 * math.sqrt(math.pi))
_POOLING = 4.0
# Brings a log likelihood to the scale of the quantile loss, for when one fit has both.
_LIKELIHOOD_WEIGHT = 0.25
_COMPONENTS = 5


class QuantileEnsemble(Ensemble):
    """A quantile head, under the simultaneous quantile loss, or the chance of each target."""

    head_share, gate_share = 0.2, 4.0

    def __init__(self, gates: np.ndarray, settings: Settings, rng: torch.Generator) -> None:
        sizes = settings.hidden_layer_sizes
        if settings.head == "level_input":
            super().__init__(gates, sizes[:-1], settings, rng)
            self.head = LevelInputHead(self.width, sizes[-1], **self.factory)
        else:
            super().__init__(gates, sizes, settings, rng)
            self.head = MonotoneQuantileHead(self.width, **self.factory)
            self.head.linear.weight.register_hook(lambda gradient: pool_slopes(gradient.clone()))
        self.knots = self.spaced(-3, 3, 25 if settings.head == "level_input" else 13)
        # The paper's head starts flat, where every range has a chance of 0 or 1 and no gradient.
        self.slope = float(self.any_likelihood and settings.head == "level_input")
        self.criterion = SimultaneousQuantileLoss(reduction="none", generator=rng)
        self.fixed_levels = self.spaced(1 / 32, 31 / 32, 16)
        self.add_monotone(len(self.knots), layer=-1)

    def losses(self, features: Tensor, layers: list[Tensor], targets: Tensor) -> Tensor:
        targets = self.less_skip_connection(features, targets)
        hidden, points = layers[-1], targets[..., 0]
        if self.monotone is None and not self.any_likelihood:
            return self._pinball(self.head, hidden, points)
        values = self.head(hidden, torch.special.ndtr(self.knots))
        if self.monotone is not None:
            values = values + self.monotone(features, hidden)
        if self.monotone is not None or isinstance(self.head, LevelInputHead):
            values = (values + self.slope * self.knots).sort().values

        def pinball() -> Tensor:
            return self._pinball(lambda v, t: interpolate(v, self.knots, t), values, points)

        if not self.any_likelihood:
            return pinball()
        chance = _LIKELIHOOD_WEIGHT * interval_nll(values, self.knots, targets[..., 1:])
        if not self.any_pinball:
            return chance
        # A target that trains on both losses is validated by its chance alone.
        counted = self.by_pinball if self.training else ~self.by_likelihood
        return self.by_likelihood * chance + counted * pinball()

    def less_skip_connection(self, features: Tensor, targets: Tensor) -> Tensor:
        """What any linear skip connection leaves of the targets."""
        if self.skip is None:
            return targets
        return targets - (features @ self.skip[:, :-1] + self.skip[:, -1:])

    def unexplained(self, losses: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        # The clamp keeps a few outlying targets from passing for a noisy table.
        share = self.mean_by_target(losses.clamp(max=1), weights) / _UNAIDED_LOSS
        if not self.any_likelihood:
            return share
        unaided = interval_nll(self.knots, self.knots, targets[..., 1:])
        left, whole = (
            self.mean_by_target(part, weights).expm1()
            for part in (losses / _LIKELIHOOD_WEIGHT, unaided)
        )
        return torch.where(self.by_likelihood[: self.n_targets, 0], left / whole, share)

    def network(self) -> numpy_networks.Network:
        if isinstance(self.head, MonotoneQuantileHead):
            lines = None if self.skip is None else to_array(self.skip)
            skip = None if lines is None else Dense(lines[:, :-1], lines[:, -1:])
            return numpy_networks.MonotoneNetwork(*self.arrays(), to_array(self.knots), skip)
        return numpy_networks.LevelInputNetwork(*self.arrays(), to_array(self.knots), self.slope)

    def _pinball(self, model: object, inputs: Tensor, points: Tensor) -> Tensor:
        if self.training:
            return self.criterion(model, inputs, points).mean(dim=2)
        quantiles = model(inputs, self.fixed_levels)  # type: ignore[operator]
        return self.criterion.pinball(quantiles, points, self.fixed_levels).mean(dim=2)


class GaussianEnsemble(Ensemble):
    """A mean and a log variance, under the Gaussian likelihood."""

    head_share, gate_share = 1 / 3, 2.0

    def __init__(self, gates: np.ndarray, settings: Settings, rng: torch.Generator) -> None:
        super().__init__(gates, settings.hidden_layer_sizes, settings, rng)
        self.head = Linear(self.width, 2, gain=0.1, **self.factory)
        self.dropout, self.knots = settings.dropout, self.spaced(-1, 1, 3)
        # The first layer comes before any dropout, so the subnetwork is the same in every pass.
        self.add_monotone(1, layer=1)

    def noise_factors(self, shape: tuple[int, ...]) -> Tensor | None:
        return self._mask(shape) if self.dropout else None

    def losses(self, features: Tensor, layers: list[Tensor], targets: Tensor) -> Tensor:
        mean, log_variance = self.head(layers[-1]).unbind(dim=2)
        if self.monotone is not None:
            mean = mean + self.monotone(features, layers[1])[..., 0]
        log_variance = log_variance.clamp(
            -numpy_networks.MAX_LOG_VARIANCE, numpy_networks.MAX_LOG_VARIANCE
        )
        if self.any_likelihood:
            values = mean[..., None] + (log_variance / 2).exp()[..., None] * self.knots
            return interval_nll(values, self.knots, targets[..., 1:])
        return (
            _tamed((targets[..., 0] - mean).square() * (-log_variance).exp()) + log_variance
        ) / 2

    def network(self) -> numpy_networks.Network:
        passes = max(2, _DROPOUT_PASSES // self.n_members) if self.dropout else 1
        masks = [
            to_array(self._mask((passes, self.n_networks, 1, layer.weight.shape[2])))
            for layer in self.trunk[: self.n_noisy]
        ]
        return numpy_networks.GaussianNetwork(*self.arrays(), to_array(self.knots), masks)

    def _mask(self, shape: tuple[int, ...]) -> Tensor:
        return self.uniform(shape, 0, 1).ge_(self.dropout).div_(1 - self.dropout)


class MixtureEnsemble(Ensemble):
    """A mixture of normals, under its likelihood."""

    head_share, gate_share = 0.2, 4.0

    def __init__(self, gates: np.ndarray, settings: Settings, rng: torch.Generator) -> None:
        super().__init__(gates, settings.hidden_layer_sizes, settings, rng)
        self.head = Linear(self.width, 1 + 3 * _COMPONENTS, gain=0.1, **self.factory)
        with torch.no_grad():
            self.head.bias[..., 1 : 1 + _COMPONENTS] = self.spaced(-1.5, 1.5, _COMPONENTS)
            self.head.bias[..., 1 + _COMPONENTS : 1 + 2 * _COMPONENTS] = -0.5

    def losses(self, features: Tensor, layers: list[Tensor], targets: Tensor) -> Tensor:
        centre, offsets, scales, logits = self.head(layers[-1]).split([1, *[_COMPONENTS] * 3], -1)
        scales = F.softplus(scales) + numpy_mixture.MIN_SCALE
        squares = ((targets[..., :1] - centre - offsets) / scales).square()
        return -(logits.log_softmax(-1) - _tamed(squares) / 2 - scales.log()).logsumexp(-1)

    def unexplained(self, losses: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        return (self.mean_by_target(losses, weights) - 0.5).exp()

    def network(self) -> numpy_networks.Network:
        return numpy_mixture.MixtureNetwork(*self.arrays(), numpy_mixture.KNOTS)


class LinkEnsemble(Ensemble):
    """Logits or a log rate, under the deviance of the settings' family."""

    head_share, gate_share = 0.2, 4.0

    def __init__(self, gates: np.ndarray, settings: Settings, rng: torch.Generator) -> None:
        super().__init__(gates, settings.hidden_layer_sizes, settings, rng)
        self.family = settings.family
        self.head = Linear(self.width, len(self.family.centre), gain=0.1, **self.factory)
        self.centre, self.start = (
            torch.tensor(values, dtype=torch.float32, device=rng.device)
            for values in (self.family.centre, self.family.start)
        )
        with torch.no_grad():
            self.head.bias[:] = self.start

    def by_network(self, targets: Tensor) -> Tensor:
        """One network has all the outputs, and learns from what was observed."""
        observed = (self.centre + self.family.scale * targets[..., 0]).clamp(min=0)
        return observed.expand(self.n_members, -1, -1)

    def losses(self, features: Tensor, layers: list[Tensor], targets: Tensor) -> Tensor:
        return self._deviance(self.head(layers[-1]), targets)

    def unexplained(self, losses: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        unaided = self._deviance(self.start.expand_as(targets), targets)
        return self.mean_by_target(losses, weights) / self.mean_by_target(unaided, weights)

    def network(self) -> numpy_networks.Network:
        return numpy_networks.LinkNetwork(*self.arrays(), np.arange(len(self.start), dtype=float))

    def _deviance(self, z: Tensor, y: Tensor) -> Tensor:
        if isinstance(self.family, Multinomial):
            return -(y * z.log_softmax(-1)).sum(-1)
        z, y = z[..., 0].clamp(-LOG_LIMIT, LOG_LIMIT), y[..., 0]
        if self.family.power == 1:
            return z.exp() - y + torch.xlogy(y, y) - y * z
        return 2 * ((z / 2).exp() - y.sqrt()).square() * (-z / 2).exp()


def _tamed(squares: Tensor) -> Tensor:
    """Grows as a logarithm past six standard deviations, so one outlier sets no variance."""
    limit = _OUTLIER**2
    return squares.clamp(max=limit) + limit * (squares / limit).clamp(min=1).log()


def pool_slopes(gradient: Tensor) -> Tensor:
    """Add the slopes' mean gradient to each, in place, so that the spread is learned first.

    Few rows reach a tail, so its slope alone would learn little before training stops.
    """
    slopes = gradient[..., 1:]
    slopes.add_(slopes.mean(dim=-1, keepdim=True), alpha=_POOLING)
    return gradient
