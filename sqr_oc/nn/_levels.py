"""The levels that heads and losses take."""

from collections.abc import Sequence

import torch
from torch import Tensor

Levels = Tensor | Sequence[float] | float


def as_levels(levels: Levels, like: Tensor) -> Tensor:
    """Levels of shape `(k,)` or `(n, k)`, on the device of `like` and in at least float32."""
    dtype = torch.promote_types(like.dtype, torch.float32)
    found = torch.as_tensor(levels, dtype=dtype, device=like.device)
    if found.ndim > 2:
        raise ValueError(f"levels must have shape (k,) or (n, k); got {tuple(found.shape)}.")
    # Reading a value back from a GPU would stall every training step.
    if found.is_cpu and not all(0 < end.item() < 1 for end in found.aminmax()):
        raise ValueError(f"levels must be strictly between 0 and 1; got {found}.")
    return found if found.ndim else found[None]
