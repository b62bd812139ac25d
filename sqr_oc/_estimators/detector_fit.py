"""The detector's fit."""

import contextlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from sqr_oc._certificates import fitting
from sqr_oc._certificates.block import Block, Sketch, out_of_their_span
from sqr_oc._certificates.entropy import EntropyCertifier
from sqr_oc._certificates.features import (
    Featurizer,
    Passthrough,
    ReLUFeaturizer,
    TransformerFeaturizer,
)
from sqr_oc._certificates.fitting import Certifier
from sqr_oc._certificates.random_features import RandomReLUFeatures
from sqr_oc._certificates.solutions import Form, LinearForm
from sqr_oc._certificates.validation import held_out_scores, sample_for
from sqr_oc._data.baseline import Baseline
from sqr_oc._data.columns import Columns
from sqr_oc._data.copies import Identities, Seen, identify
from sqr_oc._data.dependence import read_dependence
from sqr_oc._data.frames import as_table, is_frame, take_rows
from sqr_oc._data.measure import measure
from sqr_oc._data.pooling import pooled
from sqr_oc._data.roles import with_roles
from sqr_oc._data.sparse_cells import stacked
from sqr_oc._data.splits import Splits, make_splits
from sqr_oc._estimators.detector_features import ON_CELLS, Features, counted, kind_of
from sqr_oc._estimators.hidden_layers import HiddenLayers
from sqr_oc._support.masking import FEWEST_ROWS
from sqr_oc._support.parameters import draw_seed
from sqr_oc._support.vectors import one_target
from sqr_oc._wrappers.nest import innermost, passed
from sqr_oc._wrappers.routing import fit_copy, with_settings

CLOSED_FORMS = ("whitened", "bottom")
_SPLITS, _HELD_SHARE = 5, 0.2
# Outside a table, chance is unknown. Up to this many equal images or texts count as copies.
_MOST_COPIES = 20
_EXPOSED = 0.05, 0.25  # the least and the largest share of training rows that stay unfamiliar


class _Plan(NamedTuple):
    """The training rows and then any validation rows."""

    cells: np.ndarray
    splits: Splits
    own: np.ndarray  # flags one of each set of copies


def fit(detector: Any, X: Any, y: Any, *, batch: bool = False, **given: Any) -> Certifier:
    """Set the detector's features, and give its certificates. A first `batch` may be tiny."""
    seed, kind = draw_seed(detector.random_state), str(kind_of(detector.featurizer))
    rng, groups = np.random.default_rng(seed), given.get("groups")
    parts = [X] if given.get("X_val") is None else [X, given["X_val"]]
    if detector.entropy and len(parts) == 1:
        raise ValueError(
            "entropy=True needs X_val: usual rows that the classifier was not trained on. It is "
            "surer of its own training rows, so a threshold from those would raise too many false "
            "alarms. Call fit(X, y, X_val=...)."
        )
    time_column, cv = _fit_inner(detector, kind, X, y, **given)
    columns, cells = _read_table(detector, kind, parts, time_column, rng)
    if columns is None and (groups is not None or cv is not None or len(parts) > 1):
        cells = [np.zeros((_length(part), 1)) for part in parts]

    # With a regressor, rows are copies only if their targets are equal too.
    targets = (
        rankdata(y, "dense", axis=0)
        if kind == "regressor" and y is not None and len(parts) == 1
        else None
    )
    plan = _plan(columns, cells, y, groups, cv, seed, targets) if cells else None
    if plan and columns:
        columns = with_roles(columns, plan.cells, None, plan.splits, plan.own)
        parts = cells if kind in ON_CELLS else parts
    detector._baseline = (
        Baseline.of(columns, plan.cells, plan.splits, rng, None, _fewest_rows(detector))
        if plan and columns
        else None
    )
    if kind == "regressor" and plan and len(parts) == 1:
        # The regressor's own columns, after any Pipeline, tell the time and the novel cells.
        nest = innermost(detector.featurizer_)
        inside = nest.core._columns(), [nest.call("_cells", X)]
        plan = _plan(*inside, y, groups, cv, seed, targets)

    table, labels = parts[0], y
    if plan and not plan.own.all():
        rows = np.flatnonzero(plan.own[: len(cells[0])])
        table = take_rows(table, rows)
        labels = one_target(y, len(cells[0]))[rows] if detector.per_class else None
    features = detector._features = _features(detector, kind, columns, table, rng)
    detector._seen, detector._dependent = Seen(), bool(plan and plan.splits.dependence.declared)
    blocks: Iterable[Block]
    blocks = _unseen(detector, features.training_blocks(table, labels, detector.per_class))
    blocks = blocks if batch else counted(blocks, per_class=detector.per_class)
    blocks = blocks if detector.store_rows or kind == "auto" else out_of_their_span(blocks)
    if detector.method in CLOSED_FORMS:
        most = 2 if columns else _MOST_COPIES
        # Without keys, a training row cannot be recognised and scored as if it were left out.
        share = np.clip(detector.false_alarm_rate, *_EXPOSED) * (not (detector.store_rows or batch))
        optimism = features.featurizer.optimism(len(table)) if kind == "auto" else 1.0
        fitted = _closed_form(
            detector, blocks, rng, most_copies=most, exposed=share, optimism=optimism
        )
    else:
        fitted = fitting.fit_by_gradient(blocks, partial(_train, detector, rng=rng), rng)
    if plan and detector._dependent:
        fitted = _validated_by_splits(detector, fitted, parts, y, plan, rng)
    return fitted


