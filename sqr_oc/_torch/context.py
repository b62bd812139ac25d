"""Keep training independent of the caller's torch state.

The default dtype, the default device and the global generator are handled by never using them:
every tensor here is made with an explicit dtype and device, from a private generator.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


def find_device(name: Any) -> torch.device:
    """The device with this name, if it can be used."""
    if str(name).startswith("mps"):
        raise ValueError(
            f"device={name!r} is not supported: training needs operations that Apple's MPS lacks. "
            "Use device='cpu', which suits networks this small."
        )
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise ValueError(
            f"device={name!r} is not available: {str(error).splitlines()[0]} "
            "Use device='cpu', or install a build of torch that supports this device."
        ) from error
    return device


@contextmanager
def isolated(device: torch.device) -> Iterator[None]:
    """Switch gradients on and autocast off, for this thread and this block only."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        yield


def to_array(tensor: torch.Tensor) -> np.ndarray:
    """A float64 copy, from any device."""
    return tensor.detach().cpu().numpy().astype(float)


def n_threads() -> int:
    """How many threads the user lets torch have."""
    return torch.get_num_threads()
