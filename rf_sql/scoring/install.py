"""Stores models in a DuckDB database as table macros, and finds them again.

A model named `churn` is the macro `churn`, plus tables in the schema `rf_sql_models`: one holds
the model file, and in the table layout another holds the trees. A comment marks each as ours.
"""

import json
from typing import Any, NamedTuple

from rf_sql.data.connections import Connection, explained, transaction
from rf_sql.dialects import DUCKDB, split_name
from rf_sql.errors import RfSqlError, suggestion
from rf_sql.record import ModelRecord
from rf_sql.sql import layouts
from rf_sql.sql.compiler import warn_of_misloads
from rf_sql.sql.duckdb_query import DuckDBQuery
from rf_sql.storage.container import from_bytes, to_bytes

SCHEMA = "rf_sql_models"
_MARK = "rf_sql model "
_PARAMETER = "rf_sql_table"
_INPUT = f"query_table({_PARAMETER})"


class _Place(NamedTuple):
    database: str
    schema: str
    name: str

    @classmethod
    def of(cls, con: Connection, name: str) -> "_Place":
        *schema, last = split_name(name)
        if len(schema) > 1:
            raise RfSqlError(f"Name the model as NAME or SCHEMA.NAME, not {name!r}.")
        database, current = con.execute("SELECT current_database(), current_schema()").fetchall()[0]
        return cls(database, schema[0] if schema else current, last)

    @property
    def macro(self) -> str:
        return ".".join(map(DUCKDB.identifier, self))

    def table_name(self, part: str) -> str:
        return f"{part} of {DUCKDB.identifier(self.schema)}.{DUCKDB.identifier(self.name)}"

    def table(self, part: str) -> str:
        """Without the database's name, which changes when its file is renamed."""
        return f"{SCHEMA}.{DUCKDB.identifier(self.table_name(part))}"


def install(model: ModelRecord, con: Connection, name: str, layout: str, replace: bool) -> None:
    chosen = layouts.layout_by_size(model.forest, layout, layouts.INSTALLED_CASE_NODES)
    warn_of_misloads(model)
    with explained(f"Cannot install {name!r}: "), transaction(con):
        place = _Place.of(con, name)
        if _is_installed(con, place) and not replace:
            raise RfSqlError(
                f"The model {name!r} is already installed. Pass --replace to replace it."
            )
        _drop_objects(con, place)
        query, objects = DuckDBQuery(model, _INPUT), [f"TABLE {place.table('file')}"]
        con.execute(f"CREATE SCHEMA IF NOT EXISTS {SCHEMA}")
        con.execute(f"CREATE SCHEMA IF NOT EXISTS {'.'.join(map(DUCKDB.identifier, place[:2]))}")
        con.execute(f"CREATE {objects[0]} AS SELECT ?::BLOB AS file", [to_bytes(model)])
        if chosen == layouts.TABLE:
            sql, data = query.table(layouts.top_splits(model.forest, None), place.table("trees"))
            _rf_sql_trees = data.to_arrow()
            objects.append(f"TABLE {place.table('trees')}")
            con.execute(f"CREATE {objects[1]} AS FROM _rf_sql_trees")
        else:
            sql = query.case()
        con.execute(f"CREATE MACRO {place.macro}({_PARAMETER}) AS TABLE {sql}")
        facts = {
            "label": model.label.name,
            "task": model.label.task,
            "trees": model.forest.n_trees,
            "nodes": model.forest.n_nodes,
            "layout": chosen,
            "digest": model.digest,
        }
        for created in [*objects, f"MACRO TABLE {place.macro}"]:
            con.execute(f"COMMENT ON {created} IS {DUCKDB.string(_MARK + json.dumps(facts))}")


def register(model: ModelRecord, con: Connection, name: str) -> None:
    """A temporary macro that runs the native kernel. It hides an installed model of that name."""
    from rf_sql.scoring.native import register_kernel

    macro = DUCKDB.identifier(name)
    with explained(f"Cannot register {name!r}: "):
        _refuse_foreign(name, _macro_comments(con, name, "true"))
        sql = DuckDBQuery(model, _INPUT).native(register_kernel(model, con))
        con.execute(f"CREATE OR REPLACE TEMP MACRO {macro}({_PARAMETER}) AS TABLE {sql}")
        con.execute(f"COMMENT ON MACRO TABLE temp.main.{macro} IS '{_MARK}{{}}'")


def list_installed(con: Connection) -> list[dict[str, Any]]:
    """The models installed in the connection's database."""
    found = con.execute(
        "SELECT schema_name, function_name, comment FROM duckdb_functions() "
        "WHERE database_name = current_database() AND starts_with(comment, ?) ORDER BY ALL",
        [_MARK],
    ).fetchall()
    return [
        {
            "name": name if schema == "main" else f"{schema}.{name}",
            **json.loads(facts[len(_MARK) :]),
        }
        for schema, name, facts in found
    ]


def load_installed(con: Connection, name: str) -> ModelRecord:
    with explained():
        table = _installed(con, name).table("file")
        return from_bytes(con.execute(f"SELECT file FROM {table}").fetchall()[0][0], repr(name))


def uninstall(con: Connection, name: str) -> None:
    """Drop an installed model and the tables that belong to it."""
    with explained(f"Cannot drop {name!r}: "), transaction(con):
        _drop_objects(con, _installed(con, name))


def macro_name(con: Connection, name: str) -> str:
    """The SQL that calls an installed model. It names the database only where it has to."""
    place = _Place.of(con, name)
    return place.macro if place.schema.lower() == place.database.lower() else DUCKDB.table(name)


def is_installed(con: Connection, name: str) -> bool:
    return _is_installed(con, _Place.of(con, name))


def _installed(con: Connection, name: str) -> _Place:
    place = _Place.of(con, name)
    if not _is_installed(con, place):
        hint = suggestion(name, [model["name"] for model in list_installed(con)])
        raise RfSqlError(f"No model {name!r} is installed in this database. {hint}")
    return place


def _is_installed(con: Connection, place: _Place) -> bool:
    """Whether our model has this name. An error if anything else has it."""
    schema = f"lower(schema_name) = lower({DUCKDB.string(place.schema)})"
    where = f"database_name = current_database() AND {schema}"
    macros = _macro_comments(
        con, place.name, f"({where}) OR (internal AND function_type LIKE 'table%')"
    )
    tables = con.execute(
        "SELECT comment FROM duckdb_tables() WHERE database_name = current_database() "
        f"AND schema_name = '{SCHEMA}' AND lower(table_name) IN (lower(?), lower(?))",
        [place.table_name("file"), place.table_name("trees")],
    ).fetchall()
    _refuse_foreign(place.name, macros + [comment for (comment,) in tables])
    return bool(macros)


def _macro_comments(con: Connection, name: str, where: str) -> list[str | None]:
    sql = (
        "SELECT comment FROM duckdb_functions() WHERE lower(function_name) = lower(?) "
        f"AND ({where})"
    )
    return [comment for (comment,) in con.execute(sql, [name]).fetchall()]


def _refuse_foreign(name: str, comments: list[str | None]) -> None:
    if not all(comment and comment.startswith(_MARK) for comment in comments):
        raise RfSqlError(
            f"The name {name!r} belongs to something that rf_sql did not create. Choose another."
        )


def _drop_objects(con: Connection, place: _Place) -> None:
    con.execute(f"DROP MACRO TABLE IF EXISTS {place.macro}")
    for part in ("file", "trees"):
        con.execute(f"DROP TABLE IF EXISTS {place.table(part)}")
