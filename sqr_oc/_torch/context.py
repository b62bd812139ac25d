"""Keep training independent of the caller's torch state.

The default dtype, the default device and the global generator are handled by never using them:
every tensor here is made with an explicit dtype and device, from a private generator.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from threading import Lock, Thread
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from sqr_oc._support.schedule import Schedule
from sqr_oc._support.threads import blas_on_one_thread

_WIDE = 256
_LOADING = Lock()


def find_device(name: Any) -> torch.device:
    """The device with this name, if it can be used."""
    if str(name).startswith("mps"):
        raise ValueError(
            f"device={name!r} is not supported: training needs operations that Apple's MPS lacks. "
            "Use device='cpu', which suits networks this small."
        )
    try:
        device = torch.device(name)
        with _LOADING:  # CUDA's linear algebra loads on its first call, which threads cannot share
            torch.linalg.cholesky_ex(torch.ones(1, 1, device=device, dtype=torch.float32)).L.item()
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


@contextmanager
def side_by_side(schedule: Schedule, hidden_layer_sizes: Any) -> Iterator[Schedule]:
    """The schedule with helpers, in place of the threads that the user allows torch and BLAS.

    Small products gain nothing from threads of their own. Wide networks do, and keep them.
    """
    allowed = torch.get_num_threads()
    if allowed == 1 or np.max(hidden_layer_sizes) >= _WIDE:
        yield schedule
        return
    with blas_on_one_thread() as free, ExitStack() as stack:
        if (count := min(allowed, free)) > 1:
            # torch sets OpenMP's count too, which other libraries read. This puts that back last.
            stack.enter_context(threadpool_limits(1, "openmp"))
            stack.callback(torch.set_num_threads, allowed)
            _on_one_thread(allowed)
            helpers = ThreadPoolExecutor(count - 1, initializer=_on_one_thread, initargs=(allowed,))
            schedule = replace(schedule, helpers=stack.enter_context(helpers))
            stack.callback(schedule.waiting.clear)
            stack.callback(schedule.stopped.set)
        yield schedule


def _on_one_thread(others: int) -> None:
    """Hold torch to one thread in the calling thread alone.

    Setting the count also sets the one that new threads start with, so another puts that back.
    """
    with _LOADING:
        torch.get_num_threads()  # a thread's first call takes the count for new threads
        torch.set_num_threads(1)
        restorer = Thread(target=torch.set_num_threads, args=[others])
        restorer.start()
        restorer.join()
