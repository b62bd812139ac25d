"""Image data sets, read from their publishers' files as uint8 arrays `(n, channels, h, w)`."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

Labelled = tuple[np.ndarray, np.ndarray]


def _idx(path: Path) -> np.ndarray:
    """An IDX file of unsigned bytes, gzipped or not."""
    zipped = path.with_name(path.name + ".gz")
    data = path.read_bytes() if path.exists() else gzip.decompress(zipped.read_bytes())
    if data[:3] != b"\0\0\x08":
        raise ValueError(f"{path} is not an IDX file of bytes")
    shape = np.frombuffer(data, ">u4", count=data[3], offset=4).tolist()
    values = np.frombuffer(data, np.uint8, offset=4 + 4 * len(shape))
    if len(values) != math.prod(shape):
        raise ValueError(f"{path} is cut short for its shape {shape}")
    return values.reshape(shape).copy()


def _mnist(folder: Path, part: str) -> Labelled:
    stem = {"train": "train", "test": "t10k"}[part]
    images = _idx(folder / f"{stem}-images-idx3-ubyte")
    return images[:, None], _idx(folder / f"{stem}-labels-idx1-ubyte")


def _cifar10(folder: Path, part: str) -> Labelled:
    """The binary version: each record is a label and 3 x 32 x 32 bytes."""
    names = [f"data_batch_{i}" for i in range(1, 6)] if part == "train" else ["test_batch"]
    records = np.concatenate(
        [np.fromfile(folder / f"{name}.bin", np.uint8).reshape(-1, 3073) for name in names]
    )
    return records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0]


def _svhn(folder: Path, part: str) -> Labelled:
    """The cropped digits, in which the digit 0 has the label 10."""
    content = loadmat(folder / f"{part}_32x32.mat")
    return content["X"].transpose(3, 2, 0, 1), content["y"].ravel() % 10


READERS = {"mnist": _mnist, "fashion": _mnist, "cifar10": _cifar10, "svhn": _svhn}


def load(name: str, data_dir: Path, part: str) -> Labelled:
    """The images and labels of the "train" or "test" part, from the folder `data_dir / name`."""
    folder = data_dir / name
    try:
        images, labels = READERS[name](folder, part)
        if len(images) != len(labels) or labels.max() > 9:
            raise ValueError("the labels do not match the images")
    except FileNotFoundError:
        raise
    except (EOFError, IndexError, KeyError, MatReadError, OSError, ValueError, zlib.error) as error:
        raise ValueError(f"{folder} is damaged: {error}. Download it again.") from error
    return np.ascontiguousarray(images), labels.astype(np.int64)
