import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from sqr_oc import OrthonormalCertificateDetector as Detector

IMAGES = torch.rand(120, 1, 6, 6, generator=torch.Generator().manual_seed(0))
LABELS = torch.arange(120) % 2


@pytest.fixture
def module():
    torch.manual_seed(0)
    layers = [
        nn.Conv2d(1, 4, 3),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.Dropout(),
        nn.Flatten(),
    ]
    return nn.Sequential(*layers, nn.Linear(64, 5))


def loader(**settings):
    return DataLoader(TensorDataset(IMAGES, LABELS), batch_size=32, **settings)


@pytest.mark.parametrize(
    "rows", [IMAGES, IMAGES.double().numpy(), loader()], ids=["tensor", "array", "loader"]
)
def test_equals_passthrough_on_the_activations(module, rows, device):
    with torch.no_grad():
        reference = copy.deepcopy(module).eval()
        features = torch.cat([reference[:2](IMAGES).mean((2, 3)), reference(IMAGES)], 1).numpy()
    expected = Detector("passthrough").fit(features).score_samples(features)
    model = Detector(module.to(device), layer=["1", "5"], batch_size=50).fit(rows)
    np.testing.assert_allclose(model.score_samples(IMAGES), expected, rtol=0.01)


def test_the_module_is_left_as_it_was(module):
    module[3].eval()
    own_hook = module[0].register_forward_hook(lambda *_: None)
    weights, generator = copy.deepcopy(module.state_dict()), torch.get_rng_state()
    model = Detector(module, layer="2").fit(loader(shuffle=True))
    with pytest.raises(RuntimeError):
        model.predict(torch.zeros(2, 3, 6, 6))
    torch.testing.assert_close(module.state_dict(), weights, rtol=0, atol=0)
    assert [part.training for part in module] == [True, True, True, False, True, True]
    assert [key for part in module.modules() for key in part._forward_hooks] == [own_hook.id]
    assert torch.equal(torch.get_rng_state(), generator)


def test_labels_come_from_a_loader_and_pieces_add_up(module):
    whole = Detector(module, per_class=True, normalize=True, store_rows=True)
    whole.fit(loader(shuffle=True))
    pieces = Detector(module, per_class=True, normalize=True)
    pieces.partial_fit(IMAGES[:50], LABELS[:50]).partial_fit(IMAGES[50:], LABELS[50:])
    np.testing.assert_allclose(
        pieces.score_samples(1 - IMAGES), whole.score_samples(1 - IMAGES), rtol=1e-3
    )


def test_tokens_are_averaged():
    tokens = torch.randint(50, (40, 7), generator=torch.Generator().manual_seed(0))
    assert Detector(nn.Embedding(50, 3)).fit(tokens).components_.shape == (3, 3)


def test_refusals(module):
    with pytest.raises(ValueError, match=r"Choose from.*'5'"):
        Detector(module, layer="fc").fit(IMAGES)
    with pytest.raises(ValueError, match="needs y"):
        Detector(module, per_class=True).fit(IMAGES)
    with pytest.raises(ValueError, match="NaN or inf"):
        Detector(module).fit(IMAGES / 0)
    model = Detector(module).fit(IMAGES)
    for wrong in [loader(shuffle=True), loader(drop_last=True)]:
        with pytest.raises(ValueError, match="shuffle=False"):
            model.predict(wrong)
    nn.init.zeros_(module[5].bias)
    with pytest.raises(ValueError, match="weights changed"):
        model.predict(IMAGES)


def test_a_module_sets_its_own_mode():
    class Switch(nn.Identity):
        factor = 0

        def train(self, mode=True):
            self.factor = 0 if mode else 1
            return super().train(mode)

        def forward(self, x):
            return self.factor * x

    rows, switch = IMAGES.flatten(1)[:, :5].numpy(), Switch()
    expected = Detector("passthrough").fit(rows).score_samples(1 - rows)
    np.testing.assert_allclose(Detector(switch).fit(rows).score_samples(1 - rows), expected)
    assert (switch.training, switch.factor) == (True, 0)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript(module):
    expected = Detector(module).fit(IMAGES).score_samples(1 - IMAGES)
    scripted = torch.jit.script(module)
    for compiled in [scripted, torch.jit.freeze(copy.deepcopy(scripted).eval())]:
        found = Detector(compiled).fit(IMAGES).score_samples(1 - IMAGES)
        np.testing.assert_allclose(found, expected, rtol=0.01)
    assert scripted.training
    with pytest.raises(ValueError, match=r"TorchScript.*layer=None"):
        Detector(scripted, layer="1").fit(IMAGES)
