"""The fit behind the regressors and the classifier, from the start or resumed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from sqr_oc._calibration.links import TargetLinks, link_targets
from sqr_oc._calibration.output import Calibrated
from sqr_oc._calibration.specialist import Specialist
from sqr_oc._data.copies import identify
from sqr_oc._data.copula import Copula
from sqr_oc._data.dataset import Dataset
from sqr_oc._data.measure import measure
from sqr_oc._data.pooling import pooled
from sqr_oc._estimators.config import Config
from sqr_oc._estimators.deriving import Derived, derive
from sqr_oc._estimators.fitted import Fitted
from sqr_oc._estimators.plan import Plan
from sqr_oc._estimators.specialists import Planned, with_specialists
from sqr_oc._familiarity.drift import Baseline
from sqr_oc._familiarity.familiarity import Familiarity
from sqr_oc._features.shards import Shards
from sqr_oc._models.protocol import History
from sqr_oc._targets.coding import TargetCoding
from sqr_oc._targets.families import linear_coding


class Result(NamedTuple):
    """What was learned, and how the first target's training went."""

    fitted: Fitted
    history: History


def fit(config: Config, data: Dataset, seed: int, batch: bool, shards: Shards | None) -> Result:
    """Learn everything from these rows."""
    data = data if shards else _pooled(config, data, seed)
    data = _measured(data, shards, np.random.default_rng(seed))
    targets = _codings(config, data, np.random.default_rng(seed))
    plan, planned = with_specialists(Plan(config, data, targets, seed, batch, shards=shards))

    derived = derive(plan)
    rows = plan.encode(derived.values)
    learned = plan.learn(rows)
    calibrated = plan.calibrate(rows, learned)
    _add_specialists(calibrated, planned)
    return Result(_assembled(plan, calibrated, derived), learned[0].history)


def resume(config: Config, data: Dataset, start: Fitted, batch: bool) -> Result:
    """Train on from `start`, with its columns and scales. A `batch` adds to the rows seen."""
    targets = [*map(TargetCoding.checked_for, start.codings, data.Y[data.training].T)]
    plan, planned = with_specialists(Plan(config, data, targets, start.progress.seed, batch, start))
    derived = derive(plan)
    rows = plan.encode(derived.values)
    learned = plan.learn(rows)
    calibrated = plan.calibrate(rows, learned)
    if not batch:
        _add_specialists(calibrated, planned)
        return Result(_assembled(plan, calibrated, derived), learned[0].history)
    added = data.cells[plan.originals & plan.new]
    fitted = replace(
        start,
        outputs=[one.output for one in calibrated],
        familiarity=start.familiarity.extended(added, plan.splits, plan.rng),
        progress=plan.progress,
    )
    return Result(fitted, learned[0].history)


def _add_specialists(calibrated: list[Calibrated], planned: Planned) -> None:
    for serves, plan in planned:
        rows = plan.encode(derive(plan).values)
        for main, own in zip(calibrated, plan.calibrate(rows, plan.learn(rows)), strict=True):
            specialist = Specialist(serves, own.output.predictor, own.output.links)
            main.output.specialists.append(specialist)


def _pooled(config: Config, data: Dataset, seed: int) -> Dataset:
    """With the labels that may be kept. Copies of a row count as one."""
    if not data.columns.categorical:
        return data
    columns = _measured(data, None, np.random.default_rng(seed)).columns
    own = identify(columns, data.cells, rankdata(data.Y, "dense", axis=0)).originals()
    own[len(data.kept) :] = False
    y = data.Y.argmax(axis=1) if config.task == "classes" else data.Y[:, 0]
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


def _codings(config: Config, data: Dataset, rng: np.random.Generator) -> list[TargetCoding]:
    rows, times = data.training, data.dependence.times
    weights = data.weights[rows]
    cells, times = data.cells[rows], None if times is None else times[rows]

    def coding(y: np.ndarray, censored: np.ndarray) -> TargetCoding:
        if config.task == "quantiles":
            return TargetCoding.of(y, censored, cells, rng, times)
        if config.task == "classes":
            return linear_coding((weights @ y + 0.5) / (weights.sum() + data.Y.shape[1] / 2), 1.0)
        if config.task == "rate":
            mean = np.average(y, weights=weights)
            spread = np.sqrt(np.average((y - mean) ** 2, weights=weights))
            # No rate may be so far out that the coding would clip it.
            return linear_coding(mean, max(spread, y.max() / 500))
        if config.task == "binary":
            y = np.r_[y, 0, 0, 1, 1]  # a first batch may lack a class
            return TargetCoding.of(y, np.zeros(len(y), bool), cells, rng)
        plain = TargetCoding.plain(y, censored)
        # Without a span nothing tapers the far tail, so under a log this is exactly log-normal.
        return plain if config.calibrate else replace(plain, span=None)

    return [*map(coding, data.Y[rows].T, data.censored[rows].T)]


def _assembled(plan: Plan, calibrated: list[Calibrated], derived: Derived) -> Fitted:
    """The outputs, with what new rows are compared with."""
    cells, columns, splits, rng = plan.data.cells, plan.columns, plan.splits, plan.rng
    return Fitted(
        outputs=[one.output for one in calibrated],
        familiarity=Familiarity.fit(cells, columns, splits, plan.originals, rng),
        progress=plan.progress,
        copula=Copula.of(columns, cells, rng),
        baseline=Baseline.of(columns, cells, splits, rng, plan.data.weights),
        links=_links(calibrated, plan.data.names, rng),
        base=derived.base,
        texts=derived.texts,
    )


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
