"""A further network, as a member of a blend."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sqr_oc._models.mixture import MixtureNetwork
from sqr_oc._models.trial import Candidate, Member, Trial
from sqr_oc._torch.settings import Growth

# The held-out loss is still falling if the later half of the steps took this share off it.
_FALLING = 0.03


@dataclass(frozen=True)
class LargerNetwork(Member):
    """The trial's network again, grown."""

    growth: Growth

    name = "network"

    def supports(self, trial: Trial) -> bool:
        return super().supports(trial) and not isinstance(trial.network.model, MixtureNetwork)

    def propose(self, trial: Trial) -> Candidate:
        learner: Any = trial.learner
        learner = replace(learner, growth=self.growth, schedule=trial.schedule.share(0.9))
        [found] = learner.fit(trial.rows, trial.splits, trial.rng)
        values = np.concatenate([part.values for part in found.held_out])
        return Candidate([values], lambda: found.model)


def still_falling(trial: Trial) -> bool:
    """Whether the network's held-out loss was still falling when its steps ran out."""
    history = trial.network.history
    steps, losses = history.validation_steps, history.validation_losses
    halfway = np.interp(steps[-1] / 2, steps, losses)
    return history.ran_out and bool(min(losses) < halfway - _FALLING * abs(halfway))
