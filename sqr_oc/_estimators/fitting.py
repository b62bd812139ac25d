"""The fit behind the regressors and the classifier, from the start or resumed."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sqr_oc._calibration.links import TargetLinks, link_targets
from sqr_oc._calibration.output import Calibrated
from sqr_oc._data.columns import Columns
from sqr_oc._data.copula import Copula
from sqr_oc._data.dataset import Dataset
from sqr_oc._data.measure import measure
from sqr_oc._data.pooling import pooled
from sqr_oc._estimators.config import Config
from sqr_oc._estimators.deriving import Derived, derive
from sqr_oc._estimators.fitted import Fitted
from sqr_oc._estimators.plan import Plan
from sqr_oc._estimators.search import with_clusters
from sqr_oc._familiarity.drift import Baseline
from sqr_oc._familiarity.familiarity import Familiarity
from sqr_oc._features.shards import Shards
from sqr_oc._models.protocol import History
from sqr_oc._support.schedule import Schedule
from sqr_oc._targets.coding import TargetCoding

_LEARNING_SHARE = 0.8  # of the time. The rest is for calibration.


class Result(NamedTuple):
    """What was learned, and how the first target's training went."""

    fitted: Fitted
    history: History


def fit(
    config: Config, data: Dataset, seed: int, batch: bool, shards: Shards | None, schedule: Schedule
) -> Result:
    """Learn everything from these rows."""
    data = data if shards else _pooled(config, data, seed)
    data = _measured(data, shards, np.random.default_rng(seed))
    data = data if shards else config.task.learnable(data, None, np.random.default_rng(seed))
    targets = config.task.codings(data, config.calibrate, np.random.default_rng(seed))
    return _whole(Plan(config, data, targets, seed, batch, shards=shards), schedule)


def resume(config: Config, data: Dataset, start: Fitted, batch: bool, schedule: Schedule) -> Result:
    """Train on from `start`, with its columns and scales. A `batch` adds to the rows seen."""
    data = config.task.learnable(data, start.outputs, np.random.default_rng(start.progress.seed))
    targets = [*map(TargetCoding.checked_for, start.codings, data.Y[data.training].T)]
    plan = Plan(config, data, targets, start.progress.seed, batch, start)
    if not batch:
        return _whole(plan, schedule)
    plan.clusters, added = start.clusters, data.cells[plan.originals & plan.new]
    familiarity = start.familiarity.extended(added, plan.splits, plan.rng)
    calibrated, _ = _trained(plan, schedule, lambda: familiarity)
    outputs = [one.output for one in calibrated]
    fitted = replace(start, outputs=outputs, familiarity=familiarity, progress=plan.progress)
    return Result(fitted, calibrated[0].held.learned.history)


def _whole(plan: Plan, schedule: Schedule) -> Result:
    """The predictor, and beside it the certificates."""
    plan = with_clusters(plan)
    watching = schedule.submit(_watchers, plan, plan.columns, plan.rng.spawn(1)[0])
    if schedule.limited:
        watching.result()  # which cannot be cut short, so the rest must know what time is left
    calibrated, derived = _trained(plan, schedule, lambda: watching.result()["familiarity"])
    traits = np.union1d(plan.keys.fixed[1:], plan.keys.traits).tolist() if plan.keys else []
    fitted = Fitted(
        outputs=[one.output for one in calibrated],
        progress=plan.progress,
        links=_links(calibrated, plan.data.names, plan.rng),
        base=derived.base,
        texts=derived.texts,
        clusters=replace(plan.clusters, traits=traits),
        **watching.result(),
    )
    return Result(fitted, calibrated[0].held.learned.history)


def _trained(
    plan: Plan, schedule: Schedule, familiarity: Callable[[], Familiarity]
) -> tuple[list[Calibrated], Derived]:
    """Encode, learn and calibrate."""
    derived = derive(plan)
    rows = plan.encode(derived.values)
    learned = plan.learn(rows, schedule.share(_LEARNING_SHARE))
    schedule.say("calibrating")
    return [plan.calibrate(rows, j, one, familiarity()) for j, one in enumerate(learned)], derived


def _pooled(config: Config, data: Dataset, seed: int) -> Dataset:
    """With the labels that may be kept. Copies of a row count as one."""
    if not data.columns.categorical:
        return data
    own = _measured(data, None, np.random.default_rng(seed)).originals
    y = config.task.summary(data.Y)
    columns, cells = pooled(data.columns, data.cells, y, own, config.fewest_rows)
    return replace(data, columns=columns, cells=cells)


def _measured(data: Dataset, shards: Shards | None, rng: np.random.Generator) -> Dataset:
    """With each column's scale and range."""
    columns = data.columns
    known = data.cells if columns.time is not None else data.cells[data.training]
    if shards:
        cells = np.r_[known, shards.read(columns)]
        return replace(data, columns=measure(columns, cells, rng, len(shards.Y) / len(known)))
    return replace(data, columns=measure(columns, known, rng))


def _watchers(plan: Plan, columns: Columns, rng: np.random.Generator) -> dict[str, Any]:
    """What new rows are compared with."""
    cells, splits, own = plan.data.cells, plan.splits, plan.originals
    masked = not plan.config.store_rows
    return {
        "familiarity": Familiarity.fit(cells, columns, splits, own, rng, masked),
        "copula": Copula.of(columns, cells if own.all() else cells[own], rng),
        "baseline": Baseline.of(
            columns, cells, splits, rng, plan.data.given_weights, plan.config.fewest_rows
        ),
    }


def _links(
    found: list[Calibrated], names: list[str] | None, rng: np.random.Generator
) -> TargetLinks:
    if len(found) == 1:
        return TargetLinks()
    names, held = names or [str(j) for j in range(len(found))], found[0].held
    if not len(held):
        return TargetLinks(names, np.eye(len(found)))
    low, high = np.stack([one.limits for one in found], axis=-1)
    return link_targets(names, low, high, held.weights, rng)
