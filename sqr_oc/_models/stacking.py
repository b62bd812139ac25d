"""Try members one at a time, and keep those that lower the held-out loss."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sqr_oc._models.blend import Blend, Stacker, Weights
from sqr_oc._models.protocol import HeldOut, Learned
from sqr_oc._models.trial import Candidate, Member, Trial
from sqr_oc._support.schedule import OutOfTimeError

# A useless member saves about 1 / (held-out rows) of the loss by chance. Without this allowance,
# such members blur the gap between two modes on 500 rows.
_CHANCE = 1.5
# From this many held-out rows on, a member that shows under half its gain is dropped unfinished.
# On the tuning tables that saves a third of the forests' time, for under 0.1% of CRPS.
_EARLY_ROWS = 700
# A member with less of the median than this must save so many times its `least_gain`. That
# costs nothing on the tuning tables, and makes a model smaller and quicker to read.
_IDLE_SHARE, _IDLE_COST = 0.05, 2.5


class _Entry(NamedTuple):
    """A member in a stack."""

    name: str
    values: np.ndarray  # for the held-out rows
    prior: float = 0.0
    least_gain: float = 0.0
    final: Any = None  # a job that gives its `Part`


@dataclass
class _Stack:
    """The members that are kept so far."""

    stacker: Stacker
    entries: list[_Entry]
    fits: dict[int, tuple[Weights, float]] = field(default_factory=dict)

    def plus(self, entry: _Entry) -> "_Stack":
        return _Stack(self.stacker, [*self.entries, entry])

    def without(self, i: int) -> "_Stack":
        return _Stack(self.stacker, self.entries[:i] + self.entries[i + 1 :])

    def gain(self, other: "_Stack", n_rows: int) -> float:
        """The share of the loss that the other stack saves."""
        return self.fit(n_rows)[1] - other.fit(n_rows)[1]

    def fit(self, n_rows: int) -> tuple[Weights, float]:
        """The weights and their log loss, on the first rows."""
        if n_rows not in self.fits:
            values = [entry.values[:n_rows] for entry in self.entries]
            self.fits[n_rows] = self.stacker.fit(values, [entry.prior for entry in self.entries])
        return self.fits[n_rows]


def stacked(trial: Trial, members: Sequence[Member]) -> Learned:
    """The trial's network, blended with those members that help."""
    network, schedule = trial.network, trial.schedule
    first = _Entry("network", trial.values, 1.0, final=schedule.submit(lambda: network.model))
    stack = _Stack(trial.stacker, [first])
    able = [one for one in members if one.supports(trial) and all(map(trial.meets, one.when))]
    proposals = [schedule.submit(_proposed, member, trial.for_member()) for member in able]
    for member, proposal in zip(able, proposals, strict=True):
        try:
            before, stack = stack, _tried(stack, member, proposal.result(), trial)
            schedule.say(f"{member.name}: {'no gain' if stack is before else 'kept'}")
        except OutOfTimeError:
            schedule.say(f"{member.name}: out of time")
    stack = _pruned(stack, len(trial.index))
    if len(stack.entries) == 1:
        return network

    weights, _ = stack.fit(len(trial.index))
    names = [entry.name for entry in stack.entries]
    share = weights.a[names.index("network")]
    cuts = np.cumsum([len(part.values) for part in network.held_out])[:-1]
    blended = np.split(weights.apply([entry.values for entry in stack.entries]), cuts)
    held_out = [
        HeldOut(values, part.disagreement * share**2)
        for values, part in zip(blended, network.held_out, strict=True)
    ]
    model = Blend(names, [entry.final.result() for entry in stack.entries], weights)
    return Learned(model, held_out, network.history)


def _proposed(member: Member, trial: Trial) -> Candidate:
    trial.schedule.check()
    return member.propose(trial)


def _tried(stack: _Stack, member: Member, candidate: Candidate, trial: Trial) -> _Stack:
    """The one rule: a member stays if it saves its `least_gain` of the loss, beyond chance."""
    least, larger, parts = member.least_gain, stack, []
    rough = candidate.preview
    if rough is not None and stack.gain(stack.plus(_Entry("", rough)), len(rough)) < least / 4:
        return stack
    for part in candidate.held_out:
        parts.append(part)
        own = np.concatenate(parts)
        larger = stack.plus(_Entry(member.name, own, member.prior, member.least_gain))
        finished = len(own) == len(trial.index)
        needed = least + _CHANCE / len(own) if finished else least / 2
        judged = least > -np.inf and (finished or len(own) >= _EARLY_ROWS)
        if judged and stack.gain(larger, len(own)) < needed:
            return stack
    final = trial.schedule.submit(candidate.final)
    if trial.schedule.limited:
        final.result()  # while the member can still be dropped
    larger.entries[-1] = larger.entries[-1]._replace(final=final)
    return larger


def _pruned(stack: _Stack, n_rows: int) -> _Stack:
    """Without the members that later ones have made idle. The network stays, to resume from."""
    for i in range(len(stack.entries) - 1, 0, -1):
        entry, smaller = stack.entries[i], stack.without(i)
        cost = _IDLE_COST if stack.fit(n_rows)[0].a[i] < _IDLE_SHARE else 1
        if entry.least_gain > 0 and smaller.gain(stack, n_rows) < cost * entry.least_gain:
            entry.final.cancel()
            stack = smaller
    return stack
