"""Threads change nothing but the time taken, and a deadline leaves a calibrated model."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from sqr_oc import SQRClassifier, SQRRegressor
from sqr_oc._support.schedule import Schedule
from sqr_oc.metrics import coverage
from tests.helpers import answers, numbers, quick, rules

pytestmark = pytest.mark.usefixtures("few_relus")


@pytest.fixture
def two_threads():
    with threadpool_limits(2):
        torch.set_num_threads(2)
        yield
        torch.set_num_threads(1)


@pytest.mark.parametrize("kind", [SQRRegressor, SQRClassifier])
def test_two_threads_give_the_model_that_one_does(kind, request):
    (X, y), group = rules(600), np.arange(600) % 60
    X, y = np.c_[X, group], y + 3 * np.random.default_rng(0).normal(size=60)[group]
    y = y if kind is SQRRegressor else y // 8
    alone = quick(kind, effort="auto", max_iter=None).fit(X, y)
    request.getfixturevalue("two_threads")
    before = threadpool_info()
    np.testing.assert_array_equal(
        answers(quick(kind, effort="auto", max_iter=None).fit(X, y), X), answers(alone, X)
    )
    assert (torch.get_num_threads(), threadpool_info()) == (2, before)


def test_jobs_run_side_by_side_and_may_wait_for_their_own():
    meeting = Barrier(2, timeout=60)
    with ThreadPoolExecutor(1) as helpers:
        schedule = Schedule(helpers=helpers)

        def outer(n):
            meeting.wait()
            return sum(schedule.map(pow, [(n, 2), (n, 3)]))

        assert list(schedule.map(outer, [(2,), (3,)])) == [12, 36]
        with pytest.raises(ZeroDivisionError):
            schedule.submit(divmod, 1, 0).result()


def test_without_helpers_a_job_that_nobody_asks_for_never_runs():
    ran = []
    next(Schedule().map(ran.append, [(1,), (2,)]))
    assert ran == [1]


def test_a_deadline_cuts_the_work_and_keeps_the_calibration(monkeypatch, capsys):
    ticks = itertools.count()
    monkeypatch.setattr("time.monotonic", lambda: next(ticks))  # each look takes a second
    (X, y), (X_new, y_new) = numbers(2000), numbers(2000, seed=1)
    model = quick(max_iter=None, effort="best", time_limit=40, verbose=True).fit(X, y)
    assert next(ticks) < 200
    assert model.validation_steps_[-1] < 100
    assert "forest: out of time" in capsys.readouterr().out
    assert coverage(y_new, model.predict_interval(X_new, 0.9)) == pytest.approx(0.9, abs=0.035)


def test_a_generous_deadline_changes_nothing_and_each_member_reports(capsys):
    X, y = rules(400)
    model = quick(effort="auto", max_iter=None, time_limit=1e6, verbose=True).fit(X, y)
    np.testing.assert_array_equal(
        answers(model, X), answers(quick(effort="auto", max_iter=None).fit(X, y), X)
    )
    said = capsys.readouterr().out
    assert all(word in said for word in ("linear:", "boosting: kept", "forest:", "calibrating"))
