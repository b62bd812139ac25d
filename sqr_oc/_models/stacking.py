"""Try members one at a time, and keep those that lower the held-out loss."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sqr_oc._models.blend import Blend, Stacker, Weights
from sqr_oc._models.mixture import MixtureNetwork
from sqr_oc._models.protocol import HeldOut, Learned
from sqr_oc._models.trial import Candidate, Member, Trial
from sqr_oc._support.schedule import OutOfTimeError

# A useless member saves about 1 / (held-out rows) of the loss by chance.
_CHANCE = 1.5
# From this many held-out rows on, a member that shows under half its gain is dropped unfinished.
_EARLY_ROWS = 700
# Any blend blurs the gap between two modes, which the pinball loss barely sees.
_MULTIMODAL_GAIN = 0.01
# A member with less of the median than this must save so many times its `least_gain`.
_IDLE_SHARE, _IDLE_COST = 0.05, 2.5


@dataclass
class _Stack:
    """The members that are kept so far."""

    stacker: Stacker
    names: list[str] = field(default_factory=list)
    finals: list[Any] = field(default_factory=list)  # each a job that gives a `Part`
    values: list[np.ndarray] = field(default_factory=list)
    priors: list[float] = field(default_factory=list)
    costs: list[float] = field(default_factory=list)  # each one's `least_gain`
    fits: dict[int, tuple[Weights, float]] = field(default_factory=dict)

    def plus(self, name: str, own: np.ndarray, prior: float = 0, cost: float = 0) -> "_Stack":
        pairs = zip(self._lists, (name, None, own, prior, cost), strict=True)
        lists: list[Any] = [[*old, new] for old, new in pairs]
        return _Stack(self.stacker, *lists)

    def without(self, i: int) -> "_Stack":
        return _Stack(self.stacker, *(old[:i] + old[i + 1 :] for old in self._lists))

    @property
    def _lists(self) -> list[Any]:
        return [self.names, self.finals, self.values, self.priors, self.costs]

    def gain(self, other: "_Stack", n_rows: int) -> float:
        """The share of the loss that the other stack saves."""
        return self.fit(n_rows)[1] - other.fit(n_rows)[1]

    def fit(self, n_rows: int) -> tuple[Weights, float]:
        """The weights and their log loss, on the first rows."""
        if n_rows not in self.fits:
            values = [part[:n_rows] for part in self.values]
            self.fits[n_rows] = self.stacker.fit(values, self.priors)
        return self.fits[n_rows]


def stacked(trial: Trial, members: Sequence[Member]) -> Learned:
    """The trial's network, blended with those members that help."""
    network, schedule = trial.network, trial.schedule
    stack = _Stack(trial.stacker).plus("network", trial.values, 1.0)
    stack.finals[0] = schedule.submit(lambda: network.model)
    able = [one for one in members if one.supports(trial) and all(map(trial.meets, one.when))]
    proposals = [schedule.submit(_proposed, member, trial.for_member()) for member in able]
    for member, proposal in zip(able, proposals, strict=True):
        try:
            before, stack = stack, _tried(stack, member, proposal.result(), trial)
            schedule.say(f"{member.name}: {'no gain' if stack is before else 'kept'}")
        except OutOfTimeError:
            schedule.say(f"{member.name}: out of time")
    stack = _pruned(stack, len(trial.index))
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
    model = Blend(stack.names, [final.result() for final in stack.finals], weights)
    return Learned(model, held_out, network.history)


def _proposed(member: Member, trial: Trial) -> Candidate:
    trial.schedule.check()
    return member.propose(trial)


def _tried(stack: _Stack, member: Member, candidate: Candidate, trial: Trial) -> _Stack:
    """The one rule: a member stays if it saves its `least_gain` of the loss, beyond chance."""
    least, larger, parts = member.least_gain, stack, []
    if isinstance(trial.network.model, MixtureNetwork):
        least = max(least, _MULTIMODAL_GAIN)
    rough = candidate.preview
    if rough is not None and stack.gain(stack.plus("", rough), len(rough)) < least / 4:
        return stack
    for part in candidate.held_out:
        parts.append(part)
        own = np.concatenate(parts)
        larger = stack.plus(member.name, own, member.prior, member.least_gain)
        finished = len(own) == len(trial.index)
        needed = least + _CHANCE / len(own) if finished else least / 2
        judged = least > -np.inf and (finished or len(own) >= _EARLY_ROWS)
        if judged and stack.gain(larger, len(own)) < needed:
            return stack
    larger.finals[-1] = trial.schedule.submit(candidate.final)
    if trial.schedule.limited:
        larger.finals[-1].result()  # while the member can still be dropped
    return larger


def _pruned(stack: _Stack, n_rows: int) -> _Stack:
    """Without the members that the blend barely uses. The network stays, to resume from."""
    for i in range(len(stack.names) - 1, 0, -1):
        idle = not stack.priors[i] and stack.fit(n_rows)[0].a[i] < _IDLE_SHARE
        if idle and (smaller := stack.without(i)).gain(stack, n_rows) < _IDLE_COST * stack.costs[i]:
            stack.finals[i].cancel()
            stack = smaller
    return stack
