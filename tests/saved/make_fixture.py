"""Save the fixtures of a new format version: `python -m tests.saved.make_fixture`.

A fixture that a release has made is never made again. `format_N` holds no scikit-learn estimator
and no frame, so it does not depend on those libraries' versions. `format_N_wrapped` holds the
classes that are saved only beside another library's, or outside an estimator. `format_N_kinds`
holds each further kind of model, target, column and calibration, with what it answered.
`format_N_jobs` holds classes, rates, text, forecasts and small tables, and `format_N_laws` their
distributions.
"""

import datetime
from pathlib import Path
from unittest.mock import patch

import joblib
import numpy as np
import torch
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PowerTransformer, StandardScaler

import sqr_oc
from sqr_oc import GaussianRegressor, TransformedQuantileRegressor
from sqr_oc import OrthonormalCertificateDetector as Detector
from sqr_oc._estimators.base import FORMAT_VERSION
from sqr_oc.metrics import make_interval_scorer
from tests.helpers import ESTIMATORS, answers, every_member_kept, fit, numbers, quick, rules


def table(n, seed):
    """An object array with gaps and a column of labels."""
    X, y = numbers(n, seed)
    X[::7, 1] = np.nan
    return np.c_[X[:, :2].astype(object), np.where(X[:, 2] > 0, "a", "b").astype(object)], y


def read(law):
    """Every kind of answer that a distribution gives, side by side."""
    return np.c_[law.ppf([0.1, 0.5, 0.9]), law.mean(), law.std(), law.cdf(3), law.logpdf(3)]


def alone():
    X, y = table(24, 0)
    models = {name: fit(name, X, y) for name in ESTIMATORS}
    models["level_input"] = fit("sqr", X, y, head="level_input")
    models["counts"] = TransformedQuantileRegressor(quick(), target_bounds=(1, 9)).fit(
        X, np.round(y / 4)
    )
    models["conformal"] = quick(target_bounds=(0, None)).fit(X, y).conformalize(*table(30, 1))
    models["adaptive"].update(*table(30, 1))
    for method in ["bottom", "trained", "nonlinear"]:
        models[method] = Detector(method=method, n_certificates=2).fit(X)
    rows, _ = table(8, 2)
    saved = {name: (model, rows, answers(model, rows)) for name, model in models.items()}

    X, y = table(40, 0)
    X[:, 2] = [f"shop {i}" for i in range(40)]
    shops = quick().fit(X, y)
    return saved | {"many_categories": (shops, X[:8], answers(shops, X[:8]))}


def wrapped():
    (X, y), (fresh, y_fresh) = numbers(24), numbers(8, seed=2)
    # Training rows are among these because a detector scores them as if they were left out.
    rows = np.r_[fresh, X[:4]]
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(4, 6), torch.nn.Tanh()).double()
    negative = FunctionTransformer(np.negative, np.negative)
    models = {
        "warped": TransformedQuantileRegressor(quick(), PowerTransformer(), (1, 30)).fit(X, y),
        "mirrored": TransformedQuantileRegressor(quick(), negative).fit(X, np.round(y / 4)),
        "passthrough": Detector("passthrough", normalize=True).fit(X),
        "pieces": Detector("passthrough").partial_fit(X[:12]).partial_fit(X[12:]),
        "transformer": Detector(StandardScaler()).fit(X),
        "module": Detector(module, layer=["0", "1"]).fit(X),
        "entropy": Detector(module, layer="0", entropy=True).fit(X, X_val=numbers(24, seed=3)[0]),
        "piped_regressor": Detector(make_pipeline(StandardScaler(), quick())).fit(X, y),
        "per_class": Detector("passthrough", per_class=True).fit(X, y > 12),
        "per_named_class": Detector(per_class=True).fit(X, np.where(y > 12, "high", "low")),
    }
    laws = {name: models[name].predict_distribution(rows) for name in ["warped", "mirrored"]}
    laws["log"] = TransformedQuantileRegressor(quick()).fit(X, y).predict_distribution(rows)
    search = GridSearchCV(quick(), {"max_iter": [1, 5]}, scoring=make_interval_scorer(0.5), cv=2)
    search.fit(X, y)
    return {
        "models": {name: (model, rows, answers(model, rows)) for name, model in models.items()},
        "distributions": {name: (law, read(law)) for name, law in laws.items()},
        "search": (search, fresh, y_fresh, search.score(fresh, y_fresh)),
        "intervals": sqr_oc.predict_interval(search, fresh, 0.8),
        "unfitted": [make() for make in ESTIMATORS.values()],
    }


