"""Steps for a weight matrix that move it about equally far in every direction.

This is Shampoo (Gupta, Koren and Singer, 2018), with a damped inverse for each inverse root. The
inverses change slowly and are reused, so a step costs about three matrix products.
"""

import torch
from torch import Tensor

_MEMORY = 0.9
# The damping, in mean eigenvalues. It starts high: the first gradients are mostly signal, and
# preconditioning them would let the network fit the noise before the plain trends.
_DAMPING = 0.15
_EARLY_DAMPING = 4000.0
# In steps. Half as often saves a tenth of the time, and costs about 0.5% of CRPS on new rows.
_LOOK_EVERY = 2
_INVERT_EVERY = 16
# Beyond this, preconditioning the long side of an oblong matrix costs more than the layer itself.
_LONGEST = 256


class Preconditioner:
    """Learns how the gradients of a stack of matrices correlate along rows and columns."""

    def __init__(self, n_rows: int, n_columns: int) -> None:
        longest = max(_LONGEST, 4 * min(n_rows, n_columns))
        self._sides = [side for side, n in enumerate([n_rows, n_columns]) if n <= longest]
        self._norm = n_columns**0.5
        self._grams: dict[int, Tensor] = {}
        self._inverses: dict[int, Tensor] = {}
        self._steps, self._due = 0, 1

    def observe(self, gradient: Tensor) -> None:
        """Take in one step's gradients, `(stack, n_rows, n_columns)`."""
        self._steps += 1
        due = self._steps == self._due
        if due or self._steps % _LOOK_EVERY == 0:
            for side in self._sides:
                pair = (gradient.mT, gradient) if side else (gradient, gradient.mT)
                if side in self._grams:
                    self._grams[side].baddbmm_(*pair, beta=_MEMORY)
                else:
                    self._grams[side] = torch.bmm(*pair)
        if due:
            damping = _DAMPING + _EARLY_DAMPING / self._steps**2
            for side, gram in self._grams.items():
                self._inverses[side] = _damped_inverse(gram, damping)
            # The gradients change fastest at the start.
            self._due += min(1 + self._steps // 2, _INVERT_EVERY)

    def move(self, weights: Tensor, direction: Tensor, rate: float) -> None:
        """Subtract the preconditioned `direction`, with a typical column of length `rate`."""
        for side, inverse in self._inverses.items():
            direction = torch.bmm(direction, inverse) if side else torch.bmm(inverse, direction)
        norms = torch.linalg.vector_norm(direction, dim=(1, 2), keepdim=True).clamp_(min=1e-12)
        weights.addcdiv_(direction, norms, value=-rate * self._norm)


def _damped_inverse(grams: Tensor, damping: float) -> Tensor:
    means = grams.diagonal(dim1=1, dim2=2).mean(dim=1).clamp(min=1e-30)
    identity = torch.eye(grams.shape[1], dtype=grams.dtype, device=grams.device)
    # This form does not raise on NaN, which the training loop reports as divergence.
    factor, _ = torch.linalg.cholesky_ex(grams / means[:, None, None] + damping * identity)
    return torch.cholesky_inverse(factor)
