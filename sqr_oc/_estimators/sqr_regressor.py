"""Simultaneous Quantile Regression."""

from collections.abc import Sequence
from typing import Any

from sqr_oc._estimators.network_regressor import NetworkRegressor
from sqr_oc._fitting.config import HEAD, RULES
from sqr_oc._persistence import public
from sqr_oc._support import parameters as rules
from sqr_oc._tasks.rate import Rate
from sqr_oc._tasks.regression import Regression
from sqr_oc._tasks.task import Task


@public("sqr_oc")
class SQRRegressor(NetworkRegressor):
    """Every quantile of y, and how familiar each row is, from one fit.

    A small ensemble of networks learns the pinball loss at random levels (Tagasovska and
    Lopez-Paz, 2019). Linear models, a Gaussian process, boosted trees and a forest join it where
    they help. The quantiles cannot cross, and are calibrated on held-out rows. Groups,
    categories and time are random effects, and the certificates give the epistemic variance.

    X may be an array, a sparse matrix, or a frame with labels, text, dates and missing values.
    Nothing needs scaling.

    Parameters
    ----------
    hidden_layer_sizes : tuple of int, default=(64, 64, 64)
        The width of each hidden layer.
    effort : {"auto", "best", "fast"}, default="auto"
        "best" takes up to ten times as long, with more and larger models. "fast" is the networks
        alone, and fewer of them.
    base_estimator : regressor, optional
        Your own model of the centre, which gets X as it is. The networks start from its
        out-of-fold predictions. In a `FrozenEstimator` it is used as it is, and the rows must be
        new to it.
    head : {"monotone", "level_input"}, default="monotone"
        "level_input" is the paper's form, in which the level is an input of the last hidden layer.
        It is slower. Its quantiles are sorted, so they do not cross either.
    learning_rate : float, default=0.05
        The first step size for the hidden layers. It falls linearly to zero.
    weight_decay : float, default=0.0
        Each step shrinks the hidden weights by this times the learning rate.
    batch_size : int or "auto", default="auto"
        The rows in a step.
    max_iter : int, optional
        The most epochs that the networks train for; the learning rate reaches zero there. The
        default sets the number of steps from the size of the table. Training can stop early.
    validation_fraction : float, default=0.2
        The share of rows that each member holds out, for stopping and calibration. It is capped
        at 1,000 rows a member, or 5,000 in all if that is more.
    n_members : int or "auto", default="auto"
        How many networks to average. "auto" is 5 below 2,000 rows or groups, 4 below 50,000, and
        then 1. Several targets share about ten, with at least two each. From 1,000 rows,
        `effort="fast"` has at most 2.
    calibrate : bool, default=True
        Correct the levels by the held-out rows.
    target_bounds : (low, high), optional
        The range that y cannot leave, such as `(0, None)` for counts.
    false_alarm_rate : float, default=0.05
        The p-value at or below which `predict_frame` calls a row unfamiliar.
    monotonic_cst : list of int or dict, optional
        For each column, or by name: 1 if every quantile must rise with it, -1 if fall, 0 if free.
    categorical_features : list of str, int or bool, optional
        The columns that hold labels, by name, position or mask, in place of our guess. Any other
        column is then read as numbers if it can be.
    text_features : list of str, int or bool, optional
        The columns of free text, given in the same way, in place of our guess.
    time_column : str or int, optional
        The name or position of a column of dates or numbers. It says that new rows will come
        later, so stopping, calibration and familiarity look forward. The rows may be in any order.
    exposure_column : str or int, optional
        The column that says over how much time, area or population y is a total. It must be above
        zero. The mean of y is then in proportion to it.
    cv : int, splitter or list of splits, optional
        The splits to stop, calibrate and test familiarity on, in place of our own. A number is
        that many of our own, which keep to `groups` and `time_column`.
    dependence : {"auto", "none"}, default="auto"
        "none" switches off the search for groups and time. What is declared still counts.
    store_rows : bool, default=False
        Allow labels, leaves and certificates that hold single training rows. That is sharper on
        some tables, and a saved model then reveals its rows.
    time_limit : float, optional
        Seconds. `fit` plans to end by then, with the best calibrated model so far. If that cuts it
        short, the model depends on the machine's speed as well as on the seed.
    warm_start : bool, default=False
        Let `fit` start from the last fit's weights, columns and scales.
    device : str or torch.device, default="cpu"
        Where to train. Prediction always runs on the CPU.
    random_state : int or NumPy generator, optional
        The seed. One seed gives one model.
    verbose : bool, default=False
        Show the progress of each model.

    Attributes
    ----------
    blend_ : dict
        The share of "network", "linear", "gaussian_process", "boosting" and "forest" in the first
        target's median.
    loss_curve_ : list of float
        The mean training loss in each epoch, on the scaled target.
    n_iter_ : int
        The epochs run.
    validation_curve_, validation_steps_ : list
        The loss on the held-out rows at each check, and the steps taken by then.
    best_step_ : int
        The step whose weights were kept. With several targets, these three are the first one's.
    dependence_ : dict
        What `fit` found or was told: "groups", the columns that mark a group; "time", the time
        column or None; and "row_order", whether errors run from row to row for no known reason.
    columns_ : dict
        How each column was read, such as "category (12 labels)", by its name or position.
    n_features_in_, feature_names_in_, format_version_
        The columns seen in `fit`, and the version of the saved format.

    Examples
    --------
    >>> import numpy as np
    >>> from sqr_oc import SQRRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 10, (500, 1))
    >>> y = 20 + X[:, 0] + rng.normal(size=500)
    >>> model = SQRRegressor(random_state=0).fit(X, y)
    >>> model.predict([[5]], quantiles=[0.16, 0.5, 0.84]).round()
    array([[24., 25., 26.]])
    >>> model.p_values([[5], [50]]) > 0.05
    array([ True, False])
    """

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] = (64, 64, 64),
        *,
        effort: str = "auto",
        base_estimator: Any = None,
        head: str = "monotone",
        learning_rate: float = 0.05,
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
        exposure_column: str | int | None = None,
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
        self.head = head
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
        self.exposure_column = exposure_column
        self.cv = cv
        self.dependence = dependence
        self.store_rows = store_rows
        self.time_limit = time_limit
        self.warm_start = warm_start
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def _rules(self) -> dict[str, rules.Rule]:
        return RULES | HEAD | {"exposure_column": rules.COLUMN.or_else(None)}

    def _task(self, batch: bool) -> Task:
        return Regression() if self.exposure_column is None else Rate()
