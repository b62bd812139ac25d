import numpy as np
import pytest
import torch

from sqr_oc._torch import preconditioner
from sqr_oc._torch.optimiser import Optimiser


def move_after(gradient, steps=1):
    """The move once the same gradient has been seen `steps` times."""
    stepper, weights = (
        preconditioner.Preconditioner(*gradient.shape[1:]),
        torch.zeros_like(gradient),
    )
    for _ in range(steps):
        stepper.observe(gradient)
    stepper.move(weights, gradient, 1.0)
    return weights


@pytest.mark.parametrize(
    ("shape", "sides"), [((20, 6), [20, 6]), ((6, 20), [6, 20]), ((300, 6), [6]), ((6, 300), [6])]
)
def test_a_settled_step_reshapes_the_singular_values_by_the_closed_form(shape, sides):
    gradient = torch.randn((2, *shape), generator=torch.Generator().manual_seed(0))
    u, s, vt = np.linalg.svd(gradient.double().numpy(), full_matrices=False)
    trace = (s**2).sum(axis=1, keepdims=True)
    s = s / np.prod([s**2 + preconditioner._DAMPING * trace / n for n in sides], axis=0)
    s *= shape[1] ** 0.5 / np.linalg.norm(s, axis=1, keepdims=True)
    np.testing.assert_allclose(move_after(gradient, 3000), -(u * s[:, None]) @ vt, atol=2e-3)


def test_the_first_step_follows_the_gradient():
    gradient = torch.randn((1, 20, 6), generator=torch.Generator().manual_seed(0))
    assert torch.cosine_similarity(move_after(gradient).ravel(), -gradient.ravel(), dim=0) > 0.999


def test_each_member_moves_alone_whatever_the_size_of_its_gradient():
    gradient = torch.randn((1, 8, 5), generator=torch.Generator().manual_seed(0))
    moves = move_after(gradient * torch.tensor([1e-8, 1e8, 0.0, torch.nan])[:, None, None], 100)
    torch.testing.assert_close(
        moves[:2], move_after(gradient, 100).expand(2, 8, 5), atol=1e-3, rtol=0
    )
    assert not moves[2].any()
    assert moves[3].isnan().all()


def test_solves_badly_conditioned_least_squares():
    generator = torch.Generator().manual_seed(0)
    mixing = torch.linalg.qr(torch.randn(10, 10, generator=generator)).Q
    X = torch.randn(200, 10, generator=generator) * torch.logspace(0, -1.5, 10) @ mixing
    truth = torch.randn(1, 10, 4, generator=generator)
    weight, bias = torch.nn.Parameter(torch.zeros(1, 10, 4)), torch.nn.Parameter(torch.zeros(4))
    optimiser = Optimiser([weight], [(bias, 0.2)], 0)
    for step in range(500):
        optimiser.step((X @ (weight - truth) + bias).square().mean(), 0.05 * (1 - step / 500))
    torch.testing.assert_close(weight.detach(), truth, atol=0.05, rtol=0)


def test_the_adam_part_equals_torchs():
    ours, theirs = (torch.nn.Parameter(torch.linspace(-1, 2, 6)) for _ in range(2))
    optimiser, adam = Optimiser([], [(ours, 1.0)], 0), torch.optim.Adam([theirs], 0.1, (0.9, 0.99))
    for _ in range(20):
        optimiser.step((ours**4).sum(), 0.1)
        adam.zero_grad()
        (theirs**4).sum().backward()
        adam.step()
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
