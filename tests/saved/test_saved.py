import pickle
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io
from sklearn.base import clone

import sqr_oc
from sqr_oc import predict_interval
from sqr_oc._estimators.base import FORMAT_VERSION
from sqr_oc.exceptions import FormatVersionError
from tests.helpers import ESTIMATORS, answers, fit, mixed, numbers, quick, run_python
from tests.saved.make_fixture import read, said, table, told

everything = pytest.mark.parametrize("name", ESTIMATORS)
released = pytest.mark.parametrize("version", [1, 2, 3, 4])
X, Y = mixed(150)


@cache
def fitted(name):
    return fit(name, X, Y)


def check_whole(saved):
    for name, (model, rows, expected) in saved.items():
        for loaded in [model, pickle.loads(pickle.dumps(model))]:
            np.testing.assert_allclose(answers(loaded, rows), expected, rtol=1e-7, err_msg=name)
        assert model.explain_unfamiliar(rows).shape == rows.shape
        assert repr(clone(model)) == repr(model)
        assert model.format_version_ == FORMAT_VERSION


def check_total(model, rows, found, expected, **given):
    """Two simulations of 10,000 draws differ by about 0.7% of the 80% interval's width."""
    width = np.ptp(sqr_oc.predict_total(model, rows, **given).interval(0.8))
    np.testing.assert_allclose(found, expected, 0, 0.03 * width)


@released
def test_models_of_every_released_format_load_whole(version):
    saved = joblib.load(Path(__file__).with_name(f"format_{version}.joblib"))
    assert set(ESTIMATORS) <= set(saved)
    check_whole(saved)
    rows, y = table(50, 3)
    assert saved["adaptive"][0].update(rows, y).n_updates_ == 80
    assert saved["sqr"][0].partial_fit(rows, y).score(rows, y) > 0.3


@released
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_what_was_saved_beside_other_libraries_loads_whole(version):
    saved = joblib.load(Path(__file__).with_name(f"format_{version}_wrapped.joblib"))
    check_whole(saved["models"])
    for name, (law, expected) in saved["distributions"].items():
        np.testing.assert_allclose(read(law), expected, rtol=1e-7, err_msg=name)
    search, rows, y, score = saved["search"]
    assert search.score(rows, y) == pytest.approx(score)
    np.testing.assert_allclose(predict_interval(search, rows, 0.8), saved["intervals"])
    rows, y = numbers(100, seed=3)
    assert saved["models"]["pieces"][0].partial_fit(rows).predict(100 * rows[:1]) == -1
    for name, model in zip(ESTIMATORS, saved["unfitted"], strict=True):
        given = {} if name == "detector" or version > 3 else {"effort": "auto"}
        assert repr(model) == repr(ESTIMATORS[name](**given))


@pytest.mark.parametrize("version", [2, 3, 4])
@pytest.mark.filterwarnings("ignore:.*beyond what the censored data can show")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_every_kind_of_model_target_and_calibration_loads_whole(version):
    saved = joblib.load(Path(__file__).with_name(f"format_{version}_kinds.joblib"))
    for name, (model, rows, given, expected) in saved["models"].items():
        found = told(model, rows, **given)
        # The last values of most are a total's median and an explanation, which are estimates.
        explained = given.keys() <= {"groups"} and model.predict(rows).ndim == 1
        cut = len(found) - rows.shape[1] * explained
        n_exact = cut - explained
        np.testing.assert_allclose(found[:n_exact], expected[:n_exact], 1e-7, 1e-9, err_msg=name)
        if explained:
            check_total(model, rows, found[n_exact], expected[n_exact], **given)
        spread = 0.03 * np.abs(expected[cut:]).sum()
        np.testing.assert_allclose(found[cut:], expected[cut:], atol=spread, err_msg=name)
        assert repr(clone(model)) == repr(model)
    for name, (law, expected) in saved["distributions"].items():
        np.testing.assert_allclose(law.ppf([0.2, 0.5]), expected, rtol=1e-7, err_msg=name)


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_model_of_every_job_loads_whole(version):
    saved = joblib.load(Path(__file__).with_name(f"format_{version}_jobs.joblib"))
    for name, (model, rows, expected) in saved.items():
        found, cut = said(model, rows), len(expected) - 2 * (not hasattr(model, "predict_set"))
        np.testing.assert_allclose(found[:cut], expected[:cut], 1e-6, 1e-9, err_msg=name)
        if cut < len(expected):
            check_total(model, rows, found[cut:], expected[cut:])
        assert repr(clone(model)) == repr(model)


