"""Try members one at a time, and keep those that lower the held-out loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from sqr_oc._models.blend import Blend, Part, Stacker, Weights
from sqr_oc._models.mixture import MixtureNetwork
from sqr_oc._models.protocol import HeldOut, Learned
from sqr_oc._models.trial import Member, Trial

# A useless member saves about 1 / (held-out rows) of the loss by chance.
_CHANCE = 1.5
# From this many held-out rows on, a member that shows under half its gain is dropped unfinished.
_EARLY_ROWS = 700
# Any blend blurs the gap between two modes, which the pinball loss barely sees.
_MULTIMODAL_GAIN = 0.01


@dataclass
class _Stack:
    """The members that are kept so far."""

    stacker: Stacker
    names: list[str] = field(default_factory=list)
    finals: list[Callable[[], Part]] = field(default_factory=list)
    values: list[np.ndarray] = field(default_factory=list)
    priors: list[float] = field(default_factory=list)
    fits: dict[int, tuple[Weights, float]] = field(default_factory=dict)

    def plus(self, name: str, final: Callable[[], Part], own: np.ndarray, prior: float) -> "_Stack":
        names, finals = [*self.names, name], [*self.finals, final]
        return _Stack(self.stacker, names, finals, [*self.values, own], [*self.priors, prior])

    def fit(self, n_rows: int) -> tuple[Weights, float]:
        """The weights and their log loss, on the first rows."""
        if n_rows not in self.fits:
            values = [part[:n_rows] for part in self.values]
            self.fits[n_rows] = self.stacker.fit(values, self.priors)
        return self.fits[n_rows]


def stacked(trial: Trial, members: Sequence[Member]) -> Learned:
    """The trial's network, blended with those members that help."""
    network = trial.network
    stack = _Stack(trial.stacker).plus("network", lambda: network.model, trial.values, 1.0)
    for member in members:
        if member.supports(trial) and all(map(trial.meets, member.when)):
            stack = _tried(stack, member, trial)
    if len(stack.names) == 1:
        return network

    weights, _ = stack.fit(len(trial.index))
    share = weights.a[stack.names.index("network")]
    cuts = np.cumsum([len(part.values) for part in network.held_out])[:-1]
    blended = np.split(weights.apply(stack.values), cuts)
    held_out = [
        HeldOut(values, part.disagreement * share**2)
        for values, part in zip(blended, network.held_out, strict=True)
    ]
    model = Blend(stack.names, [final() for final in stack.finals], weights)
    return Learned(model, held_out, network.history)


def _tried(stack: _Stack, member: Member, trial: Trial) -> _Stack:
    """The one rule: a member stays if it saves its `least_gain` of the loss, beyond chance."""
    least = member.least_gain
    if isinstance(trial.network.model, MixtureNetwork):
        least = max(least, _MULTIMODAL_GAIN)
    candidate, parts, larger = member.propose(trial), [], stack
    for part in candidate.held_out:
        parts.append(part)
        own = np.concatenate(parts)
        larger = stack.plus(member.name, candidate.final, own, member.prior)
        finished = len(own) == len(trial.index)
        if least > -np.inf and (finished or len(own) >= _EARLY_ROWS):
            gain = stack.fit(len(own))[1] - larger.fit(len(own))[1]
            if gain < (least + _CHANCE / len(own) if finished else least / 2):
                return stack
    return larger
