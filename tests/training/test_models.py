import numpy as np
import pytest
import torch
from scipy.special import ndtr

from sqr_oc._torch.models import GaussianEnsemble, QuantileEnsemble
from sqr_oc._torch.settings import Settings
from sqr_oc.distributions._maps import PiecewiseLinear

FEATURES = np.random.default_rng(0).normal(size=(30, 5))


def scrambled(kind, head, sizes, seed=0):
    generator = torch.Generator().manual_seed(seed)
    settings = Settings(head, sizes, 3, 0.0, 1.0, 0.03, 0.0, 32, 1, 10, False)
    model = kind(np.array([0, 0, 1, 2, 2]), settings, generator).eval()
    matrices, others = model.parameter_groups()
    with torch.no_grad():
        for parameter in matrices + [parameter for parameter, _ in others]:
            parameter.normal_(0, 0.5, generator=generator)
    return model


@pytest.mark.parametrize("head", ["monotone", "level_input"])
@pytest.mark.parametrize("sizes", [(8,), (8, 6, 7)])
def test_numpy_quantiles_equal_torch(head, sizes):
    model = scrambled(QuantileEnsemble, head, sizes)
    network = model.export()
    z = network.knots if head == "level_input" else np.linspace(-3.5, 3.5, 30)
    expected = model.head(model.hidden(torch.tensor(FEATURES).float()), ndtr(z)).sort().values
    found = [
        PiecewiseLinear(network.knots, v).forward(z[None]) for v in network.member_values(FEATURES)
    ]
    np.testing.assert_allclose(found, expected.detach(), rtol=1e-3, atol=1e-3)


def test_numpy_gaussian_equals_torch():
    model = scrambled(GaussianEnsemble, "gaussian", (8, 6))
    mean, variance, _ = model.export().moments(FEATURES)
    expected = model.head(model.hidden(torch.tensor(FEATURES).float())).detach()
    np.testing.assert_allclose(np.stack([mean, np.log(variance)], axis=2), expected, atol=1e-4)


def test_noise_follows_the_unexplained_share_and_ignores_a_wild_target():
    model, weights = scrambled(QuantileEnsemble, "monotone", (8, 6)), torch.ones(1, 1000)
    units = torch.ones(3, 500, 8)
    model.observe(torch.full((3, 1000), 0.3), weights)
    assert model.perturb(units).mean() == pytest.approx(1, abs=0.03)
    assert model.perturb(units).std() == pytest.approx(3**-0.5, abs=0.03)

    precise = torch.full((3, 1000), 0.01)
    precise[:, 0] = 500
    model.observe(precise, weights)
    assert torch.equal(model.perturb(units), units)


def test_resuming_restores_the_function():
    network = scrambled(QuantileEnsemble, "monotone", (8, 6)).export()
    other = scrambled(QuantileEnsemble, "monotone", (8, 6), seed=1)
    other.resume(network)
    np.testing.assert_allclose(other.export().values(FEATURES), network.values(FEATURES), atol=1e-4)
