"""Muon for the hidden matrices and Adam for the rest, on one flat vector of weights.

The networks are small, so a step costs what its calls into torch cost. A flat vector makes Adam,
the weight average and a checkpoint a few calls each, however many layers there are.
"""

from itertools import groupby

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
_SECOND_MOMENTUM = 0.99
# Each row is the odd quintic closest to 1 on the range that the row before leaves. Together they
# take singular values from [0.002, 1] into [0.63, 1.37].
_NEWTON_SCHULZ = (
    (8.3527, -24.239, 17.6232),
    (4.0876, -2.981, 0.5485),
    (3.737, -2.7397, 0.5219),
    (2.8659, -2.1053, 0.4528),
)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of each matrix in a batch towards 1, as Muon does."""
    if matrices.shape[1] < matrices.shape[2]:
        return orthogonalise(matrices.mT.contiguous()).mT
    x = matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-12)
    for a, b, c in _NEWTON_SCHULZ:
        gram = torch.bmm(x.mT, x)
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        x = torch.bmm(x, factor)
    return x


class Optimiser:
    """Takes over the storage of `matrices` and `others`; `weights` is all of it.

    `others` pairs each parameter with its share of the learning rate.
    """

    def __init__(
        self, matrices: list[nn.Parameter], others: list[tuple[nn.Parameter, float]], decay: float
    ) -> None:
        self._parameters = matrices + [parameter for parameter, _ in others]
        self.weights = torch.cat([p.detach().flatten() for p in self._parameters])
        nn.utils.vector_to_parameters(self.weights, self._parameters)
        self._decay, self._steps = decay, 0
        self._momentum = torch.zeros_like(self.weights)
        self._shares = torch.cat([p.new_full((p.numel(),), share) for p, share in others])
        self._second = torch.zeros_like(self._shares)
        # Neighbouring layers of one shape are orthogonalised as one batch.
        self._blocks, self._n_muon = [], 0
        for shape, group in groupby(matrices, lambda p: p.shape[1:]):
            size = sum(p.numel() for p in group)
            self._blocks.append((slice(self._n_muon, self._n_muon + size), shape))
            self._n_muon += size

    def step(self, loss: Tensor, rate: float) -> None:
        """Move the weights down the gradient of `loss`."""
        gradient = torch.cat([g.flatten() for g in torch.autograd.grad(loss, self._parameters)])
        self._steps += 1
        self._momentum.lerp_(gradient, 1 - _MOMENTUM)
        self.weights[: self._n_muon].mul_(max(0.0, 1 - rate * self._decay))
        for block, shape in self._blocks:
            ahead = gradient[block].lerp(self._momentum[block], _MOMENTUM).view(-1, *shape)
            scale = max(1, shape[1] / shape[0]) ** 0.5
            self.weights[block].view(-1, *shape).sub_(orthogonalise(ahead), alpha=rate * scale)

        rest = slice(self._n_muon, None)
        self._second.lerp_(gradient[rest].square(), 1 - _SECOND_MOMENTUM)
        unbias = (1 - _SECOND_MOMENTUM**self._steps) ** 0.5 / (1 - _MOMENTUM**self._steps)
        self.weights[rest].addcdiv_(
            self._momentum[rest] * self._shares,
            self._second.sqrt().add_(1e-9),
            value=-rate * unbias,
        )
