"""The pinball loss, and its average over random levels."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from sqr_oc.nn._levels import Levels, as_levels


class PinballLoss(nn.Module):
    """max(t (y - q), (t - 1)(y - q)) for a prediction q of the quantile at level t.

    Parameters
    ----------
    reduction : {"mean", "sum", "none"}, default="mean"
        How to combine the `(n, k)` losses.

    Examples
    --------
    >>> import torch
    >>> from sqr_oc.nn import PinballLoss
    >>> PinballLoss()(torch.tensor([[1.0]]), torch.tensor([3.0]), levels=0.25)
    tensor(0.5000)
    """

    def __init__(self, reduction: str = "mean") -> None:
        super().__init__()
        if reduction not in ("mean", "sum", "none"):
            raise ValueError(f"reduction must be 'mean', 'sum' or 'none'; got {reduction!r}.")
        self.reduction = reduction

    def forward(self, quantiles: Tensor, target: Tensor, levels: Levels) -> Tensor:
        """Score `quantiles` `(n, k)` at `levels`, `(k,)` or `(n, k)`, against `target` `(n,)`.

        Returns
        -------
        Tensor
            A scalar, or each row's loss at each level under `reduction="none"`.
        """
        levels = as_levels(levels, quantiles)
        if target.ndim > 1 and target.shape[-1] == 1 and target.ndim == quantiles.ndim:
            target = target[..., 0]
        shape = (*target.shape, levels.shape[-1])
        if target.ndim == 0 or quantiles.shape[-len(shape) :] != shape:
            raise ValueError(
                f"quantiles must have shape (n, k) for n targets and k levels; got quantiles "
                f"{tuple(quantiles.shape)}, target {tuple(target.shape)} and levels "
                f"{tuple(levels.shape)}."
            )
        excess = quantiles - target[..., None]
        loss = excess * torch.add(0.5 - levels, excess.detach().sign(), alpha=0.5)
        return loss if self.reduction == "none" else getattr(loss, self.reduction)()


class SimultaneousQuantileLoss(nn.Module):
    """The pinball loss at fresh random levels: equation 1 of Tagasovska and Lopez-Paz (2019).

    Each call draws one level from each of `n_levels` equal parts of (0, 1). The expected value is
    the same as for uniform levels, half the CRPS, with far less noise.

    Parameters
    ----------
    n_levels : int, default=16
        The levels drawn at each call. All rows share them.
    reduction : {"mean", "sum", "none"}, default="mean"
        How to combine the `(n, n_levels)` losses.
    generator : torch.Generator, optional
        The source of the levels, on the target's device. The default is torch's global one.

    Examples
    --------
    >>> import torch
    >>> from sqr_oc.nn import MonotoneQuantileHead, SimultaneousQuantileLoss
    >>> head = MonotoneQuantileHead(in_features=4)
    >>> SimultaneousQuantileLoss()(head, torch.ones(8, 4), torch.zeros(8)).backward()
    """

    def __init__(
        self, n_levels: int = 16, reduction: str = "mean", generator: torch.Generator | None = None
    ) -> None:
        super().__init__()
        if n_levels < 1:
            raise ValueError(f"n_levels must be at least 1; got {n_levels}.")
        self.n_levels = int(n_levels)
        self.generator = generator
        self.pinball = PinballLoss(reduction)

    def forward(
        self, model: Callable[[Tensor, Tensor], Tensor], inputs: Tensor, target: Tensor
    ) -> Tensor:
        """Score `model(inputs, levels)`, of shape `(n, n_levels)`, against `target` `(n,)`.

        Returns
        -------
        Tensor
            A scalar, or each row's loss at each level under `reduction="none"`.
        """
        levels = self._draw(target.device)
        return self.pinball(model(inputs, levels), target, levels)

    def _draw(self, device: torch.device) -> Tensor:
        levels = torch.empty(self.n_levels, dtype=torch.float32, device=device)
        levels.uniform_(1e-4, 1 - 1e-4, generator=self.generator)
        levels = (levels + torch.arange(self.n_levels, device=device)) / self.n_levels
        return levels.clamp(max=1 - 1e-7)
