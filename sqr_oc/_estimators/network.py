"""What the estimators that train a network share."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sqr_oc._calibration import held_out
from sqr_oc._calibration.folds import hold_out
from sqr_oc._estimators.base import Estimator
from sqr_oc._inference.networks import Network
from sqr_oc._inference.settings import Settings
from sqr_oc._inference.target import TargetCoding
from sqr_oc._inputs import parameters as rules
from sqr_oc._inputs.chunks import by_chunks, sample_rows
from sqr_oc._inputs.encoder import Encoder
from sqr_oc._inputs.rows import Rows
from sqr_oc._inputs.table import as_table, take_rows
from sqr_oc._inputs.vectors import read_weights
from sqr_oc._lab import L
from sqr_oc.distributions import PredictiveDistribution
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import Map, PiecewiseLinear


class NetworkEstimator(Estimator, ABC):
    """Reads a table, trains an ensemble on it, calibrates it and certifies the rows."""

    hidden_layer_sizes: Any
    learning_rate: Any
    weight_decay: float
    batch_size: Any
    max_iter: int | None
    validation_fraction: float
    n_members: Any
    calibrate: bool
    false_alarm_rate: float
    warm_start: bool
    device: Any
    random_state: Any
    verbose: int

    _network: Network
    _level_map: tuple[Map, ...]
    _n_calibration: int | None

    @abstractmethod
    def _read_target(self, y: Any, n_rows: int, name: str) -> np.ndarray:
        """y as checked floats."""

    @abstractmethod
    def _code_target(self, y: np.ndarray) -> TargetCoding:
        """How the network is to see this target."""

    @abstractmethod
    def _head_and_dropout(self) -> tuple[str, float]:
        """The kind of network."""

    def _rules(self) -> dict[str, rules.Rule]:
        return {}

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None,
        X_val: Any = None,
        y_val: Any = None,
        *,
        piece: bool = False,
    ) -> None:
        from sqr_oc._training.fit import fit_network

        X = as_table(X)
        y, weights = self._read_target(y, len(X), "y"), read_weights(sample_weight, len(X))
        self._seed = rules.draw_seed(self.random_state)
        rng = np.random.default_rng(self._seed)
        self._schema = self._learn_columns(X)
        cells = self._schema.read(X)
        encoder = Encoder.fit(cells, self._schema, rng)
        self._target = self._code_target(y)
        targets, widths = self._target.encode(y)
        self._encoder, means = encoder.tallied(cells, targets, weights, add=False)
        rows = Rows(self._encoder, cells, targets, widths, weights, means)
        n = len(rows)
        K = L.get("K", 5)
        B = L.get("B", 256)
        steps = int(np.clip(L.get("epochs", 100) * n / B, L.get("lo", 300), L.get("hi", 1000)))
        lr = L.get("lr", 0.03)
        settings = Settings("monotone", L.get("sizes", (64,) * 3), K, L.get("drop", 0.0), lr, L.get("wd", 0.0), B, steps, False)
        folds = hold_out(n, K, L.get("vf", 0.2), self._seed)
        self._network, history = fit_network(rows, folds, None, settings, "cpu", rng)
        scores = held_out.out_of_fold_scores(self._network, rows, folds, rng)
        self._level_map, self._n_calibration = (scores.level_map(),), None

    def _distribution(self, cells: np.ndarray) -> PredictiveDistribution:
        network = self._network
        values = by_chunks(
            lambda rows: network.values(self._encoder.transform(cells[rows])),
            len(cells),
            network.row_cost,
        )
        model = Chain((*self._level_map, PiecewiseLinear(network.knots, values)))
        return PredictiveDistribution(len(cells), model, Chain((self._target.decode,)), self._n_calibration)
