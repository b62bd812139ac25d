"""The image classifier that Table 2's methods are attached to."""

from collections import OrderedDict
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_HAS_BFLOAT16 = bool(getattr(torch.cpu, "get_capabilities", dict)().get("avx512_bf16"))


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
    """A residual network. `features` is its last layer before the dropout and logits."""
    stages = [_Stage(channels, 32), _Stage(32, 64), _Stage(64, 128), _convolution(128, 256)]
    layers = OrderedDict(
        mirror=_Mirror() if flip else nn.Identity(),
        **dict(zip(("stage1", "stage2", "stage3", "top"), stages, strict=True)),
        features=_Pool(flip),
        dropout=nn.Dropout(0.2),
        logits=nn.Linear(256, classes),
    )
    return nn.Sequential(layers).to(memory_format=torch.channels_last)


def _augment(images: Tensor, flip: bool) -> Tensor:
    """Shift the batch by up to two pixels, and mirror half of it."""
    height, width = images.shape[2:]
    top, left = torch.randint(5, (2,)).tolist()
    images = F.pad(images, (2,) * 4)[:, :, top : top + height, left : left + width]
    if flip:
        images[::2] = images[::2].flip(3)
    return images.contiguous(memory_format=torch.channels_last)


def trained(path: Path, images: Tensor, labels: Tensor, epochs: int, flip: bool) -> nn.Sequential:
    """Fit `network` with one cycle of SGD. Each epoch is saved at `path`, and resumed from there.

    It trains in bfloat16 only on a CPU that has instructions for it. That saves a third of the
    time there, and takes 14 times as long elsewhere.
    """
    torch.manual_seed(0)
    model = network(images.shape[1], int(labels.max()) + 1, flip)
    optimiser = torch.optim.SGD(model.parameters(), 0.1, 0.9, weight_decay=5e-4, nesterov=True)
    orders = [torch.randperm(len(images)).split(128) for _ in range(epochs)]
    steps = sum(map(len, orders))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.1, steps, pct_start=0.15)
    parts, done = (model, optimiser, schedule), 0
    if path.exists():
        done, generator, states = torch.load(path)
        torch.set_rng_state(generator)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    path.parent.mkdir(parents=True, exist_ok=True)
    for epoch in range(done, epochs):
        for rows in orders[epoch]:
            optimiser.zero_grad()
            with torch.autocast("cpu", enabled=_HAS_BFLOAT16):
                loss = F.cross_entropy(model(_augment(images[rows], flip)), labels[rows])
            loss.backward()
            optimiser.step()
            schedule.step()
        saved = epoch + 1, torch.get_rng_state(), [part.state_dict() for part in parts]
        torch.save(saved, path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)
    return model.eval()
