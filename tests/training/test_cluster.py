"""Training on a Dask cluster of separate processes on loopback."""

import os
import signal
import threading
import time

import joblib
import psutil
import pytest
from samples import as_table, numbers

import rf_sql

pytestmark = pytest.mark.engines
TABLE = as_table(*numbers(60_000, 3))
FIXED = {"max_features": 2, "min_samples_leaf": 1}


@pytest.fixture
def client():
    from distributed import Client

    with Client(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    ) as own:
        yield own


def tasks_run(client):
    return list(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_the_forest_is_the_same_and_the_data_travels_once(client, monkeypatch):
    from rf_sql.kernels.growing.state import Data

    sent = []

    def counted(data):
        sent.append(data.ranks.nbytes)
        return Data, tuple(data)

    monkeypatch.setattr(Data, "__reduce__", counted)
    with joblib.parallel_config(backend="dask"):
        spread = rf_sql.train(TABLE, "y", **FIXED)
    assert spread.digest == rf_sql.train(TABLE, "y", **FIXED).digest
    assert 1 <= len(sent) <= 4 < sum(tasks_run(client)) / 4
    assert min(tasks_run(client)) > 2  # so both have a share


def test_a_cluster_of_one_worker_chooses_and_grows_the_same_forest(client):
    client.retire_workers(list(client.nthreads())[:1], close_workers=True)
    with joblib.parallel_config(backend="dask"):
        spread = rf_sql.train(TABLE[:2000], "y", n_estimators=10)
    assert spread.digest == rf_sql.train(TABLE[:2000], "y", n_estimators=10).digest


def test_a_backend_keeps_its_number_of_jobs():
    before = set(psutil.Process().children())
    with joblib.parallel_config(backend="loky", n_jobs=1):
        rf_sql.train(TABLE, "y", n_estimators=8, **FIXED)
    assert set(psutil.Process().children()) <= before


def test_the_forest_is_the_same_when_a_worker_dies_midway(client):
    victim, killed = next(iter(client.run(os.getpid).values())), []

    def kill_once_busy():
        while min(tasks_run(client)) < 2:
            time.sleep(0.02)
        os.kill(victim, signal.SIGKILL)
        killed.append(victim)

    threading.Thread(target=kill_once_busy, daemon=True).start()
    with joblib.parallel_config(backend="dask"):
        spread = rf_sql.train(TABLE, "y", n_estimators=200, **FIXED)
    assert killed
    assert spread.digest == rf_sql.train(TABLE, "y", n_estimators=200, **FIXED).digest
