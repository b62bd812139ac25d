"""What the regressors and the classifier share: the way from `fit`'s arguments to its results."""

from abc import abstractmethod
from dataclasses import fields
from typing import Any, ClassVar

import numpy as np

from sqr_oc._data.columns import Columns
from sqr_oc._data.frames import column_names
from sqr_oc._data.partitions import is_partitioned
from sqr_oc._ensemble.blend import shares_of
from sqr_oc._estimators.arguments import read_dataset, resumed_from, sampled
from sqr_oc._estimators.base import Estimator
from sqr_oc._features.rows import Inputs
from sqr_oc._fitting.base_estimator import check_base
from sqr_oc._fitting.config import Config, Run
from sqr_oc._fitting.fit import Result, fit
from sqr_oc._support.parameters import RATE, draw_seed
from sqr_oc._support.schedule import Schedule
from sqr_oc._tasks.task import Task
from sqr_oc._wrappers.core import Monitor, Predicting


class Supervised(Estimator, Predicting):
    """Reads the arguments, hands them to `fit`, and keeps what comes of it."""

    _STATE: ClassVar[tuple[str, ...]] = ("_fitted",)

    false_alarm_rate: float

    @property
    def dependence_(self) -> dict[str, Any]:
        """What `fit` found or was told of rows that have correlated errors."""
        return self._check_fitted()._fitted.dependence()

    @abstractmethod
    def _read_target(self, y: np.ndarray, name: str) -> np.ndarray:
        """y as numbers."""

    @abstractmethod
    def _task(self, batch: bool) -> Task:
        """The kind of target that this call learns."""

    def _train(self, X: Any, y: Any, *, batch: bool = False, **given: Any) -> None:
        names = [one.name for one in fields(Config) if hasattr(self, one.name)]
        config = Config(task=self._task(batch), **{name: getattr(self, name) for name in names})
        schedule = Schedule.of(config.time_limit, bool(config.verbose))
        options = {
            "partial_fit or warm_start": batch or config.warm_start,
            "censored": given.get("censored") is not None,
            "monotonic_cst": config.monotonic_cst is not None,
        }
        check_base(config.base_estimator, options)
        options |= {"base_estimator": config.base_estimator is not None}
        options |= {"head='level_input'": config.head == "level_input"}
        config.task.check(options)
        start = resumed_from(getattr(self, "_fitted", None), config, batch, given.get("groups"))
        seed = start.progress.seed if start else draw_seed(config.random_state)

        targets = column_names(getattr(y, "_meta", y))  # a Dask frame keeps an empty one there
        shards = None
        if is_partitioned(X):
            shards, X, y, given = sampled(self, config, X, y, given, batch, seed)
        data = read_dataset(self, config, start, shards, X, y, targets, **given)

        from sqr_oc._torch.context import side_by_side  # only a fit loads torch

        with side_by_side(schedule, config.hidden_layer_sizes) as schedule:
            self._adopt(fit(Run(config, seed, schedule, batch, start, shards), data))

    def _adopt(self, result: Result) -> None:
        self._fitted, history = result
        self.blend_ = shares_of(self._fitted.outputs[0].model)
        self.loss_curve_ = history.epoch_losses
        self.n_iter_ = len(history.epoch_losses)
        self.validation_curve_ = history.validation_losses
        self.validation_steps_ = history.validation_steps
        self.best_step_ = history.best_step

    def _columns(self) -> Columns:
        return self._fitted.encoder.columns

    def _monitor(self) -> Monitor:
        RATE.check("false_alarm_rate", rate := self.false_alarm_rate)
        reference, baseline = self._fitted.familiarity.certifier.reference, self._fitted.baseline
        return Monitor(reference, reference.threshold(rate), rate, self._columns(), baseline)

    def _target_names(self) -> list[str]:
        return self._fitted.correlations.names

    def _cells(self, X: Any) -> np.ndarray:
        return self._read_cells(X, self._check_fitted()._columns())

    def _inputs(self, X: Any) -> Inputs:
        return self._check_fitted()._fitted.inputs(X, self._cells(X))
