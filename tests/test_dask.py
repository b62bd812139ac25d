import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from sklearn.model_selection import GridSearchCV

from sqr_oc import predict_frame
from sqr_oc.metrics import make_crps_scorer
from tests.helpers import mixed, quick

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
