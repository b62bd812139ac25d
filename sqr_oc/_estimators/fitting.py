"""The one fit behind the regressors and the classifier."""

from typing import Any

import numpy as np

from sqr_oc._calibration.calibration import Calibration
from sqr_oc._calibration.out_of_fold import OutOfFold, out_of_fold
from sqr_oc._calibration.undeclared import warn_if_dependent
from sqr_oc._data.copies import Seen, identify
from sqr_oc._data.encoder import Encoder
from sqr_oc._data.measure import measure
from sqr_oc._data.roles import with_roles
from sqr_oc._data.rows import Rows
from sqr_oc._data.splits import make_splits
from sqr_oc._estimators import networks
from sqr_oc._estimators.arguments import read_table, resumed_from
from sqr_oc._estimators.fitted import Fitted, Progress
from sqr_oc._familiarity.familiarity import Familiarity
from sqr_oc._support.parameters import draw_seed
from sqr_oc._torch.settings import count_members

# A first piece with fewer rows could leave a member none to hold out, if split by keys alone.
_LEAST_PIECE = 100


def fit(estimator: Any, X: Any, y: Any, *, piece: bool = False, **given: Any) -> None:
    """Fit `estimator` anew, or from its present model. A `piece` adds to the rows seen."""
    start = resumed_from(estimator, piece, given.get("groups"))
    earlier = start if piece else None
    seed = start.progress.seed if start else draw_seed(estimator.random_state)
    columns, cells, y, weights, dependence = read_table(estimator, start, X, y, **given)
    n = len(y) - dependence.n_given

    # Scales, which stay fixed when training resumes.
    if not start:
        columns = measure(
            columns, cells if columns.time is not None else cells[:n], np.random.default_rng(seed)
        )
    target = start.target.checked_for(y[:n]) if start else estimator._code_target(y[:n])
    targets, widths = target.encode(y)

    # Splits: which rows may judge what.
    identities = identify(columns, cells, targets)
    own, seen = identities.originals(), earlier.progress.seen if earlier else Seen()
    repeated, n_rows = seen.repeats(identities), int(own[:n].sum())
    n_units = n_rows if dependence.groups is None else len(np.unique(dependence.groups))
    n_members = start.progress.n_members if start else count_members(estimator.n_members, n_units)
    by_key = piece and (n_units >= _LEAST_PIECE or bool(earlier))
    splits = make_splits(
        identities.keys, dependence, n_members, estimator.validation_fraction, seed, by_key=by_key
    )

    # Features.
    if not start:
        columns = with_roles(columns, cells, targets, splits, own)
    encoder = earlier.encoder if earlier else Encoder.of(columns)
    rows = Rows(encoder, cells, targets, widths, weights).tallied(splits, repeated)

    # The model, its calibration, and the certificates.
    n_seen = n_rows + (earlier.progress.n_seen if earlier else 0)
    rng = np.random.default_rng([seed, n_seen])
    learner = estimator._learner(n_members, n_rows, n_seen)
    learned = learner.fit(rows, splits, rng, start and start.model)
    errors = out_of_fold(learned, rows, splits, rng) if estimator.calibrate else OutOfFold()
    calibration = earlier.calibration if earlier and estimator.calibrate else Calibration()
    calibration = calibration.with_held_out(errors, n_seen)
    if earlier:
        familiarity = earlier.familiarity.extended(cells[own & ~repeated], splits, rng)
    else:
        familiarity = Familiarity.fit(cells, columns, splits, own, rng)
    if estimator.calibrate and not (dependence.declared or start):
        warn_if_dependent(learned.model, rows, own, rng)

    progress = Progress(
        seed, n_seen, networks.architecture(estimator), n_members, seen.plus(identities.keys[:n]),
        dependence.groups is not None, bool(np.ptp(weights[:n])), splits.refit,
    )  # fmt: skip
    estimator._fitted = Fitted(
        rows.encoder, target, learned.model, calibration, familiarity, progress
    )
    networks.publish(estimator, learned.history)
