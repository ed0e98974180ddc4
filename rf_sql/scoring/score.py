"""Scores data in DuckDB, by SQL or by the native kernel."""

import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from rf_sql.data.connections import Relation, connect, explained
from rf_sql.data.source import ATTACHED, INPUT, Source
from rf_sql.dialects import DUCKDB
from rf_sql.errors import RfSqlError, check_count, log, suggestion
from rf_sql.features.drift import notice_drift, notice_training_rows
from rf_sql.features.matching import check_fit, column_names, read_inputs
from rf_sql.inspection.attaching import as_outputs, with_outputs
from rf_sql.limits import MAX_CREDITS
from rf_sql.record import ModelRecord
from rf_sql.sql.compiler import statement
from rf_sql.sql.layouts import choice
from rf_sql.sql.layouts.case import as_case
from rf_sql.sql.layouts.table import as_table
from rf_sql.sql.plan import Plan, Reading, plan_scoring
from rf_sql.sql.templates import render
from rf_sql.sql.wanted import Wanted

ENGINES = ("sql", "native")
_HEAD_ROWS = 10_000
_ROWS_SPREAD = 2_000
_WIDE = 1_500
_CELLS_IN_MEMORY = 20_000_000
_ROWS_COUNTED = 5_000_000  # more than this changes no choice


def score(
    model: ModelRecord,
    source: Source,
    engine: str,
    layout: str,
    wanted: Wanted,
    limit: int | None,
    progress: Callable[[int, int], None] | None = None,
) -> Relation:
    if engine not in ENGINES:
        raise RfSqlError(f"There is no engine {engine!r}. {suggestion(engine, ENGINES)}")
    choice.check_layout(layout)
    check_count("limit", limit, 0)
    if engine == "native" and wanted == Wanted() and limit is None and _suits_memory(model, source):
        return _in_memory(model, source)
    n_rows = _look_over(model, source)
    if limit is not None:
        source = replace(source, relation=source.relation.limit(limit))
        n_rows = min(n_rows, limit)
    if wanted.keep is None and len(source.types) > _WIDE:
        # DuckDB's time to plan grows with the square of the columns that a query carries along.
        source, cells = (source, source.sheet.table) if source.sheet else source.read_once()
        found = _scored(model, source, engine, layout, replace(wanted, keep=[]), n_rows, progress)
        with explained():
            return with_outputs(source, cells, found.to_arrow_table(), model.label)
    return _scored(model, source, engine, layout, wanted, n_rows, progress)


def _suits_memory(model: ModelRecord, source: Source) -> bool:
    most = _CELLS_IN_MEMORY // (len(source.types) + len(model.label.output_names))
    with explained():
        return (
            source.is_stored and _HEAD_ROWS < len(source.relation.project("1").limit(most)) < most
        )


def _in_memory(model: ModelRecord, source: Source) -> Relation:
    """The kernel takes all the rows at once. As a function in SQL it would get 2,048 at a time."""
    from rf_sql.inspection.evaluation import predict

    source, cells = (source, source.sheet.table) if source.sheet else source.read_once()
    columns, values = read_inputs(model.inputs, source)
    step = len(cells) // _ROWS_SPREAD + 1
    notice_training_rows(model.reader.trained_share([own[::step] for own in values]))
    notice_drift(model.inputs, columns, values)
    prediction = predict(model, model.reader.feature_matrix(values))
    return with_outputs(source, cells, as_outputs(model.label, prediction), model.label)


def _scored(
    model: ModelRecord,
    source: Source,
    engine: str,
    layout: str,
    wanted: Wanted,
    n_rows: int,
    progress: Callable[[int, int], None] | None,
) -> Relation:
    if engine == "sql":
        plan = plan_for(model, source, wanted)
        if plan.lanes.n_credit_values <= MAX_CREDITS or layout != choice.AUTO:
            return in_sql(plan, source, layout, n_rows)
        log.warning("These reasons are too many for SQL, so the native engine gives them.")
    done = 0

    def count(more: int) -> None:
        nonlocal done
        done += more
        if progress:
            progress(min(done, n_rows), n_rows)

    return natively(plan_for(model, source, wanted, native=True), source, progress and count)


