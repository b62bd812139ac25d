"""The networks behind the model protocol."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from sqr_oc._data.splits import Splits
from sqr_oc._features.rows import Rows
from sqr_oc._features.shards import Shards
from sqr_oc._sqr.ensemble import Exported
from sqr_oc._sqr.numpy_mixture import MixtureNetwork, is_multimodal
from sqr_oc._sqr.protocol import HeldOut, Learned
from sqr_oc._sqr.ridge import skip_connections
from sqr_oc._sqr.settings import Growth, NetworkConfig, Settings, resolve
from sqr_oc._sqr.training import Training
from sqr_oc._support.chunks import by_chunks
from sqr_oc._support.schedule import Schedule
from sqr_oc._targets.families import Family
from sqr_oc._targets.losses import pinball
from sqr_oc.distributions._maps import PiecewiseLinear

_LEVELS = np.arange(1, 40, 2) / 40
# The pinball loss barely sees a gap, so a mixture is kept unless it is this much worse.
_TOLERANCE = 1.005


@dataclass
class NetworkLearner:
    """Trains an ensemble as one batched network. The members take the splits in turn.

    If the model must be refitted on all rows, it is further members that train alongside. The
    splits' own members then only say when to stop, and how large the errors are.
    """

    parameters: NetworkConfig
    n_members: int
    n_rows: int  # without copies
    n_seen: int  # the same, with the earlier batches' rows
    shards: Shards | None  # if `fit` is handed only a sample of the rows
    growth: Growth = field(default_factory=Growth)
    family: Family | None = None  # if the targets are learned through a link
    schedule: Schedule = field(default_factory=Schedule)

    def fit(
        self, rows: Rows, splits: Splits, rng: np.random.Generator, start: Any = None
    ) -> list[Learned]:
        """Learn all targets in one batch. One that shows several modes then gets a mixture."""
        held = [rows.held_out(split, splits) for split in splits.held_out]
        wanted = self.n_members * self.growth.members
        n_validated = len(held) if splits.refit else max(len(held), wanted)
        n_members = n_validated + (wanted if splits.refit else self.n_members * self.growth.whole)
        if start and start[0].n_members != n_members:
            raise ValueError("cv or effort changed since the last fit, so training cannot resume.")
        n_columns = len(rows.encoder.standardiser.owners)
        settings = resolve(self.parameters, n_members, self.n_rows, n_columns, self.n_seen)
        settings = replace(
            settings,
            by_likelihood=rows.by_likelihood,
            by_pinball=tuple(coding.by_pinball for coding in rows.codings),
            signs=rows.encoder.signs,
        )
        if self.family:
            settings = replace(
                settings,
                head="link",
                family=self.family,
                by_likelihood=(False,),
                by_pinball=(True,),
            )
        settings = self.growth.of(settings).checked(len(rows.encoder.gates))
        job = _Job(splits, n_validated, self.parameters.device, rng, self.shards, self.schedule)
        found = job.run(rows, held, settings, start and [getattr(m, "first", m) for m in start])

        may_mix = settings.head == "monotone" and not any(settings.signs) and not start
        may_mix &= self.growth.may_mix
        for j, first in enumerate(found):
            resumed = [start[j]] if start and isinstance(start[j], MixtureNetwork) else None
            values = np.concatenate([part.values for part in first.held_out])
            own = [part.select_target(j) for part in held]
            y = np.concatenate([part.targets().jittered(rng)[:, 0] for part in own])
            suspect = may_mix and not rows.by_likelihood[j] and self.schedule.left
            if resumed or (suspect and is_multimodal(first.model.knots, values, y)):
                alone = replace(
                    settings, head="mixture", by_likelihood=(False,), by_pinball=(True,)
                )
                [mixed] = job.run(rows.select_target(j), own, alone, resumed)
                if resumed or _pinball(mixed, y) < _TOLERANCE * _pinball(first, y):
                    found[j] = mixed._replace(model=replace(mixed.model, first=first.model))  # type: ignore[type-var]
        return found


@dataclass
class _Job:
    splits: Splits
    n_validated: int  # the members that hold rows out come first
    device: Any
    rng: np.random.Generator
    shards: Shards | None
    schedule: Schedule

    def run(self, rows: Rows, held: list[Rows], settings: Settings, start: Any) -> list[Learned]:
        """Train each member on its split's training rows, and stop on the held-out ones."""
        splits, n, extra = self.splits, len(held), settings.n_members - self.n_validated
        sets = [train for train, _ in splits.held_out] + [splits.learned] * bool(extra)
        turns, lines = [i % n for i in range(self.n_validated)] + [n] * extra, None
        # Forward in time, how far to trust a line is the horizon's to learn.
        wanted = "centre" in rows.encoder.kinds or splits.dependence.times is None
        if wanted and settings.head == "monotone" and not (any(settings.signs) or start):
            lines = skip_connections(rows, sets, held, self.rng)[turns]
        validation_sets = [held[i] if i < n else None for i in turns]
        training = Training(
            settings, self.device, validation_sets, lines, start, self.rng, self.schedule
        )
        trains = [sets[i] for i in turns]
        networks, histories = (
            training.run_on(self.shards, rows, trains)
            if self.shards
            else training.run(rows, trains)
        )
        found = []
        for network, history in zip(networks, histories, strict=True):
            validated = network.members(slice(self.n_validated)) if extra else network
            final = network.members(slice(self.n_validated, None)) if splits.refit else network
            held_out = [_held_out(validated, own, slice(i, None, n)) for i, own in enumerate(held)]
            found.append(Learned(final, held_out, history))
        return found


def _held_out(network: Exported, rows: Rows, members: slice) -> HeldOut:
    """The average of the `members` that did not train on these rows."""
    own = network.members(members)
    # A mixture's median can leap from mode to mode, which says nothing of its error.
    alone = own.n_members == network.n_members or isinstance(network, MixtureNetwork)

    def values_and_disagreement(part: slice) -> np.ndarray:
        features = rows.features(part)
        if alone:
            return np.c_[own.values(features), np.zeros(len(features))]
        values = network.member_values(features)
        medians = values[:, :, len(network.knots) // 2]
        return np.c_[values[members].mean(axis=0), medians.var(axis=0)]

    found = by_chunks(values_and_disagreement, len(rows), network.row_cost)
    found = found.reshape(len(rows), len(network.knots) + 1)
    return HeldOut(found[:, :-1], found[:, -1])


def _pinball(learned: Learned, y: np.ndarray) -> float:
    values = np.concatenate([part.values for part in learned.held_out])
    quantiles = PiecewiseLinear(learned.model.knots, values).forward(ndtri(_LEVELS)[None])
    return float(pinball(y[:, None] - quantiles, _LEVELS).mean())
