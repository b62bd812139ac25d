from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sqr_oc import plots, predict_interval
from sqr_oc.metrics import coverage
from tests.helpers import fit, mixed, quick

X, Y = mixed(400, seed=1)


@pytest.fixture(scope="module", params=["transformed", "detector_on_regressor"])
def model(request):
    return make_pipeline(fit(request.param, *mixed(400)))


@pytest.fixture(autouse=True)
def render_and_close():
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).canvas.draw()
    pyplot.close("all")


def test_the_fan_shades_the_unfamiliar_stretches(model):
    rows = X.iloc[[0] * 101].assign(size=np.linspace(20, -20, 101))
    _, ax = pyplot.subplots()
    display = plots.IntervalDisplay.from_estimator(model, rows, feature="size", ax=ax)
    assert display.ax_ is ax
    assert (ax.get_xlabel(), len(ax.collections)) == ("size", 3)
    np.testing.assert_allclose(ax.lines[0].get_xdata(), np.linspace(-20, 20, 101), atol=1e-12)
    np.testing.assert_allclose(
        display.intervals[0.8][50], predict_interval(model, rows[50:51], 0.8)[0]
    )
    # A false alarm may shade a point between the two.
    left, *_, right = (
        patch.get_extents().transformed(ax.transData.inverted()) for patch in ax.patches
    )
    assert left.x0 == pytest.approx(-20)
    assert -4 < left.x1 < 0 < right.x0 < 4


def test_the_fan_runs_the_steps_of_a_pipeline_once(model):
    calls = []
    counter = FunctionTransformer(lambda rows: calls.append(len(rows)) or rows)
    plots.IntervalDisplay.from_estimator(make_pipeline(counter, model[-1]), X, feature="size")
    assert calls == [len(X)]


def test_the_fan_takes_times(model):
    times = pd.Series(pd.date_range("2020", periods=400), name="day")
    display = plots.IntervalDisplay.from_estimator(
        model, X, Y, feature=times, confidence_levels=0.9
    )
    np.testing.assert_array_equal(display.ax_.lines[1].get_ydata(), Y)


def test_calibration_curve(model):
    display = plots.CalibrationDisplay.from_estimator(model, X, Y)
    np.testing.assert_allclose(display.ax_.lines[1].get_ydata(), np.arange(1, 20) / 20, atol=0.12)


def test_coverage_by_group_and_by_bin(model):
    by_town = plots.CoverageDisplay.from_estimator(model, X, Y, by="town")
    bath = (X["town"] == "Bath").to_numpy()
    assert by_town.groups == ["Ayr", "Bath", "Cork"]
    assert by_town.coverage[1] == coverage(Y[bath], predict_interval(model, X[bath]))
    assert plots.CoverageDisplay.from_estimator(
        model, X, Y, by=0, n_bins=4
    ).counts == pytest.approx([100] * 4, abs=1)
    assert plots.CoverageDisplay.from_estimator(model, X, Y, by="rooms").groups[-1] == "missing"
    with pytest.raises(ValueError, match="no column 'city'"):
        plots.CoverageDisplay.from_estimator(model, X, Y, by="city")


def test_the_certificate_threshold_is_the_models(model):
    display = plots.CertificateDisplay.from_estimator(model, X)
    np.testing.assert_array_equal(display.scores > display.threshold, model[-1].p_values(X) <= 0.05)
    assert display.ax_.lines[0].get_xdata()[0] == display.threshold


def test_many_long_names_do_not_collide_and_stay_text():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"$a$": [f"$quarter_{{{i}$ of town" for i in rng.integers(40, size=300)]})
    X, y = X.assign(x=rng.random(300), z=rng.random(300)), rng.random(300)
    model = quick().fit(X, y := y + 9 * X["z"])
    display = plots.CoverageDisplay.from_estimator(model, X, y)
    display.figure_.canvas.draw()
    boxes = [label.get_window_extent() for label in display.ax_.get_yticklabels()]
    assert (len(boxes), display.counts.sum()) == (25, 300)
    assert not any(a.overlaps(b) for a, b in pairwise(boxes))
    for feature in ["$a$", "x"]:
        display = plots.IntervalDisplay.from_estimator(model, X, y, feature=feature)
        display.figure_.canvas.draw()
        assert {line.get_linestyle() for line in display.ax_.lines} == {"None"}