def extend(detector: Any, table: Any, y: Any) -> Certifier:
    """The detector's closed forms, with the rows that they have not met before."""
    if detector._method not in CLOSED_FORMS:
        raise ValueError("The last fit was not a closed form, so it cannot be extended.")
    if detector.per_class != hasattr(detector, "classes_"):
        raise ValueError("per_class changed since the last fit. Set it back, or call fit.")
    blocks = _unseen(detector, detector._features.training_blocks(table, y, detector.per_class))
    if (first := next(blocks, None)) is None:
        return detector._certifier
    rng = np.random.default_rng(draw_seed(detector.random_state))
    return _closed_form(detector, chain([first], blocks), rng, earlier=detector._certifier)


def _fit_inner(
    detector: Any,
    kind: str,
    X: Any,
    y: Any,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
) -> tuple[Any, Any]:
    """Set `featurizer_`, and give the `time_column` and `cv` that hold: a regressor's count too."""
    inner, time_column, cv = detector.featurizer, detector.time_column, detector.cv
    detector.featurizer_ = clone(inner).fit(X, y) if kind == "transformer" else inner
    if kind == "regressor":
        given = passed(groups=groups) | ({} if y_val is None else {"X_val": X_val, "y_val": y_val})
        template = with_settings(inner, **passed(time_column=time_column, cv=cv))
        detector.featurizer_ = fit_copy(template, X, y, **given)
        nest = innermost(detector.featurizer_)
        regressor: Any = nest.core
        if time_column is None and not nest.steps:
            time_column = regressor.time_column
        if cv is None and not isinstance(inner, FrozenEstimator):
            cv = regressor.cv
    return time_column, cv


def _fewest_rows(detector: Any) -> int:
    return 1 if detector.store_rows else FEWEST_ROWS


def _read_table(
    detector: Any, kind: str, parts: list[Any], time_column: Any, rng: np.random.Generator
) -> tuple[Columns | None, list[np.ndarray]]:
    """The columns and each part's cells, if X is a table that we can read."""
    for name in ("n_features_in_", "feature_names_in_"):
        vars(detector).pop(name, None)
    # What else X may hold is the featurizer's business.
    needed = kind in ON_CELLS or time_column is not None
    if (
        needed
        or (kind != "module" and (kind == "regressor" or not issparse(parts[0])))
        or is_frame(parts[0])
        or isinstance(parts[0], np.ndarray)
    ):
        with contextlib.suppress(*([] if needed else [TypeError, ValueError])):
            columns = detector._learn_columns(as_table(parts[0]), time_column)
            cells = [columns.left_out(as_table(parts[0]), detector._read_cells(parts[0], columns))]
            columns, cells[0] = pooled(
                columns, cells[0], None, np.ones(len(cells[0]), bool), _fewest_rows(detector)
            )
            cells += [detector._read_cells(part, columns) for part in parts[1:]]
            return measure(columns, cells[0], rng), cells
    return None, []


def _plan(
    columns: Columns | None,
    parts: list[np.ndarray],
    y: Any,
    groups: Any,
    cv: Any,
    seed: int,
    targets: np.ndarray | None,
) -> _Plan:
    n, cells = len(parts[0]), stacked(*parts) if len(parts) > 1 else parts[0]
    labels = None if y is None or cv is None else np.asarray(y)
    dependence = read_dependence(
        columns, cells, labels, np.ones(n, bool), groups=groups, cv=cv, n_given=len(cells) - n
    )
    rows = (
        identify(columns, cells, targets) if columns else Identities(np.arange(len(cells)), False)
    )
    splits = make_splits(rows.keys, dependence, _SPLITS, _HELD_SHARE, seed)
    return _Plan(cells, splits, rows.originals() | (np.arange(len(cells)) >= n))


def _length(X: Any) -> int:
    if hasattr(X, "dataset"):
        raise ValueError(
            "groups, cv and X_val need rows that can be picked out, which a DataLoader's cannot. "
            "Pass a tensor or an array."
        )
    return X.shape[0] if hasattr(X, "shape") else len(X)


