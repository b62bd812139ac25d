"""The default network's gradient, written out.

On layers this small, autograd's bookkeeping costs about as much as the arithmetic. The modules'
`forward` stays the definition: every other network trains through it, and a test holds the two
gradients equal.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from sqr_oc._sqr.batches import Batch
from sqr_oc._sqr.ensemble import GATE_LIMIT, Ensemble
from sqr_oc._sqr.heads import MonotoneQuantileHead
from sqr_oc._sqr.objectives import QuantileEnsemble, pool_slopes
from sqr_oc._torch.linear import Linear

_through_hardswish = torch.ops.aten.hardswish_backward.default


class Backprop:
    """Fills `gradients`, a tensor for each parameter, with those of a batch's weighted loss."""

    def __init__(
        self, model: QuantileEnsemble, head: MonotoneQuantileHead, gradients: dict[Tensor, Tensor]
    ) -> None:
        self.model, self.head, self.gradients = model, head, gradients
        self.trunk: list[Linear] = list(model.trunk)

    @classmethod
    def of(cls, model: Ensemble, gradients: dict[Tensor, Tensor]) -> "Backprop | None":
        """For a trunk under the monotone head and the pinball loss alone, and else None."""
        plain = len(model.trunk) > 0 and model.monotone is None and not model.any_likelihood
        head = model.head
        if plain and isinstance(model, QuantileEnsemble) and isinstance(head, MonotoneQuantileHead):
            return cls(model, head, gradients)
        return None

    @torch.inference_mode()
    def __call__(self, batch: Batch) -> Tensor:
        """The weighted sum of the rows' losses."""
        model, gate = self.model, self.model.gate()
        x, tape = batch.features.expand(model.n_networks, -1, -1), []
        for i, layer in enumerate(self.trunk):
            before = torch.baddbmm(layer.bias, x, layer.weight if i else layer.weight * gate)
            noise = model.noise_factors(before.shape[1:]) if i < model.n_noisy else None
            tape.append((layer, x, before, noise))
            x = F.hardswish(before) if noise is None else F.hardswish(before).mul_(noise)

        above = self.head.linear
        loss, flow = self._pinball(torch.baddbmm(above.bias, x, above.weight), batch)
        pool_slopes(self._record(above, x, flow))
        for layer, x, before, noise in reversed(tape):
            flow = torch.bmm(flow, above.weight.mT)
            flow = _through_hardswish(flow if noise is None else flow.mul_(noise), before)
            of_weight, above = self._record(layer, x, flow), layer

        # The first layer's weights were gated, and features that share a gate add up in it.
        by_feature = (of_weight.mul_(gate) * above.weight).sum(dim=2, keepdim=True)
        of_gates = self.gradients[model.log_gate].zero_().index_add_(1, model.gates, by_feature)
        of_gates.mul_(model.log_gate.abs() < GATE_LIMIT)
        return loss

    def _pinball(self, raw: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The loss, and its gradient in the head's raw median and slopes."""
        model, weights = self.model, batch.weights
        if model.n_targets > 1:
            weights = weights.repeat_interleave(model.n_targets, dim=0)
        targets = model.less_skip_connection(batch.features, model.by_network(batch.targets))
        levels = model.criterion._draw(raw.device)
        runs, slopes = self.head._runs(torch.special.ndtri(levels)), raw[..., 1:].contiguous()
        excess = (F.softplus(slopes) @ runs).add_(raw[..., :1] - targets)
        # The loss is the excess times `push`, which is therefore its gradient too.
        push = excess.sign().add_(1).sub_(levels, alpha=2)
        push.mul_(weights[..., None] / (2 * len(levels) * model.n_targets))
        of_raw = [push.sum(dim=2, keepdim=True), (push @ runs.T).mul_(slopes.sigmoid_())]
        return excess.mul_(push).sum(), torch.cat(of_raw, dim=2)

    def _record(self, layer: Linear, x: Tensor, flow: Tensor) -> Tensor:
        """Write a layer's gradients, from its input and its output's. Give the weight's."""
        torch.sum(flow, dim=1, keepdim=True, out=self.gradients[layer.bias])
        return torch.bmm(x.mT, flow, out=self.gradients[layer.weight])
