"""Stores models in a DuckDB database as table macros, and finds them again."""

from dataclasses import asdict
from typing import Any

from rf_sql.data.connections import Connection, check_connection, explained, transaction
from rf_sql.dialects import DUCKDB
from rf_sql.dialects.duckdb import INSTALLED_DUCKDB
from rf_sql.errors import RfSqlError, suggestion
from rf_sql.record import ModelRecord
from rf_sql.scoring import catalogue
from rf_sql.scoring.catalogue import Entry, Place
from rf_sql.scoring.macros import (
    MACRO_INPUT,
    PARAMETER,
    changing_macros,
    check_macros,
    create_macros,
    has_macro,
)
from rf_sql.sql.compiler import arranged, statement, warn_of_misloads
from rf_sql.sql.plan import plan_scoring
from rf_sql.sql.wanted import Wanted


def install(
    model: ModelRecord,
    con: Connection,
    name: str,
    layout: str,
    wanted: Wanted,
    *,
    replace: bool,
    force: bool = False,
    script: dict[str, Any] | None = None,
) -> None:
    check_connection(con)
    plan = plan_scoring(model, INSTALLED_DUCKDB, wanted)
    trees = arranged(plan, layout)
    warn_of_misloads(model)
    with explained(f"Cannot install {name!r}: "), transaction(con):
        place = Place.of(con, name)
        if has_macro(con, place) and not replace:
            raise RfSqlError(
                f"The model {name!r} is already installed. Pass --replace to replace it."
            )
        replaced = [entry for entry in catalogue.entries(con) if entry.place.is_same(place)]
        for earlier in replaced:
            if script is None and earlier.facts.get("digest") == model.digest:
                script = earlier.script  # the same model, installed again, keeps its TRANSFORM
        con.execute(f"CREATE SCHEMA IF NOT EXISTS {catalogue.SCHEMA}")
        con.execute(f"CREATE SCHEMA IF NOT EXISTS {'.'.join(map(DUCKDB.identifier, place[:2]))}")
        facts = catalogue.facts_of(model, trees.layout)
        entry = Entry(place, catalogue.new_installation(), facts, script, asdict(wanted))
        with changing_macros(con, place, force):
            create_macros(con, entry, plan, trees)
        for earlier in replaced:
            catalogue.retire(con, earlier)
        catalogue.record(con, entry, model)


def rollback(con: Connection, name: str, *, force: bool) -> str:
    with explained(f"Cannot roll back {name!r}: "):
        current = find_installed(con, name)
        with transaction(con):
            if not (history := catalogue.retired(con, current.place)):
                raise RfSqlError(f"The model {name!r} has no earlier one to return to.")
            entry = history[0]
            plan = plan_scoring(entry.load(con), INSTALLED_DUCKDB, Wanted(**entry.options or {}))
            with changing_macros(con, entry.place, force):
                create_macros(con, entry, plan, arranged(plan, entry.facts["layout"]))
            catalogue.erase(con, current)
            catalogue.revive(con, entry)
    return plan.model.digest


def register(model: ModelRecord, con: Connection, name: str, wanted: Wanted) -> None:
    """A temporary macro that runs the native kernel. It hides an installed model of that name."""
    from rf_sql.scoring.native import register_kernel

    check_connection(con)
    plan = plan_scoring(model, DUCKDB, wanted, native=True)
    with explained(f"Cannot register {name!r}: "):
        check_macros(con, name, "true")
        sql = statement(plan, register_kernel(plan, con), MACRO_INPUT)
        macro = f"{DUCKDB.identifier(name)}({PARAMETER})"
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
    has_macro(con, place)
    hint = suggestion(name, [entry.place.title for entry in entries])
    raise RfSqlError(f"No model {name!r} is installed in this database. {hint}")


def load_installed(con: Connection, name: str) -> ModelRecord:
    with explained():
        return find_installed(con, name).load(con)


def uninstall(con: Connection, name: str, *, force: bool = False) -> None:
    """Drop an installed model, its history, and the tables that belong to them."""
    check_connection(con)
    with explained(f"Cannot drop {name!r}: "), transaction(con):
        entry = find_installed(con, name)
        with changing_macros(con, entry.place, force):
            history = catalogue.retired(con, entry.place)
        for own in (*history, entry):
            catalogue.erase(con, own)


def macro_name(con: Connection, name: str) -> str:
    """The SQL that calls an installed model. It names the database only where it has to."""
    place = Place.of(con, name)
    return place.macro if place.schema.lower() == place.database.lower() else DUCKDB.table(name)


def is_installed(con: Connection, name: str) -> bool:
    return has_macro(con, Place.of(con, name))
