"""The two table macros of an installed model: one scores, and one checks for drift."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import duckdb

from rf_sql.data.connections import Connection
from rf_sql.dialects import DUCKDB
from rf_sql.errors import RfSqlError, log
from rf_sql.scoring.catalogue import Entry, Place
from rf_sql.scoring.dependents import guarding_views
from rf_sql.sql.compiler import statement
from rf_sql.sql.drift import drift_statement
from rf_sql.sql.layouts.table import PART_LENGTH, TableTrees
from rf_sql.sql.plan import Plan

PARAMETER = "rf_sql_table"  # a macro with this one parameter is ours
MACRO_INPUT = f"query_table({PARAMETER})"
# Two releases of DuckDB lose the WITH of a stored macro. Their error quotes its outermost name.
_ADVICE = '"scored rows (DuckDB 1.4.0 and 1.4.1 cannot read this macro: upgrade to 1.4.2 or later)"'
_DRIFT_PARAMETER = "rf_sql_rows"


def has_macro(con: Connection, place: Place) -> bool:
    schema = f"lower(schema_name) = lower({DUCKDB.string(place.schema)})"
    here = f"database_name = current_database() AND {schema}"
    return check_macros(con, place.name, f"({here}) OR (internal AND function_type LIKE 'table%')")


def check_macros(con: Connection, name: str, where: str) -> bool:
    """Whether a macro of ours has this name. An error if any other function has it."""
    sql = (
        "SELECT parameters FROM duckdb_functions() WHERE lower(function_name) = lower(?) "
        f"AND ({where})"
    )
    found = con.execute(sql, [name]).fetchall()
    if any(parameters != [PARAMETER] for (parameters,) in found):
        raise RfSqlError(
            f"The name {name!r} belongs to something that rf_sql did not create. Choose another."
        )
    return bool(found)


def create_macros(con: Connection, entry: Entry, plan: Plan, trees: Any) -> None:
    if isinstance(trees, TableTrees):
        _rf_sql_nodes = trees.data.to_arrow(PART_LENGTH)
        con.execute(f"CREATE OR REPLACE TABLE {entry.nodes_table} AS FROM _rf_sql_nodes")
        trees = trees._replace(stored_in=entry.nodes_table, is_in_parts=True)
    _create(con, entry.place, PARAMETER, _advised(statement(plan, trees, MACRO_INPUT)))
    if _definitions(con, drift := entry.place.drift):
        log.warning(f"The name {drift.name!r} is taken, so this model has no drift macro.")
        return
    sql = drift_statement(plan, trees, f"query_table({_DRIFT_PARAMETER})")
    _create(con, drift, _DRIFT_PARAMETER, _advised(sql))


@contextmanager
def changing_macros(con: Connection, place: Place, force: bool) -> Iterator[None]:
    """Drop a model's macros, for the block to create others or none. If that breaks a view they
    are put back, since a transaction that the caller began is not ours to roll back."""
    places = {PARAMETER: place, _DRIFT_PARAMETER: place.drift}

    def drop() -> dict[str, str]:
        found = {
            name: sql for name, own in places.items() if (sql := _definitions(con, own).get(name))
        }
        for name in found:
            con.execute(f"DROP MACRO TABLE {places[name].macro}")
        return found

    dropped = {}
    try:
        with guarding_views(con, place.name, force):
            dropped = drop()
            yield
    except RfSqlError:
        with suppress(duckdb.TransactionException):  # then the transaction is lost anyway
            drop()
            for name, sql in dropped.items():
                _create(con, places[name], name, sql)
        raise


def _advised(sql: str) -> str:
    return f"WITH {_ADVICE} AS ({sql}) FROM {_ADVICE}"


def _create(con: Connection, place: Place, parameter: str, sql: str) -> None:
    con.execute(f"CREATE MACRO {place.macro}({parameter}) AS TABLE {sql}")


def _definitions(con: Connection, place: Place) -> dict[str, str]:
    """The SQL of the functions at a place, by their parameters."""
    sql = (
        "SELECT array_to_string(parameters, ','), macro_definition FROM duckdb_functions() "
        "WHERE [database_name, lower(schema_name), lower(function_name)] = [?, lower(?), lower(?)]"
    )
    return dict(con.execute(sql, list(place)).fetchall())
