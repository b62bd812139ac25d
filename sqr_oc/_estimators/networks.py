"""What the estimators that train a network say about it: their parameters and their history."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from sqr_oc._data.shards import Shards
from sqr_oc._models.blend import Blend
from sqr_oc._models.blending import BlendingLearner
from sqr_oc._models.linear import Line
from sqr_oc._models.protocol import Learned, Learner
from sqr_oc._models.trees import Boosted, Forest
from sqr_oc._support import parameters as rules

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
    "warm_start": rules.FLAG,
    "verbose": rules.VERBOSITY,
}
# A quantile network follows a column for half its range past either end, so that one wild cell
# cannot carry a prediction arbitrarily far.
REACH = 0.5
_NAMES = {Line: "linear", Boosted: "boosting", Forest: "forest"}
HEAD = {"head": rules.one_of("monotone", "level_input")}


def learner(
    estimator: Any, n_members: int, n_rows: int, n_seen: int, piece: bool, shards: Shards | None
) -> Learner:
    """The model that the estimator's parameters describe. This is where torch is loaded."""
    from sqr_oc._torch.context import n_threads
    from sqr_oc._torch.learner import NetworkLearner
    from sqr_oc._torch.settings import Growth

    constrained, head = estimator.monotonic_cst is not None, getattr(estimator, "head", None)
    if constrained and head == "level_input":
        raise ValueError("monotonic_cst cannot be combined with head='level_input'. Drop one.")
    network = partial(
        NetworkLearner, estimator.get_params(deep=False), n_members, n_rows, n_seen, shards
    )
    best, budgeted = estimator.effort == "best", estimator.max_iter is not None
    # Trees cannot learn in pieces or keep a constraint, and a blend is no normal distribution.
    if piece or constrained or head is None or is_classifier(estimator):
        return network(Growth(members=3) if best else Growth())
    if best:
        wide = Growth(4, 2, rate=0.7, whole=1, may_mix=False)
        noisy = Growth(2, 1.5, rate=0.5, whole=1, noise=2, patient=True, may_mix=False)
        core = network(Growth(members=2, whole=2))
        return BlendingLearner(core, [network(wide), network(noisy)], True, n_threads())
    if budgeted or estimator.effort == "fast":
        return network()
    return BlendingLearner(network(), [network(Growth(2, 2.5, may_mix=False))], False, n_threads())


def architecture(estimator: Any) -> dict[str, list[Any]]:
    """The parameters that must stay as they are if training is to resume."""
    names = ("hidden_layer_sizes", "n_members", "head", "monotonic_cst")
    return {name: np.ravel(getattr(estimator, name, "")).tolist() for name in names}


def publish(estimator: Any, learned: Learned) -> None:
    """Set the fitted attributes that tell how training went."""
    model, history = learned.model, learned.history
    estimator.blend_ = {"network": 1.0}
    if isinstance(model, Blend):
        names = [_NAMES.get(type(part), "network") for part in model.parts]
        shares = {name: model.weights.a[np.equal(names, name)].sum() for name in names}
        estimator.blend_ = {name: round(float(share), 3) for name, share in shares.items()}
    estimator.loss_curve_, estimator.n_iter_ = history.epoch_losses, len(history.epoch_losses)
    estimator.validation_curve_ = history.validation_losses
    estimator.validation_steps_, estimator.best_step_ = history.validation_steps, history.best_step
