"""The one fit behind the regressors and the classifier."""

from typing import Any

import numpy as np

from sqr_oc._calibration.calibration import Calibration
from sqr_oc._calibration.links import TargetLinks, link_targets
from sqr_oc._calibration.output import Calibrated, calibrated
from sqr_oc._calibration.undeclared import warn_if_dependent
from sqr_oc._data.columns import Columns
from sqr_oc._data.copies import Identities, Seen, identify
from sqr_oc._data.detail import with_detail
from sqr_oc._data.encoder import Encoder
from sqr_oc._data.frames import column_names
from sqr_oc._data.margins import Margins
from sqr_oc._data.measure import measure
from sqr_oc._data.partitions import is_partitioned
from sqr_oc._data.roles import with_roles
from sqr_oc._data.rows import Rows
from sqr_oc._data.shards import Shards
from sqr_oc._data.splits import Splits, make_splits
from sqr_oc._data.target import TargetCoding, encode_all
from sqr_oc._estimators import networks
from sqr_oc._estimators.arguments import Table, read_table, resumed_from, sampled
from sqr_oc._estimators.centring import check_base, fit_base
from sqr_oc._estimators.fitted import Fitted, Progress
from sqr_oc._familiarity.drift import Baseline
from sqr_oc._familiarity.familiarity import Familiarity
from sqr_oc._models.blend import network_of
from sqr_oc._models.protocol import Learned
from sqr_oc._support.parameters import draw_seed
from sqr_oc._torch.settings import count_members

# A first piece with fewer rows could leave a member none to hold out, if split by keys alone.
_LEAST_PIECE = 100


def fit(estimator: Any, X: Any, y: Any, *, piece: bool = False, **given: Any) -> None:
    """Fit `estimator` anew, or from its present model. A `piece` adds to the rows seen."""
    check_base(estimator, piece or estimator.warm_start, given.get("censored"))
    start = resumed_from(estimator, piece, given.get("groups"))
    earlier, shards, names = start if piece else None, None, _target_names(y)
    seed = start.progress.seed if start else draw_seed(estimator.random_state)
    if is_partitioned(X):
        shards, X, y, given = sampled(estimator, X, y, given, piece, seed)
    table = read_table(estimator, start, shards, X, y, **given)
    _, cells, Y, censored, weights, dependence, _ = table

    # Scales, which stay fixed when training resumes.
    columns = table.columns if start else _measured(table, shards, seed)
    targets = _codings(estimator, start, table, np.random.default_rng(seed))
    coded = encode_all(targets, Y, censored)

    # Splits: which rows may judge what.
    identities = identify(columns, cells, coded.middle)
    seen = earlier.progress.seen if earlier else Seen()
    own, repeated = identities.originals(), seen.repeats(identities)
    n_rows = int(own[: table.n_training].sum()) + (len(shards.Y) - len(Y) if shards else 0)
    progress, splits = _split(estimator, start, piece, table, identities, n_rows, seed)

    # Features.
    if not start:
        columns = _with_target(columns, table, coded.middle, splits, own, seed)
    base, centres = fit_base(estimator, X, given.get("X_val"), table, targets, splits)
    encoder = Encoder.of(columns, len(targets), estimator._REACH, len(targets) if base else 0)
    rows = Rows.of(earlier.encoder if earlier else encoder, cells, coded, weights, targets, centres)
    rows = (
        shards.encode(rows, targets, identities.coarse)
        if shards
        else rows.tallied(splits, repeated)
    )

    # The models and their calibration.
    rng = np.random.default_rng([seed, progress.n_seen])
    learner = estimator._learner(progress.n_members, n_rows, progress.n_seen, piece, shards)
    learned = learner.fit(rows, splits, rng, start and [network_of(o.model) for o in start.outputs])
    found = _calibrate(estimator, earlier, targets, learned, rows, splits, censored, progress, rng)
    if estimator.calibrate and not (dependence.declared or start):
        warn_if_dependent(network_of(learned[0].model), rows.aimed_at(0), own, rng)

    # What new rows are compared with.
    if earlier:
        familiarity = earlier.familiarity.extended(cells[own & ~repeated], splits, rng)
        margins, baseline = earlier.margins, earlier.baseline
    else:
        familiarity = Familiarity.fit(cells, columns, splits, own, rng)
        margins, baseline = (
            Margins.of(columns, cells, rng),
            Baseline.of(columns, cells, splits, rng),
        )

    outputs, links = [one.output for one in found], _links(found, names, earlier, rng)
    parts = (rows.encoder, outputs, familiarity, progress, links, margins, base, baseline)
    estimator._fitted = Fitted(*parts)
    networks.publish(estimator, learned[0])


