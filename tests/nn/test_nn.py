import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import mean_pinball_loss

from sqr_oc import nn

HEADS = [nn.MonotoneQuantileHead, nn.LevelInputHead]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_pinball_matches_scikit_learn():
    quantiles, y, levels = torch.randn(50, 2), torch.randn(50), [0.1, 0.8]
    expected = np.mean(
        [mean_pinball_loss(y, q, alpha=t) for q, t in zip(quantiles.T, levels, strict=True)]
    )
    assert nn.PinballLoss()(quantiles, y, levels) == pytest.approx(expected)
    assert nn.PinballLoss("sum")(quantiles, y[:, None], levels) == pytest.approx(100 * expected)
    with pytest.raises(ValueError, match=r"got quantiles \(50,\)"):
        nn.PinballLoss()(quantiles[:, 0], y, 0.5)
    with pytest.raises(ValueError, match="between 0 and 1"):
        nn.PinballLoss()(quantiles, y, [5, 95])


def test_the_simultaneous_loss_averages_to_half_the_crps():
    def standard_normal(inputs, levels):
        return torch.special.ndtri(levels).expand(len(inputs), -1)

    y = torch.zeros(1)
    draws = [nn.SimultaneousQuantileLoss()(standard_normal, y, y).item() for _ in range(500)]
    assert np.mean(draws) == pytest.approx((2 * stats.norm.pdf(0) - np.pi**-0.5) / 2, rel=0.01)
    assert np.std(draws) > 0


@pytest.mark.parametrize("seed", range(5))
def test_the_monotone_head_cannot_cross(seed):
    torch.manual_seed(seed)
    head = nn.MonotoneQuantileHead(6, dtype=torch.float64)
    torch.nn.init.normal_(head.linear.weight, std=3)
    assert (head(torch.randn(100, 6).double(), torch.rand(200).sort().values).diff() >= 0).all()


@pytest.mark.parametrize("kind", HEADS)
@pytest.mark.parametrize("n_members", [None, 3])
def test_heads_are_ordinary_modules(kind, n_members, device):
    head = kind(4, n_members=n_members).to(device, torch.float64)
    x, levels = (
        torch.randn(5, 4).to(device, torch.float64),
        torch.rand(5, 2).to(device, torch.float64),
    )
    by_row = head(x, levels)
    assert by_row.shape == ((5, 2) if n_members is None else (3, 5, 2))
    torch.testing.assert_close(head(x, levels[3])[..., 3, :], by_row[..., 3, :])
    assert torch.autograd.gradcheck(head, (x.requires_grad_(), levels))
    other = kind(4, n_members=n_members, device=device, dtype=torch.float64)
    other.load_state_dict(head.state_dict())
    torch.testing.assert_close(other(x, levels), by_row)
    with pytest.raises(ValueError, match=r"received shape \(5, 3\)"):
        head(x[:, :3], 0.5)


@pytest.mark.parametrize("kind", HEADS)
def test_a_head_learns_skewed_quantiles(kind):
    head, criterion = kind(1), nn.SimultaneousQuantileLoss()
    optimiser = torch.optim.Adam(head.parameters())
    for step in range(600):
        x = torch.rand(256, 1)
        optimiser.param_groups[0]["lr"] = 0.05 * (1 - step / 600)
        optimiser.zero_grad()
        criterion(head, x, 2 * x[:, 0] + torch.empty(256).exponential_()).backward()
        optimiser.step()
    found = head(torch.tensor([[0.5]]), [0.1, 0.5, 0.9]).detach()[0]
    np.testing.assert_allclose(found, 1 + stats.expon.ppf([0.1, 0.5, 0.9]), atol=0.1)


def test_linear_certificates(device):
    layer, x = nn.OrthonormalCertificates(5, 2, device=device), torch.randn(9, 5, device=device)
    assert layer.penalty() < 1e-10
    with torch.no_grad():
        layer.weight.copy_(2 * torch.eye(2, 5))
    assert layer.penalty() == 9
    torch.testing.assert_close(layer.score(x), 4 * x[:, :2].square().sum(1))
    torch.testing.assert_close(layer.loss(x), layer.score(x).mean() / 2)
    with pytest.raises(ValueError, match="orthonormal"):
        nn.OrthonormalCertificates(2, 3)


def test_nonlinear_penalties_match_autograd_and_their_extremes():
    layer, x = nn.NonlinearCertificates(3, 2), torch.randn(6, 3, requires_grad=True)
    (gradients,) = torch.autograd.grad(layer(x)[torch.arange(6), torch.arange(6) % 2].sum(), x)
    torch.testing.assert_close(
        layer.gradient_penalty(x), (gradients.norm(dim=1) - 1).square().mean()
    )
    with torch.no_grad():
        for parameter in layer.output.parameters():
            parameter[:, 1] = parameter[:, 0]
    assert layer.diversity_penalty(x).item() == pytest.approx(1, abs=1e-5)
