"""Give a plan the columns that mark its groups and its time, whether declared or found."""

import warnings
from dataclasses import replace

import numpy as np

from sqr_oc._data.clusters import Clusters, find_clusters
from sqr_oc._data.dependence import Dependence
from sqr_oc._data.groups import column_of_groups
from sqr_oc._data.keys import mix
from sqr_oc._estimators.plan import Plan
from sqr_oc.exceptions import DependentRowsWarning

# Long enough that most errors within a block are its own, and enough of them to calibrate on.
_BLOCKS = 25


def with_clusters(plan: Plan) -> Plan:
    """Whatever is declared takes the place of the search."""
    data, stated = plan.data, plan.data.dependence
    if stated.declared:
        named = stated.ranks is not None and not (stated.n_given or plan.shards)
        group = column_of_groups(data.columns, data.cells, stated.ranks) if named else None  # type: ignore[arg-type]
        plan.clusters = Clusters(group, data.columns.time)
    elif plan.config.dependence == "auto":
        rng = np.random.default_rng(plan.seed)
        plan.clusters = find_clusters(
            data.columns, data.cells, plan.coded.middle, plan.originals, rng
        )
    return _in_blocks(plan) if plan.clusters.in_row_order and not plan.batch else plan


def _in_blocks(plan: Plan) -> Plan:
    warnings.warn(
        "Each row errs much as the one before it, and no column says why. To be safe, the model "
        "was calibrated on whole blocks of rows. For sharper intervals, add the rows' time or "
        "group to X. If new rows will be mixed in among these, shuffle the table.",
        DependentRowsWarning,
        stacklevel=8,
    )
    n = len(plan.data.Y)
    blocks = Dependence(groups=mix(1 + np.arange(n) * _BLOCKS // n))
    return replace(plan, data=replace(plan.data, dependence=blocks))
