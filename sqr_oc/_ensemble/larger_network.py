"""A further network, as a member of a blend."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sqr_oc._ensemble.protocol import Candidate, CrossValidation, Member
from sqr_oc._sqr.numpy_mixture import MixtureNetwork
from sqr_oc._sqr.settings import Growth

# The held-out loss is still falling if the later half of the steps took this share off it.
_FALLING = 0.03


@dataclass(frozen=True)
class LargerNetwork(Member):
    """The fit's network again, grown."""

    growth: Growth

    name = "network"

    def supports(self, cv: CrossValidation) -> bool:
        return super().supports(cv) and not isinstance(cv.network.model, MixtureNetwork)

    def propose(self, cv: CrossValidation) -> Candidate:
        learner: Any = cv.learner
        learner = replace(learner, growth=self.growth, schedule=cv.schedule.share(0.9))
        [found] = learner.fit(cv.rows, cv.splits, cv.rng)
        values = np.concatenate([part.values for part in found.held_out])
        return Candidate([values], lambda: found.model)


def still_falling(cv: CrossValidation) -> bool:
    """Whether the network's held-out loss was still falling when its steps ran out."""
    history = cv.network.history
    steps, losses = history.validation_steps, history.validation_losses
    halfway = np.interp(steps[-1] / 2, steps, losses)
    return history.ran_out and bool(min(losses) < halfway - _FALLING * abs(halfway))
