"""A linear layer that can hold several ensemble members and take its own generator."""

import torch
from torch import Tensor, nn

from sqr_oc._persistence import public


@public("sqr_oc.nn")
class Linear(nn.Module):
    """`x @ weight + bias`. With members, the result has shape `(n_members, n, out_features)`."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        n_members: int | None = None,
        *,
        gain: float = 1.0,
        generator: torch.Generator | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        members = () if n_members is None else (n_members,)
        bound = gain / in_features**0.5

        def draw(rows: int) -> nn.Parameter:
            values = torch.empty(*members, rows, out_features, device=device, dtype=dtype)
            return nn.Parameter(values.uniform_(-bound, bound, generator=generator))

        self.weight, self.bias = draw(in_features), draw(1)

    def forward(self, x: Tensor, gate: Tensor | None = None) -> Tensor:
        """`gate` scales each input. It is applied to the weights, where it costs least."""
        if x.shape[-1] != self.weight.shape[-2]:
            raise ValueError(
                f"The layer takes {self.weight.shape[-2]} features in the last dimension, "
                f"but it received shape {tuple(x.shape)}."
            )
        weight = self.weight if gate is None else self.weight * gate
        if weight.ndim == 2:
            return x @ weight + self.bias[0]
        return torch.baddbmm(self.bias, x.expand(len(weight), -1, -1), weight)

    def extra_repr(self) -> str:
        return f"weight={tuple(self.weight.shape)}"
