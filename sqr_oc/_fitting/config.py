"""The parameters of a regressor or a classifier, checked and frozen for one fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sqr_oc._ensemble.presets import PRESETS, Preset
from sqr_oc._features.shards import Shards
from sqr_oc._fitting.fitted import Fitted
from sqr_oc._sqr.settings import NetworkConfig
from sqr_oc._support import parameters as rules
from sqr_oc._support.masking import FEWEST_ROWS
from sqr_oc._support.schedule import Schedule
from sqr_oc._tasks.task import Task

RULES = {
    "effort": rules.one_of("auto", "best", "fast"),
    "hidden_layer_sizes": rules.SIZES,
    "learning_rate": rules.POSITIVE,
    "weight_decay": rules.NON_NEGATIVE,
    "batch_size": rules.COUNT.or_else("auto"),
    "max_iter": rules.COUNT.or_else(None),
    "validation_fraction": rules.SHARE,
    "n_members": rules.MEMBERS.or_else("auto"),
    "calibrate": rules.FLAG,
    "false_alarm_rate": rules.RATE,
    "time_column": rules.COLUMN.or_else(None),
    "dependence": rules.one_of("auto", "none"),
    "store_rows": rules.FLAG,
    "time_limit": rules.POSITIVE.or_else(None),
    "warm_start": rules.FLAG,
    "verbose": rules.VERBOSITY,
}
HEAD = {"head": rules.one_of("monotone", "level_input")}


@dataclass(frozen=True, kw_only=True)
class Config(NetworkConfig):
    """The estimator's parameters, and the kind of answer that it gives."""

    task: Task
    validation_fraction: float
    n_members: int | str
    calibrate: bool
    monotonic_cst: Any
    time_column: str | int | None
    cv: Any
    dependence: str
    store_rows: bool
    time_limit: float | None
    warm_start: bool
    random_state: Any
    categorical_features: Any = None
    text_features: Any = None
    base_estimator: Any = None
    exposure_column: str | int | None = None

    def __post_init__(self) -> None:
        if self.monotonic_cst is not None and self.head == "level_input":
            raise ValueError("monotonic_cst cannot be combined with head='level_input'. Drop one.")

    @property
    def fewest_rows(self) -> int:
        """How many rows a stored label, or a stored statistic of y, must rest on."""
        return 1 if self.store_rows else FEWEST_ROWS

    @property
    def architecture(self) -> dict[str, list[Any]]:
        """The parameters that must stay as they are if training is to resume."""
        names = ("hidden_layer_sizes", "n_members", "head", "monotonic_cst")
        found = {name: np.ravel(getattr(self, name)).tolist() for name in names}
        return found | {"head": [""]} if self.head == "gaussian" else found

    def preset(self, n_targets: int, batch: bool) -> Preset:
        """Trees cannot learn in batches or keep a constraint."""
        kind = None if batch or self.monotonic_cst is not None else self.task.members
        if kind is None or self.effort == "fast":
            return PRESETS["networks" if self.effort == "best" else "fast"]
        if self.effort == "best":
            return PRESETS[f"best_{kind}"]
        return PRESETS[kind if n_targets == 1 else "brisk"]


@dataclass(frozen=True)
class Run:
    """One call of `fit` or `partial_fit`."""

    config: Config
    seed: int
    schedule: Schedule
    batch: bool = False  # whether it is a call of `partial_fit`
    start: Fitted | None = None  # the fit that training resumes from
    shards: Shards | None = None  # the whole table, if the rows are a sample of a Dask one

    @property
    def earlier(self) -> Fitted | None:
        """The fit whose rows these add to."""
        return self.start if self.batch else None

    def fresh_rng(self) -> np.random.Generator:
        """For a stage whose draws must not depend on those of the others."""
        return np.random.default_rng(self.seed)
