"""Try members one at a time, and keep those that lower the held-out loss."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sqr_oc._defaults import EARLY_REJECTION_ROWS, IDLE_COST, IDLE_SHARE
from sqr_oc._ensemble.blend import Blend, Stacker, Weights
from sqr_oc._ensemble.protocol import Candidate, CrossValidation, Member
from sqr_oc._sqr.protocol import HeldOut, Learned
from sqr_oc._support.schedule import OutOfTimeError

# A useless member saves about 1 / (held-out rows) of the loss by chance. Without this allowance,
# such members blur the gap between two modes on 500 rows.
_CHANCE = 1.5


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


def stacked(cv: CrossValidation, members: Sequence[Member]) -> Learned:
    """The fit's network, blended with those members that help."""
    schedule = cv.schedule
    proposals = [schedule.submit(_proposed, member, cv.for_member()) for member in members]
    network = cv.network
    first = _Entry("network", cv.values, 1.0, final=schedule.submit(lambda: network.model))
    stack = _Stack(cv.stacker, [first])
    for member, proposal in zip(members, proposals, strict=True):
        try:
            if (candidate := proposal.result()) is None:
                continue
            before, stack = stack, _tried(stack, member, candidate, cv)
            schedule.say(f"{member.name}: {'no gain' if stack is before else 'kept'}")
        except OutOfTimeError:
            schedule.say(f"{member.name}: out of time")
    stack = _pruned(stack, len(cv.index))
    if len(stack.entries) == 1:
        return network

    weights, _ = stack.fit(len(cv.index))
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


def _proposed(member: Member, cv: CrossValidation) -> Candidate | None:
    if not (member.supports(cv) and all(map(cv.meets, member.when))):
        return None
    cv.schedule.check()
    return member.propose(cv)


def _tried(stack: _Stack, member: Member, candidate: Candidate, cv: CrossValidation) -> _Stack:
    """The one rule: a member stays if it saves its `least_gain` of the loss, beyond chance."""
    least, larger, parts = member.least_gain, stack, []
    rough = candidate.preview
    if rough is not None and stack.gain(stack.plus(_Entry("", rough)), len(rough)) < least / 4:
        return stack
    for part in candidate.held_out:
        parts.append(part)
        own = np.concatenate(parts)
        larger = stack.plus(_Entry(member.name, own, member.prior, member.least_gain))
        finished = len(own) == len(cv.index)
        needed = least + _CHANCE / len(own) if finished else least / 2
        validated = least > -np.inf and (finished or len(own) >= EARLY_REJECTION_ROWS)
        if validated and stack.gain(larger, len(own)) < needed:
            return stack
    final = cv.schedule.submit(candidate.final)
    if cv.schedule.limited:
        final.result()  # while the member can still be dropped
    larger.entries[-1] = larger.entries[-1]._replace(final=final)
    return larger


def _pruned(stack: _Stack, n_rows: int) -> _Stack:
    """Without the members that later ones have made idle. The network stays, to resume from."""
    for i in range(len(stack.entries) - 1, 0, -1):
        entry, smaller = stack.entries[i], stack.without(i)
        cost = IDLE_COST if stack.fit(n_rows)[0].a[i] < IDLE_SHARE else 1
        if entry.least_gain > 0 and smaller.gain(stack, n_rows) < cost * entry.least_gain:
            entry.final.cancel()
            stack = smaller
    return stack
