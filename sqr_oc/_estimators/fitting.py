"""The fit behind the regressors and the classifier, from the start or resumed."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from sqr_oc._calibration.links import TargetLinks, link_targets
from sqr_oc._calibration.output import Calibrated
from sqr_oc._calibration.specialist import Specialist
from sqr_oc._data.columns import Columns
from sqr_oc._data.copies import identify
from sqr_oc._data.copula import Copula
from sqr_oc._data.dataset import Dataset
from sqr_oc._data.measure import measure
from sqr_oc._data.pooling import pooled
from sqr_oc._estimators.config import Config
from sqr_oc._estimators.deriving import Derived, derive, with_texts_read
from sqr_oc._estimators.fitted import Fitted
from sqr_oc._estimators.plan import Plan
from sqr_oc._estimators.specialists import with_specialists
from sqr_oc._familiarity.drift import Baseline
from sqr_oc._familiarity.familiarity import Familiarity
from sqr_oc._features.shards import Shards
from sqr_oc._models.protocol import History
from sqr_oc._support.schedule import Schedule
from sqr_oc._targets.coding import TargetCoding
from sqr_oc._targets.families import linear_coding

_LEARNING_SHARE = 0.8  # of a predictor's time. The rest is for calibration.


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
    targets = _codings(config, data, np.random.default_rng(seed))
    return _whole(Plan(config, data, targets, seed, batch, shards=shards), schedule)


def resume(config: Config, data: Dataset, start: Fitted, batch: bool, schedule: Schedule) -> Result:
    """Train on from `start`, with its columns and scales. A `batch` adds to the rows seen."""
    targets = [*map(TargetCoding.checked_for, start.codings, data.Y[data.training].T)]
    plan = Plan(config, data, targets, start.progress.seed, batch, start)
    if not batch:
        return _whole(plan, schedule)
    calibrated, _ = _trained(plan, schedule)
    added = data.cells[plan.originals & plan.new]
    fitted = replace(
        start,
        outputs=[one.output for one in calibrated],
        familiarity=start.familiarity.extended(added, plan.splits, plan.rng),
        progress=plan.progress,
    )
    return Result(fitted, calibrated[0].held.learned.history)


def _whole(plan: Plan, schedule: Schedule) -> Result:
    """The main predictor, the specialists and the certificates, side by side."""
    plan, planned = with_specialists(plan)
    shares = [1 / (len(planned) - i) for i in range(len(planned))]
    jobs = [
        schedule.submit(_trained, one, schedule, share)
        for (_, one), share in zip(planned, shares, strict=True)
    ]
    watching = schedule.submit(_watchers, plan, plan.columns, plan.rng.spawn(1)[0])
    if schedule.limited:
        watching.result()  # which cannot be cut short, so the rest must know what time is left
    # A specialist takes about half as long as the main predictor.
    calibrated, derived = _trained(plan, schedule, 1 / (1 + len(planned) / 2))
    for (serves, _), job in zip(planned, jobs, strict=True):
        for main, own in zip(calibrated, job.result()[0], strict=True):
            specialist = Specialist(serves, own.output.predictor, own.output.links)
            main.output.specialists.append(specialist)
    fitted = Fitted(
        outputs=[one.output for one in calibrated],
        progress=plan.progress,
        links=_links(calibrated, plan.data.names, plan.rng),
        base=derived.base,
        texts=derived.texts,
        **watching.result(),
    )
    return Result(fitted, calibrated[0].held.learned.history)


def _trained(plan: Plan, schedule: Schedule, share: float = 1) -> tuple[list[Calibrated], Derived]:
    """Encode, learn and calibrate, in this share of the time that is left."""
    schedule = schedule.share(share)
    derived = derive(plan)
    rows = plan.encode(derived.values)
    learned = plan.learn(rows, schedule.share(_LEARNING_SHARE))
    schedule.say("calibrating")
    return plan.calibrate(rows, learned), derived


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
    # A warp is chosen for what X leaves of y, so what a text explains must not pass for noise.
    cells = with_texts_read(data) if config.task == "quantiles" else data.cells[rows]
    times = None if times is None else times[rows]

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


def _watchers(plan: Plan, columns: Columns, rng: np.random.Generator) -> dict[str, Any]:
    """What new rows are compared with."""
    cells, splits = plan.data.cells, plan.splits
    return {
        "familiarity": Familiarity.fit(cells, columns, splits, plan.originals, rng),
        "copula": Copula.of(columns, cells, rng),
        "baseline": Baseline.of(columns, cells, splits, rng, plan.data.weights),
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
