"""The pinball loss, and its average over random levels."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from sqr_oc._persistence import public

# Beyond this probit a miss costs only logarithmically more, so one outlier cannot take over.
_OUTLYING = 4.0

Levels = Tensor | Sequence[float] | float


@public("sqr_oc.nn")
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


@public("sqr_oc.nn")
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


def interpolate(values: Tensor, knots: Tensor, levels: Tensor) -> Tensor:
    """The quantiles `(..., k)` at `levels`."""
    run = (torch.special.ndtri(levels) - knots[:-1, None]) / (knots[1] - knots[0])
    return values[..., :1] + values.diff() @ _within_pieces(run.T).T


def interval_nll(values: Tensor, knots: Tensor, limits: Tensor) -> Tensor:
    """Minus the log of the chance that the target lies between its `limits`, `(..., 2)`."""
    run = (limits[..., None] - values[..., None, :-1]) / (values.diff()[..., None, :] + 1e-6)
    z = knots[0] + (knots[1] - knots[0]) * _within_pieces(run).sum(-1)
    inside = z.clamp(-_OUTLYING, _OUTLYING)
    z = inside + z.sign() * (z - inside).abs().log1p()
    # The lower tail has the more digits, so an interval in the upper one is mirrored.
    z = torch.where(z.sum(-1, keepdim=True) > 0, -z.flip(-1), z)
    low, high = torch.special.log_ndtr(z).unbind(-1)
    return -high - (1e-7 - (low - high).clamp(max=0).expm1()).log()


def _within_pieces(run: Tensor) -> Tensor:
    """Each piece's share, from 0 to 1, along the last axis. The two end pieces carry on."""
    low, high = run.new_zeros(run.shape[-1]), run.new_ones(run.shape[-1])
    low[0], high[-1] = -torch.inf, torch.inf
    return run.clamp(low, high)
