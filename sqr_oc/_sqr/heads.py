"""Output layers that turn a row's features into its quantiles at any levels."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sqr_oc._persistence import public
from sqr_oc._sqr.loss import Levels, as_levels
from sqr_oc._torch.linear import Linear

_REACH = 3.0


@public("sqr_oc.nn")
class MonotoneQuantileHead(nn.Module):
    """Quantiles that cannot cross, from one pass of the backbone.

    One linear layer gives a median and a positive slope for each piece of a function that is
    piecewise linear in the probit of the level. Equal slopes make a normal distribution.

    Parameters
    ----------
    in_features : int
        The width of the backbone's output.
    n_knots : int, default=13
        An odd number of knots, evenly spaced on probits from -3 to 3. The end pieces carry on.
    n_members : int, optional
        Hold this many independent heads, and give results a leading dimension of that size.
    generator, device, dtype : optional
        The source of the initial weights, and where and how they are kept.

    Examples
    --------
    >>> import torch
    >>> from sqr_oc.nn import MonotoneQuantileHead
    >>> MonotoneQuantileHead(in_features=4)(torch.ones(8, 4), [0.1, 0.5, 0.9]).shape
    torch.Size([8, 3])
    """

    knots: Tensor
    _start: Tensor
    _low: Tensor
    _high: Tensor

    def __init__(
        self,
        in_features: int,
        n_knots: int = 13,
        *,
        n_members: int | None = None,
        generator: torch.Generator | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if n_knots < 3 or n_knots % 2 == 0:
            raise ValueError(f"n_knots must be an odd number of at least 3; got {n_knots}.")
        self.linear = Linear(
            in_features,
            n_knots,
            n_members,
            gain=0.1,
            generator=generator,
            device=device,
            dtype=dtype,
        )
        knots = torch.linspace(-_REACH, _REACH, n_knots, device=device, dtype=dtype)
        self.register_buffer("knots", knots)
        # A piece starts at its end nearer the median, and runs between `low` and `high` from there.
        start = torch.cat([knots[1 : n_knots // 2 + 1], knots[n_knots // 2 : -1]])
        low, high = knots[:-1] - start, knots[1:] - start
        low[0], high[-1] = -torch.inf, torch.inf
        for name, values in [("_start", start), ("_low", low), ("_high", high)]:
            self.register_buffer(name, values[:, None], persistent=False)

    def forward(self, features: Tensor, levels: Levels) -> Tensor:
        """The quantiles of `features` `(n, in_features)` at `levels`, `(k,)` or `(n, k)`.

        Returns
        -------
        Tensor of shape (n, k)
            With `n_members`, it has a leading dimension of that size.
        """
        raw = self.linear(features)
        median, slopes = raw.split_with_sizes([1, len(self._start)], dim=-1)
        slopes = F.softplus(slopes.contiguous())
        run = self._runs(torch.special.ndtri(as_levels(levels, raw)).to(raw.dtype))
        return median + (slopes @ run if run.ndim == 2 else (slopes[..., None] * run).sum(-2))

    def _runs(self, probits: Tensor) -> Tensor:
        """How much of each piece lies between the median and each probit, with its sign."""
        return (probits[..., None, :] - self._start).clamp(self._low, self._high)


@public("sqr_oc.nn")
class LevelInputHead(nn.Module):
    """The paper's own form: one hidden layer that takes the level as a further input.

    The level enters as its probit. Nothing orders the outputs, so sort them along the levels.

    Parameters
    ----------
    in_features : int
        The width of the backbone's output, or of the table if there is no backbone.
    hidden_features : int, default=64
        The width of the hidden layer, which runs once for each row and level.
    n_members : int, optional
        Hold this many independent heads, and give results a leading dimension of that size.
    generator, device, dtype : optional
        The source of the initial weights, and where and how they are kept.

    Examples
    --------
    >>> import torch
    >>> from sqr_oc.nn import LevelInputHead
    >>> LevelInputHead(in_features=4)(torch.ones(8, 4), [0.1, 0.5, 0.9]).shape
    torch.Size([8, 3])
    """

    def __init__(
        self,
        in_features: int,
        hidden_features: int = 64,
        *,
        n_members: int | None = None,
        generator: torch.Generator | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()

        def linear(inputs: int, outputs: int) -> Linear:
            return Linear(
                inputs, outputs, n_members, generator=generator, device=device, dtype=dtype
            )

        self.from_features = linear(in_features, hidden_features)
        self.from_level = linear(1, hidden_features)
        self.output = linear(hidden_features, 1)

    def forward(self, features: Tensor, levels: Levels) -> Tensor:
        """The quantiles of `features` `(n, in_features)` at `levels`, `(k,)` or `(n, k)`.

        Returns
        -------
        Tensor of shape (n, k)
            With `n_members`, it has a leading dimension of that size.
        """
        rows = self.from_features(features)
        z = torch.atleast_2d(torch.special.ndtri(as_levels(levels, rows))).to(rows.dtype)
        shifts = self.from_level(z.reshape(-1, 1)).unflatten(-2, z.shape)
        hidden = F.relu(rows[..., None, :] + shifts)
        return self.output(hidden.flatten(-3, -2)).reshape(hidden.shape[:-1])
