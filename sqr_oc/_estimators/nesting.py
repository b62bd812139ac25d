"""Find one of our estimators inside scikit-learn's wrappers."""

from dataclasses import dataclass, field
from typing import Any

from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sqr_oc._estimators.base import Estimator
from sqr_oc._estimators.target_units import in_original_units, transform_target
from sqr_oc._inputs.vectors import read_target
from sqr_oc.distributions import PredictiveDistribution


@dataclass
class Nest:
    """A fitted estimator of ours, and what its wrappers do to X and y, outermost first."""

    core: Any
    steps: list[Any] = field(default_factory=list)
    target_transformers: list[Any] = field(default_factory=list)

    @classmethod
    def open(cls, model: Any) -> "Nest":
        """See through any nesting of pipelines, searches, target wrappers and freezing."""
        steps, transformers = [], []
        while not isinstance(model, Estimator):
            if isinstance(model, FrozenEstimator):
                model = model.estimator
            elif isinstance(model, Pipeline):
                steps += [step for _, step in model.steps[:-1] if hasattr(step, "transform")]
                model = model.steps[-1][1]
            elif isinstance(model, TransformedTargetRegressor):
                check_is_fitted(model)
                transformers.append(model.transformer_)
                model = model.regressor_
            elif hasattr(model, "refit"):
                check_is_fitted(model)
                if not hasattr(model, "best_estimator_"):
                    raise ValueError("This search kept no model. Fit it with refit=True.")
                model = model.best_estimator_
            else:
                raise TypeError(
                    "Expected an sqr_oc estimator, alone or inside a Pipeline, a search, a "
                    "TransformedTargetRegressor or a FrozenEstimator; "
                    f"found {type(model).__name__}."
                )
        return cls(model._check_fitted(), steps, transformers)

    def prepare(self, X: Any) -> Any:
        """X as the core receives it."""
        for step in self.steps:
            X = step.transform(X)
        return X

    def call(self, method: str, X: Any, *args: Any) -> Any:
        """A method of the core, on prepared rows."""
        if not hasattr(self.core, method):
            raise TypeError(
                f"This {type(self.core).__name__} has no {method}. Use a regressor such as "
                "SQRRegressor, or a detector with featurizer=SQRRegressor()."
            )
        return getattr(self.core, method)(self.prepare(X), *args)

    def distribution(self, X: Any) -> PredictiveDistribution:
        """The core's distribution, in the units of the outermost y."""
        distribution = self.call("predict_distribution", X)
        for transformer in reversed(self.target_transformers):
            distribution = in_original_units(distribution, transformer)
        return distribution

    def conformalize(self, X: Any, y: Any) -> None:
        """Calibrate the core. A monotone transformer changes no rank, so the guarantee holds."""
        y = read_target(y)
        for transformer in self.target_transformers:
            y = transform_target(transformer, y)
        self.call("conformalize", X, y)


def fit_nested(model: Any, X: Any, y: Any, **given: Any) -> Any:
    """Fit a regressor or a Pipeline that ends in one, with weights and validation rows if given."""
    given = {name: value for name, value in given.items() if value is not None}
    if isinstance(model, TransformedTargetRegressor) and "y_val" in given:
        raise ValueError(
            "TransformedTargetRegressor does not transform y_val. Use TransformedQuantileRegressor."
        )
    if not (given and isinstance(model, Pipeline)):
        Nest.open(model.fit(X, y, **given))  # refuses another package's estimator now, not later
        return model
    if len(model) > 1:
        front = model[:-1]
        X = front.fit_transform(X, y)
        model.steps[:-1] = front.steps
        if "X_val" in given:
            given["X_val"] = front.transform(given["X_val"])
    fit_nested(model[-1], X, y, **given)
    return model
