import numpy as np
import pytest
from scipy.spatial.distance import cdist

from sqr_oc import OrthonormalCertificateDetector, SQRClassifier
from sqr_oc._certificates.block import Block
from sqr_oc._certificates.solutions import LinearForm, leave_stand_ins_out
from sqr_oc._data.copies import Identities, Seen
from sqr_oc._ensemble.growing import _redraw_thresholds
from sqr_oc._ensemble.trees import Tree, Trees
from sqr_oc._support.masking import blurred, lowered, secret_rng, stand_ins
from tests.helpers import numbers, quick
from tests.saved.rebuilding import first, share_stored, state_of

seeds = pytest.mark.parametrize("seed", range(5))


@seeds
def test_the_secret_needs_every_row_but_not_their_order_or_units(seed):
    X = np.random.default_rng(seed).normal(size=(30, 3))
    same, changed = X[::-1] * [1, 1000, 0.1] + 7, np.r_[X[1:], X[:1] + 0.3]
    assert secret_rng(X).random() == secret_rng(same).random() != secret_rng(changed).random()


@seeds
def test_blurring_moves_own_values_and_keeps_shared_ones_and_signs(seed):
    rng = np.random.default_rng(seed)
    x = np.r_[np.zeros(20), rng.random(60), np.nan]
    found = blurred(x)
    np.testing.assert_array_equal(np.delete(found, np.s_[20:-1]), np.delete(x, np.s_[20:-1]))
    assert (found[20:-1] != x[20:-1]).all()
    assert 0 < found[20:-1].min() < np.nanmax(x) < np.nanmax(found) < 1
    assert (lowered(x[20:-1]) < x[20:-1]).all()


@pytest.mark.parametrize("n", [10, 30, 150, 1000])
def test_stand_ins_keep_the_shape_of_a_table_but_not_its_rows(n):
    X = numbers(n)[0]
    found = stand_ins(X, least=3000)
    # Even the mean of a row's many stand-ins is a fair part of the way to the next row.
    away, nearest = np.linalg.norm(found.mean(axis=1) - X, axis=1), np.sort(cdist(X, X))[:, 1]
    assert np.median(away / nearest) > 0.1
    pooled = np.corrcoef(found.reshape(-1, 4).T)
    assert pooled[2, 3] == pytest.approx(np.corrcoef(X.T)[2, 3], abs=0.02 + 2 / n)


def test_leaving_stand_ins_out_matches_a_refit():
    rng = np.random.default_rng(0)
    rows, made = rng.normal(size=(12, 5)), rng.normal(size=(12, 3, 5))
    block = Block.of(rows, rows)._replace(stand_ins=made)
    found = leave_stand_ins_out(LinearForm.whitened(block.moments(), -(12.0**-2)), 12, rows, made)
    others = made[1:].reshape(-1, 5)
    x = rows[0] - others.mean(axis=0)
    assert found[0] == pytest.approx(x @ np.linalg.solve(np.cov(others.T, bias=True), x))


@pytest.mark.parametrize(("n", "featurizer"), [(40, "auto"), (300, "auto"), (40, "passthrough")])
def test_false_alarms_stay_at_their_rate(n, featurizer):
    found = []
    for seed in range(20):
        X = np.random.default_rng(seed).normal(size=(n + 300, 5 if featurizer == "auto" else 60))
        detector = OrthonormalCertificateDetector(featurizer, random_state=0).fit(X[:n])
        found.append(np.mean(detector.predict(X[n:]) < 0))
    assert np.mean(found) == pytest.approx(0.05, abs=0.018)


def test_few_rows_of_given_features_do_not_lie_in_a_stored_span():
    X = np.random.default_rng(0).normal(size=(20, 50))
    for store_rows in (False, True):
        detector = OrthonormalCertificateDetector("passthrough", store_rows=store_rows).fit(X)
        form = first(state_of(detector), "linear_certificates")
        outside = np.abs((X - form["mean"]) @ form["components"][:25].T).mean()
        assert outside < 1e-9 if store_rows else outside > 0.05


def test_the_bitmap_knows_a_batch_again_but_confirms_no_row():
    keys = np.random.default_rng(0).integers(2**63, size=2300).astype(np.uint64)
    seen = Seen().plus(keys[:300])
    assert seen.repeats(Identities(keys[:100], False)).all()
    assert not seen.repeats(Identities(keys[300:], False)).any()
    # Among guesses for one unknown cell, many hit.
    hits = [np.array_equal(seen.plus(key[None]).bits, seen.bits) for key in keys[300:800]]
    assert np.mean(hits) > 0.1


def test_thresholds_part_the_rows_as_before_but_are_no_midpoints():
    x = np.sort(np.random.default_rng(0).normal(size=20)).astype(np.float32)
    middles, sides = (x[1:] + x[:-1]) / 2, np.array([[1, -1, -1], [2, -1, -1], [0, -1, -1]])
    trees = Trees.of(np.array([0]), [Tree(*sides, np.array([cut, 0, 1])) for cut in middles])
    before = trees.leaves(x[:, None])
    _redraw_thresholds(trees, x[:, None], np.random.default_rng(1), margin=0.25)
    np.testing.assert_array_equal(Trees(*list(vars(trees).values())[:5]).leaves(x[:, None]), before)
    assert not np.isin(trees.number, middles).any()


@pytest.mark.usefixtures("few_relus")
def test_conformal_scores_do_not_give_a_known_rows_target():
    (X, y), (X_cal, y_cal) = numbers(300), numbers(60, 1)
    model = quick(SQRClassifier).fit(X, y > 12).conformalize(X_cal, y_cal > 12)
    assert share_stored(state_of(model), model.predict_proba(X_cal)) == 0
    model = quick().fit(X, y).conformalize(X_cal, y_cal)
    shown = model.predict(X_cal, np.arange(2, 60) / 61)
    assert np.isclose(shown, y_cal[:, None], rtol=1e-7, atol=0).any(axis=1).mean() < 0.05
