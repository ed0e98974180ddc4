"""Checks the SQL that users run against the native kernel, on their rows and on edge rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rf_sql.data.connections import Relation, connect, explained
from rf_sql.data.options import ReadOptions
from rf_sql.data.servers import as_table, read_server
from rf_sql.data.source import ATTACHED, INPUT, Source
from rf_sql.dialects import DUCKDB, Dialect
from rf_sql.errors import RfSqlError
from rf_sql.features.columns import fetch, read_values
from rf_sql.features.matching import column_names, read_inputs
from rf_sql.forest.arrays import Array
from rf_sql.inspection.evaluation import predict
from rf_sql.record import ModelRecord
from rf_sql.scoring.edge_rows import edge_rows
from rf_sql.scoring.score import in_sql, plan_for
from rf_sql.sql.compiler import arranged, statement
from rf_sql.sql.plan import Reading, plan_scoring
from rf_sql.sql.wanted import Wanted

TOLERANCE = 1e-9


@dataclass(frozen=True)
class Verification:
    """The outcome of a comparison. It is true if the SQL and the kernel agree on every row."""

    rows: int
    edge_rows: int
    differences: int
    largest_gap: float  # in a probability, or in a value relative to the scale of the leaves

    @property
    def ok(self) -> bool:
        return self.differences == 0

    def __bool__(self) -> bool:
        return self.ok


def verify(
    model: ModelRecord, source: Source | None, layout: str, sql: str | None, table: str
) -> Verification:
    """Run `sql`, which reads `table`, or else what `score`, `compile` and its `--view` run.

    Those run on the data's own connection, under its settings.
    """
    host = source or Source((con := connect()).sql("SELECT 1"), con)
    edges = replace(host, options=ReadOptions()).derive(f"FROM {ATTACHED}", edge_rows(model))
    gaps = []
    for rows in filter(None, [edges, source]):
        values = read_inputs(model.inputs, rows)[1]
        results = [_run(sql, table, rows)] if sql else _routes(model, rows, layout, len(values[0]))
        routes = [_gaps(model, replace(rows, relation=own), values) for own in results]
        gaps.append(np.max(routes, axis=0))
    every = np.concatenate(gaps)
    differences = int(np.count_nonzero(every > TOLERANCE))
    return Verification(
        len(every) - len(gaps[0]), len(gaps[0]), differences, float(every.max(initial=0))
    )


def verify_on_server(
    model: ModelRecord, con: Any, dialect: Dialect, data: Any, sql: str | None
) -> Verification:
    """Run the dialect's SQL, or `sql`, where the rows are. No edge rows can be written there."""
    if not (sql or isinstance(data, str)):
        raise RfSqlError(f"Name the table or the SELECT to verify on in {dialect.title}.")
    names = [own.name for own in model.inputs]
    if sql is None:
        plan = plan_scoring(model, dialect, Wanted(names))
        sql = statement(plan, arranged(plan, "auto"), as_table(data, dialect))
    wrapped = f"SELECT * FROM (\n{sql.rstrip().rstrip(';')}\n) AS rf_verified"
    result = read_server(con, wrapped, "the scored rows", ReadOptions())
    if not len(result.relation):
        raise RfSqlError("There are no rows to verify on.")
    outputs = dict(
        zip(
            map(dialect.legal_name, model.label.output_names), model.label.output_names, strict=True
        )
    )
    renamed = (
        f"{DUCKDB.identifier(own)} AS {DUCKDB.identifier(outputs.get(own, own))}"
        for own in result.types
    )
    result = replace(result, relation=result.relation.project(", ".join(renamed)))
    gaps = _gaps(model, result, read_inputs(model.inputs, result)[1])
    return Verification(len(gaps), 0, int(np.count_nonzero(gaps > TOLERANCE)), float(gaps.max()))


def _routes(model: ModelRecord, source: Source, layout: str, n_rows: int) -> Iterator[Relation]:
    names = column_names(model.inputs, source)
    yield in_sql(plan_for(model, source, Wanted(names)), source, layout, n_rows)
    readings = [
        Reading(replace(own.for_source(source), name=name))
        for own, name in zip(model.inputs, names, strict=True)
    ]
    plan = plan_scoring(model, DUCKDB, Wanted(), readings)
    for batch in (True, False):
        yield source.query(statement(plan, arranged(plan, layout, batch=batch), INPUT, batch=batch))


def _run(sql: str, table: str, source: Source) -> Relation:
    """The user's own SQL runs on a copy of the rows, in a database that holds nothing else."""
    copy, name = replace(source, con=connect()).over(source.read_once()[1]), DUCKDB.table(table)
    if "." in name:
        copy.query(f"CREATE SCHEMA IF NOT EXISTS {name.rpartition('.')[0]}")
    copy.query(f"CREATE TABLE {name} AS FROM {INPUT}")
    return copy.query(sql)


def _gaps(model: ModelRecord, result: Source, given: list[Array]) -> Array:
    """For each row, how far the SQL is from the kernel: infinitely, if the class differs.

    The kernel is given the inputs that stand in the result's own rows, so a prediction that has
    left its row is found. Only a query that drops them is compared with `given` by position.
    """
    label, result = model.label, replace(result, con=None, title="the SQL's result")
    carried = [result.find(own.name) for own in model.inputs]
    names = list(filter(None, carried)) if all(carried) else []
    outputs = [result.column(name, "an output") for name in label.output_names]
    with explained("The SQL failed: "):
        columns = list(fetch(result, names + outputs).values())
    if len(columns[0].cells) != len(given[0]):
        return np.full(len(given[0]), np.inf)
    inputs = [own.for_source(result) for own in model.inputs]
    values = read_values(inputs, columns[: len(names)]) if names else given
    expected = predict(model, model.reader.feature_matrix(values))
    first, *rest = columns[len(names) :]
    if expected.probabilities is None:
        scale = np.maximum(np.abs(model.forest.values).max() or 1.0, np.abs(expected.predicted))
        gaps = np.abs(first.cells.to_numpy() - expected.predicted) / scale
    else:
        chances = np.stack([own.cells.to_numpy() for own in rest], axis=1)
        is_same = read_values([label.column], [first])[0] == expected.predicted
        gaps = np.where(is_same, np.abs(chances - expected.probabilities).max(axis=1), np.inf)
    return np.where(np.isnan(gaps), np.inf, gaps)
