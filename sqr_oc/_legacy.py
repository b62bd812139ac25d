"""All that is known of format 1: where its classes were, and how its states become today's."""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from sqr_oc._calibration.calibration import Calibration
from sqr_oc._calibration.links import RowLinks
from sqr_oc._calibration.output import Output
from sqr_oc._data.columns import Column, Columns
from sqr_oc._data.copies import Seen
from sqr_oc._data.encoder import Encoder
from sqr_oc._estimators.base import Estimator
from sqr_oc._estimators.fitted import Fitted, Progress
from sqr_oc._familiarity.certifier import Certifier, ClassCertificates
from sqr_oc._familiarity.familiarity import Familiarity
from sqr_oc._familiarity.featurizers import HingeFeaturizer
from sqr_oc._familiarity.hinges import Hinges
from sqr_oc._support.saving import UPGRADES
from sqr_oc._wrappers.features import ON_CELLS, Features
from sqr_oc.distributions import PredictiveDistribution
from sqr_oc.distributions._evidence import Evidence
from sqr_oc.exceptions import FormatVersionError

# Each module that is gone, and the one that has its classes now, with the same fields.
_MOVED = {
    "_calibration.held_out": "_calibration.out_of_fold",
    "_certificates.featurizers": "_familiarity.featurizers",
    "_certificates.forms": "_familiarity.forms",
    "_certificates.moments": "_familiarity.moments",
    "_estimators.hidden_layers": "_wrappers.hidden_layers",
    "_inference.layers": "_models.layers",
    "_inference.networks": "_models.networks",
    "_inference.target": "_data.target",
    "_inputs.ties": "_data.ties",
    "_training.activations": "_torch.activations",
    "_unwrap": "_wrappers.functions",
}
_RENAMED = {"Scores": "Probits"}
# The modules whose classes have other fields now. They load as `_Fields`, for `_upgrade` to read.
_RESHAPED = (
    *("_certificates.certifier", "_certificates.familiarity", "_certificates.hinges"),
    *("_inputs.encoder", "_inputs.standardiser", "_inputs.table"),
)
_RAMP_HEIGHT = 0.4


class _Fields:
    """The fields of an object whose class is gone."""


def _find(old_module: str, name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    if old_module in _RESHAPED:
        return _Fields
    return getattr(import_module(f"sqr_oc.{_MOVED[old_module]}"), _RENAMED.get(name, name))


def _upgrade(state: dict[str, Any]) -> dict[str, Any]:
    """An estimator's state in format 2. The wrappers' own states are the same in both."""
    if state.get("format_version_") != 1:
        return state
    state = state | {"format_version_": 2}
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


def _upgrade_distribution(state: dict[str, Any]) -> dict[str, Any]:
    state = dict(state)
    if "_n_calibration" in state:
        state["_evidence"] = Evidence(state.pop("_n_calibration"))
    return state


def _fitted(state: dict[str, Any]) -> Fitted:
    """Takes the fields that it reads out of `state`."""
    encoder, familiarity, network = map(state.pop, ["_encoder", "_familiarity", "_network"])
    columns = _columns(state.pop("_schema"), familiarity.ordinary, encoder.standardiser)
    half_widths = _RAMP_HEIGHT / encoder.ramp_gain
    middles = -encoder.ramp_shift / encoder.ramp_gain
    for i, middle, half in zip(encoder.ramp_inputs, middles, half_widths, strict=True):
        column = columns[encoder.standardiser.numeric[i]]
        column.edges = [*(column.edges or [float(middle - half)]), float(middle + half)]
    level_map, n_rows, probits = map(state.pop, ["_level_map", "_n_calibration", "_scores"])
    calibration = Calibration(level_map, n_rows, probits, links=RowLinks(n_rows=n_rows or np.inf))
    return Fitted(
        Encoder(columns, encoder.tallies, ramp_height=_RAMP_HEIGHT),
        [Output(state.pop("_target"), network, calibration)],
        Familiarity(_hinges(familiarity.featurizer, columns), _certifier(familiarity.certifier)),
        Progress(
            state.pop("_seed"), state.pop("_n_seen"), state.pop("_architecture"), network.n_members
        ),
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
    featurizer = _hinges(featurizer, columns) if kind == "auto" else featurizer
    return Features(kind, featurizer, normalize, columns)


def _columns(schema: Any, ordinary: list[list[float]], scales: Any) -> Columns:
    records = [Column(name) for name in schema.labels or [None] * schema.n_columns]
    for j, column in enumerate(records):
        column.ordinary = ordinary[j]
        if j in schema.categories:
            column.kind, column.categories = "category", schema.categories[j].tolist()
        if scales:
            column.has_gaps, column.closed = bool(scales.has_gaps[j]), bool(j in scales.closed)
            column.indicators = scales.indicator_codes[scales.indicator_columns == j].tolist()
    if scales:
        constants = iter(np.asarray(scales.constants).tolist())
        for j, centre, scale in zip(scales.numeric, scales.centre, scales.scale, strict=True):
            records[j].centre, records[j].scale = float(centre), float(scale)
            if scale == 0:
                records[j].low = records[j].high = next(constants)
    return Columns(records)


def _hinges(featurizer: Any, columns: Columns) -> HingeFeaturizer:
    return HingeFeaturizer(Hinges(columns, featurizer.hinges.directions, featurizer.hinges.offsets))


def _certifier(old: Any) -> Certifier:
    classes = [
        ClassCertificates(label, old.forms[label], old.moments.get(label), old.seen_once.get(label))
        for label in sorted(old.forms)
    ]
    return Certifier(classes, old.in_domain, old.surcharge)


def _install() -> None:
    UPGRADES.update({Estimator: _upgrade, PredictiveDistribution: _upgrade_distribution})
    for package in ("_certificates", "_inference", "_inputs", "_training"):
        sys.modules[f"sqr_oc.{package}"] = stub = ModuleType(f"sqr_oc.{package}")
        stub.__path__ = []
    for old in (*_MOVED, *_RESHAPED):
        sys.modules[f"sqr_oc.{old}"] = stub = ModuleType(f"sqr_oc.{old}")
        vars(stub)["__getattr__"] = partial(_find, old)


_install()
