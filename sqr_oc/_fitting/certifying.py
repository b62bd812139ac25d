"""Fit the models of X alone: the certificates, a Gaussian copula and a drift baseline."""

import numpy as np

from sqr_oc._certificates.of_table import Familiarity
from sqr_oc._data.baseline import Baseline
from sqr_oc._data.columns import Columns
from sqr_oc._data.copula import Copula
from sqr_oc._fitting.config import Run
from sqr_oc._fitting.splitting import Design
from sqr_oc._support.schedule import Job

Certified = tuple[Familiarity, Copula | None, Baseline | None]


def certify(run: Run, design: Design, columns: Columns) -> Job[Certified]:
    """A job, as none of this needs the models. A batch adds its new rows to the certificates."""
    data, splits, own, config = design.data, design.splits, design.originals, run.config
    if run.earlier:
        extended = run.earlier.familiarity.extended(
            data.cells[own & design.new], splits, design.rng
        )
        return run.schedule.submit(lambda: (extended, None, None))

    def fitted(rng: np.random.Generator) -> Certified:
        cells = data.cells
        return (
            Familiarity.fit(cells, columns, splits, own, rng, not config.store_rows),
            Copula.of(columns, cells if own.all() else cells[own], rng),
            Baseline.of(columns, cells, splits, rng, data.given_weights, config.fewest_rows),
        )

    job = run.schedule.submit(fitted, design.rng.spawn(1)[0])
    if run.schedule.limited:
        job.result()  # which cannot be cut short, so the rest must know what time is left
    return job
