"""The last stages, which learn from the out-of-fold errors: uncertainty, and then calibration."""

from dataclasses import replace

import numpy as np

from sqr_oc._calibration.correlations import TargetCorrelations, correlate_targets
from sqr_oc._calibration.held_out import OutOfFold
from sqr_oc._calibration.output import Calibrated
from sqr_oc._certificates.of_table import Familiarity
from sqr_oc._data.clusters import Clusters
from sqr_oc._data.columns import Columns
from sqr_oc._data.groups import GroupKeys
from sqr_oc._features.rows import Rows
from sqr_oc._fitting.config import Run
from sqr_oc._fitting.splitting import Design
from sqr_oc._sqr.protocol import Learned
from sqr_oc._uncertainty.context import Context
from sqr_oc._uncertainty.model import Uncertainty


def calibrate(
    run: Run,
    design: Design,
    rows: Rows,
    columns: Columns,
    models: list[Learned],
    familiarity: Familiarity,
) -> tuple[list[Calibrated], Clusters]:
    """Each output, and the clusters with the further columns that describe a group."""
    data, task, family = design.data, run.config.task, design.targets.family
    keys, found = _group_keys(run, design, columns), []
    for j, learned in enumerate(models):
        own = rows if family else rows.select_target(j)
        earlier = run.earlier.outputs[j] if run.earlier else None
        before = earlier and earlier.predictor.uncertainty
        context = Context(
            learned,
            own,
            design.splits,
            *task.latent(learned.model, own.codings, family),
            design.identities.keys,
            keys,
            design.clusters.time,
            familiarity,
            design.rng,
            run.batch,
            before.terms if before else (),
        )
        held = OutOfFold(
            learned,
            own,
            design.splits,
            Uncertainty.fit(context, before),
            context.effect,
            data.censored[:, j],
            data.outliers.of(j) if data.outliers else None,
            design.progress.n_seen,
            earlier.predictor.steps if earlier else [],
            design.rng,
        )
        found.append(task.calibrated(held, earlier, run.config.calibrate))
    traits = np.union1d(keys.fixed[1:], keys.traits).tolist() if keys else []
    return found, replace(design.clusters, traits=traits)


def correlate(design: Design, found: list[Calibrated]) -> TargetCorrelations:
    """How the errors of several targets go together."""
    if len(found) == 1:
        return TargetCorrelations()
    names, held = design.data.names or [str(j) for j in range(len(found))], found[0].held
    if not len(held):
        return TargetCorrelations(names, np.eye(len(found)))
    low, high = np.stack([one.limits for one in found], axis=-1)
    return correlate_targets(names, low, high, held.weights, design.rng)


def _group_keys(run: Run, design: Design, columns: Columns) -> GroupKeys | None:
    """What tells the known groups from new ones. Copies of a row count once."""
    if design.clusters.group is None:
        return None
    cells = design.data.cells if design.originals.all() else design.data.cells[design.originals]
    return GroupKeys.of(columns, cells, design.clusters.group, run.config.fewest_rows)
