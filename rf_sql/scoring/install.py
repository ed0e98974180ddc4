"""Stores models in a DuckDB database as table macros, and finds them again."""

import uuid
from typing import Any

from rf_sql.data.connections import Connection, check_connection, explained, transaction
from rf_sql.dialects import DUCKDB
from rf_sql.dialects.duckdb import INSTALLED_DUCKDB
from rf_sql.errors import RfSqlError, suggestion
from rf_sql.record import ModelRecord
from rf_sql.scoring import catalogue
from rf_sql.scoring.catalogue import Entry, Place
from rf_sql.sql.compiler import arranged, statement, warn_of_misloads
from rf_sql.sql.layouts.table import PART_LENGTH, TableTrees
from rf_sql.sql.plan import plan_scoring
from rf_sql.sql.wanted import Wanted

_PARAMETER = "rf_sql_table"  # a macro with this one parameter is ours
_INPUT = f"query_table({_PARAMETER})"
# Two releases of DuckDB lose the WITH of a stored macro. Their error quotes its outermost name.
_ADVICE = '"scored rows (DuckDB 1.4.0 and 1.4.1 cannot read this macro: upgrade to 1.4.2 or later)"'


def install(
    model: ModelRecord,
    con: Connection,
    name: str,
    layout: str,
    wanted: Wanted,
    *,
    replace: bool,
    script: dict[str, Any] | None = None,
) -> None:
    check_connection(con)
    plan = plan_scoring(model, INSTALLED_DUCKDB, wanted)
    trees = arranged(plan, layout)
    warn_of_misloads(model)
    with explained(f"Cannot install {name!r}: "), transaction(con):
        place, installation = Place.of(con, name), uuid.uuid4().hex[:16]
        if _has_our_macro(con, place) and not replace:
            raise RfSqlError(
                f"The model {name!r} is already installed. Pass --replace to replace it."
            )
        for earlier in _drop(con, place):
            if script is None and earlier.facts.get("digest") == model.digest:
                script = earlier.script  # the same model, installed again, keeps its TRANSFORM
        con.execute(f"CREATE SCHEMA IF NOT EXISTS {catalogue.SCHEMA}")
        con.execute(f"CREATE SCHEMA IF NOT EXISTS {'.'.join(map(DUCKDB.identifier, place[:2]))}")
        entry = Entry(place, installation, catalogue.facts_of(model, trees.layout), script)
        catalogue.record(con, entry, model)
        if isinstance(trees, TableTrees):
            _rf_sql_nodes = trees.data.to_arrow(PART_LENGTH)
            con.execute(f"CREATE TABLE {entry.nodes_table} AS FROM _rf_sql_nodes")
            trees = trees._replace(stored_in=entry.nodes_table, is_in_parts=True)
        sql = f"WITH {_ADVICE} AS ({statement(plan, trees, _INPUT)}) FROM {_ADVICE}"
        con.execute(f"CREATE MACRO {place.macro}({_PARAMETER}) AS TABLE {sql}")


def register(model: ModelRecord, con: Connection, name: str, wanted: Wanted) -> None:
    """A temporary macro that runs the native kernel. It hides an installed model of that name."""
    from rf_sql.scoring.native import register_kernel

    check_connection(con)
    plan = plan_scoring(model, DUCKDB, wanted, native=True)
    with explained(f"Cannot register {name!r}: "):
        _our_macros(con, name, "true")
        sql = statement(plan, register_kernel(plan, con), _INPUT)
        macro = f"{DUCKDB.identifier(name)}({_PARAMETER})"
        con.execute(f"CREATE OR REPLACE TEMP MACRO {macro} AS TABLE {sql}")


def list_installed(con: Connection) -> list[dict[str, Any]]:
    """The models installed in the connection's database."""
    check_connection(con)
    with explained():
        return [entry.describe(con) for entry in catalogue.entries(con)]


def find_installed(con: Connection, name: str) -> Entry:
    check_connection(con)
    place, entries = Place.of(con, name), catalogue.entries(con)
    for entry in entries:
        if entry.place.is_same(place):
            return entry
    _has_our_macro(con, place)
    hint = suggestion(name, [entry.place.title for entry in entries])
    raise RfSqlError(f"No model {name!r} is installed in this database. {hint}")


def load_installed(con: Connection, name: str) -> ModelRecord:
    with explained():
        return find_installed(con, name).load(con)


def uninstall(con: Connection, name: str) -> None:
    """Drop an installed model and the tables that belong to it."""
    check_connection(con)
    with explained(f"Cannot drop {name!r}: "), transaction(con):
        _drop(con, find_installed(con, name).place)


def macro_name(con: Connection, name: str) -> str:
    """The SQL that calls an installed model. It names the database only where it has to."""
    place = Place.of(con, name)
    return place.macro if place.schema.lower() == place.database.lower() else DUCKDB.table(name)


def is_installed(con: Connection, name: str) -> bool:
    return _has_our_macro(con, Place.of(con, name))


def _has_our_macro(con: Connection, place: Place) -> bool:
    schema = f"lower(schema_name) = lower({DUCKDB.string(place.schema)})"
    here = f"database_name = current_database() AND {schema}"
    return _our_macros(con, place.name, f"({here}) OR (internal AND function_type LIKE 'table%')")


def _our_macros(con: Connection, name: str, where: str) -> bool:
    """Whether a macro of ours has this name. An error if any other function has it."""
    sql = (
        "SELECT parameters FROM duckdb_functions() WHERE lower(function_name) = lower(?) "
        f"AND ({where})"
    )
    found = con.execute(sql, [name]).fetchall()
    if any(parameters != [_PARAMETER] for (parameters,) in found):
        raise RfSqlError(
            f"The name {name!r} belongs to something that rf_sql did not create. Choose another."
        )
    return bool(found)


def _drop(con: Connection, place: Place) -> list[Entry]:
    """Drop whatever is installed there, and return its entry."""
    if _has_our_macro(con, place):
        con.execute(f"DROP MACRO TABLE {place.macro}")
    dropped = [entry for entry in catalogue.entries(con) if entry.place.is_same(place)]
    for entry in dropped:
        catalogue.erase(con, entry)
    return dropped
