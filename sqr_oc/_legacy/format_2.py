"""Format 2: where its classes were, and how its objects become today's parts."""

import dataclasses
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from sqr_oc._calibration.decoding import Decode
from sqr_oc._calibration.frequencies import ValueMap
from sqr_oc._calibration.level_map import LevelMap, Probits
from sqr_oc._calibration.output import Output
from sqr_oc._calibration.strata import Conformal, Stratum
from sqr_oc._data.columns import Column
from sqr_oc._data.copies import Seen
from sqr_oc._data.copula import Copula
from sqr_oc._ensemble.blend import Blend
from sqr_oc._estimators import base
from sqr_oc._features.categories import OneHot, TargetEncoding
from sqr_oc._features.cycles import Cyclic
from sqr_oc._features.encoder import Encoder
from sqr_oc._features.numbers import (
    BasePrediction,
    MissingIndicator,
    PiecewiseLinearEncoding,
    Standardised,
)
from sqr_oc._fitting.base_estimator import Base
from sqr_oc._fitting.fitted import Fitted
from sqr_oc._legacy.format_3 import RENAMED, StepPredictor, seen_rows
from sqr_oc._legacy.modules import Old, moved, old, restore
from sqr_oc._legacy.retired import Imputation, Trend
from sqr_oc._legacy.steps import Horizon
from sqr_oc._persistence import FORMAT_VERSION, PARTS, Saved, rewrite
from sqr_oc._targets.coding import TargetCoding
from sqr_oc._targets.ties import Ties
from sqr_oc.distributions._chain import Chain
from sqr_oc.distributions._maps import Affine, Map

Fields = dict[str, Any]

_GONE = (
    *("_calibration.calibration", "_calibration.horizon", "_calibration.out_of_fold"),
    *("_data.encoder", "_data.margins"),
    *("_data.target", "_data.ties", "_estimators.centring", "_models.trend"),
)
_MOVED = (
    *("_calibration.links", "_estimators.fitted", "_torch.activations"),
    *("_familiarity", "_familiarity.block", "_familiarity.certifier", "_familiarity.drift"),
    *("_familiarity.familiarity", "_familiarity.featurizers", "_familiarity.forms"),
    *("_familiarity.hinges", "_familiarity.moments", "_familiarity.packed"),
    *("_models", "_models.blend", "_models.constrained", "_models.layers", "_models.linear"),
    *("_models.mixture", "_models.networks", "_models.trees"),
    *("_wrappers.features", "_wrappers.hidden_layers"),
)
_MEMBERS = {"Line": "linear", "Boosted": "boosting", "Forest": "forest"}


def upgrade(owner: Any, state: Fields) -> Fields:
    """Today's state for a public object. The old objects may be shared, so none is changed."""
    parts = {one.cls for one in PARTS.values()}

    def convert(value: Any, recurse: Callable[[Any], Any]) -> Any:
        if not (isinstance(value, Old) or type(value) in parts):
            return None
        fields = {name: recurse(one) for name, one in vars(value).items()}
        name = type(value).__name__
        return _CONVERTERS[name](fields) if name in _CONVERTERS else _built(type(value), fields)

    state = rewrite(state, convert)
    if isinstance(owner, Saved):
        return vars(_built(type(owner), state))
    if "format_version_" in state:
        state["format_version_"] = FORMAT_VERSION
    if "_fitted" in state and "classes_" in state:
        state |= {"_unseen": 0.0, "_conformal": None}
    return state


def _built(cls: Any, fields: Fields) -> Any:
    """A field that was added since takes its default."""
    fields = {now: fields[was] for was, now in RENAMED.items() if was in fields} | fields
    return cls(
        **{one.name: fields[one.name] for one in dataclasses.fields(cls) if one.name in fields}
    )


def _column(fields: Fields) -> Column:
    return _built(Column, {"has_missing": fields.get("has_gaps", False)} | fields)


def _encoder(fields: Fields) -> Encoder:
    columns, tallies = fields["columns"], fields["tallies"]
    parts = [
        *(Standardised(columns), MissingIndicator(columns), OneHot(columns)),
        PiecewiseLinearEncoding(columns, fields["ramp_height"]),
        TargetEncoding(columns, list(tallies.values()), list(map(int, tallies))),
        Cyclic(columns),
    ]
    if n_targets := fields.get("n_centres"):
        parts.append(BasePrediction(columns, n_targets))
    return Encoder(columns, parts, fields.get("reach", np.inf))


def _coding(fields: Fields) -> TargetCoding:
    loss = "both" if fields.get("by_pinball", True) else "likelihood"
    return _built(TargetCoding, fields | {"loss": loss if fields.get("by_chance") else "pinball"})


def _blend(fields: Fields) -> Blend:
    names = [_MEMBERS.get(type(part).__name__, "network") for part in fields["parts"]]
    return _built(Blend, fields | {"names": names})


def _fitted(fields: Fields) -> Fitted:
    margins = fields.get("margins")
    copula = margins and _built(Copula, margins | {"missing_shares": margins["gap_shares"]})
    outputs = [_output(one, fields["encoder"], margins, copula) for one in fields["outputs"]]
    return _built(Fitted, fields | {"outputs": outputs, "copula": copula})


def _output(fields: Fields, encoder: Encoder, margins: Fields | None, copula: Any) -> Output:
    """The level map in use goes in front of the steps, where `conformalize` replaces it."""
    target, calibration, trend = fields["target"], fields["calibration"], fields.get("trend")
    probits, value_map = calibration["held_out"], calibration.get("value_map")
    steps = [
        trend,
        margins
        and Imputation(copula, margins["complete"], Chain(calibration["held_out_map"]), trend),
        calibration.get("horizon"),
        probits and LevelMap(Affine(0.0, 1.0), probits),
        value_map and ValueMap(_single(value_map)),
        Decode(target.decode),
    ]
    whole = Stratum("", _single(calibration["level_map"]), calibration["n_rows"])
    return Output(
        target,
        StepPredictor(encoder, fields["model"], [step for step in steps if step]),  # type: ignore[arg-type]
        calibration["links"],
        fields.get("follow_up"),
        conformal=Conformal(whole, calibration.get("strata", [])) if whole.n_rows else None,
    )


def _single(maps: tuple[Map, ...]) -> Any:
    return maps[0] if len(maps) == 1 else Chain(maps)


# By the name of the old class. Those that give a `dict` are finished by `_fitted`.
_CONVERTERS: dict[str, Callable[[Fields], Any]] = {
    "Base": lambda fields: _built(Base, fields),
    "Blend": _blend,
    "Calibration": dict,
    "Column": _column,
    "Encoder": _encoder,
    "Fitted": _fitted,
    "Horizon": lambda fields: _built(Horizon, fields),
    "Margins": dict,
    "Output": dict,
    "Probits": lambda fields: _built(Probits, fields | {"effective_sizes": fields.get("worth")}),
    "Seen": lambda fields: Seen(**seen_rows(fields) if "keys" in fields else fields),
    "Stratum": lambda fields: _built(Stratum, fields),
    "TargetCoding": _coding,
    "Ties": lambda fields: _built(Ties, fields),
    "Trend": lambda fields: _built(Trend, fields),
}

for _module in _GONE:
    restore(_module)
for _module in _MOVED:
    restore(_module, moved)
for _module in ("nn._certificates", "nn._heads", "nn._linear", "nn._losses"):
    restore(_module, lambda name: getattr(import_module("sqr_oc.nn"), name))
vars(base)["FormatStamp"] = old("FormatStamp")
