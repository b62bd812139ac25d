import numpy as np
import pytest
import torch

from sqr_oc._sqr.backprop import Backprop
from sqr_oc._sqr.batches import Batch
from sqr_oc._sqr.objectives import GaussianEnsemble, QuantileEnsemble
from tests.training.test_models import scrambled


@pytest.mark.parametrize("sizes", [(8,), (8, 6), (8, 8, 7)])
@pytest.mark.parametrize("n_targets", [1, 2])
@pytest.mark.parametrize("extras", [False, True])
def test_the_written_gradient_equals_autograds(sizes, n_targets, extras):
    flags = {"by_likelihood": (False,) * n_targets, "by_pinball": (True,) * n_targets}
    model = scrambled(QuantileEnsemble, "monotone", sizes, **flags).train()
    rng = np.random.default_rng(0)
    if extras:
        model.noise = torch.linspace(0.2, 1, n_targets).repeat(3)[:, None, None]
        model.follow(rng.normal(size=(3, 6, n_targets)))
        model.log_gate.data[0, 1] = -25  # past its limit
    drawn = rng.normal(size=(40, 5)), rng.normal(size=(40, n_targets, 1)), rng.poisson(1, (3, 40))
    batch = Batch(*(torch.tensor(part).float() for part in drawn))

    model.rng.manual_seed(1)
    expected = (model(batch.features, batch.targets) * batch.weights).sum()
    expected.backward()
    gradients = {one: torch.full_like(one, torch.nan) for one in model.parameters()}
    model.rng.manual_seed(1)
    torch.testing.assert_close(Backprop.of(model, gradients)(batch), expected.detach())
    for parameter, gradient in gradients.items():
        torch.testing.assert_close(gradient, parameter.grad, rtol=1e-4, atol=1e-4)
    assert not extras or gradients[model.log_gate][0, 1] == 0


@pytest.mark.parametrize(
    ("kind", "head", "sizes", "more"),
    [
        (QuantileEnsemble, "monotone", (), {}),
        (QuantileEnsemble, "level_input", (8, 6), {}),
        (QuantileEnsemble, "monotone", (8,), {"by_likelihood": (True,)}),
        (QuantileEnsemble, "monotone", (8,), {"signs": (1, 0, 0, 0, 0)}),
        (GaussianEnsemble, "gaussian", (8,), {}),
    ],
)
def test_other_networks_are_left_to_autograd(kind, head, sizes, more):
    assert Backprop.of(scrambled(kind, head, sizes, **more), {}) is None
