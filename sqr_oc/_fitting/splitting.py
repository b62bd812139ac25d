"""Find the copies, the groups and the time, and make the splits that every later stage shares."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sqr_oc._data.clusters import Clusters, find_clusters
from sqr_oc._data.copies import Identities, Seen, identify
from sqr_oc._data.dataset import Dataset
from sqr_oc._data.dependence import Dependence
from sqr_oc._data.groups import column_of_groups
from sqr_oc._data.keys import mix
from sqr_oc._data.splits import Splits, make_splits
from sqr_oc._fitting.config import Run
from sqr_oc._fitting.fitted import Progress
from sqr_oc._fitting.preparing import Targets
from sqr_oc._sqr.settings import count_members
from sqr_oc.exceptions import DependentRowsWarning

# A first batch with fewer rows could leave a member none to hold out, if split by keys alone.
_LEAST_BATCH = 100
# Long enough that most errors within a block are its own, and enough of them to calibrate on.
_BLOCKS = 25


class Design(NamedTuple):
    """The rows, their targets, and which of them validate which."""

    data: Dataset
    targets: Targets
    identities: Identities  # which tell a row from its copies
    originals: np.ndarray  # flags one row of each set of copies
    new: np.ndarray  # flags the rows that no earlier batch had
    n_rows: int  # for training, without copies
    clusters: Clusters
    splits: Splits
    progress: Progress
    rng: np.random.Generator  # the source of all randomness after the splits


def split(run: Run, data: Dataset, targets: Targets) -> Design:
    """No split divides a group, or a row from its copies."""
    config, identities = run.config, identify(data.columns, data.cells, targets.coded.middle)
    originals = identities.originals()
    clusters = run.earlier.clusters if run.earlier else _clusters(run, data, targets, originals)
    if clusters.in_row_order and not run.batch:
        data = _in_blocks(data)

    unsampled = len(run.shards.Y) - len(data.Y) if run.shards else 0
    n_rows, groups = int(originals[data.training].sum()) + unsampled, data.dependence.groups
    n_units = n_rows if groups is None else len(np.unique(groups))
    n_members = count_members(config.n_members, config.effort, n_units, targets.n_outputs)
    n_members = run.start.progress.n_members if run.start else n_members
    by_key = run.batch and (n_units >= _LEAST_BATCH or bool(run.start))
    given = identities.keys, data.dependence, n_members, config.validation_fraction, run.seed
    splits = config.task.splits(make_splits(*given, by_key=by_key))
    splits = splits.without(data.outliers.flags) if data.outliers else splits

    before = run.earlier.progress if run.earlier else Progress(run.seed, 0, {}, n_members)
    noted = run.batch or config.store_rows
    progress = Progress(
        run.seed,
        before.n_seen + n_rows,
        config.architecture,
        n_members,
        before.seen.plus(identities.keys[data.training]) if noted else Seen(),
        grouped=data.dependence.ranks is not None,
        in_blocks=groups is not None and data.dependence.ranks is None,
        weighted=bool(np.ptp(data.given_weights[data.training]) or before.weighted),
        refitted=splits.refit,
        censored=bool(data.censored.any() or before.censored),
    )
    new, rng = ~before.seen.repeats(identities), np.random.default_rng([run.seed, progress.n_seen])
    return Design(
        data, targets, identities, originals, new, n_rows, clusters, splits, progress, rng
    )


def _clusters(run: Run, data: Dataset, targets: Targets, originals: np.ndarray) -> Clusters:
    """The columns that mark groups and time. Whatever is declared takes the place of the search."""
    stated = data.dependence
    if stated.declared:
        if stated.ranks is None or stated.n_given or run.shards:
            return Clusters(None, data.columns.time)
        return Clusters(column_of_groups(data.columns, data.cells, stated.ranks), data.columns.time)
    if run.config.dependence == "none":
        return Clusters()
    return find_clusters(data.columns, data.cells, targets.coded.middle, originals, run.fresh_rng())


def _in_blocks(data: Dataset) -> Dataset:
    warnings.warn(
        "Each row's error is much like the last one's, and no column says why. To be safe, the "
        "model was calibrated on whole blocks of rows. For sharper intervals, add the rows' time "
        "or group to X. If new rows will be mixed in among these, shuffle the table.",
        DependentRowsWarning,
        stacklevel=7,
    )
    n = len(data.Y)
    return replace(data, dependence=Dependence(groups=mix(1 + np.arange(n) * _BLOCKS // n)))
