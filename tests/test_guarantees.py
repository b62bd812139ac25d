"""Each row of `docs/guarantees.md`, on the default model, in each of `tests.situations`."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from sqr_oc import check_drift, predict_record, predict_total
from tests.situations import CLASSIFICATIONS, REGRESSIONS, SITUATIONS, fitted
from tests.test_serving import LEVELS, run

pytestmark = pytest.mark.filterwarnings("ignore::sqr_oc.exceptions.CalibrationWarning")


def where(condition, among=SITUATIONS):
    return pytest.mark.parametrize("name", [name for name, one in among.items() if condition(one)])


everywhere = where(lambda one: True)
regressions, classifications = (
    where(lambda one: True, of) for of in (REGRESSIONS, CLASSIFICATIONS)
)
TIED = ("zeros", "counts", "rate")  # their closed intervals cover more than they say
FAR = ndtr(np.linspace(-6, 6, 25))


def fresh(name, n=2000, seed=2, new=False):
    """Rows of a drifting table come from several stretches of it."""
    parts = [SITUATIONS[name].draw(n // 10, 100 * seed + i, new) for i in range(10)]
    return pd.concat([X for X, _ in parts], ignore_index=True), np.concatenate(
        [y for _, y in parts]
    )


def odd_rows(name):
    """Usual rows, new ones, and each kind of cell that cannot be trusted."""
    X = pd.concat([fresh(name, 10, new=new)[0] for new in (False, True)], ignore_index=True)
    changes = [{}, {"z": 9.0, "twin": 9.0}, {"z": np.nan}, {"twin": 40.0}, {"kind": "other"}]
    return pd.concat([X.assign(**change) for change in changes], ignore_index=True)


def answer(model, X, levels=LEVELS):
    """`(n, k)`: the probabilities, or the last target's quantiles."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)
    return model.predict(X, levels).reshape(len(X), -1, len(levels))[:, -1]


def covered(model, X, y, **given):
    if hasattr(model, "predict_set"):
        return model.predict_set(X, 0.9)[np.arange(len(y)), y]
    low, high = model.predict_interval(X, 0.9, **given).reshape(len(X), -1, 2)[:, -1].T
    return (low <= last(y)) & (last(y) <= high)


def last(y):
    return y.reshape(len(y), -1)[:, -1]


def widths(model, X):
    return np.ptp(answer(model, X, [0.05, 0.95]), axis=1)


@everywhere
def test_fit_finds_what_is_there_and_no_more(name):
    one = SITUATIONS[name]
    expected = {"groups": [one.site] * bool(one.site), "time": "day" if one.timed else None}
    assert fitted(name).dependence_ == expected | {"row_order": one.in_order}


@regressions
def test_quantiles_never_cross(name):
    assert (np.diff(answer(fitted(name), odd_rows(name), FAR)) >= 0).all()


@everywhere
def test_a_value_does_not_depend_on_the_other_rows_or_levels(name):
    model, X = fitted(name), odd_rows(name)
    alone = np.vstack(
        [answer(model, X[i : i + 1], [0.3, *LEVELS])[:, -3:] for i in range(0, 100, 7)]
    )
    np.testing.assert_allclose(alone, answer(model, X)[::7, -3:], rtol=1e-8, atol=1e-10)


@regressions
def test_the_methods_agree(name):
    model, X = fitted(name), odd_rows(name)
    law, ends = model.predict_distribution(X), model.predict_interval(X, 0.9)
    np.testing.assert_allclose(ends, law.ppf([0.05, 0.95]))
    for level in (0.05, 0.95, 0.999):
        found = law.cdf(law.ppf(level))
        assert (found > level - 1e-6).all() if name in TIED else np.allclose(found, level)


@where(lambda one: "exposure_column" not in one.settings)
def test_a_record_and_onnx_agree(name):
    model, X = fitted(name), odd_rows(name)
    found = run(model, X, LEVELS if name in REGRESSIONS else None)
    expected = model.predict(X, LEVELS) if name in REGRESSIONS else model.predict_proba(X)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
    for i in range(3, 100, 12):
        found = [*predict_record(model, X.iloc[i].to_dict(), 0.9).values()]
        if name in CLASSIFICATIONS:
            assert found[1] == pytest.approx(answer(model, X).max(axis=1)[i])
        else:
            assert found[-3] == pytest.approx(answer(model, X, [0.95])[i, 0])