def plan_for(model: ModelRecord, source: Source, wanted: Wanted, native: bool = False) -> Plan:
    keep = wanted.keep and source.require(wanted.keep, "to keep")
    readings = readings_for(model, source)
    return plan_scoring(model, DUCKDB, replace(wanted, keep=keep), readings, native=native)


def readings_for(model: ModelRecord, source: Source) -> list[Reading]:
    """The inputs with the names, types and spellings of this source's columns."""
    return [
        Reading(
            replace(own.for_source(source), name=name),
            DUCKDB.family_of(source.types[name]),
        )
        for own, name in zip(model.inputs, column_names(model.inputs, source), strict=True)
    ]


def in_sql(plan: Plan, source: Source, layout: str, n_rows: int) -> Relation:
    if choice.layout_by_speed(plan.forest, layout, n_rows) == choice.TABLE:
        trees = as_table(plan, choice.top_splits(plan.forest, n_rows))._replace(stored_in=ATTACHED)
        return source.query(statement(plan, trees, INPUT, batch=True), trees.data.to_arrow())
    if plan.forest.n_nodes <= choice.BATCH_NODES:
        return source.query(statement(plan, as_case(plan), INPUT, batch=True))
    return _in_stages(plan, source)


def natively(plan: Plan, source: Source, progress: Callable[[int], None] | None = None) -> Relation:
    from rf_sql.scoring.native import register_kernel

    con = source.con
    if con is None:
        # A function can be registered only on a connection, and a relation does not give its own.
        source = replace(source, con=(con := connect())).over(source.read_once()[1])
    with explained():
        return source.query(statement(plan, register_kernel(plan, con, progress), INPUT))


def _look_over(model: ModelRecord, source: Source) -> int:
    """Check types and give notices on a few of the rows. Returns roughly how many there are."""
    if sheet := source.sheet:  # checked to its end, so that one message covers every stray value
        check_fit(model.inputs, source)
        n_rows, looked_at = len(sheet.table), source
        if n_rows > _HEAD_ROWS:
            looked_at = source.over(
                sheet.table.take(np.arange(0, n_rows, -(-n_rows // _ROWS_SPREAD)))
            )
        columns, values = read_inputs(model.inputs, looked_at, is_checked=True)
    else:
        head = replace(source, relation=source.relation.limit(_HEAD_ROWS))
        columns, values = read_inputs(model.inputs, head)
        if (n_rows := len(values[0])) == _HEAD_ROWS:
            with explained():
                n_rows = len(source.relation.project("1").limit(_ROWS_COUNTED))
    if n_rows > _HEAD_ROWS and source.is_stored and not sheet:  # late rows drift the most
        rows = INPUT if n_rows < _ROWS_COUNTED else f"(FROM {INPUT} LIMIT {n_rows})"
        spread = f"FROM {rows} QUALIFY row_number() OVER () % {-(-n_rows // _ROWS_SPREAD)} = 0"
        columns, values = read_inputs(model.inputs, source.derive(spread), is_checked=True)
    notice_training_rows(model.reader.trained_share(values))
    notice_drift(model.inputs, columns, values)
    return n_rows


def _in_stages(plan: Plan, source: Source) -> Relation:
    """Add a few trees a statement, so that planning never holds the whole forest.

    The result reads a temporary table, which lasts as long as the connection.
    """
    forest, staged = plan.forest, f"rf_sql_{uuid.uuid4().hex}"
    stage = partial(
        render, "duckdb/staged", plan=plan.without_sets(), source=INPUT, staged=staged, batch=True
    )
    _, firsts = np.unique(forest.roots[:-1] // (choice.BATCH_NODES // 4), return_index=True)
    source.query(stage(stage="first"))
    for first, last in zip(firsts, [*firsts[1:], forest.n_trees], strict=True):
        source.query(stage(stage="add", trees=as_case(plan, forest.take(first, last))))
    return source.query(stage(stage="last"))
