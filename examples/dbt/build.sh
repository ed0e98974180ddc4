#!/usr/bin/env bash
# Trains a forest, compiles it into a dbt model, and builds the project. It needs dbt-duckdb.
set -euo pipefail
cd "$(dirname "$0")"

python - <<'PYTHON'
import sys

import pyarrow.parquet as pq

sys.path.append("..")
from alerts import generate

pq.write_table(generate(4000, seed=1), "history.parquet")
pq.write_table(generate(1000, seed=2), "today.parquet")
PYTHON

rf-sql train history.parquet --label incident --max-depth 6 -o incident.forest
rf-sql compile incident.forest --dbt-ref alerts --view --model-id -o models/scored_alerts.sql
rf-sql drift incident.forest --dbt-ref alerts --fail-over 0.25 -o tests/alerts_have_not_drifted.sql

# The second build finds that every alert is in the history already, and adds none.
dbt build --profiles-dir . --no-version-check
dbt build --profiles-dir . --no-version-check