@pytest.mark.parametrize("version", [4])
def test_a_distribution_of_every_job_loads_whole(version):
    saved = joblib.load(Path(__file__).with_name(f"format_{version}_laws.joblib"))
    for name, (law, expected) in saved.items():
        np.testing.assert_allclose(read(law), expected, 1e-6, 1e-9, err_msg=name)


@everything
def test_round_trips(name, tmp_path):
    model = fitted(name)
    joblib.dump(model, tmp_path / "model")
    data = skops.io.dumps(model)
    untrusted = skops.io.get_untrusted_types(data=data)
    assert all(kind.startswith("sqr_oc.") for kind in untrusted)
    for loaded in [
        pickle.loads(pickle.dumps(model)),
        joblib.load(tmp_path / "model", mmap_mode="r"),
        skops.io.loads(data, trusted=untrusted),
    ]:
        assert loaded.format_version_ == FORMAT_VERSION
        np.testing.assert_allclose(answers(loaded, X), answers(model, X), rtol=1e-9)


@pytest.mark.parametrize("conformal", [False, True])
def test_a_loaded_model_fits_nothing_again(conformal, monkeypatch):
    """Where an optimiser stops depends on the processor, and a saved model's answers must not."""
    X, y = numbers(400)
    y[::2] = 0
    model = quick().fit(X[:300], y[:300])
    if conformal:
        model.conformalize(X[300:], y[300:])
    X[0, 0] = np.nan
    expected, data = model.predict(X[:2], quantiles=[0.8, 0.9]), pickle.dumps(model)
    monkeypatch.delattr("sqr_oc._calibration.interval_censored.minimize")
    np.testing.assert_array_equal(pickle.loads(data).predict(X[:2], quantiles=[0.8, 0.9]), expected)


@everything
def test_a_newer_format_is_refused_before_its_classes_are_looked_up(name, monkeypatch):
    monkeypatch.setattr(fitted(name), "format_version_", FORMAT_VERSION + 1)
    data = pickle.dumps(fitted(name)).replace(b"Certifier", b"Newfangle")
    with pytest.raises(FormatVersionError, match=f"version {FORMAT_VERSION + 1}.*Upgrade"):
        pickle.loads(data)


@everything
def test_a_pickle_holds_no_copy_of_the_table(name):
    X, y = numbers(1000)
    data = pickle.dumps(fit(name, X, y))
    assert sum(value.tobytes() in data for value in np.r_[X[:30].ravel(), y[:30]]) < 5


def test_loading_and_predicting_import_no_torch(tmp_path):
    joblib.dump(([fitted(name) for name in ESTIMATORS], X), tmp_path / "models")
    code = """
import sys, joblib, sqr_oc, sqr_oc.metrics
models, X = joblib.load(sys.argv[1])
for model in models:
    model.predict(X), model.p_values(X), model.explain_unfamiliar(X[:2])
    if hasattr(model, "predict_interval"):
        sqr_oc.predict_frame(model, X)
print("torch" in sys.modules)
"""
    assert run_python(code, tmp_path / "models") == "False\n"


@pytest.mark.parametrize("labels", [(False, True), ("a", "b"), (0.5, 2.0)])
def test_skops_keeps_the_certificates_of_each_class(labels):
    X, y = numbers(200)
    model = ESTIMATORS["detector"](per_class=True).fit(X, np.where(y > 12, *labels))
    data = skops.io.dumps(model)
    loaded = skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))
    np.testing.assert_allclose(answers(loaded, X), answers(model, X), rtol=1e-9)


@everything
def test_a_file_names_only_public_classes(name):
    for kind in skops.io.get_untrusted_types(data=skops.io.dumps(fitted(name))):
        assert kind.removeprefix("sqr_oc.") in sqr_oc.__all__


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda tree: tree["fields"].pop("correlations"), "missing field.*'correlations'"),
        (lambda tree: tree["fields"].update(colour=1), "unknown field.*'colour'"),
        (lambda tree: tree.update(version=99), "version 99 of a part named 'fitted'"),
        (lambda tree: tree.update(tag="oracle"), "'oracle'.*does not know"),
    ],
)
def test_a_state_that_would_load_in_part_is_refused(damage, message):
    state = fitted("sqr").__getstate__()
    damage(state["_fitted"])
    with pytest.raises(FormatVersionError, match=message):
        quick().__setstate__(state)


@everything
def test_a_missing_attribute_is_refused(name):
    state = fitted(name).__getstate__()
    del state[fitted(name)._STATE[0]]
    with pytest.raises(FormatVersionError, match="missing field"):
        ESTIMATORS[name]().__setstate__(state)
