"""Compiles a model to one self-contained SELECT."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from rf_sql.dialects import BIGQUERY, DUCKDB, Dialect, find_dialect
from rf_sql.errors import RfSqlError, listed, log
from rf_sql.record import ModelRecord
from rf_sql.sql import layouts
from rf_sql.sql.bigquery_walk import walk_query
from rf_sql.sql.duckdb_query import DuckDBQuery
from rf_sql.sql.portable_query import case_query

VIEW_BYTES = 256 * 1024  # BigQuery's limit on the text of a view
_DBT_SOURCE = "\0"  # stands for the input until the rest has been made safe from dbt's Jinja


class Target(NamedTuple):
    """What a compiled statement reads, and which of the input's columns it carries."""

    table: str | None
    dbt_ref: str | None = None
    keep: Sequence[str] | None = None
    nodes_table: str | None = None  # BigQuery only: where the forest's nodes are loaded


def compile_sql(model: ModelRecord, target: Target, dialect_name: str, layout: str) -> str:
    dialect = find_dialect(dialect_name)
    if (target.table is None) == (target.dbt_ref is None):
        raise RfSqlError("Name the input with either --table or --dbt-ref.")
    if target.dbt_ref is not None and not re.fullmatch(r"[\w.\- ]+", target.dbt_ref):
        raise RfSqlError(f"{target.dbt_ref!r} is not the name of a dbt model.")
    source = _DBT_SOURCE if target.table is None else dialect.table(target.table)
    if target.nodes_table is None:
        if dialect.max_bytes and model.forest.n_nodes > dialect.max_bytes:
            n_bytes, share = leading_bytes(model, dialect, dialect.max_bytes // 4)
            if n_bytes > dialect.max_bytes:  # so the rest need not be written
                raise _too_large(model, dialect, f"about {round(n_bytes / share, -6):,.0f}")
        sql = statement(model, dialect, source, layout, target.keep)
    elif dialect is BIGQUERY:
        sql = walk_query(model, source, dialect.table(target.nodes_table), target.keep)
    else:
        raise RfSqlError("--nodes-table is for --dialect bigquery. In DuckDB, use install.")
    check_size(model, dialect, sql)
    if dialect is DUCKDB:
        warn_of_misloads(model)
        notice = log.warning if model.forest.n_nodes > layouts.CASE_NODES else log.info
        notice(f"{model.forest.n_nodes:,} nodes, {layouts.layout_advice(model.forest, layout)}.")
    if target.dbt_ref is None:
        return sql
    inert = re.sub(r"\{(?=[{%#\0])", "{{ '{' }}", sql)
    return inert.replace(_DBT_SOURCE, f"{{{{ ref('{target.dbt_ref}') }}}}")


def statement(
    model: ModelRecord,
    dialect: Dialect,
    source: str,
    layout: str,
    keep: Sequence[str] | None = None,
) -> str:
    """The SELECT over `source`, of whatever size."""
    chosen = layouts.layout_by_size(model.forest, layout)
    if dialect is DUCKDB:
        query = DuckDBQuery(model, source, keep)
        if chosen == layouts.TABLE:
            return query.table(layouts.top_splits(model.forest, None))[0]
        return query.case()
    if layout == layouts.TABLE:
        hint = " For BigQuery, name a table of nodes with --nodes-table." * (dialect is BIGQUERY)
        raise RfSqlError(f"Only DuckDB can hold the table layout in one statement.{hint}")
    if layout == layouts.AUTO and dialect.max_nodes and model.forest.n_nodes > dialect.max_nodes:
        raise RfSqlError(
            f"{model.forest.n_nodes:,} nodes are more than the {dialect.max_nodes:,} that "
            f"{dialect.title} can plan on its default settings. Train with --max-leaf-nodes "
            f"{max(2, dialect.max_nodes // model.forest.n_trees // 2)}, "
            "or insist with --layout case."
        )
    return case_query(model, dialect, source, keep)


def leading_bytes(model: ModelRecord, dialect: Dialect, n_nodes: int) -> tuple[int, float]:
    """The size of the CASE for the first trees, to about `n_nodes`, and their share of all."""
    forest = model.forest
    part = forest.take(0, max(1, int(forest.roots.searchsorted(n_nodes, "right")) - 1))
    sql = statement(replace(model, forest=part), dialect, "t", layouts.CASE)
    return len(sql.encode()), part.n_nodes / forest.n_nodes


def check_size(model: ModelRecord, dialect: Dialect, sql: str) -> None:
    size = len(sql.encode())
    if dialect.max_bytes and size > dialect.max_bytes:
        raise _too_large(model, dialect, f"{size:,}")
    if dialect is BIGQUERY and size > VIEW_BYTES:
        log.warning(
            f"At {size:,} bytes this runs as a query, but a view takes {VIEW_BYTES:,} (256K)."
        )


def _too_large(model: ModelRecord, dialect: Dialect, size: str) -> RfSqlError:
    route = ", or keep this forest and pass --nodes-table" * (dialect is BIGQUERY)
    return RfSqlError(
        f"The SQL for {model.forest.n_nodes:,} nodes is {size} bytes, and {dialect.title} "
        f"takes {dialect.max_bytes:,}. Train with --max-sql-bytes {dialect.max_bytes} "
        f"--dialect {dialect.name}{route}."
    )


def warn_of_misloads(model: ModelRecord) -> None:
    if names := [feature.name for feature in model.features if feature.spelling.misloads]:
        log.warning(
            f"Load {listed(names)} as text (VARCHAR): DuckDB's own CSV reader could give the "
            "values another meaning than they had in training."
        )
