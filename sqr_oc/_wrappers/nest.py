"""Find one of our estimators inside scikit-learn's wrappers."""

import copy
from dataclasses import dataclass, field
from typing import Any

from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sqr_oc._data.frames import weighted_rows
from sqr_oc._data.record import Record, as_input
from sqr_oc._support.vectors import finite_numbers
from sqr_oc._wrappers.core import Classifying, Core, Predicting
from sqr_oc._wrappers.target_units import check_rising, in_original_units, transform_target


def passed(**given: Any) -> dict[str, Any]:
    """The arguments that are not None."""
    return {name: value for name, value in given.items() if value is not None}


def is_ours(model: Any) -> bool:
    """Whether this is one of the package's estimators, and not a wrapper that forwards to one."""
    return isinstance(model, Core)


@dataclass
class Nest:
    """A fitted estimator of ours, and what its wrappers do to X and y, outermost first."""

    core: Core
    steps: list[Any] = field(default_factory=list)
    target_transformers: list[Any] = field(default_factory=list)

    @classmethod
    def open(cls, model: Any) -> "Nest":
        """See through any nesting of pipelines, searches, target wrappers and freezing."""
        steps, transformers = [], []
        while not is_ours(model):
            inside = _inside(model)
            if isinstance(model, Pipeline):
                steps += [step for _, step in model.steps[:-1] if hasattr(step, "transform")]
            elif isinstance(model, TransformedTargetRegressor):
                transformers.append(model.transformer_)
            model = inside
        return cls(model._check_fitted(), steps, transformers)

    @property
    def predictor(self) -> Predicting:
        """The core, which must be a regressor or a classifier."""
        if not isinstance(self.core, Predicting):
            raise TypeError(
                f"Expected a regressor or a classifier; got {type(self.core).__name__}."
            )
        return self.core

    def prepare(self, X: Any) -> Any:
        """X as the core receives it."""
        if self.steps and isinstance(X, Record):
            X = as_input(X, self.steps[0])
        for step in self.steps:
            X = step.transform(X)
        return X

    def call(self, method: str, X: Any, *args: Any, **given: Any) -> Any:
        """A method of the core, on prepared rows."""
        if not hasattr(self.core, method):
            raise TypeError(
                f"This {type(self.core).__name__} has no {method}. Use a regressor such as "
                "SQRRegressor, or a detector with featurizer=SQRRegressor()."
            )
        return getattr(self.core, method)(self.prepare(X), *args, **given)

    def distribution(self, X: Any, strata: Any = None) -> Any:
        """The core's distribution, in the units of the outermost y."""
        distribution = self.call("predict_distribution", X, strata=strata)
        for transformer in reversed(self.target_transformers):
            distribution = in_original_units(distribution, transformer)
        return distribution

    def conformalize(self, X: Any, y: Any, **given: Any) -> None:
        """Calibrate the core. A monotone transformer changes no rank, so the guarantee holds."""
        X, y, given = weighted_rows(X, y, **given)
        y = y if isinstance(self.core, Classifying) else finite_numbers(y, "y")
        for transformer in self.target_transformers:
            check_rising(transformer, y, censored=given.get("censored"))
            y = transform_target(transformer, y)
        self.call("conformalize", X, y, **given)


def innermost(model: Any) -> Nest:
    """The estimator inside any wrappers, ours too, and the steps that X takes to reach it."""
    nest = Nest.open(model)
    if (inside := nest.core._inner()) is None:
        return Nest(nest.core, nest.steps)
    inner = innermost(inside)
    return Nest(inner.core, nest.steps + inner.steps)


def is_frozen(model: Any) -> bool:
    """Whether the estimator at its core is in a `FrozenEstimator`, and so must stay as it is."""
    return isinstance(model, FrozenEstimator) or (not is_ours(model) and is_frozen(_inside(model)))


def copy_frozen_part(model: Any) -> None:
    """Give `model` its own copy of whatever it holds frozen, so that the original cannot change."""
    while not is_ours(model):
        inside = _inside(model)
        if isinstance(model, FrozenEstimator) or isinstance(inside, FrozenEstimator):
            if isinstance(model, Pipeline):
                model.steps = [*model.steps[:-1], (model.steps[-1][0], copy.deepcopy(inside))]
            else:
                setattr(model, _attribute(model), copy.deepcopy(inside))
            return
        model = inside


def _inside(model: Any) -> Any:
    return model.steps[-1][1] if isinstance(model, Pipeline) else getattr(model, _attribute(model))


def _attribute(model: Any) -> str:
    """Where a wrapper other than a Pipeline keeps its fitted model."""
    if isinstance(model, FrozenEstimator):
        return "estimator"
    if isinstance(model, TransformedTargetRegressor):
        check_is_fitted(model)
        return "regressor_"
    if hasattr(model, "refit"):
        check_is_fitted(model)
        if not hasattr(model, "best_estimator_"):
            raise ValueError("This search kept no model. Fit it with refit=True.")
        return "best_estimator_"
    raise TypeError(
        "Expected an sqr_oc estimator, alone or inside a Pipeline, a search, a "
        f"TransformedTargetRegressor or a FrozenEstimator; found {type(model).__name__}."
    )
