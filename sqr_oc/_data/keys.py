"""64-bit keys that name rows and groups by their content, whatever their order."""

import hashlib
from collections.abc import Iterable

import numpy as np

from sqr_oc._data.columns import Columns
from sqr_oc._support.chunks import by_chunks

# Values this close, in standard deviations, are equal. A trip through float32 rarely parts them.
_RESOLUTION = 2.0**-9
# Keeps round numbers away from the boundary between two steps.
_OFFSET = 0.381966
_GAP = np.int64(-(2**62))


def steps(standardised: np.ndarray) -> np.ndarray:
    """Standardised values as whole numbers, with one of its own for NaN."""
    with np.errstate(over="ignore"):
        rounded = np.floor(standardised / _RESOLUTION + _OFFSET).clip(-1e18, 1e18)
    return np.where(np.isnan(rounded), _GAP, rounded).astype(np.int64)


def cell_steps(columns: Columns, cells: np.ndarray, which: slice = slice(None)) -> np.ndarray:
    """The `steps` of these columns' cells."""
    centre, scale = np.array([(c.centre, c.scale or 1) for c in columns.records[which]]).T
    with np.errstate(over="ignore"):
        return steps((cells[:, which] - centre) / scale)


def row_keys(columns: Columns, cells: np.ndarray) -> np.ndarray:
    """A key for each row's cells."""
    factors = mix(np.arange(1, len(columns) + 1)) | np.uint64(1)
    return by_chunks(
        lambda rows: mix(cell_steps(columns, cells[rows]).astype(np.uint64) @ factors), *cells.shape
    )


def label_keys(labels: Iterable[str]) -> np.ndarray:
    """A key for each label, the same in every process."""
    digests = (
        hashlib.blake2b(label.encode(errors="surrogatepass"), digest_size=8).digest()
        for label in labels
    )
    return np.frombuffer(b"".join(digests), "<u8").astype(np.uint64)


def mix(keys: np.ndarray, salt: np.ndarray | int = 0) -> np.ndarray:
    """Scramble whole numbers, so that their order says nothing. Another salt gives another."""
    bits = keys.astype(np.uint64) + np.array(salt, ndmin=1).astype(np.uint64) * np.uint64(
        0x9E3779B97F4A7C15
    )
    for _ in range(3):
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(0xD6E8FEB86659FD93)
    return bits
