"""Unit-tests a BigQuery ML script. The fixture comes with rf_sql."""

from pathlib import Path

from alerts import generate


def test_most_pages_are_real_incidents(local_bigquery):
    local_bigquery.load("ops.alerts", generate(2000, seed=1))
    local_bigquery.load("ops.new_alerts", generate(500, seed=2))
    local_bigquery.run(Path(__file__).with_name("incident_forest.sql"))
    (row,) = local_bigquery.run("SELECT AVG(incident) AS share FROM `ops.pages`")
    assert row["share"] > 0.7
