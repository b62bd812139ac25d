"""What the estimators that train a network say about it: their parameters and their history."""

from typing import Any

import numpy as np

from sqr_oc._models.protocol import History, Learner
from sqr_oc._support import parameters as rules

RULES = {
    "hidden_layer_sizes": rules.SIZES,
    "learning_rate": rules.POSITIVE,
    "weight_decay": rules.NON_NEGATIVE,
    "batch_size": rules.COUNT.or_else("auto"),
    "max_iter": rules.COUNT.or_else(None),
    "validation_fraction": rules.SHARE,
    "n_members": rules.COUNT.or_else("auto"),
    "calibrate": rules.FLAG,
    "false_alarm_rate": rules.RATE,
    "time_column": rules.COLUMN.or_else(None),
    "warm_start": rules.FLAG,
    "verbose": rules.VERBOSITY,
}
# A quantile network follows a column for half its range past either end, so that one wild cell
# cannot carry a prediction arbitrarily far.
REACH = 0.5
HEAD = {"head": rules.one_of("monotone", "level_input")}


def learner(estimator: Any, n_members: int, n_rows: int, n_seen: int) -> Learner:
    """The network that the estimator's parameters describe. This is where torch is loaded."""
    from sqr_oc._torch.learner import NetworkLearner

    if estimator.monotonic_cst is not None and getattr(estimator, "head", "") == "level_input":
        raise ValueError("monotonic_cst cannot be combined with head='level_input'. Drop one.")
    return NetworkLearner(estimator.get_params(deep=False), n_members, n_rows, n_seen)


def architecture(estimator: Any) -> dict[str, list[Any]]:
    """The parameters that must stay as they are if training is to resume."""
    names = ("hidden_layer_sizes", "n_members", "head", "monotonic_cst")
    return {name: np.ravel(getattr(estimator, name, "")).tolist() for name in names}


def publish(estimator: Any, history: History) -> None:
    """Set the fitted attributes that tell how training went."""
    estimator.loss_curve_, estimator.n_iter_ = history.epoch_losses, len(history.epoch_losses)
    estimator.validation_curve_ = history.validation_losses
    estimator.validation_steps_, estimator.best_step_ = history.validation_steps, history.best_step
