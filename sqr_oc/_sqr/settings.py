"""What to train and for how long, with every "auto" resolved from the size of the table."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sqr_oc._defaults import HIDDEN_NOISE

_SMALL, _MEDIUM = 2000, 10_000
_MOST_WEIGHTS, _WIDEST = 200_000_000, 256
# From here on one network is as good as an ensemble, at a fraction of the cost.
_LARGE = 50_000
# Several targets share about this many networks.
_NETWORKS = 10
# With more rows than this for each column, there is less to overfit and the noise fades.
_ROWS_A_COLUMN = 200
# From here on, `effort="fast"` has two members and fewer steps, for about 2% of CRPS. A smaller
# table needs every member's held-out rows to calibrate on.
_HURRIED = 1000
# A pure interaction can look like noise for the second number of steps. Few rows cannot show one.
_LEAST_STEPS = 50, 200


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """The parameters of an estimator that describe its networks."""

    effort: str
    hidden_layer_sizes: Any
    learning_rate: float
    weight_decay: float
    batch_size: Any
    max_iter: int | None
    device: Any
    verbose: int
    head: str = "gaussian"
    dropout: float = 0.0


@dataclass(frozen=True)
class Settings:
    """One training run's settings, as plain Python values."""

    head: str  # "monotone", "level_input", "gaussian", "mixture" or "link"
    hidden_layer_sizes: tuple[int, ...]
    n_members: int
    dropout: float
    noise: float
    learning_rate: float
    weight_decay: float
    batch_size: int
    steps_an_epoch: int
    steps: int
    verbose: bool
    by_likelihood: tuple[bool, ...] = (False,)  # for each target, as in `TargetCoding`
    by_pinball: tuple[bool, ...] = (True,)
    signs: tuple[int, ...] = ()  # for each feature, the way that quantiles must move with it
    patient: bool = False
    least_steps: int = 0  # before which it does not stop early
    family: Any = None  # for the head "link"

    def checked(self, n_features: int) -> "Settings":
        """These settings, unless the ensemble would not fit in memory."""
        sizes = np.array([n_features, *self.hidden_layer_sizes])
        count = self.n_members * len(self.by_likelihood) * int(sizes[:-1] @ sizes[1:])
        if count > _MOST_WEIGHTS:
            raise ValueError(
                f"The networks would have {count:,} weights, and the limit is {_MOST_WEIGHTS:,}. "
                "Lower n_members or hidden_layer_sizes."
            )
        return self


@dataclass(frozen=True)
class Growth:
    """The factors by which a network exceeds the one that the parameters describe."""

    width: int = 1
    steps: float = 1.0
    members: int = 1
    rate: float = 1.0
    whole: int = 0  # further members, as a multiple too, that hold no rows out
    noise: float = 1.0
    patient: bool = False  # whether to take every step, as the rate's last fall may yet help
    may_mix: bool = True  # whether several modes may call for a mixture

    def of(self, settings: Settings) -> Settings:
        """The larger network's settings. A layer that is wide already stays as it is."""
        sizes = (max(n, min(n * self.width, _WIDEST)) for n in settings.hidden_layer_sizes)
        return replace(
            settings,
            hidden_layer_sizes=tuple(sizes),
            steps=round(settings.steps * self.steps),
            learning_rate=settings.learning_rate * self.rate,
            noise=settings.noise * self.noise,
            patient=self.patient,
        )


def count_members(n_members: Any, effort: str, n_units: int, n_targets: int = 1) -> int:
    """The size of each target's ensemble, for this many independent rows or groups."""
    if n_members != "auto":
        return int(n_members)
    alone = 5 if n_units < _SMALL else 4 if n_units < _LARGE else 1
    hurried = effort == "fast" and n_units >= _HURRIED
    return min(alone, 2 if hurried else max(2, _NETWORKS // n_targets))


def resolve(
    parameters: NetworkConfig, n_members: int, n_rows: int, n_columns: int, n_seen: int
) -> Settings:
    """The settings for `n_rows` training rows, the latest of the `n_seen` so far."""
    batch_size = parameters.batch_size
    if batch_size == "auto":
        batch_size = 128 if n_rows < _MEDIUM else 192 if n_rows < _LARGE else 512
    steps_an_epoch = math.ceil(n_rows / batch_size)
    if parameters.max_iter is None:
        base = 300 if parameters.effort == "fast" and n_seen >= _HURRIED else 650
        steps = min(base + n_rows // 30, 1800) if n_rows < _LARGE else base + 350 + n_rows // 1000
        # A small batch among many rows must not be learned by heart.
        steps = min(steps, max(n_rows, steps * n_rows // n_seen))
    else:
        steps = int(parameters.max_iter) * steps_an_epoch
    return Settings(
        head=parameters.head,
        hidden_layer_sizes=tuple(np.atleast_1d(parameters.hidden_layer_sizes).tolist()),
        n_members=n_members,
        dropout=float(parameters.dropout),
        noise=HIDDEN_NOISE * math.sqrt(min(1, _ROWS_A_COLUMN * n_columns / n_seen)),
        # A late batch must not overwrite what the earlier ones taught.
        learning_rate=float(parameters.learning_rate) * n_rows / n_seen,
        weight_decay=float(parameters.weight_decay),
        batch_size=int(batch_size),
        steps_an_epoch=steps_an_epoch,
        steps=steps,
        least_steps=int(np.clip(n_seen - _LEAST_STEPS[0], *_LEAST_STEPS)),
        verbose=bool(parameters.verbose),
    )
