"""Train the quantile networks, and stack the other members beside them."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sqr_oc._ensemble.blend import network_of
from sqr_oc._ensemble.protocol import CrossValidation, Member
from sqr_oc._ensemble.stacking import stacked
from sqr_oc._features.rows import Rows
from sqr_oc._fitting.config import Run
from sqr_oc._fitting.splitting import Design
from sqr_oc._sqr.protocol import Learned, Learner
from sqr_oc._support.schedule import Job, Schedule

_NETWORK_SHARE = 0.55  # of the time to learn in, if other members follow


class Networks(NamedTuple):
    """Each output's ensemble, how it was trained, and the members to try beside it."""

    learned: Job[list[Learned]]
    rows: Rows  # with the weights that they were learned by
    learner: Learner
    members: tuple[Member, ...]


def train_networks(run: Run, design: Design, rows: Rows, schedule: Schedule) -> Networks:
    """All outputs train as one batched network, on the thread that first needs them."""
    from sqr_oc._sqr.learner import NetworkLearner  # which loads torch

    growth, members = run.config.preset(design.targets.n_outputs, run.batch)
    if not (run.batch or run.shards):  # no batch or shard sees the whole table
        rows = run.config.task.weighted(rows, design.splits, run.fresh_rng())
    sizes = design.progress.n_members, design.n_rows, design.progress.n_seen
    schedule = schedule.share(_NETWORK_SHARE if members else 1)
    learner = NetworkLearner(
        run.config, *sizes, run.shards, growth, design.targets.family, schedule
    )
    start = run.start and [network_of(output.model) for output in run.start.outputs]
    job = Job(partial(learner.fit, rows, design.splits, design.rng, start), schedule.waiting)
    if schedule.limited:
        job.result()  # so that the members know what time is left
    return Networks(job, rows, learner, members)


def stack(run: Run, design: Design, networks: Networks, schedule: Schedule) -> list[Learned]:
    """Each output's blend, of the members that lower its out-of-fold loss."""
    (learned, rows, learner, members), family = networks, design.targets.family
    if not (members and any(len(split.held) for split in design.splits.held_out)):
        return learned.result()
    count = 1 if family else len(rows.codings)
    leaks_time = design.clusters.time is not None and not design.data.dependence.declared

    def blended(j: int, rng: np.random.Generator) -> Learned:
        own = rows if family else rows.select_target(j)
        time = schedule.share(1 / (count - j))
        given = learner, rng, family, time, run.config.fewest_rows, leaks_time
        return stacked(
            CrossValidation(own, design.splits, lambda: learned.result()[j], *given), members
        )

    return [*map(blended, range(count), design.rng.spawn(count))]
