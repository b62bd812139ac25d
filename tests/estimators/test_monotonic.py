import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from tests.helpers import SUPERVISED, mixed, quick, target_for

pytestmark = pytest.mark.usefixtures("few_relus")

LEVELS = ndtr(np.linspace(-7, 7, 15))[None]


def table(n, seed):
    """y rises with `up` but for a dip, falls with `down`, and is noisier at one end of each."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["up", "down", "free"])
    up, down, free = X.to_numpy().T
    centre = 12 + up - np.sin(2 * up) - down + np.sin(2 * free)
    return X, (centre + 0.3 * np.exp(-0.4 * up + 0.3 * down) * rng.normal(size=n)).clip(1)


@pytest.mark.filterwarnings("ignore::sqr_oc.exceptions.CalibrationWarning")
@pytest.mark.parametrize("name", SUPERVISED)
@pytest.mark.parametrize("variant", ["plain", "counts", "time"])
def test_it_holds_at_every_level_for_every_row(name, variant):
    X, y = table(400, 0)
    X["day"], y = np.arange(400), np.round(y) if variant == "counts" else y
    settings = {"time_column": "day"} if variant == "time" else {}
    model = SUPERVISED[name](monotonic_cst={"up": 1, "down": -1}, **settings)
    model.fit(X, target_for(name, y))
    if name == "sqr":
        model.conformalize(X, y)
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(rng.standard_t(2, (500, 3)), columns=X.columns[:3]).assign(day=500)
    step = rng.exponential(size=500) ** 3

    def answer(rows):
        if name == "classifier":
            return model.predict_proba(rows)[:, 1]
        return model.predict_distribution(rows).ppf(LEVELS)

    for moved in [rows.assign(up=rows["up"] + step), rows.assign(down=rows["down"] - step)]:
        change = answer(moved) - answer(rows)
        assert change.min() >= -1e-9
        assert change.max() > 0.1


def test_a_true_constraint_costs_little_and_training_resumes():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 3))
    centre = 4 * X[:, 0] * X[:, 1] + 2 * X[:, 0] * (X[:, 2] > 0.5)
    y = centre + 0.2 * rng.normal(size=3000)
    model = quick(monotonic_cst=[1, 1, 0], max_iter=25).fit(X[:2000], y[:2000])
    assert model.score(X, centre) > 0.98
    assert model.partial_fit(X[2000:], y[2000:]).score(X, centre) > 0.98


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotonic_cst": [1, 0]}, "each of the 6 columns"),
        ({"monotonic_cst": {"size": 2}}, "-1, 0 or 1"),
        ({"monotonic_cst": {"area": 1}}, r"names \['area'\]"),
        ({"monotonic_cst": {"town": 1}}, "'town', which holds categories"),
        ({"monotonic_cst": {"size": 1}, "time_column": "size"}, "is the time_column"),
        ({"monotonic_cst": {"size": 1}, "head": "level_input"}, "level_input"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(*mixed(50))
