"""Plan a predictor for each way in which a new row can stand to the training rows."""

import warnings
from dataclasses import replace

import numpy as np

from sqr_oc._calibration.specialist import GroupRows, LaterRows
from sqr_oc._data.clusters import find_clusters
from sqr_oc._data.dependence import Dependence
from sqr_oc._data.groups import KnownGroups, column_of_groups
from sqr_oc._data.keys import mix
from sqr_oc._estimators.plan import Plan
from sqr_oc.exceptions import DependentRowsWarning

# Long enough that most errors within a block are its own, and enough of them to calibrate on.
_BLOCKS = 25

Planned = list[tuple[GroupRows | LaterRows, Plan]]


def with_specialists(plan: Plan) -> tuple[Plan, Planned]:
    """The main plan, and those of the specialists with the rows that each will serve."""
    data, stated = plan.data, plan.data.dependence
    if plan.batch:
        return plan, []
    if stated.declared:
        return plan, _for_known_groups(plan)
    rng = np.random.default_rng(plan.seed)
    y = plan.coded.middle[:, 0]
    if plan.config.task == "classes":  # the commonest class stands for all
        y = plan.coded.middle[:, data.Y.sum(axis=0).argmax()]
    found = find_clusters(data.columns, data.cells, y, plan.originals, rng)
    if found.in_row_order:
        return _in_blocks(plan), []
    planned: Planned = []
    if found.time is not None:
        planned.append(_for_later_rows(plan, found.time))
    if found.group is not None:
        planned.append(_for_new_groups(plan, found.group))
    return plan, planned


def _under(plan: Plan, dependence: Dependence, time: int | None, lean: bool = True) -> Plan:
    """A plan from the start, as if this had been declared."""
    data = replace(plan.data, dependence=dependence, columns=replace(plan.data.columns, time=time))
    return Plan(plan.config, data, plan.targets, plan.seed, lean=lean)


def _for_later_rows(plan: Plan, j: int) -> tuple[LaterRows, Plan]:
    times = np.asarray(plan.data.cells[:, j], float)
    return LaterRows(j, float(times.max())), _under(plan, Dependence(times=times), j, lean=False)


def _for_new_groups(plan: Plan, j: int) -> tuple[GroupRows, Plan]:
    data = plan.data
    names = np.asarray(data.cells[:, j], float)
    if data.columns[j].kind == "category":
        # Labels that were too rare to keep share a code, but no group.
        own = np.unique(plan.identities.keys, return_inverse=True)[1]
        names = np.where(names < 0, -1 - own, names)
    values, ranks = np.unique(names, return_inverse=True)
    keys = mix(ranks + 1)
    if not np.array_equal(values, values.round(), equal_nan=True):
        # A measurement is no name, which groups in the order of its values would suggest.
        ranks = np.unique(keys, return_inverse=True)[1]
    known = KnownGroups.of(data.columns, data.cells, j, plan.config.fewest_rows)
    return GroupRows(known, new=True), _under(plan, Dependence(keys, ranks), None)


def _for_known_groups(plan: Plan) -> Planned:
    """Declared groups are new ones, but if a column names them, old ones keep their own level."""
    data, stated = plan.data, plan.data.dependence
    if stated.ranks is None or stated.n_given or plan.shards:
        return []
    j = column_of_groups(data.columns, data.cells, stated.ranks)
    if j is None:
        return []
    among = _under(plan, Dependence(times=stated.times), data.columns.time, lean=False)
    known = KnownGroups.of(data.columns, data.cells, j, plan.config.fewest_rows)
    return [(GroupRows(known, new=False), among)]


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
