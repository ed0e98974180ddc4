"""Runs the drift check on some data."""

from rf_sql.data.connections import Relation
from rf_sql.data.source import ATTACHED, INPUT, Source
from rf_sql.dialects import DUCKDB
from rf_sql.errors import log
from rf_sql.record import ModelRecord
from rf_sql.scoring.score import readings_for
from rf_sql.sql.drift import drift_statement
from rf_sql.sql.layouts.table import as_table
from rf_sql.sql.plan import plan_scoring
from rf_sql.sql.wanted import Wanted


def drift(model: ModelRecord, source: Source, gate: str) -> Relation:
    if not model.summary.distributions:
        log.warning(
            "This model knows nothing of its training rows' spread, so it has no PSI. Only unseen "
            "levels and missing values show, and a shift in a number goes unnoticed."
        )
    readings = readings_for(model, source)
    plan = plan_scoring(model, DUCKDB, Wanted(keep=[]), readings)
    trees = as_table(plan, 0)._replace(stored_in=ATTACHED)
    return source.query(drift_statement(plan, trees, INPUT, readings, gate), trees.data.to_arrow())
