"""Tables on which `fit` finds or chooses each thing that it can, and default models of them."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

from sqr_oc import SQRClassifier, SQRRegressor
from sqr_oc.exceptions import DependentRowsWarning

_WORLD = np.random.default_rng(0)
SIZES, LEVELS = _WORLD.uniform(30, 150, 3000).round(2), _WORLD.normal(size=3000)
DRIFT = lfilter([0.3], [1, -0.95], _WORLD.normal(size=4000))
SITES, DAYS = 80, 400


@dataclass(frozen=True)
class Situation:
    """y is `link` of a centre that rises with x, of any site's and day's effects, and of noise."""

    link: Callable = lambda centre, noise, X, rng: centre + 0.4 * noise
    site: str | None = None  # the column that marks it: "name" or "size"
    timed: bool = False
    n: int = 1000
    settings: dict = field(default_factory=dict)
    declared: bool = False
    batches: int = 0
    in_order: bool = False
    missing: bool = False
    estimator: type = SQRRegressor

    def draw(self, n, seed, new=False):
        """With `new`, the rows are from other sites, and later."""
        rng = np.random.default_rng(seed)
        x, z = rng.uniform(-2, 2, n), rng.normal(size=n)
        X = pd.DataFrame({"x": x, "z": z, "twin": z + 0.1 * rng.normal(size=n)})
        X["kind"] = rng.choice(["safe", "risky"], n, p=[0.7, 0.3])
        centre = x + 0.5 * np.sin(2 * z) + 0.5 * (X["kind"] == "risky").to_numpy()
        site = rng.integers(SITES, 3000, n) if new else rng.integers(SITES, size=n)
        day = rng.integers(DAYS, 4000, n) if new else rng.integers(DAYS, size=n)
        if self.site:
            X[self.site] = SIZES[site] if self.site == "size" else [f"s{i}" for i in site]
            centre += LEVELS[site]
        if self.timed:
            X["day"] = pd.Timestamp("2020") + pd.to_timedelta(day, "D")
            centre += DRIFT[day]
        if self.in_order:
            centre += DRIFT[rng.integers(4000 - n) :][:n]
        if self.missing:
            X["spare"] = np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n))
        if "exposure_column" in self.settings:
            X["years"] = rng.uniform(0.5, 2, n)
        return X, self.link(centre, rng.normal(size=n), X, rng)

    def fit(self, order=None, **settings):
        X, y = self.draw(self.n, 1)
        X, y = (X, y) if order is None else (X.iloc[order], y[order])
        model = self.estimator(random_state=0, **self.settings | settings)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DependentRowsWarning)
            model.fit(X, y, **{"groups": X[self.site]} if self.declared else {})
        for seed in range(self.batches):
            model.partial_fit(*self.draw(400 if seed else 50, 10 + seed))
        return model


def _claims(centre, noise, X, rng):
    large = (X["kind"] == "risky").to_numpy() & (rng.random(len(X)) < 0.1)
    return np.where(large, 2000 * np.exp(0.3 * noise), 20 + centre + 0.4 * noise)


def _second_target(centre, noise, X, rng):
    return np.c_[X["x"] + 0.4 * rng.normal(size=len(X)), centre + 0.4 * noise]


def _classes(centre, noise, X, rng):
    return np.digitize(centre + 0.4 * noise, [-1, 0.2, 1.4])


def _events(centre, noise, X, rng):
    return rng.poisson(X["years"] * np.exp(1 + centre / 2))


REGRESSIONS = {
    "plain": Situation(missing=True),
    "small": Situation(n=250),
    "rules": Situation(lambda c, e, X, rng: c + 3 * (X["x"] // 0.8).to_numpy() + 0.1 * e),
    "skewed": Situation(lambda c, e, X, rng: np.exp(c + 0.4 * e)),
    "zeros": Situation(lambda c, e, X, rng: np.maximum(c + 0.4 * e, 0), site="name"),
    "counts": Situation(lambda c, e, X, rng: rng.poisson(np.exp(1 + c / 2))),
    "proportion": Situation(lambda c, e, X, rng: expit(c + 0.4 * e)),
    "modes": Situation(lambda c, e, X, rng: c + 0.3 * e + 6 * (rng.random(len(X)) < 0.4)),
    "claims": Situation(_claims, n=2000),
    "named sites": Situation(site="name"),
    "measured sites": Situation(site="size"),
    "time": Situation(timed=True),
    "panel": Situation(site="name", timed=True, n=1500),
    "declared sites": Situation(site="name", declared=True),
    "declared time": Situation(timed=True, settings={"time_column": "day"}),
    "row order": Situation(in_order=True),
    "batches": Situation(site="size", timed=True, batches=3),
    "second target": Situation(_second_target, site="size"),
    "rate": Situation(_events, site="name", settings={"exposure_column": "years"}),
}
CLASSIFICATIONS = {
    name: Situation(_classes, estimator=SQRClassifier, **given)
    for name, given in {
        "classes": {},
        "classes by site": {"site": "size"},
        "classes in time": {"timed": True},
        "classes in batches": {"site": "name", "batches": 3},
    }.items()
}
SITUATIONS = REGRESSIONS | CLASSIFICATIONS


@cache
def fitted(name):
    return SITUATIONS[name].fit()
