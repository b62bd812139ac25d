"""From cells to the features that the models learn from."""

import numpy as np

from sqr_oc._data.columns import Columns
from sqr_oc._data.roles import with_roles
from sqr_oc._features.encoder import Encoder
from sqr_oc._features.rows import Rows
from sqr_oc._features.screening import screened
from sqr_oc._features.text import TextModel, vectors_of
from sqr_oc._fitting.base_estimator import Base, fit_base
from sqr_oc._fitting.config import Run
from sqr_oc._fitting.splitting import Design


def screen_columns(run: Run, design: Design) -> Columns:
    """The columns, with what the splits and the target say of them."""
    data, coded, stated = design.data, design.targets.coded.middle, design.data.dependence
    if run.start:
        return data.columns
    columns = with_roles(data.columns, data.cells, coded[:, 0], design.splits, design.originals)
    own = design.originals[data.training]
    rows = data.training if own.all() else np.flatnonzero(own)
    same = not stated.declared or (stated.times is not None and stated.groups is None)
    given = columns, data.cells[rows], coded[rows], run.fresh_rng()
    return screened(*given, same_units=same, fewest=run.config.fewest_rows)


def encode(run: Run, design: Design, columns: Columns) -> tuple[Rows, Base | None, list[TextModel]]:
    """The rows with their encoders, and the models that read X itself and not its cells.

    Whatever learns from the target is cross-fitted.
    """
    data, (codings, coded, _), config = design.data, design.targets, run.config
    base, centres = fit_base(config.base_estimator, data, codings, design.splits)
    texts, parts = _texts(run, design)
    parts = parts if centres is None else [centres, *parts]
    if run.earlier:
        encoder = run.earlier.encoder
    else:
        like = run.start.encoder if run.start else None
        encoder = Encoder.fit(
            columns, data.cells, coded.middle, config.task.reach, bool(base), like
        )
    derived = np.hstack(parts) if parts else None
    rows = Rows(encoder, data.cells, coded, data.weights, codings, derived)
    if run.shards:
        return run.shards.encode(rows, design.identities.coarse), base, texts
    return rows.cross_fit(design.splits, design.new), base, texts


def _texts(run: Run, design: Design) -> tuple[list[TextModel], list[np.ndarray]]:
    """A batch of `partial_fit` leaves the text models as they are, or starts them unsupervised."""
    (codings, coded, _), models, features = design.targets, [], []
    for i, X in enumerate(vectors_of(design.data)):
        model = run.start.texts[i] if run.start else TextModel.unsupervised(X, len(codings))
        if run.batch:
            found = model.features(X)
        else:
            model, found = model.cross_fit(X, coded.middle, design.data.weights, design.splits)
        models.append(model)
        features.append(found)
    return models, features
