"""How to unit-test BigQuery ML SQL on a laptop: load fixtures into DuckDB, and run the script.

Assert on structure and on rough quality. BigQuery's own probabilities will differ.
"""

from pathlib import Path

import duckdb
import pytest
from alerts import generate

from rf_sql import bigquery


@pytest.fixture(scope="module")
def warehouse():
    con = duckdb.connect()
    con.execute("CREATE SCHEMA ops")
    con.from_arrow(generate(2000, seed=1)).create("ops.alerts")
    con.from_arrow(generate(500, seed=2)).create("ops.new_alerts")
    bigquery.run(Path(__file__).with_name("incident_forest.sql").read_text(), con=con)
    return con


def test_the_model_ranks_new_alerts_well(warehouse):
    query = "SELECT roc_auc FROM ML.EVALUATE(MODEL `ops.incident_forest`, TABLE `ops.new_alerts`)"
    assert bigquery.run(query, con=warehouse).fetchall()[0][0] > 0.85


def test_most_pages_are_real_incidents(warehouse):
    query = "SELECT COUNTIF(incident = 1) / COUNT(*) FROM `ops.pages`"
    assert bigquery.run(query, con=warehouse).fetchall()[0][0] > 0.7
