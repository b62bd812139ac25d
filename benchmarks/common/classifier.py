"""The image classifier that Table 2's methods are attached to."""

from collections import OrderedDict
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def _convolution(inputs: int, outputs: int, pool: bool = False) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.MaxPool2d(2) if pool else nn.Identity(),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
    )


class _Stage(nn.Module):
    """Halve the image, then add a residual block."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.shrink = _convolution(inputs, outputs, pool=True)
        self.residual = _convolution(outputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = self.shrink(x)
        return x + self.residual(x)


class _Mirror(nn.Module):
    """Outside training, follow the images with their mirror images."""

    def forward(self, x: Tensor) -> Tensor:
        return x if self.training else torch.cat([x, x.flip(3)])


class _Pool(nn.Module):
    """Average over space, and over an image and its mirror image if there is one."""

    def __init__(self, mirrored: bool) -> None:
        super().__init__()
        self.mirrored = mirrored

    def forward(self, x: Tensor) -> Tensor:
        views = 2 if self.mirrored and not self.training else 1
        return x.unflatten(0, (views, -1)).mean((0, 3, 4))


def network(channels: int, classes: int, flip: bool) -> nn.Sequential:
    """A small residual network. `features` is its last layer before the dropout and logits."""
    layers = OrderedDict(
        mirror=_Mirror() if flip else nn.Identity(),
        stage1=_Stage(channels, 32),
        stage2=_Stage(32, 64),
        stage3=_Stage(64, 128),
        top=_convolution(128, 256),
        features=_Pool(flip),
        dropout=nn.Dropout(0.2),
        logits=nn.Linear(256, classes),
    )
    return nn.Sequential(layers).to(memory_format=torch.channels_last)


def _augment(images: Tensor, flip: bool) -> Tensor:
    """Shift the batch by up to two pixels, and mirror half of it."""
    top, left = torch.randint(5, (2,)).tolist()
    height, width = images.shape[2:]
    images = F.pad(images, (2, 2, 2, 2))[:, :, top : top + height, left : left + width]
    if flip:
        images[::2] = images[::2].flip(3)
    return images.contiguous(memory_format=torch.channels_last)


def train(images: Tensor, labels: Tensor, epochs: int, flip: bool) -> nn.Sequential:
    """Fit `network` to float images with one cycle of SGD."""
    torch.manual_seed(0)
    model = network(images.shape[1], int(labels.max()) + 1, flip)
    optimiser = torch.optim.SGD(model.parameters(), 0.1, 0.9, weight_decay=5e-4, nesterov=True)
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(images)).split(128)]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.1, len(batches), pct_start=0.15)
    for rows in batches:
        optimiser.zero_grad()
        F.cross_entropy(model(_augment(images[rows], flip)), labels[rows]).backward()
        optimiser.step()
        schedule.step()
    return model.eval()


def cached(path: Path, images: Tensor, labels: Tensor, epochs: int, flip: bool) -> nn.Sequential:
    """The network saved at `path`, which is trained first if the file is missing."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.save(train(images, labels, epochs, flip).state_dict(), path)
    model = network(images.shape[1], int(labels.max()) + 1, flip)
    model.load_state_dict(torch.load(path))
    return model.eval()
