"""Keeps the models that scripts create: each is installed, with a row of further facts."""

import json
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from rf_sql.data.connections import Connection, transaction
from rf_sql.dialects import DUCKDB
from rf_sql.record import ModelRecord
from rf_sql.scoring import install

COMPUTED = " after TRANSFORM"  # ends the name of a feature that the script computes
_FACTS = f"{install.SCHEMA}.bigquery_facts"


@dataclass(frozen=True)
class LocalModel:
    name: str  # quoted for DuckDB
    model: ModelRecord
    inputs: dict[str, str]  # DuckDB SQL for the features that are not columns as they stand
    results: dict[str, Any]  # what the ML functions return when they are given no data

    def prepared(self, query: str, more: str = "") -> str:
        """The features of a query's rows, after TRANSFORM, and then the columns in `more`."""
        names = [feature.name for feature in self.model.features]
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
    facts = json.dumps({"inputs": local.inputs, "results": local.results})
    with transaction(con):
        install.install(local.model, con, local.name, "auto", replace=True)
        con.execute(
            f"CREATE TABLE IF NOT EXISTS {_FACTS} (name VARCHAR, digest VARCHAR, facts VARCHAR)"
        )
        _forget(con, local.name)
        con.execute(
            f"INSERT INTO {_FACTS} VALUES (lower(?), ?, ?)", [local.name, local.model.digest, facts]
        )


def find_model(con: Connection, table: exp.Table) -> LocalModel:
    """Any installed model will do, also one that no script created."""
    name = model_name(table)
    model, rows = install.load_installed(con, name), []
    if _has_facts(con):
        sql = f"SELECT facts FROM {_FACTS} WHERE name = lower(?) AND digest = ?"
        rows = con.execute(sql, [name, model.digest]).fetchall()
    return LocalModel(
        name, model, **(json.loads(rows[0][0]) if rows else {"inputs": {}, "results": {}})
    )


def drop_model(con: Connection, table: exp.Table, *, if_exists: bool) -> None:
    name = model_name(table)
    if not if_exists or install.is_installed(con, name):
        with transaction(con):
            install.uninstall(con, name)
            _forget(con, name)


def _forget(con: Connection, name: str) -> None:
    if _has_facts(con):
        con.execute(f"DELETE FROM {_FACTS} WHERE name = lower(?)", [name])


def _has_facts(con: Connection) -> bool:
    sql = (
        "FROM duckdb_tables() WHERE database_name = current_database() "
        "AND schema_name || '.' || table_name = ?"
    )
    return bool(con.execute(sql, [_FACTS]).fetchall())
