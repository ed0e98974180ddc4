"""Trains a forest on synthetic alerts, scores new ones in DuckDB, and prints BigQuery DDL."""

import duckdb
from alerts import generate

import rf_sql

alerts = generate()
con = duckdb.connect()
con.from_arrow(alerts[:3750]).create("alerts")
con.from_arrow(alerts[3750:]).create("new_alerts")

model = rf_sql.train("alerts", label="incident", con=con, min_samples_leaf=10)
print(model)
print(f"Out-of-bag accuracy: {model.describe()['oob']['accuracy']:.3f}")

sql = model.to_sql("new_alerts")
print(f"\nThe forest is one SELECT of {len(sql):,} characters, which DuckDB runs by itself:")
con.execute(f"CREATE TABLE scored AS {sql}")
con.sql(
    "SELECT error_rate, replicas, incident, predicted_incident, prob_incident_1 FROM scored LIMIT 5"
).show()
con.sql("SELECT avg((incident = predicted_incident)::INT) AS accuracy FROM scored").show()

print(model.to_bigquery_ml("ops.incident_forest", "ops.alerts"))
