"""A column of free text."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest

import sqr_oc
from sqr_oc.metrics import coverage
from tests.helpers import quick

WORDS = np.array("pump valve seal belt motor shaft filter hose gauge panel frame bolt".split())  # noqa: SIM905


def notes(n, seed, effect=3):
    rng = np.random.default_rng(seed)
    urgent = rng.random(n) < 0.4
    text = [
        f"the {' '.join(rng.choice(WORDS, 5))} is {'leaking' if bad else 'fine'}" for bad in urgent
    ]
    X = pd.DataFrame({"x": rng.normal(size=n), "note": text})
    return X, X["x"].to_numpy() + effect * urgent + 0.3 * rng.normal(size=n)


@cache
def fitted(effect=3):
    return quick(max_iter=30).fit(*notes(800, 0, effect))


@pytest.mark.parametrize("effect", [0, 3])
def test_its_signal_is_learned_and_its_noise_is_not(effect):
    model, (X, y) = fitted(effect), notes(1000, 1, effect)
    assert model.columns_["note"].startswith("text")
    assert np.std(model.predict(X) - y) < 0.37
    assert coverage(y, model.predict_interval(X, 0.9)) == pytest.approx(0.9, abs=0.045)


def test_what_a_rare_word_adds_is_not_taken_for_skewed_noise():
    rng = np.random.default_rng(1)
    rare = rng.random(1200) < 0.15
    text = [f"the {' '.join(rng.choice(WORDS, 5))} is {'burning' if b else 'fine'}" for b in rare]
    X, y = pd.DataFrame({"note": text}), 2 + 10 * rare + 0.3 * rng.normal(size=1200)
    model = quick(max_iter=30).fit(X[:800], y[:800])
    widths, rare = np.diff(model.predict_interval(X[800:], 0.9))[:, 0], rare[800:]
    for kind in (rare, ~rare):
        assert np.median(widths[kind]) == pytest.approx(2 * 1.645 * 0.3, rel=0.45)


def test_text_of_another_kind_is_unfamiliar_and_blamed():
    X = notes(20, 1)[0].assign(note="Quarterly revenue exceeded everybody's expectations")
    assert (fitted().p_values(X) < 0.05).all()
    assert (sqr_oc.explain(fitted(), X, "unfamiliarity").values.argmax(axis=1) == 1).all()


def test_no_word_is_saved_and_a_record_agrees():
    model, X = fitted(), notes(1, 1)[0]
    assert not [word for word in ("leaking", "gauge") if word.encode() in pickle.dumps(model)]
    found = sqr_oc.predict_record(model, X.iloc[0].to_dict())["prediction"]
    assert found == pytest.approx(model.predict(X)[0])
    with pytest.raises(ValueError, match=r"cannot export.*'note'"):
        sqr_oc.to_onnx(model, [0.5])
