"""What the estimators that train a network share."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from sqr_oc._calibration import held_out
from sqr_oc._calibration.folds import hold_out
from sqr_oc._certificates.familiarity import Familiarity
from sqr_oc._estimators.base import Estimator
from sqr_oc._inference.networks import Network
from sqr_oc._inference.target import TargetCoding
from sqr_oc._inputs import parameters as rules
from sqr_oc._inputs.chunks import by_chunks, sample_rows
from sqr_oc._inputs.encoder import Encoder
from sqr_oc._inputs.rows import Rows
from sqr_oc._inputs.table import as_table, drop_unweighted
from sqr_oc._inputs.vectors import one_target
from sqr_oc._training.settings import count_members, resolve
from sqr_oc.distributions import PredictiveDistribution
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import Map, PiecewiseLinear

_ARCHITECTURE = ("hidden_layer_sizes", "n_members", "head")


class NetworkEstimator(Estimator, ABC):
    """Reads a table, trains an ensemble on it, calibrates that, and certifies the rows."""

    validation_fraction: float
    n_members: int | str
    calibrate: bool
    warm_start: bool
    device: Any
    random_state: Any

    _encoder: Encoder
    _target: TargetCoding
    _network: Network
    _familiarity: Familiarity
    _scores: held_out.Scores | None
    _level_map: tuple[Map, ...]
    _n_calibration: int | None
    _n_seen: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def score_samples(self, X: Any) -> np.ndarray:
        """Minus the certificate score of each row, `(n,)`: higher is more familiar."""
        cells = self._cells(X)
        return -self._familiarity.score(cells)

    def p_values(self, X: Any) -> np.ndarray:
        """`(n,)`: close to uniform on fresh in-domain rows, and small on unfamiliar ones."""
        scores = -self.score_samples(X)
        return self._familiarity.certifier.reference.p_values(scores)

    def explain_unfamiliar(self, X: Any) -> np.ndarray:
        """Each input column's share of the blame, `(n, n_columns)`. A row sums to 1."""
        cells = self._cells(X)
        return self._familiarity.explain(cells)

    @abstractmethod
    def _read_target(self, y: np.ndarray, name: str) -> np.ndarray:
        """A vector of targets as checked floats."""

    @abstractmethod
    def _code_target(self, y: np.ndarray) -> TargetCoding:
        """How the network is to see this target."""

    def _rules(self) -> dict[str, rules.Rule]:
        return {
            "hidden_layer_sizes": rules.SIZES,
            "learning_rate": rules.POSITIVE,
            "weight_decay": rules.NON_NEGATIVE,
            "batch_size": rules.COUNT.or_else("auto"),
            "max_iter": rules.COUNT.or_else(None),
            "validation_fraction": rules.SHARE,
            "n_members": rules.COUNT.or_else("auto"),
            "calibrate": rules.FLAG,
            "false_alarm_rate": rules.RATE,
            "warm_start": rules.FLAG,
            "verbose": rules.VERBOSITY,
        }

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
        """Fit from the start, or from the present weights. A `piece` adds to the rows seen."""
        resume = (piece or self.warm_start) and self.__sklearn_is_fitted__()
        adding = piece and resume
        X = as_table(X)
        X, y, weights = drop_unweighted(X, one_target(y, len(X)), sample_weight)
        y = self._read_target(y, "y")
        if resume:
            self._check_resumable(y)
            cells = self._cells(X)
        else:
            cells = self._start(X, y)

        targets, widths = self._target.encode(y)
        self._encoder, means = self._encoder.tallied(cells, targets, weights, add=adding)
        rows = Rows(self._encoder, cells, targets, widths, weights, means)
        given = self._validation_rows(X_val, y_val)
        self._n_seen = len(rows) + (self._n_seen if adding else 0)
        rng = np.random.default_rng([self._seed, self._n_seen])
        folds = self._train(rows, given, rng, resume)
        self._calibrate(rows, given, folds, rng, adding)
        if adding:
            self._familiarity = self._familiarity.extended(cells, rng)
        else:
            standardiser = self._encoder.standardiser
            self._familiarity = Familiarity.fit(cells, self._schema, standardiser, rng)

    def _start(self, X: Any, y: np.ndarray) -> np.ndarray:
        """Learn the columns and the scales, which stay fixed when training resumes."""
        if len(y) < 2:
            raise ValueError("Fitting needs at least 2 rows of positive weight; got 1 sample.")
        self._seed = rules.draw_seed(self.random_state)
        self._schema = self._learn_columns(X)
        cells = self._schema.read(X)
        self._encoder = Encoder.fit(cells, self._schema, np.random.default_rng(self._seed))
        self._target = self._code_target(y)
        self._architecture = self._describe_architecture()
        return cells

    def _describe_architecture(self) -> dict[str, list[Any]]:
        return {name: np.ravel(getattr(self, name, "")).tolist() for name in _ARCHITECTURE}

    def _check_resumable(self, y: np.ndarray) -> None:
        for name, value in self._describe_architecture().items():
            if value != self._architecture[name]:
                raise ValueError(
                    f"{name} changed since the last fit, so training cannot resume. "
                    "Set it back, or call fit with warm_start=False."
                )
        self._target.check_can_hold(y)

    def _validation_rows(self, X_val: Any, y_val: Any) -> Rows | None:
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val go together. Pass both, or neither.")
        if X_val is None:
            if self.calibrate and self.validation_fraction == 0:
                raise ValueError(
                    "validation_fraction=0 leaves no rows to calibrate on. Raise it, pass X_val "
                    "and y_val, or set calibrate=False."
                )
            return None
        cells = self._read_cells(X_val, self._schema)
        y_val = self._read_target(one_target(y_val, len(cells), "y_val"), "y_val")
        return Rows(self._encoder, cells, *self._target.encode(y_val), np.ones(len(cells)))

    def _train(
        self, rows: Rows, given: Rows | None, rng: np.random.Generator, resume: bool
    ) -> np.ndarray:
        """Train the network, and give the rows that each member held out."""
        from sqr_oc._training.fit import fit_network

        start = self._network if resume else None
        n_members = start.n_members if start else count_members(self.n_members, len(rows))
        fraction = self.validation_fraction if given is None else 0
        folds = hold_out(len(rows), n_members, fraction, self._seed)
        n_columns = len(rows.encoder.standardiser.owners)
        settings = resolve(self.get_params(), n_members, len(rows), n_columns, self._n_seen)
        self._network, history = fit_network(rows, folds, given, settings, self.device, rng, start)

        epoch = math.ceil(len(rows) / settings.batch_size)
        starts = range(0, history.steps, epoch)
        self.loss_curve_ = [float(np.mean(history.training[i : i + epoch])) for i in starts]
        self.n_iter_ = len(self.loss_curve_)
        return folds

    def _calibrate(
        self,
        rows: Rows,
        given: Rows | None,
        folds: np.ndarray,
        rng: np.random.Generator,
        adding: bool,
    ) -> None:
        scores = self._scores if adding and self.calibrate else None
        if self.calibrate and (given is not None or folds.size):
            if given is None:
                new = held_out.out_of_fold_scores(self._network, rows, folds, rng)
            else:
                index = sample_rows(len(given), held_out.KEPT, rng)
                new = held_out.fresh_scores(self._network, given, index, rng)
            keep = min(held_out.KEPT, max(len(new.values), self._n_seen // 2))
            scores = new if scores is None else scores.then(new, keep)
        self._scores = scores
        self._level_map = () if scores is None else (scores.level_map(),)
        self._n_calibration = (
            None if scores is None or self._target.is_constant else len(scores.values)
        )

    def _cells(self, X: Any) -> np.ndarray:
        return self._read_cells(X, self._check_fitted()._schema)

    def _distribution(self, cells: np.ndarray) -> PredictiveDistribution:
        network, target = self._network, self._target
        values = by_chunks(
            lambda rows: network.values(self._encoder.transform(cells[rows])),
            len(cells),
            network.row_cost,
        )
        model = Chain((*self._level_map, PiecewiseLinear(network.knots, values), target.decode))
        return PredictiveDistribution(
            len(cells),
            model,
            Chain(()),
            target.ties.centre,
            target.ties.values,
            self._n_calibration,
        )
