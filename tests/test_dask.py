import os
import threading

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
from dask.distributed import Client, LocalCluster
from sklearn.model_selection import GridSearchCV

from sqr_oc import SQRClassifier, TransformedQuantileRegressor, predict_frame
from sqr_oc.metrics import coverage, crps, make_crps_scorer
from tests.helpers import mixed, numbers, quick

X, Y = mixed(300)
X = X.reset_index(drop=True)


@pytest.fixture(scope="module")
def client():
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        yield client


def test_a_search_on_a_cluster_gives_the_local_result(client):
    def scores():
        grid = {"learning_rate": [0.003, 0.03]}
        search = GridSearchCV(quick(), grid, scoring=make_crps_scorer(), cv=2, n_jobs=2)
        return search.fit(X, Y).cv_results_["mean_test_score"]

    with joblib.parallel_config("dask"):
        remote = scores()
    with joblib.parallel_config("sequential"):
        np.testing.assert_allclose(remote, scores(), rtol=1e-6)


def test_predict_frame_stays_lazy(client):
    def explode(part):
        raise AssertionError("computed too early")

    model, table = quick().fit(X, Y), dd.from_pandas(X, npartitions=3)
    assert isinstance(
        predict_frame(model, table.map_partitions(explode, meta=table._meta)), dd.DataFrame
    )
    # The filter leaves the first partition empty.
    found = predict_frame(model, table.map_partitions(lambda part: part.loc[150:])).compute()
    pd.testing.assert_frame_equal(found, predict_frame(model, X[150:]))


def test_a_lazy_prediction_uses_the_model_as_it_was_at_the_call():
    model = quick().fit(X, Y)
    lazy, expected = predict_frame(model, dd.from_pandas(X, npartitions=2)), predict_frame(model, X)
    model.fit(X, Y + 100)
    pd.testing.assert_frame_equal(lazy.compute(scheduler="sync"), expected)


def test_a_fit_across_workers_matches_one_process(client, monkeypatch):
    monkeypatch.setattr("sqr_oc._data.partitions._SAMPLE", 4000)
    rng = np.random.default_rng(0)

    def shops(n, seed):
        (X, y), shop = mixed(n, seed), rng.integers(300, size=n)
        X = X.reset_index(drop=True).assign(shop=[f"s{i}" for i in shop], y=y + np.sin(shop))
        return X.sort_values("town", kind="stable", ignore_index=True)

    table, fresh = shops(8000, 0), shops(4000, 1)
    table.loc[7999, ["town", "size"]] = "Derby", np.nan  # in one row, which the sample lacks
    lazy, y = dd.from_pandas(table, npartitions=5), fresh.pop("y")
    # The groups' mixed model sees only the sample, and this compares the training.
    spread = quick(max_iter=8, dependence="none").fit(lazy.drop(columns="y"), lazy["y"])
    alone = quick(max_iter=8, dependence="none").fit(table.drop(columns="y"), table["y"])
    assert spread.columns_ == alone.columns_
    assert crps(y, spread.predict_distribution(fresh)) < 1.02 * crps(
        y, alone.predict_distribution(fresh)
    )
    assert coverage(y, spread.predict_interval(fresh, 0.9)) == pytest.approx(0.9, abs=0.03)
    assert predict_frame(spread, fresh)["familiar"].mean() == pytest.approx(0.95, abs=0.025)


def test_arrays_groups_weights_and_wrappers_go_across_workers(client):
    (X, y), rows = numbers(600), np.arange(600)
    lazy, given = da.from_array(X, (250, 2)), {"groups": rows // 3, "sample_weight": rows % 4}
    model = TransformedQuantileRegressor(quick()).fit(lazy, np.where(rows % 4, y, 1e3), **given)
    assert model.score(X, y) > 0.8
    assert quick(SQRClassifier).fit(lazy, da.from_array(y > 12, 100)).score(X, y > 12) > 0.85
    with pytest.raises(ValueError, match="Dask table cannot be combined with time_column"):
        quick(time_column=0).fit(lazy, y)


def test_a_fit_leaves_no_port_open_and_none_beyond_the_clusters_address(client):
    def listening():
        own = psutil.Process().net_connections()
        return {one.laddr for one in own if one.status == psutil.CONN_LISTEN}

    before = client.run(listening)
    quick().fit(dd.from_pandas(X, npartitions=2), Y)
    assert client.run(listening) == before
    assert {address.ip for own in before.values() for address in own} == {"127.0.0.1"}


def test_a_lazy_table_may_hold_dates_and_booleans_as_objects():
    days = [None, *pd.date_range("2020", periods=299).date]
    table = X.assign(day=days, open=[None, *(Y[1:] > 12)])
    model = quick().fit(table, Y)
    found = predict_frame(model, dd.from_pandas(table, npartitions=2)).compute(scheduler="sync")
    pd.testing.assert_frame_equal(found, predict_frame(model, table))


def test_a_dead_worker_is_named_and_the_earlier_fit_stays(client):
    def die_once_training():
        def watch():
            from torch import distributed

            while not distributed.is_initialized():
                threading.Event().wait(0.01)
            os._exit(1)

        threading.Thread(target=watch, daemon=True).start()

    model = quick().fit(X, Y)
    before = model.predict(X)
    client.run(die_once_training, workers=[max(client.nthreads())])
    with pytest.raises(RuntimeError, match=r"worker.* died"):
        model.set_params(max_iter=1000).fit(dd.from_pandas(X, npartitions=2), Y + 100)
    np.testing.assert_array_equal(model.predict(X), before)
