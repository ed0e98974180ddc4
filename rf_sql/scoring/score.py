"""Scores data in DuckDB, by SQL or by the native kernel."""

import uuid
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rf_sql.data.connections import Relation, connect, explained
from rf_sql.data.opening import open_source
from rf_sql.data.source import ATTACHED, INPUT, INPUT_AGAIN, Source
from rf_sql.dialects import family_of
from rf_sql.errors import RfSqlError, suggestion
from rf_sql.features.drift import HEAD_ROWS, notice_drift, notice_training_data
from rf_sql.features.matching import feature_columns, read_features, respelt
from rf_sql.record import ModelRecord
from rf_sql.sql import layouts
from rf_sql.sql.duckdb_query import DuckDBQuery

ENGINES = ("sql", "native")
_ROWS_SPREAD = 2_000
_ROWS_COUNTED = 5_000_000  # more than this changes no choice


def score(
    model: ModelRecord,
    source: Source,
    engine: str,
    layout: str,
    keep: Sequence[str] | None,
    limit: int | None,
) -> Relation:
    if engine not in ENGINES:
        raise RfSqlError(f"There is no engine {engine!r}. {suggestion(engine, ENGINES)}")
    layouts.check_layout(layout)
    if engine == "native" and source.con is None:
        # A function can be registered only on a connection, and a relation does not give its own.
        source = open_source(source.relation.to_arrow_table(), connect(), source.options)
    n_rows = _look_over(model, source)
    model = replace(model, features=tuple(respelt(own, source.options) for own in model.features))
    if limit is not None:
        source = replace(source, relation=source.relation.limit(limit))
        n_rows = min(n_rows, limit)
    query = _query(model, source, keep)
    if source.con is not None and engine == "native":
        from rf_sql.scoring.native import register_kernel

        return source.query(query.native(register_kernel(model, source.con)))
    if layouts.layout_by_speed(model.forest, layout, n_rows) == layouts.TABLE:
        sql, data = query.table(layouts.top_splits(model.forest, n_rows), ATTACHED)
        return source.query(sql, data.to_arrow())
    if model.forest.n_nodes <= layouts.BATCH_NODES:
        return source.query(query.case())
    return _in_batches(query, source)


def _look_over(model: ModelRecord, source: Source) -> int:
    """Check types and give notices on a few of the rows. Returns roughly how many there are."""
    head = replace(source, relation=source.relation.limit(HEAD_ROWS))
    columns, values = read_features(model.features, head)
    notice_training_data(model.summary.head_digest, values)
    if (n_rows := len(values[0])) == HEAD_ROWS:
        with explained():
            n_rows = len(source.relation.project("1").limit(_ROWS_COUNTED))
    if n_rows > HEAD_ROWS and source.stable:  # late rows are the likeliest to have drifted
        rows = INPUT if n_rows < _ROWS_COUNTED else f"(FROM {INPUT} LIMIT {n_rows})"
        spread = f"FROM {rows} QUALIFY row_number() OVER () % {-(-n_rows // _ROWS_SPREAD)} = 0"
        columns, values = read_features(model.features, source.derive(spread))
    notice_drift(model.features, columns, values)
    return n_rows


def _query(model: ModelRecord, source: Source, keep: Sequence[str] | None) -> DuckDBQuery:
    columns = zip(model.features, feature_columns(model.features, source), strict=True)
    found = {
        feature.name: (name, source.types[name] if family_of(source.types[name]) else None)
        for feature, name in columns
    }
    return DuckDBQuery(
        model,
        INPUT,
        keep and source.require(keep, "to keep"),
        found,
        INPUT_AGAIN if source.stable else None,
    )


def _in_batches(query: DuckDBQuery, source: Source) -> Relation:
    """Add a few trees a statement, so that planning never holds the whole forest.

    The result reads two temporary tables, which last as long as the connection.
    """
    forest, query = query.model.forest, replace(query, again=None)
    prefix = f"rf_sql_{uuid.uuid4().hex}"
    _, firsts = np.unique(forest.roots[:-1] // (layouts.BATCH_NODES // 4), return_index=True)
    source.query(query.staged("given", prefix))
    source.query(query.staged("rows", prefix))
    for first, last in zip(firsts, [*firsts[1:], forest.n_trees], strict=True):
        source.query(query.staged("add" if first else "first", prefix, forest.take(first, last)))
    source.query(f"DROP TABLE {prefix}_rows")
    return source.query(query.staged("finish", prefix))