def _target_names(y: Any) -> list[str] | None:
    return column_names(getattr(y, "_meta", y))  # a Dask frame keeps an empty one there


def _measured(table: Table, shards: Shards | None, seed: int) -> Columns:
    columns = table.columns
    known = table.cells if columns.time is not None else table.cells[: table.n_training]
    rng = np.random.default_rng(seed)
    if shards:
        return measure(columns, np.r_[known, shards.read(columns)], rng, len(shards.Y) / len(known))
    return measure(columns, known, rng)


def _codings(
    estimator: Any, start: Fitted | None, table: Table, rng: np.random.Generator
) -> list[TargetCoding]:
    cells, Y, censored = (
        part[: table.n_training] for part in (table.cells, table.Y, table.censored)
    )
    if start:
        return [one.target.checked_for(y) for one, y in zip(start.outputs, Y.T, strict=True)]
    times = table.dependence.times
    times = None if times is None else times[: table.n_training]
    return [
        estimator._code_target(y, cut, cells, times, rng)
        for y, cut in zip(Y.T, censored.T, strict=True)
    ]


def _with_target(
    columns: Columns, table: Table, targets: np.ndarray, splits: Splits, own: np.ndarray, seed: int
) -> Columns:
    columns = with_roles(columns, table.cells, targets[:, 0], splits, own)
    rows = slice(table.n_training) if own.all() else np.flatnonzero(own[: table.n_training])
    stated, rng = table.dependence, np.random.default_rng(seed)
    same = not stated.declared or (stated.times is not None and stated.groups is None)
    return with_detail(columns, table.cells[rows], targets[rows], rng, same_units=same)


def _split(
    estimator: Any,
    start: Fitted | None,
    piece: bool,
    table: Table,
    identities: Identities,
    n_rows: int,
    seed: int,
) -> tuple[Progress, Splits]:
    groups, earlier = table.dependence.groups, start.progress if start and piece else None
    n_units = n_rows if groups is None else len(np.unique(groups))
    n_members = (
        start.progress.n_members
        if start
        else count_members(estimator.n_members, n_units, table.Y.shape[1])
    )
    by_key = piece and (n_units >= _LEAST_PIECE or bool(earlier))
    fraction = estimator.validation_fraction
    splits = make_splits(
        identities.keys, table.dependence, n_members, fraction, seed, by_key=by_key
    )
    progress = Progress(
        seed,
        n_rows + (earlier.n_seen if earlier else 0),
        networks.architecture(estimator),
        n_members,
        (earlier.seen if earlier else Seen()).plus(identities.keys[: table.n_training]),
        grouped=groups is not None,
        weighted=bool(np.ptp(table.weights[: table.n_training]) or (earlier and earlier.weighted)),
        refitted=splits.refit,
        censored=bool(table.censored.any() or (earlier and earlier.censored)),
    )
    return progress, splits


def _calibrate(
    estimator: Any,
    earlier: Fitted | None,
    targets: list[TargetCoding],
    learned: list[Learned],
    rows: Rows,
    splits: Splits,
    censored: np.ndarray,
    progress: Progress,
    rng: np.random.Generator,
) -> list[Calibrated]:
    found = []
    for j, (target, own) in enumerate(zip(targets, learned, strict=True)):
        before, aimed, cut = (
            earlier.outputs[j] if earlier else None,
            rows.aimed_at(j),
            censored[:, j],
        )
        one = calibrated(target, own, aimed, splits, cut, before, progress.n_seen, rng)
        if not estimator.calibrate:
            # How errors go together is kept, since it is no correction of a row's quantiles.
            one.output.calibration = Calibration(links=one.output.calibration.links)
        found.append(one)
    return found


def _links(
    found: list[Calibrated],
    names: list[str] | None,
    earlier: Fitted | None,
    rng: np.random.Generator,
) -> TargetLinks:
    if earlier or len(found) == 1:
        return earlier.links if earlier else TargetLinks()
    names, weights = names or [str(j) for j in range(len(found))], found[0].weights
    if weights is None:
        return TargetLinks(names, np.eye(len(found)))
    low, high = np.stack([one.limits for one in found if one.limits is not None], axis=-1)
    return link_targets(names, low, high, weights, rng)