@everywhere
def test_a_change_in_the_sixth_digit_changes_next_to_nothing(name):
    X, y = SITUATIONS[name].draw(SITUATIONS[name].n, 1)
    moved = X.assign(**{column: X[column] * 1.00001 for column in X.select_dtypes("number")})
    jumps = np.abs(answer(fitted(name), moved) - answer(fitted(name), X)).max(axis=1)
    assert np.quantile(jumps, 0.99) < 0.01 * last(y).std()


@pytest.mark.parametrize("name", ["measured sites", "classes by site", "batches"])
def test_a_known_group_turns_into_a_new_one_without_a_jump(name):
    X = fresh(name, 10)[0].iloc[[0] * 2000]
    model = SITUATIONS[name].fit(effort="fast")  # trees have steps of their own
    path = answer(model, X.assign(size=X["size"] + np.linspace(0, 0.02, 2000)))
    assert np.abs(np.diff(path, axis=0)).max() < 0.02 * np.ptp(path, axis=0).max()


@where(lambda one: "exposure_column" not in one.settings)
def test_a_constraint_holds_at_every_level_for_every_row(name):
    one = SITUATIONS[name]
    if name in CLASSIFICATIONS:
        one = replace(one, link=lambda centre, noise, X, rng: centre + 0.4 * noise > 0)
    columns = ["x", "twin", *(["size"] if name == "measured sites" else [])]
    model = one.fit(monotonic_cst=dict.fromkeys(columns, 1), max_iter=15)
    X, rng = odd_rows(name), np.random.default_rng(0)
    for column in columns:
        path = [X.assign(**{column: X[column] + step * rng.random(len(X))}) for step in (0, 0.01)]
        path += [X.assign(**{column: X[column] + step}) for step in (0.01, 0.5, 3, 50)]
        found = np.array([answer(model, rows, FAR) for rows in path])
        found = found if name in REGRESSIONS else found[..., 1]
        assert np.diff(found, axis=0).min() >= -1e-9


@everywhere
def test_one_seed_gives_one_model(name):
    one, X = SITUATIONS[name], odd_rows(name)
    np.testing.assert_array_equal(answer(one.fit(), X), answer(fitted(name), X))


@where(lambda one: not (one.in_order or one.batches))
def test_the_order_of_the_rows_does_not_change_the_splits(name, monkeypatch):
    held = []

    def stop(run, design):
        held.append([np.sort(design.data.cells[rows, 0]) for _, rows in design.splits.held_out])
        raise StopIteration

    monkeypatch.setattr("sqr_oc._fitting.fit.screen_columns", stop)
    for order in (None, np.random.default_rng(0).permutation(SITUATIONS[name].n)):
        with pytest.raises(StopIteration):
            SITUATIONS[name].fit(order)
    np.testing.assert_equal(*held)


@everywhere
@pytest.mark.parametrize("new", [False, True])
def test_coverage_after_conformalize_is_at_least_nominal(name, new):
    X, y = fresh(name, 500, new=new)
    model = copy.deepcopy(fitted(name)).conformalize(X, y)
    assert covered(model, X, y).mean() >= 0.9  # which exchangeability carries over to a new row


@regressions
def test_the_same_within_each_stratum_and_by_weight(name):
    (X, y), model = fresh(name, 500, new=True), copy.deepcopy(fitted(name))
    strata = last(y) > np.quantile(last(y), 0.7)
    inside = covered(model.conformalize(X, y, strata=strata), X, y, strata=strata)
    assert min(inside[strata].mean(), inside[~strata].mean()) >= 0.9
    inside = covered(model.conformalize(X, y, 1 + 2 * strata), X, y)
    assert np.average(inside, weights=1 + 2 * strata) >= 0.9


@everywhere
def test_coverage_by_default_is_close_to_nominal(name):
    found = covered(fitted(name), *fresh(name)).mean()
    least = 0.84 if SITUATIONS[name].batches else 0.86  # a batch holds out only 80 rows
    assert least < found < (0.98 if name in (*TIED, *CLASSIFICATIONS, "declared time") else 0.945)


@where(lambda one: one.site or one.timed)
def test_new_groups_and_later_rows_are_covered(name):
    X, y = fresh(name, new=True)
    found = covered(fitted(name), X, y).mean()
    # Rows up to nine spans ahead may yet have drifted far, for all that the table shows.
    assert 0.85 < found <= (1 if SITUATIONS[name].timed or name not in REGRESSIONS else 0.98)


