"""Stand-ins for the modules and classes that old files name."""

import sys
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

from sqr_oc._persistence import registered

# The classes that old files name and that still exist, each with its part's tag.
_TAGS = {
    "Baseline": "drift_baseline",
    "Blend": "blend",
    "Boosted": "boosted_trees",
    "Certifier": "certifier",
    "ClassCertificates": "class_certificates",
    "ConstrainedNetwork": "constrained_network",
    "Dense": "dense",
    "Familiarity": "familiarity",
    "Features": "detector_features",
    "Fitted": "fitted",
    "Forest": "forest",
    "GaussianNetwork": "gaussian_network",
    "HiddenLayers": "hidden_layer_featurizer",
    "HingeFeaturizer": "hinge_featurizer",
    "Hinges": "hinges",
    "LevelInputNetwork": "level_input_network",
    "Line": "linear_model",
    "LinearForm": "linear_certificates",
    "MixtureNetwork": "mixture_network",
    "ModuleFeaturizer": "module_featurizer",
    "Moments": "moments",
    "MonotoneNetwork": "quantile_network",
    "NonlinearForm": "nonlinear_certificates",
    "PackedForm": "packed_certificates",
    "Passthrough": "passthrough_featurizer",
    "Progress": "progress",
    "RowLinks": "row_links",
    "Sketch": "sketch",
    "Stream": "monotone_stream",
    "TargetLinks": "target_links",
    "TransformerFeaturizer": "transformer_featurizer",
    "Trees": "trees",
    "Weights": "stacking_weights",
}


class Old:
    """The fields of an object whose class is gone. Its own class has that one's name."""

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)


@cache
def old(name: str) -> Any:
    """The stand-in for a class."""
    return type(name, (Old,), {})


def moved(name: str) -> Any:
    """Today's class for an old name, or else its stand-in."""
    part = registered(_TAGS.get(name, ""))
    return part.cls if part else old(name)


def restore(module: str, find: Callable[[str], Any] = old) -> None:
    """Make a module of the package importable, with the classes that `find` gives."""

    def attribute(name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return find(name)

    stub = sys.modules[f"sqr_oc.{module}"] = ModuleType(f"sqr_oc.{module}")
    vars(stub).update(__getattr__=attribute, __path__=[])
