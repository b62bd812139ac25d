"""Put the threads that the user allows NumPy to other use, such as a long prediction."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock

import numpy as np
from threadpoolctl import ThreadpoolController

from sqr_oc._support.chunks import by_chunks, chunks

_FEWEST_CHUNKS, _MOST_THREADS = 4, 8
# BLAS has one setting for the whole process, so only one caller at a time may change it.
_CHANGING = Lock()


@contextmanager
def blas_on_one_thread() -> Iterator[int]:
    """Gives the threads that BLAS had, for the caller to use: 1 if another caller has them."""
    if not _CHANGING.acquire(blocking=False):
        yield 1
        return
    try:
        # Apple's Accelerate cannot be asked, but it reads this variable, which joblib sets too.
        unseen = int(os.environ.get("VECLIB_MAXIMUM_THREADS") or os.cpu_count() or 1)
        allowed = min((library["num_threads"] for library in _blas().info()), default=unseen)
        with _blas().limit(limits=1):
            yield min(allowed, _MOST_THREADS)
    finally:
        _CHANGING.release()


def by_chunks_in_threads(
    compute: Callable[[slice], np.ndarray], n_rows: int, width: int
) -> np.ndarray:
    """As `by_chunks`. A chunk's products are too small for BLAS to share out well."""
    width = 32 + width // 4  # longer chunks, as a model makes many calls, which hand over the GIL
    parts = list(chunks(n_rows, width))
    if len(parts) < _FEWEST_CHUNKS:
        return by_chunks(compute, n_rows, width)
    first = compute(parts[0])
    result = np.empty((n_rows, *first.shape[1:]), first.dtype)
    result[parts[0]] = first

    def fill(rows: slice) -> None:
        result[rows] = compute(rows)

    with blas_on_one_thread() as allowed, ThreadPoolExecutor(allowed) as pool:
        list((pool.map if allowed > 1 else map)(fill, parts[1:]))
    return result


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
