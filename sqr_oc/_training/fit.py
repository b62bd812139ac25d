"""From labelled rows to an exported network."""

from typing import Any

import numpy as np
import torch

from sqr_oc._inference.networks import Network
from sqr_oc._inputs.chunks import sample_rows
from sqr_oc._inputs.rows import Rows
from sqr_oc._training import loop
from sqr_oc._training.context import find_device, isolated
from sqr_oc._training.data import Feed
from sqr_oc._training.models import GaussianEnsemble, QuantileEnsemble
from sqr_oc._training.settings import Settings

_MAX_VALIDATION_ROWS = 5000


def fit_network(
    rows: Rows,
    held_out: np.ndarray,
    given: Rows | None,
    settings: Settings,
    device: Any,
    rng: np.random.Generator,
    start: Network | None = None,
) -> tuple[Network, loop.History]:
    """Train member i on all rows but `held_out[i]`; stop on those rows, or on the `given` ones."""
    device = find_device(device)
    with isolated(device):
        generator = torch.Generator(device).manual_seed(int(rng.integers(2**62)))
        kind = GaussianEnsemble if settings.head == "gaussian" else QuantileEnsemble
        model = kind(rows.encoder.groups, settings, generator)
        if start is not None:
            model.resume(start)
        feed = Feed(rows, device, rng)
        if given is None:
            validation = feed.batch(held_out) if held_out.size else None
        else:
            index = sample_rows(len(given), _MAX_VALIDATION_ROWS, rng)
            validation = Feed(given, device, rng).batch(index)
        batches = feed.training_batches(held_out, settings.batch_size)
        history = loop.run(model, batches, validation, settings, resumed=start is not None)
        return model.export(), history
