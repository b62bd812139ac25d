"""Format 1: where its classes were, and how its states become those of format 2."""

from importlib import import_module
from typing import Any

import numpy as np

from sqr_oc._calibration.correlations import RowCorrelations
from sqr_oc._certificates.features import ReLUFeaturizer
from sqr_oc._certificates.fitting import Certifier, ClassCertificates
from sqr_oc._certificates.of_table import Familiarity
from sqr_oc._certificates.random_features import RandomReLUFeatures
from sqr_oc._data.columns import Column, Columns
from sqr_oc._data.copies import Seen
from sqr_oc._estimators.detector_features import ON_CELLS, Features
from sqr_oc._fitting.fitted import Progress
from sqr_oc._legacy.modules import moved, old, restore
from sqr_oc.distributions._evidence import Evidence
from sqr_oc.exceptions import FormatVersionError

# The modules that are gone, whose classes had the fields that they have in format 2.
_MOVED = (
    *("_certificates.featurizers", "_certificates.forms", "_certificates.moments"),
    *("_inference.layers", "_inference.networks", "_inference.target"),
    *("_inputs.ties", "_training.activations"),
)
# The modules whose classes had other fields, and the packages that are gone.
_RESHAPED = (
    *("_certificates.certifier", "_certificates.familiarity", "_certificates.hinges"),
    *("_inputs.encoder", "_inputs.standardiser", "_inputs.table"),
    *("_inference", "_inputs", "_training"),
)
_RAMP_HEIGHT = 0.4


def upgrade(state: dict[str, Any]) -> dict[str, Any]:
    """A state in format 2. The wrappers' own states are the same in both."""
    state = dict(state)
    if "_n_calibration" in state and "_n_rows" in state:  # a distribution
        state["_evidence"] = Evidence(state.pop("_n_calibration"))
    if state.get("format_version_") != 1:
        return state
    if "_network" in state:
        state["_fitted"] = _fitted(state)
        state |= {"validation_curve_": [], "validation_steps_": [], "best_step_": None}
        state["blend_"] = {"network": 1.0}
    elif "_certifier" in state:
        state["_features"] = _features(state)
        state["_seen"], state["_dependent"] = Seen(), False
        state["_certifier"], state["_method"] = _certifier(state["_certifier"]), state["method"]
        if len(state["_certifier"].classes) < len(state.get("classes_", [])):
            raise FormatVersionError(
                "sqr_oc 0.1.0 saved this per_class detector in a form from which skops cannot "
                "read boolean labels. Fit it again, or load a copy that was saved with joblib."
            )
    return state


def _fitted(state: dict[str, Any]) -> Any:
    """Takes the fields that it reads out of `state`."""
    encoder, familiarity, network = map(state.pop, ["_encoder", "_familiarity", "_network"])
    columns = _columns(state.pop("_schema"), familiarity.ordinary, encoder.standardiser)
    half_widths = _RAMP_HEIGHT / encoder.ramp_gain
    middles = -encoder.ramp_shift / encoder.ramp_gain
    for i, middle, half in zip(encoder.ramp_inputs, middles, half_widths, strict=True):
        column = columns[encoder.standardiser.numeric[i]]
        column.edges = [*(column.edges or [float(middle - half)]), float(middle + half)]
    level_map, n_rows, probits = map(state.pop, ["_level_map", "_n_calibration", "_scores"])
    calibration = old("Calibration")(
        level_map=level_map,
        n_rows=n_rows,
        held_out=probits,
        links=RowCorrelations(n_rows=n_rows or np.inf),
    )
    relus, certifier = _relus(familiarity.featurizer, columns), _certifier(familiarity.certifier)
    seed, n_seen, architecture = map(state.pop, ["_seed", "_n_seen", "_architecture"])
    return old("Fitted")(
        encoder=old("Encoder")(columns=columns, tallies=encoder.tallies, ramp_height=_RAMP_HEIGHT),
        outputs=[
            old("Output")(target=state.pop("_target"), model=network, calibration=calibration)
        ],
        familiarity=Familiarity(relus, certifier),
        progress=Progress(seed, n_seen, architecture, network.n_members),
    )


def _features(state: dict[str, Any]) -> Features:
    """Takes the fields that it reads out of `state`."""
    kind, featurizer, normalize = map(state.pop, ["_kind", "_featurizer", "_normalize"])
    schema, ordinary = state.pop("_schema"), state.pop("_ordinary")
    if ordinary is None:
        return Features(kind, featurizer, normalize, None)
    if kind not in ON_CELLS:
        for j, categories in schema.categories.items():
            ordinary[j] = categories.searchsorted(ordinary[j]).astype(float).tolist()
    columns = _columns(schema, ordinary, featurizer.hinges.standardiser if kind == "auto" else None)
    featurizer = _relus(featurizer, columns) if kind == "auto" else featurizer
    return Features(kind, featurizer, normalize, columns)


def _columns(schema: Any, ordinary: list[list[float]], scales: Any) -> Columns:
    records = [Column(name) for name in schema.labels or [None] * schema.n_columns]
    for j, column in enumerate(records):
        column.ordinary = ordinary[j]
        if j in schema.categories:
            column.kind, column.categories = "category", schema.categories[j].tolist()
        if scales:
            column.has_missing, column.closed = (
                bool(scales.has_gaps[j]),
                bool(j in scales.closed),
            )
            column.indicators = scales.indicator_codes[scales.indicator_columns == j].tolist()
    if scales:
        constants = iter(np.asarray(scales.constants).tolist())
        for j, centre, scale in zip(scales.numeric, scales.centre, scales.scale, strict=True):
            records[j].centre, records[j].scale = float(centre), float(scale)
            if scale == 0:
                records[j].low = records[j].high = next(constants)
    return Columns(records)


def _relus(featurizer: Any, columns: Columns) -> ReLUFeaturizer:
    return ReLUFeaturizer(
        RandomReLUFeatures(columns, featurizer.hinges.directions, featurizer.hinges.offsets)
    )


def _certifier(was: Any) -> Certifier:
    classes = [
        ClassCertificates(label, was.forms[label], was.moments.get(label), was.seen_once.get(label))
        for label in sorted(was.forms)
    ]
    return Certifier(classes, was.in_domain, was.surcharge)


for _module in _RESHAPED:
    restore(_module, lambda name: old("Format1"))
for _module in _MOVED:
    restore(_module, moved)
restore("_unwrap", lambda name: getattr(import_module("sqr_oc._wrappers.functions"), name))
# This module's name is in use again.
vars(import_module("sqr_oc._calibration.held_out"))["Scores"] = old("Probits")
