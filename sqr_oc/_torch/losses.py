"""Losses on a row's quantiles at the knots, between which the quantile function is straight."""

import torch
from torch import Tensor

# Beyond this probit a miss costs only logarithmically more, so one wild target cannot take over.
_WILD = 4.0


def interpolate(values: Tensor, knots: Tensor, levels: Tensor) -> Tensor:
    """The quantiles `(..., k)` at `levels`."""
    run = (torch.special.ndtri(levels) - knots[:-1, None]) / (knots[1] - knots[0])
    return values[..., :1] + values.diff() @ _within_pieces(run.T).T


def interval_nll(values: Tensor, knots: Tensor, limits: Tensor) -> Tensor:
    """Minus the log of the chance that the target lies between its `limits`, `(..., 2)`."""
    run = (limits[..., None] - values[..., None, :-1]) / (values.diff()[..., None, :] + 1e-6)
    z = knots[0] + (knots[1] - knots[0]) * _within_pieces(run).sum(-1)
    inside = z.clamp(-_WILD, _WILD)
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
