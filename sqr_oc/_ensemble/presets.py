"""Which models each `effort` tries. The settings were chosen on the tuning tables."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sqr_oc._ensemble.bayesian_linear import BayesianLinear
from sqr_oc._ensemble.gaussian_process import GaussianProcess
from sqr_oc._ensemble.generalised import GeneralisedLinear, LinkBoosting
from sqr_oc._ensemble.larger_network import LargerNetwork, still_falling
from sqr_oc._ensemble.members import Boosting, QuantileForest, Ridge, errors_have_pattern
from sqr_oc._ensemble.protocol import CrossValidation, Member
from sqr_oc._sqr.settings import Growth


class Preset(NamedTuple):
    """The size of the network, and the members to try beside it, in order."""

    growth: Growth = Growth()
    members: tuple[Member, ...] = ()


def _enough(cv: CrossValidation) -> bool:
    """With fewer held-out rows, a gain cannot be told from chance."""
    return len(cv.index) >= 100


def _small(cv: CrossValidation) -> bool:
    """Here a prior says more than held-out rows do about which models to keep."""
    return len(cv.rows) <= 300


def _not_small(cv: CrossValidation) -> bool:
    return _enough(cv) and not _small(cv)


def _no_leak(cv: CrossValidation) -> bool:
    """A local model gains from a held-out row's neighbours in time, which a later row lacks."""
    return not cv.leaks_time


def _precise(cv: CrossValidation) -> bool:
    """Such a target may follow exact rules, which need trees that hold nothing back."""
    return cv.usual_error < 0.08


def _rich(cv: CrossValidation) -> bool:
    """With more noise in few rows, larger networks find no more."""
    return cv.usual_error < 0.33 or len(cv.rows) >= 10_000


_EXACT = {
    "objective": "l2",
    "feature_fraction": 1,
    "min_data_in_leaf": 3,
    "lambda_l2": 0,
    "learning_rate": 0.2,
    "num_leaves": 16,
    "most_rounds": 400,
    "max_bin": 255,
}
_BRISK = {"learning_rate": 0.15, "num_leaves": 16, "max_bin": 127}
_SLOW = {
    "learning_rate": 0.025,
    "most_rounds": 2000,
    "min_data_in_leaf": 4,
    "feature_fraction": 0.7,
    "feature_fraction_bynode": 0.5,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "max_bin": 1023,
}
_CLASSES = {
    "learning_rate": 0.1,
    "num_leaves": 16,
    "feature_fraction": 0.5,
    "lambda_l2": 1,
    "max_bin": 63,
    "min_data_in_leaf": 5,
    "min_sum_hessian_in_leaf": 0.1,  # which ends the trees of a class that is told apart
    "least_gain": 1e-4,
}
_STUMPY = {"learning_rate": 0.08, "num_leaves": 6, "min_data_in_leaf": 100, "max_bin": 63}
_WIDE = Growth(width=3, steps=3, rate=0.7, whole=1, may_mix=False)
_LONG = Growth(width=2, steps=1.75, may_mix=False)
_USEFUL = (_enough, errors_have_pattern)
_SMOOTH = (
    GaussianProcess(30, when=(_small,), prior=4.5, least_gain=-np.inf),
    BayesianLinear(when=(_small,), prior=9, least_gain=-np.inf),
    Ridge(when=(_not_small,)),
)
_LOCAL = GaussianProcess(when=(_not_small, _no_leak, errors_have_pattern), least_gain=0.003)

PRESETS = {
    "fast": Preset(),
    "networks": Preset(Growth(members=3)),  # "best", where nothing can be blended
    # Several targets share the networks' steps but no trees, so they get quicker ones.
    "brisk": Preset(
        members=(
            *_SMOOTH,
            Boosting(_BRISK, when=_USEFUL),
            Boosting(_EXACT, when=(*_USEFUL, _precise)),
            QuantileForest(12, 32, when=_USEFUL),
            replace(_LOCAL, n_steps=45),
            LargerNetwork(_LONG, when=(*_USEFUL, still_falling)),
        )
    ),
    "quantiles": Preset(
        members=(
            *_SMOOTH,
            Boosting(when=_USEFUL),
            Boosting(_EXACT, when=(*_USEFUL, _precise)),
            QuantileForest(24, 64, when=_USEFUL),
            _LOCAL,
            LargerNetwork(_LONG, when=(*_USEFUL, still_falling)),
        )
    ),
    "classes": Preset(
        members=(
            GeneralisedLinear(prior=0.5, least_gain=-np.inf),
            LinkBoosting(_CLASSES, when=(_enough,), prior=0.5, least_gain=-np.inf),
            GaussianProcess(60, when=(_enough, _no_leak), least_gain=0.005),
        )
    ),
    # Nearly all of a rate's deviance is noise, so no gain would pass a test.
    "rate": Preset(
        members=(
            GeneralisedLinear(prior=2, least_gain=-np.inf),
            LinkBoosting(_STUMPY, when=(_enough,), prior=2, least_gain=-np.inf),
        )
    ),
    "best_quantiles": Preset(
        Growth(members=2, whole=2),
        (
            *_SMOOTH,
            Boosting(when=(_enough,)),
            Boosting(_EXACT, when=(_enough,)),
            QuantileForest(96, 192, when=(_enough,)),
            *[GaussianProcess(100, 256, when=(_not_small, _no_leak), least_gain=-np.inf)] * 3,
            Boosting(_SLOW, when=(_enough,)),
            # Held-out rows see single members, and so understate what one more ensemble adds.
            LargerNetwork(_WIDE, when=(_enough, _rich), least_gain=-np.inf),
        ),
    ),
}
PRESETS |= {
    f"best_{kind}": PRESETS[kind]._replace(growth=PRESETS["networks"].growth)
    for kind in ("classes", "rate")
}
