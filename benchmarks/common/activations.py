"""A classifier trained on five classes, and its cached activations on every image."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.common import classifier, images

LAYERS = ("stage3", "features")
PAPER_SPLIT = (4, 1, 7, 5, 3)
SPLITS = (PAPER_SPLIT, (0, 2, 5, 8, 9), (1, 3, 6, 7, 8))


@dataclass
class Task:
    """Training rows are in-domain. `outside` marks the test rows of the other five classes."""

    network: nn.Sequential
    train: dict[str, np.ndarray]
    labels: np.ndarray
    test: dict[str, np.ndarray]
    test_images: Tensor
    outside: np.ndarray
    validation: dict[str, np.ndarray]  # in-domain rows that are in neither part
    accuracy: float


@torch.no_grad()
def activations(network: nn.Sequential, pixels: Tensor, path: Path) -> dict[str, np.ndarray]:
    """Each of `LAYERS`, pooled as the features are, and the logits."""
    if not path.exists():
        found: dict[str, list[Tensor]] = {name: [] for name in (*LAYERS, "logits")}
        for x in pixels.split(128):
            x = x.contiguous(memory_format=torch.channels_last)
            for name, layer in network.named_children():
                x = layer(x)
                if name in found:
                    found[name].append(network.features(x) if x.ndim == 4 else x)
        np.savez(path, **{name: torch.cat(parts).numpy() for name, parts in found.items()})
    with np.load(path) as saved:
        return dict(saved)


def load_pixels(name: str, data_dir: Path, part: str) -> tuple[Tensor, np.ndarray]:
    pixels, labels = images.load(name, data_dir, part)
    return torch.from_numpy(pixels) / 255, labels


def cache_stem(name: str, split: tuple[int, ...], epochs: int, results: Path) -> str:
    return str(results / "images" / f"{name}-{''.join(map(str, split))}-{epochs}")


def prepare(name: str, split: tuple[int, ...], epochs: int, data_dir: Path, results: Path) -> Task:
    """Train the network and run it, or read both from the cache."""
    (pixels, labels), (test, test_labels) = (
        load_pixels(name, data_dir, p) for p in ("train", "test")
    )
    inside, outside = np.isin(labels, split), ~np.isin(test_labels, split)
    pixels, labels = pixels[inside], np.searchsorted(sorted(split), labels[inside])
    stem, flip = cache_stem(name, split, epochs, results), name in ("fashion", "cifar10")
    network = classifier.trained(Path(f"{stem}.pt"), pixels, torch.tensor(labels), epochs, flip)
    on_train = activations(network, pixels, Path(f"{stem}-train.npz"))
    on_test = activations(network, test, Path(f"{stem}-test.npz"))
    right = np.array(sorted(split))[on_test["logits"].argmax(axis=1)] == test_labels
    held = np.zeros(len(test), bool)
    held[np.flatnonzero(~outside)[4::5]] = True
    rest, validation = ({k: rows[own] for k, rows in on_test.items()} for own in (~held, held))
    accuracy = right[~outside].mean()
    return Task(network, on_train, labels, rest, test[~held], outside[~held], validation, accuracy)
