"""Keeps the models that scripts create: each is installed, with further facts in the catalogue."""

from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from rf_sql.data.connections import Connection
from rf_sql.dialects import DUCKDB
from rf_sql.record import ModelRecord
from rf_sql.scoring import install
from rf_sql.sql.wanted import Wanted

COMPUTED = " after TRANSFORM"  # ends the name of a feature that the script computes


@dataclass(frozen=True)
class LocalModel:
    name: str  # quoted for DuckDB
    model: ModelRecord
    inputs: dict[str, str]  # DuckDB SQL for the features that are not columns as they stand
    results: dict[str, Any]  # what the ML functions return when they are given no data

    def prepared(self, query: str, more: str = "") -> str:
        """The features of a query's rows, after TRANSFORM, and then the columns in `more`."""
        names = [own.name for own in self.model.inputs]
        columns = [
            f"{self.inputs.get(name, DUCKDB.identifier(name))} AS {DUCKDB.identifier(name)}"
            for name in names
        ]
        return f"SELECT {', '.join([*columns, more])} FROM ({query})"


def model_name(table: exp.Table) -> str:
    """The name as `install` takes it, without DuckDB's default schema."""
    schema = [table.db] if table.db.lower() not in ("", "main") else []
    return ".".join(map(DUCKDB.identifier, [*schema, table.name]))


def store_model(con: Connection, local: LocalModel) -> None:
    script = {"inputs": local.inputs, "results": local.results}
    install.install(
        local.model, con, local.name, "auto", Wanted(), replace=True, force=True, script=script
    )


def find_model(con: Connection, table: exp.Table) -> LocalModel:
    """Any installed model will do, also one that no script created."""
    entry = install.find_installed(con, name := model_name(table))
    return LocalModel(name, entry.load(con), **(entry.script or {"inputs": {}, "results": {}}))


def drop_model(con: Connection, table: exp.Table, *, if_exists: bool) -> None:
    name = model_name(table)
    if not if_exists or install.is_installed(con, name):
        install.uninstall(con, name, force=True)
