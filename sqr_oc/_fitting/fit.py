"""One fit, stage by stage. Each stage is visited once, and reads only what came before it."""

from dataclasses import replace
from typing import NamedTuple

from sqr_oc._data.dataset import Dataset
from sqr_oc._fitting.calibrating import calibrate, correlate
from sqr_oc._fitting.certifying import certify
from sqr_oc._fitting.config import Run
from sqr_oc._fitting.encoding import encode, screen_columns
from sqr_oc._fitting.fitted import Fitted
from sqr_oc._fitting.learning import stack, train_networks
from sqr_oc._fitting.preparing import code_targets, prepare
from sqr_oc._fitting.splitting import split
from sqr_oc._sqr.protocol import History

_LEARNING_SHARE = 0.8  # of the time. The rest is for calibration.


class Result(NamedTuple):
    """What was learned, and how the first target's training went."""

    fitted: Fitted
    history: History


def fit(run: Run, data: Dataset) -> Result:
    """Learn from these rows: from the start, or on from `run.start`."""
    data = prepare(run, data)
    targets = code_targets(run, data)
    design = split(run, data, targets)
    columns = screen_columns(run, design)
    certificates = certify(run, design, columns)  # on another thread, if there is one
    rows, base, texts = encode(run, design, columns)

    schedule = run.schedule.share(_LEARNING_SHARE)
    networks = train_networks(run, design, rows, schedule)
    models = stack(run, design, networks, schedule)

    run.schedule.say("calibrating")
    familiarity, copula, baseline = certificates.result()
    calibrated, clusters = calibrate(run, design, rows, columns, models, familiarity)
    outputs, progress = [one.output for one in calibrated], design.progress
    if run.earlier:  # a batch leaves all else as the first one made it
        fitted = replace(run.earlier, outputs=outputs, familiarity=familiarity, progress=progress)
    else:
        correlations = correlate(design, calibrated)
        fitted = Fitted(
            outputs, familiarity, progress, correlations, copula, base, baseline, texts, clusters
        )
    return Result(fitted, models[0].history)