def told(model, rows, groups=None, **given):
    """What a regressor says of these rows, in one vector."""
    law = model.predict_distribution(rows, **given)
    parts = [law.ppf([0.1, 0.5]), law.interval(0.5, joint=True), law.rvs(2, random_state=0)]
    parts += [model.p_values(rows), sqr_oc.check_drift(model, rows).p_value]
    if not given and parts[0].ndim == 2:
        parts += [sqr_oc.predict_total(model, rows, groups=groups).median()]
        parts += [sqr_oc.explain(model, rows[:1], background=rows[:3]).values]
    return np.concatenate([np.ravel(part) for part in parts])


def kinds():
    (X, y), rng, place = numbers(600), np.random.default_rng(1), np.arange(600)
    rows, group = numbers(6, seed=2)[0], place // 10
    rows[-1, 0] = np.nan
    many, y_many = numbers(1500)
    zeros, cut = y * (rng.random(600) < 0.4), y > 15
    models = {
        "modes": quick().fit(many, y_many + 20 * (rng.random(1500) < 0.3)),
        "straight": quick().fit(X, y + 30 * X[:, 0]),
        "zeros": quick().fit(X, zeros),
        "sizes": quick().fit(X, np.exp(y)),
        "several": quick().fit(X, np.c_[y, zeros]),
        "censored": quick().fit(X, y.clip(max=15), censored=cut),
        "monotonic": quick(monotonic_cst=[1, 0, 0, -1]).fit(X, y),
        "monotonic_gaussian": quick(GaussianRegressor, monotonic_cst=[1, 0, 0, 0]).fit(X, y),
        "weighted": quick().fit(X, y).conformalize(*numbers(90, 3), 1 + place[:90] % 2),
    }
    saved = {name: (model, rows, {}) for name, model in models.items()}
    strata = quick().fit(X, y).conformalize(*numbers(90, 3), strata=place[:90] % 2)
    saved["strata"] = strata, rows, {"strata": place[:6] % 2}
    saved["groups"] = quick().fit(X, y + group % 3, groups=group), rows, {"groups": place[:6] // 2}
    saved["base"] = quick(base_estimator=Ridge()).fit(X, y), rows[:-1], {}

    start = datetime.datetime(2020, 1, 1)
    dated = np.array(
        [[start + datetime.timedelta(hours=13 * i), datetime.timedelta(i % 9)] for i in range(600)]
    )
    dated = np.c_[dated, X[:, 0], place % 60, rng.random(600)]
    drifting = y + place / 200 + rng.normal(0, 3, 60)[place % 60]
    waved = drifting + 9 * np.sin(80 * dated[:, -1].astype(float))
    saved["time"] = quick(time_column=0).fit(dated[:590], waved[:590]), dated[590:], {}
    with every_member_kept():
        blend = quick(effort="auto", max_iter=None, hidden_layer_sizes=(4,), n_members=2).fit(
            *rules(320)
        )
    saved["blend"] = blend, rules(6, seed=1)[0], {}
    laws = {
        "joint": models["several"].predict_distribution(rows),
        "strata": strata.predict_distribution(rows, strata=place[:6] % 2),
        "total": sqr_oc.predict_total(models["zeros"], rows),
    }
    return {
        "models": {name: (*one, told(*one[:2], **one[2])) for name, one in saved.items()},
        "distributions": {name: (law, law.ppf([0.2, 0.5])) for name, law in laws.items()},
    }


def said(model, rows):
    """Every answer of a model of any job, in one vector."""
    parts = [answers(model, rows)]
    if hasattr(model, "predict_set"):
        parts.append(model.predict_set(rows, 0.8))
    else:
        parts.append(sqr_oc.predict_total(model, rows).ppf([0.5, 0.9]))
    return np.concatenate([np.ravel(part) for part in parts])


def jobs():
    """The parts that formats 3 and 4 added."""
    (X, y), rng, place = numbers(400), np.random.default_rng(2), np.arange(400)
    blend = {"effort": "auto", "max_iter": None, "hidden_layer_sizes": (4,), "n_members": 1}
    exposed, shop = np.c_[X[:, 0], 0.1 + rng.random(400)], place % 40
    counts = rng.poisson(np.exp(X[:, 0] / 2) * exposed[:, 1])
    words = rng.choice(["pump", "valve", "seal", "belt", "motor", "leaking"], (400, 5))
    notes = np.array([[" ".join(own)] for own in words], object)
    shops = np.c_[np.array([f"s{i}" for i in shop], object), X[:, 0], place]
    by_shop = rng.normal(0, 3, (2, 40))[:, shop]
    wandering = by_shop[0] + by_shop[1] * X[:, 0] + rng.normal(size=400).cumsum()
    series = np.c_[place % 4, place // 4, X[:, 0]]
    forecaster = sqr_oc.SQRForecaster(3, time_column=1, series_column=0, max_iter=1, n_members=1)
    classes = quick(sqr_oc.SQRClassifier, **blend | {"n_members": 2}).fit(X[:300], y[:300] // 3)
    new_shops = np.array([["s1", 0.5, 7], ["new", 0.5, 7], ["s2", 9, 450]], object)
    days = np.c_[np.datetime64("2021-01-01") + np.arange(803).astype("m8[D]")].astype("M8[s]")
    sales = rng.poisson(20 + 60 * (days == days.astype("M8[M]"))[:, 0])
    daily = clone(forecaster).set_params(time_column=0, series_column=None, holidays="US")
    many, grid = numbers(2000)[0][:, :1], np.indices((4, 4)).reshape(2, -1).T - 1.5
    claims = np.where(rng.random(2000) < 0.01, 1e4, 10) * rng.lognormal(0, 0.2, 2000)
    surface = grid[:, 0] * grid[:, 1] - grid[:, 0] ** 2 + rng.normal(0, 0.05, 16)
    models = {
        "calendar": (daily.fit(days[:800], sales[:800]), days[800:]),
        "outliers": (quick().fit(many, claims), many[:6]),
        "surface": (quick(**blend | {"n_members": 5}).fit(grid, surface), grid[:6] / 2),
        "small": (quick(**blend | {"n_members": 2}).fit(X[:30, :2], y[:30]), X[30:36, :2]),
        "classes": (classes.conformalize(X[:300], y[:300] // 3), X[300:306]),
        "counts": (quick(exposure_column=1, **blend).fit(exposed, counts), exposed[:6]),
        "amounts": (quick(exposure_column=1).fit(exposed, rng.gamma(counts)), exposed[:6]),
        "text": (quick(text_features=[0]).fit(notes, y + (words == "leaking").sum(1)), notes[:6]),
        "specialists": (quick().fit(shops, wandering), new_shops),
        "forecaster": (forecaster.fit(series[:388], counts[:388]), series[388:]),
    }
    return {name: (model, rows, said(model, rows)) for name, (model, rows) in models.items()}


def laws():
    """The maps that only a predicted distribution has."""
    found = {
        name: model.predict_distribution(rows)
        for name, (model, rows, _) in jobs().items()
        if hasattr(model, "predict_distribution")
    }
    return {name: (law, read(law)) for name, law in found.items()}


if __name__ == "__main__":
    with patch("sqr_oc._certificates.of_table._WIDTH", 40):  # which keeps the files small
        for suffix, make in [
            ("", alone),
            ("_wrapped", wrapped),
            ("_kinds", kinds),
            ("_jobs", jobs),
            ("_laws", laws),
        ]:
            path = Path(__file__).with_name(f"format_{FORMAT_VERSION}{suffix}.joblib")
            if not path.exists():
                joblib.dump(make(), path, compress=("xz", 9))
