"""A network that predicts a mean and a variance, with Monte-Carlo dropout."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from sqr_oc._calibration.output import Output
from sqr_oc._estimators.network_regressor import NetworkRegressor
from sqr_oc._features.rows import Inputs
from sqr_oc._fitting.config import RULES
from sqr_oc._persistence import public
from sqr_oc._sqr.numpy_monotone import free_part
from sqr_oc._sqr.numpy_networks import GaussianNetwork
from sqr_oc._support import parameters as rules
from sqr_oc._support.chunks import by_chunks
from sqr_oc._tasks.regression import Normal
from sqr_oc._tasks.task import Task


class Uncertainty(NamedTuple):
    """Standard deviations, each `(n,)`. The square of `total` is the sum of the other squares."""

    aleatoric: np.ndarray
    epistemic: np.ndarray
    total: np.ndarray


@public("sqr_oc")
class GaussianRegressor(NetworkRegressor):
    """A normal distribution for each row, with an aleatoric and an epistemic variance.

    The network predicts a mean and a log variance under the Gaussian likelihood. The epistemic
    variance is that of the mean over dropout passes and ensemble members. With `calibrate=False`
    the prediction is exactly one normal whose variance is the sum of the two. The dropout masks
    are drawn once, at the end of `fit`, so predictions are repeatable.

    Parameters
    ----------
    dropout : float, default=0.1
        The share of units dropped between hidden layers, or after the only one.
    **others
        As in `SQRRegressor`, which also lists the attributes. The model is the networks alone,
        and `effort="best"` triples them.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import GaussianRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = GaussianRegressor(max_iter=30, random_state=0).fit(X, y)
    >>> model.predict_uncertainty([[5]]).aleatoric.round()
    array([1.])
    """

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] = (64, 64),
        *,
        effort: str = "auto",
        base_estimator: Any = None,
        dropout: float = 0.1,
        learning_rate: float = 0.03,
        weight_decay: float = 0.0,
        batch_size: int | str = "auto",
        max_iter: int | None = None,
        validation_fraction: float = 0.2,
        n_members: int | str = "auto",
        calibrate: bool = True,
        target_bounds: tuple[float | None, float | None] | None = None,
        false_alarm_rate: float = 0.05,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        text_features: Any = None,
        time_column: str | int | None = None,
        cv: Any = None,
        dependence: str = "auto",
        store_rows: bool = False,
        time_limit: float | None = None,
        warm_start: bool = False,
        device: Any = "cpu",
        random_state: Any = None,
        verbose: int = False,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.effort = effort
        self.base_estimator = base_estimator
        self.dropout = dropout
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.validation_fraction = validation_fraction
        self.n_members = n_members
        self.calibrate = calibrate
        self.target_bounds = target_bounds
        self.false_alarm_rate = false_alarm_rate
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.time_column = time_column
        self.cv = cv
        self.dependence = dependence
        self.store_rows = store_rows
        self.time_limit = time_limit
        self.warm_start = warm_start
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def predict_uncertainty(self, X: Any) -> Uncertainty:
        """Each row's aleatoric and epistemic uncertainty.

        They are in the units of the y that this estimator was fitted on, before calibration.

        Returns
        -------
        (aleatoric, epistemic, total)
            A named tuple of standard deviations, each in the shape of y.
        """
        inputs = self._inputs(X)
        parts = [self._deviations(output, inputs) for output in self._fitted.outputs]
        return Uncertainty(*(parts[0] if len(parts) == 1 else np.stack(parts, axis=-1)))

    def _deviations(self, output: Output, inputs: Inputs) -> np.ndarray:
        network, target = cast(GaussianNetwork, free_part(output.model)), output.target
        _, aleatoric, epistemic = by_chunks(
            lambda rows: network.pooled_moments(self._fitted.encoder.transform(*inputs.take(rows))),
            len(inputs.cells),
            network.row_cost,
        ).T
        scale = 0.0 if target.is_constant else target.ties.scale
        return scale * np.sqrt([aleatoric, epistemic, aleatoric + epistemic])

    def _task(self, batch: bool) -> Task:
        return Normal()

    def _rules(self) -> dict[str, rules.Rule]:
        return RULES | {"dropout": rules.SHARE}
