"""Training on a Dask cluster of separate processes on loopback."""

import os
import signal
import threading
import time

import joblib
import pytest
from samples import as_table, numbers

import rf_sql

pytestmark = pytest.mark.engines
TABLE = as_table(*numbers(60_000, 3))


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


def test_the_forest_is_the_same_and_the_data_travels_once(client):
    with joblib.parallel_config(backend="dask"):
        spread = rf_sql.train(TABLE, "y")
    assert spread.digest == rf_sql.train(TABLE, "y").digest
    assert min(tasks_run(client)) > 2
    received = client.run(
        lambda dask_worker: sum(own["total"] for own in dask_worker.transfer_incoming_log)
    )
    assert max(received.values()) < 2 * TABLE.nbytes


def test_the_forest_is_the_same_when_a_worker_dies_midway(client):
    victim, killed = next(iter(client.run(os.getpid).values())), []

    def kill_once_busy():
        while min(tasks_run(client)) < 2:
            time.sleep(0.02)
        os.kill(victim, signal.SIGKILL)
        killed.append(victim)

    threading.Thread(target=kill_once_busy, daemon=True).start()
    with joblib.parallel_config(backend="dask"):
        spread = rf_sql.train(TABLE, "y", n_estimators=200)
    assert killed
    assert spread.digest == rf_sql.train(TABLE, "y", n_estimators=200).digest