@everywhere
@pytest.mark.parametrize(
    "change", [{"x": np.nan}, {"z": np.nan}, {"twin": 40.0}, {"kind": "other"}]
)
def test_a_row_is_covered_without_one_of_its_cells(name, change):
    X, y = fresh(name)
    assert covered(fitted(name), X.assign(**change), y).mean() > 0.83


@where(lambda one: one is not REGRESSIONS["proportion"], REGRESSIONS)
def test_going_further_past_a_range_never_narrows_an_interval(name):
    X = fresh(name, 10)[0].iloc[[0] * 30]
    found = widths(fitted(name), X.assign(x=2 + np.r_[0, np.geomspace(0.01, 1e3, 29)]))
    assert (np.diff(found) > -1e-9 - (name in TIED[1:])).all()  # a count's ends are rounded
    assert found[-1] > 2 * found[0]


@regressions
def test_a_flagged_row_is_wider(name):
    model, X = fitted(name), fresh(name, 200)[0].assign(z=0.0, twin=0.0, x=0.5, kind="safe")
    apart = X.assign(z=1.0, twin=-1.0)
    assert np.mean(model.p_values(apart) < 0.05) > 0.9
    # Among many sites' indicators, two columns make up little of the score.
    least = 1.03 if SITUATIONS[name].site else 1.3
    assert widths(model, apart).mean() > least * widths(model, X).mean()


@regressions
def test_means_are_right_in_each_part(name):
    X, y = SITUATIONS[name].draw(SITUATIONS[name].n, 1)
    means = last(fitted(name).predict_distribution(X).mean())
    for part in (X["kind"] == "safe", X["kind"] == "risky", X["x"] > 1, X["x"] < -1):
        own = last(y)[part]
        chance = 3 * (own - means[part]).std() / np.sqrt(len(own))
        assert abs(means[part].mean() - own.mean()) < chance + 0.05 * max(
            abs(own.mean()), own.std()
        )


@pytest.mark.parametrize("name", ["skewed", "claims", "counts", "rate"])
@pytest.mark.parametrize("column", ["z", "twin"])
def test_a_placeholder_does_not_inflate_a_mean(name, column):
    X, model = fresh(name, 300)[0], fitted(name)
    means = [
        model.predict_distribution(rows).mean().mean() for rows in (X, X.assign(**{column: 999.0}))
    ]
    assert means[1] == pytest.approx(means[0], rel=0.2)


def test_a_proportion_stays_between_0_and_1():
    X = pd.concat([odd_rows("proportion").assign(x=x) for x in (-50.0, -2.0, 2.0, 50.0)])
    found = answer(fitted("proportion"), X, FAR)
    assert 0 <= found.min() < found.max() <= 1


@classifications
def test_no_class_is_less_likely_than_half_a_training_row(name):
    n = SITUATIONS[name].n + 400 * SITUATIONS[name].batches
    assert answer(fitted(name), odd_rows(name)).min() > 0.49 / n


@classifications
def test_a_class_without_its_evidence_is_as_likely_as_it_is_common(name):
    X, y = fresh(name)
    found = fitted(name).predict_proba(X.assign(x=np.nan)).mean(axis=0)
    np.testing.assert_allclose(found, np.bincount(y) / len(y), atol=0.1)


@where(lambda one: not one.in_order, REGRESSIONS)
@pytest.mark.parametrize("new", [False, True])
def test_totals_cover(name, new):
    X, y = fresh(name, 1000, new=new)
    by = X.index // 5
    if (site := SITUATIONS[name].site) and new:  # five rows of one new site
        X, y = SITUATIONS[name].draw(20_000, 3, new)
        kept = X[site].isin(X[site].unique()[:150]).to_numpy()
        X, y, by = X[kept], y[kept], X[site][kept]
    ends = predict_total(fitted(name), X, by=by).interval(0.9).reshape(len(set(by)), -1, 2)[:, -1]
    sums = pd.Series(last(y)).groupby(np.asarray(by)).sum()
    assert np.mean((ends[:, 0] <= sums) & (sums <= ends[:, 1])) > 0.84  # 0.9, less 2.5 errors


@everywhere
def test_false_alarms_are_close_to_their_rate(name):
    model = fitted(name)
    assert np.mean(model.p_values(fresh(name)[0]) <= 0.05) < 0.085
    assert check_drift(model, fresh(name, 200)[0]).p_value > 0.005
