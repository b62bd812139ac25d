"""Preconditioned steps for the hidden matrices and Adam for the rest, on one flat vector.

The networks are small, so a step costs what its calls into torch cost. A flat vector makes Adam,
the weight average and a checkpoint a few calls each, however many layers there are.
"""

from itertools import groupby
from typing import cast

import torch
from torch import Tensor, nn

from sqr_oc._torch.preconditioner import Preconditioner

_MOMENTUM = 0.95
_ADAM_FIRST, _ADAM_SECOND = 0.9, 0.99


class Optimiser:
    """Takes over the storage of `matrices` and `others`; `weights` is all of it.

    `others` pairs each parameter with its share of the learning rate. `gradients` has, for each
    parameter, the tensor from which the next move reads its gradient.
    """

    def __init__(
        self, matrices: list[nn.Parameter], others: list[tuple[nn.Parameter, float]], decay: float
    ) -> None:
        self._parameters = matrices + [parameter for parameter, _ in others]
        self.weights = torch.cat([p.detach().flatten() for p in self._parameters])
        nn.utils.vector_to_parameters(self.weights, self._parameters)
        self._decay, self._steps = decay, 0
        self._gradient = torch.zeros_like(self.weights)
        parts = self._gradient.split([p.numel() for p in self._parameters])
        self.gradients: dict[Tensor, Tensor] = {
            p: part.view_as(p) for p, part in zip(self._parameters, parts, strict=True)
        }
        momentum = torch.zeros_like(self.weights)
        vectors = (self.weights, self._gradient, momentum)

        # Neighbouring layers of one shape are preconditioned as one stack.
        self._stacks, start = [], 0
        for shape, group in groupby(matrices, lambda p: p.shape[1:]):
            stop = start + sum(p.numel() for p in group)
            views = [vector[start:stop].view(-1, *shape) for vector in vectors]
            self._stacks.append((Preconditioner(*shape), views))
            start = stop
        self._rest = [vector[start:] for vector in vectors]
        self._shares = torch.cat([p.new_full((p.numel(),), share) for p, share in others])
        self._second = torch.zeros_like(self._shares)

    def step(self, loss: Tensor, rate: float) -> None:
        """Move the weights down the gradient of `loss`."""
        self.differentiate(loss)
        self.move(rate)

    def differentiate(self, loss: Tensor) -> None:
        """Fill `gradients` with those of `loss`, by autograd."""
        loss.backward()  # DistributedDataParallel shares gradients only through this call
        gradients = [cast(Tensor, parameter.grad).flatten() for parameter in self._parameters]
        torch.cat(gradients, out=self._gradient)
        for parameter in self._parameters:
            parameter.grad = None

    @torch.inference_mode()
    def move(self, rate: float) -> None:
        """Move the weights down `gradients`, which this uses up."""
        self._steps += 1
        for preconditioner, (weights, gradient, momentum) in self._stacks:
            weights.add_(weights, alpha=-min(1.0, rate * self._decay))
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            preconditioner.observe(gradient)
            preconditioner.move(weights, gradient.lerp_(momentum, _MOMENTUM), rate)

        weights, gradient, momentum = self._rest
        momentum.lerp_(gradient, 1 - _ADAM_FIRST)
        self._second.lerp_(gradient * gradient, 1 - _ADAM_SECOND)
        unbias = (1 - _ADAM_SECOND**self._steps) ** 0.5 / (1 - _ADAM_FIRST**self._steps)
        spread = self._second.sqrt().clamp_(min=1e-9)
        weights.addcdiv_(momentum * self._shares, spread, value=-rate * unbias)
