import numpy as np
import pytest
import torch
from scipy.special import ndtr

from sqr_oc._sqr.objectives import GaussianEnsemble, MixtureEnsemble, QuantileEnsemble
from sqr_oc._sqr.settings import Settings
from sqr_oc.distributions._maps import PiecewiseLinear

FEATURES = np.random.default_rng(0).normal(size=(30, 5))


def scrambled(kind, head, sizes, seed=0, **more):
    generator = torch.Generator().manual_seed(seed)
    settings = Settings(head, sizes, 3, 0.0, 1.0, 0.03, 0.0, 32, 1, 10, False, **more)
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
    expected = model.head(model.hidden(torch.tensor(FEATURES).float())[-1], ndtr(z)).sort().values
    found = [
        PiecewiseLinear(network.knots, v).forward(z[None]) for v in network.member_values(FEATURES)
    ]
    np.testing.assert_allclose(found, expected.detach(), rtol=1e-3, atol=1e-3)


def test_numpy_gaussian_equals_torch():
    model = scrambled(GaussianEnsemble, "gaussian", (8, 6))
    mean, variance, _ = model.export().moments(FEATURES)
    expected = model.head(model.hidden(torch.tensor(FEATURES).float())[-1]).detach()
    np.testing.assert_allclose(np.stack([mean, np.log(variance)], axis=2), expected, atol=1e-4)


def test_noise_follows_the_unexplained_share_and_ignores_a_wild_target():
    model, weights = scrambled(QuantileEnsemble, "monotone", (8, 6)), torch.ones(1, 1000)

    def observe(losses):
        model.losses = lambda features, *_: features[..., 0]
        model.validate(losses[..., None].expand(3, 1000, 5), torch.zeros(1000, 1, 1), weights)

    observe(torch.full((3, 1000), 0.3))
    assert model.noise_factors((500, 8)).mean() == pytest.approx(1, abs=0.03)
    assert model.noise_factors((500, 8)).std() == pytest.approx(3**-0.5, abs=0.03)

    precise = torch.full((3, 1000), 0.01)
    precise[:, 0] = 500
    observe(precise)
    assert model.noise_factors((500, 8)) is None


def test_resuming_restores_the_function():
    network = scrambled(QuantileEnsemble, "monotone", (8, 6)).export()
    other = scrambled(QuantileEnsemble, "monotone", (8, 6), seed=1)
    other.resume([network])
    np.testing.assert_allclose(other.export().values(FEATURES), network.values(FEATURES), atol=1e-4)


def test_a_mixtures_quantiles_invert_the_likelihood_that_torch_trains():
    model, y = scrambled(MixtureEnsemble, "mixture", (8,)), torch.linspace(-25, 25, 5001)
    rows = torch.tensor(FEATURES[:1]).float().expand(5001, -1)
    cdf = (
        (-model(rows, y[:, None, None]).detach()).exp().mean(dim=0).cumsum(0)
        * 0.01
        / np.sqrt(2 * np.pi)
    )
    network = model.export()
    found = np.interp(network.values(FEATURES[:1])[0], y + 0.005, cdf)
    np.testing.assert_allclose(found, ndtr(network.knots), atol=0.01)


def test_the_chance_of_each_target_matches_the_exported_constrained_networks():
    settings = {
        "by_likelihood": (True, True),
        "by_pinball": (False, False),
        "signs": (1, 0, 0, -1, 0),
    }
    model = scrambled(QuantileEnsemble, "monotone", (8, 6), **settings)
    model.head.linear.bias.data[..., 1:] += 3
    limits, surprises = np.array([[-0.5, 0.7]]), []
    for network in map(model.export, range(2)):
        for values in network.member_values(FEATURES):
            low, high = PiecewiseLinear(network.knots, values).inverse(limits, "right").T
            surprises.append(
                np.where((low > -3) & (high < 3), -np.log(ndtr(high) - ndtr(low) + 1e-99), np.nan)
            )
    expected = np.reshape(surprises, (2, 3, 30)).mean(axis=0)
    found = 4 * model(torch.tensor(FEATURES).float(), torch.tensor([0, -0.5, 0.7]).expand(30, 2, 3))
    inside = ~np.isnan(expected)
    assert inside.mean() > 0.5
    np.testing.assert_allclose(found.detach()[inside], expected[inside], rtol=1e-3)
