import pickle
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io

from sqr_oc._estimators.base import FORMAT_VERSION
from sqr_oc.exceptions import FormatVersionError
from tests.helpers import ESTIMATORS, answers, fit, mixed, numbers, run_python
from tests.saved.make_fixture import table

everything = pytest.mark.parametrize("name", ESTIMATORS)
X, Y = mixed(150)


@cache
def fitted(name):
    return fit(name, X, Y)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_models_of_every_released_format_load_whole(version):
    saved = joblib.load(Path(__file__).with_name(f"format_{version}.joblib"))
    assert set(ESTIMATORS) <= set(saved)
    for name, (model, rows, expected) in saved.items():
        np.testing.assert_allclose(answers(model, rows), expected, rtol=1e-7, err_msg=name)
        assert model.explain_unfamiliar(rows).shape == rows.shape
    rows, y = table(50, 3)
    assert saved["adaptive"][0].update(rows, y).n_updates_ == 80
    assert saved["sqr"][0].partial_fit(rows, y).score(rows, y) > 0.3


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
