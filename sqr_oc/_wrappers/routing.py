"""Send the arguments of `fit` to the model inside a wrapper, by scikit-learn's routing."""

from typing import Any

from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from sqr_oc._wrappers.nest import Nest, is_ours, passed


def router(wrapper: BaseEstimator, inner: Any) -> MetadataRouter:
    """A wrapper asks for what was requested on it, and for what the model inside requests."""
    own = BaseEstimator.get_metadata_routing(wrapper)
    chosen = {name: alias is True for name, alias in own.fit.requests.items() if alias is not None}
    for name in own.fit.requests.keys() - chosen.keys():
        own.fit.add_request(param=name, alias=False)
    routes = MetadataRouter(owner=type(wrapper).__name__).add_self_request(own)
    if isinstance(inner, BaseEstimator):
        mapping = MethodMapping().add(caller="fit", callee="fit")
        routes.add(inner=_requesting(inner, chosen), method_mapping=mapping)
    return routes


def unaliased(inner: Any, given: dict[str, Any], routed: dict[str, Any]) -> dict[str, Any]:
    """The arguments that were passed, under the names that our estimators' `fit` has for them."""
    names = {
        alias: name
        for part in filter(is_ours, _parts(inner))
        for name, alias in _requests(part, "fit").items()
    }
    return passed(**given) | {names.get(alias, alias): value for alias, value in routed.items()}


def with_settings(inner: Any, **settings: Any) -> Any:
    """A clone in which each of our estimators that has these parameters has these values."""
    model = clone(inner)
    for part in filter(is_ours, _parts(model)):
        if settings.keys() <= part.get_params(deep=False).keys():
            part.set_params(**settings)
    return model


def fit_copy(inner: Any, X: Any, y: Any, **given: Any) -> Any:
    """A fitted clone of one of our regressors, alone or wrapped. `given` reaches that regressor."""
    given = passed(**given)
    if is_ours(inner) or not given:
        model = clone(inner).fit(X, y, **given)
    else:
        model = _requesting(inner, dict.fromkeys(given, True), overrule=True)
        parts = _parts(model)
        if "y_val" in given and any(isinstance(p, TransformedTargetRegressor) for p in parts):
            raise ValueError(
                "TransformedTargetRegressor does not transform y_val. "
                "Use TransformedQuantileRegressor."
            )
        pipelines = [part for part in parts if isinstance(part, Pipeline) and "X_val" in given]
        settings = [pipeline.transform_input for pipeline in pipelines]
        for pipeline in pipelines:
            pipeline.transform_input = ["X_val"]
        with config_context(enable_metadata_routing=True):
            model.fit(X, y, **given)
        for pipeline, setting in zip(pipelines, settings, strict=True):
            pipeline.transform_input = setting
    Nest.open(model)  # refuses another package's estimator now, not later
    return model


def _requesting(inner: Any, wanted: dict[str, bool], *, overrule: bool = False) -> Any:
    """A clone in which our regressors make these requests, and other parts decline unset ones."""
    model = clone(inner)
    with config_context(enable_metadata_routing=True):
        for part in _parts(model):
            ours = is_ours(part)
            for method in ("fit", "score", "transform"):
                requests = {
                    name: ours and wanted[name]
                    for name, alias in _requests(part, method).items()
                    if name in wanted and (alias is None or (ours and overrule))
                }
                if requests:
                    getattr(part, f"set_{method}_request")(**requests)
    return model


def _parts(model: Any) -> list[Any]:
    """The model and every estimator in it. What is frozen, or a base, is not ours to touch."""
    if not isinstance(model, BaseEstimator):
        return []
    parameters = model.get_params().items()
    found = [model, *(part for name, part in parameters if "base_estimator" not in name)]
    frozen = [id(part.estimator) for part in found if isinstance(part, FrozenEstimator)]
    return [
        part
        for part in found
        if isinstance(part, BaseEstimator)
        and not isinstance(part, FrozenEstimator)
        and id(part) not in frozen
    ]


def _requests(part: BaseEstimator, method: str) -> dict[str, Any]:
    return dict(getattr(BaseEstimator.get_metadata_routing(part), method).requests)
