"""Fitting neither depends on the caller's torch state nor changes it."""

import random
from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest
import torch
from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController

from sqr_oc._support import threads
from sqr_oc.metrics import crps
from tests.helpers import REGRESSORS, answers, fit, numbers, run_python

pytestmark = pytest.mark.usefixtures("few_relus")

X, Y = numbers(150)
CASES = {
    "sqr": ("sqr", {}),
    "level_input": ("sqr", {"head": "level_input"}),
    "gaussian": ("gaussian", {}),
    "classifier": ("classifier", {}),
    "trained": ("detector", {"method": "trained", "n_steps": 20}),
    "nonlinear": ("detector", {"method": "nonlinear", "n_steps": 20}),
}


def run(case, **more):
    name, settings = CASES[case]
    return answers(fit(name, X, Y, **settings | more), X)


alone = cache(run)


@contextmanager
def double_by_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    "context",
    [
        torch.no_grad,
        torch.inference_mode,
        double_by_default,
        lambda: torch.device("meta"),
        lambda: torch.autocast("cpu"),
    ],
    ids=["no_grad", "inference_mode", "dtype", "device", "autocast"],
)
def test_the_callers_context_is_ignored(case, context):
    expected = alone(case)
    with context():
        np.testing.assert_array_equal(run(case), expected)


@pytest.mark.parametrize("case", CASES)
def test_global_state_is_left_alone(case):
    def state():
        numpy_state = np.random.get_state()  # noqa: NPY002
        torch_state = torch.get_rng_state().tolist()
        return (
            torch_state,
            torch.get_num_threads(),
            numpy_state[1].tolist(),
            numpy_state[2],
            random.getstate(),
        )

    before = state()
    assert not np.array_equal(run(case, random_state=None), alone(case))
    assert state() == before


@pytest.mark.parametrize("case", CASES)
def test_one_seed_gives_one_model_under_threads(case):
    for result in Parallel(2, prefer="threads")(delayed(run)(case) for _ in range(2)):
        np.testing.assert_array_equal(result, alone(case))


def test_numpy_integers_are_accepted():
    sizes = {"hidden_layer_sizes": np.array([16, 16]), "batch_size": np.int32(100)}
    counts = {"n_members": np.int64(2), "max_iter": np.int64(10), "random_state": np.int64(0)}
    np.testing.assert_array_equal(run("sqr", **sizes, **counts), alone("sqr"))


@pytest.mark.parametrize("name", REGRESSORS)
def test_trains_on_the_device(name, device):
    model = fit(name, *numbers(1000), device=device)
    X_new, y_new = numbers(500, seed=1)
    assert crps(y_new, model.predict_distribution(X_new)) < 0.4  # the truth scores 0.28


def test_a_thread_that_starts_during_a_fit_gets_all_of_torchs_threads():
    code = """
import os
os.environ.pop("OMP_NUM_THREADS", None), os.environ.pop("MKL_NUM_THREADS", None)
import torch
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_limits
from sqr_oc._support.schedule import Schedule
from sqr_oc._torch.context import side_by_side
torch.set_num_threads(2)
threadpool_limits(2, "blas")
with side_by_side(Schedule(), (64,)) as schedule, ThreadPoolExecutor(1) as theirs:
    pools = schedule.helpers, theirs
    print(torch.get_num_threads(), *(pool.submit(torch.get_num_threads).result() for pool in pools))
"""
    assert run_python(code) == "1 1 2\n"


def test_helpers_are_had_where_blas_cannot_be_seen(monkeypatch):
    monkeypatch.setattr(threads, "_blas", lambda: ThreadpoolController().select(user_api="none"))
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", "3")
    with threads.blas_on_one_thread() as allowed:
        assert allowed == 3


def test_a_fit_needs_no_distributed_store():
    code = """
import torch.distributed, torch.nn.parallel
del torch.distributed.Store
from tests.helpers import numbers, quick
print(quick(max_iter=1).fit(*numbers(50)).n_iter_)
"""
    assert run_python(code) == "1\n"