def _features(
    detector: Any, kind: str, columns: Columns | None, table: Any, rng: np.random.Generator
) -> Features:
    inner, normalize = detector.featurizer_, bool(detector.normalize)
    featurizer: Featurizer
    if columns and kind == "auto":
        featurizer = ReLUFeaturizer(
            RandomReLUFeatures.fit(table, columns, rng), not detector.store_rows
        )
    elif columns and kind == "passthrough":
        featurizer = Passthrough.of(columns)
    elif kind == "module":
        from sqr_oc._certificates.activations import ClassifierFeaturizer, ModuleFeaturizer

        featurizer = ModuleFeaturizer.of(inner, detector.layer, normalize, int(detector.batch_size))
        if detector.entropy:
            featurizer = ClassifierFeaturizer.around(featurizer, table)
    elif kind == "regressor":
        featurizer = HiddenLayers.of(inner)
    else:
        featurizer = TransformerFeaturizer(inner)
    # A module's input is keyed exactly: it may be a stream, and is float32 already.
    sketch = None
    if kind != "module" and (kind != "auto" or detector.store_rows):
        first = take_rows(table, np.arange(min(_length(table), 1000)))
        sketch = Sketch.of(next(featurizer.blocks(first)).features, rng)
    return Features(kind, featurizer, normalize, columns, sketch)


def _unseen(detector: Any, blocks: Iterable[Block]) -> Iterator[Block]:
    """The rows that no earlier call had. All are noted for the next."""
    earlier = detector._seen
    for block in blocks:
        coarse = len(np.unique(block.keys)) < 0.99 * len(block.keys)
        repeated = earlier.repeats(Identities(block.keys, coarse))
        detector._seen = detector._seen.plus(block.keys)
        if not repeated.all():
            yield block.take(~repeated) if repeated.any() else block


def _validated_by_splits(
    detector: Any,
    fitted: Certifier,
    parts: list[Any],
    y: Any,
    plan: _Plan,
    rng: np.random.Generator,
) -> Certifier:
    features, n = detector._features, _length(parts[0])
    rows = sample_for(plan.splits, plan.own, rng)
    first, given = rows[rows < n], rows[rows >= n] - n
    labels = one_target(y)[first] if detector.per_class else None
    blocks = list(features.training_blocks(take_rows(parts[0], first), labels, detector.per_class))
    if len(given):
        fresh = features.blocks(take_rows(parts[1], given))
        k = blocks[0].stand_ins.shape[1]  # these are only scored, but all blocks need one shape
        blocks += [one._replace(stand_ins=one.features[:, None].repeat(k, 1)) for one in fresh]
    certify = (
        partial(fitting.closed_forms, solve=_solver(detector))
        if detector.method in CLOSED_FORMS
        else partial(fitting.trained_forms, train=partial(_train, detector, rng=rng))
    )
    standardiser = None if len(given) else features.featurizer.standardiser
    table = (standardiser, plan.cells) if standardiser else None
    found = held_out_scores(Block.join(blocks), rows, plan.splits, certify, table)
    return (EntropyCertifier if detector.entropy else Certifier).validated_on(fitted.classes, found)


def _count(detector: Any, width: int) -> int:
    """The number of certificates on features of this width."""
    if detector.n_certificates is None:
        return min(100, max(1, width // 2))
    if detector.n_certificates > width and detector.method != "nonlinear":
        raise ValueError(
            f"n_certificates={detector.n_certificates} cannot be orthonormal in {width} "
            f"feature(s). Use at most {width}."
        )
    return int(detector.n_certificates)


def _solver(detector: Any) -> fitting.Solver:
    if detector.method == "whitened":
        # Random ReLU features find gaps by directions that no row spans, so their ridge is small.
        by_class = detector.per_class and detector.featurizer != "auto"
        return fitting.whitening(detector._dependent, by_class)
    return lambda moments: LinearForm.bottom(moments, _count(detector, len(moments.mean)))


def _closed_form(
    detector: Any, blocks: Iterable[Block], rng: np.random.Generator, **options: Any
) -> Certifier:
    options |= {"whitened": detector.method == "whitened", "store_rows": detector.store_rows}
    return fitting.fit_closed_form(blocks, _solver(detector), rng, **options)


def _train(detector: Any, features: np.ndarray, rng: np.random.Generator) -> Form:
    from sqr_oc._certificates.gradient import train_linear, train_nonlinear

    train = train_linear if detector.method == "trained" else train_nonlinear
    k = _count(detector, features.shape[1])
    return train(features, k, detector.loss, float(detector.penalty), int(detector.n_steps), rng)
