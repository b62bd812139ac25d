"""The levels that heads and losses take."""

from collections.abc import Sequence

import torch
from torch import Tensor

Levels = Tensor | Sequence[float] | float


def as_levels(levels: Levels, like: Tensor) -> Tensor:
    """Levels of shape `(k,)` or `(n, k)`, on the device of `like` and in at least float32."""
    dtype = torch.promote_types(like.dtype, torch.float32)
    levels = torch.atleast_1d(torch.as_tensor(levels, dtype=dtype, device=like.device))
    if levels.ndim > 2:
        raise ValueError(f"levels must have shape (k,) or (n, k); got {tuple(levels.shape)}.")
    # Reading a value back from a GPU would stall every training step.
    if levels.is_cpu and not (levels.min() > 0 and levels.max() < 1):
        raise ValueError(f"levels must be strictly between 0 and 1; got {levels}.")
    return levels
