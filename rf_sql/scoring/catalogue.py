"""The record of the models that a database holds, kept in ordinary tables so that backups keep it.

The schema `rf_sql_models` has the table `catalogue`, with a row for each installed model, and the
tables that a row's `installation` names: `file_...` holds the model file, and in the table layout
`nodes_...` holds the trees. Both are cut into rows short enough for IMPORT DATABASE.
"""

import json
from typing import Any, NamedTuple

from rf_sql.data.connections import Connection
from rf_sql.dialects import DUCKDB
from rf_sql.dialects.text import folded, split_name
from rf_sql.errors import RfSqlError
from rf_sql.record import ModelRecord
from rf_sql.storage.container import from_bytes, to_bytes

SCHEMA = "rf_sql_models"
CATALOGUE = f"{SCHEMA}.catalogue"
_COLUMNS = """
    model_schema VARCHAR, name VARCHAR, label VARCHAR, task VARCHAR, trees BIGINT, nodes BIGINT,
    layout VARCHAR, digest VARCHAR, installed_at TIMESTAMPTZ, installation VARCHAR, script VARCHAR
"""
_FACTS = ("label", "task", "trees", "nodes", "layout", "digest")
_PART_BYTES = 256 * 1024  # a CSV file can take four characters for a byte


class Place(NamedTuple):
    """Where a model's macro is."""

    database: str
    schema: str
    name: str

    @classmethod
    def of(cls, con: Connection, name: str) -> "Place":
        *schema, last = split_name(name)
        if len(schema) > 1:
            raise RfSqlError(f"Name the model as NAME or SCHEMA.NAME, not {name!r}.")
        database, current = con.execute("SELECT current_database(), current_schema()").fetchall()[0]
        return cls(database, schema[0] if schema else current, last)

    @property
    def macro(self) -> str:
        return ".".join(map(DUCKDB.identifier, self))

    @property
    def title(self) -> str:
        return self.name if self.schema == "main" else f"{self.schema}.{self.name}"

    def is_same(self, other: "Place") -> bool:
        return list(map(folded, self)) == list(map(folded, other))


class Entry(NamedTuple):
    """An installed model. Tables are named without their database, which can be renamed."""

    place: Place
    installation: str | None  # None for a model from 0.2.0, which has no row in the catalogue
    facts: dict[str, Any]
    script: dict[str, Any] | None = None  # what a BigQuery CREATE MODEL keeps beside the model

    @property
    def file_table(self) -> str:
        return self._table("file", "file")

    @property
    def nodes_table(self) -> str:
        return self._table("nodes", "trees")

    def _table(self, part: str, in_format_1: str) -> str:
        if self.installation:
            return _table(f"{part}_{self.installation}")
        return _table(f"{in_format_1} of {'.'.join(map(DUCKDB.identifier, self.place[1:]))}")

    def load(self, con: Connection) -> ModelRecord:
        order = " ORDER BY part ASC" * bool(self.installation)
        parts = con.execute(f"SELECT file FROM {self.file_table}{order}").fetchall()
        return from_bytes(b"".join(part for (part,) in parts), repr(self.place.title))

    def describe(self, con: Connection) -> dict[str, Any]:
        facts = self.facts
        if not self.installation:
            has_nodes = self.nodes_table in map(_table, _tables(con))
            facts = facts_of(self.load(con), "table" if has_nodes else "case")
        return {"name": self.place.title} | facts


def facts_of(model: ModelRecord, layout: str) -> dict[str, Any]:
    label, forest = model.label, model.forest
    values = (label.name, label.task, forest.n_trees, forest.n_nodes, layout, model.digest)
    return dict(zip(_FACTS, values, strict=True))


def _table(name: str) -> str:
    return f"{SCHEMA}.{DUCKDB.identifier(name)}"


def _tables(con: Connection) -> list[str]:
    sql = (
        "SELECT table_name FROM duckdb_tables() "
        f"WHERE database_name = current_database() AND schema_name = '{SCHEMA}'"
    )
    return [name for (name,) in con.execute(sql).fetchall()]


def entries(con: Connection) -> list[Entry]:
    database, tables = con.execute("SELECT current_database()").fetchall()[0][0], _tables(con)
    earlier = [own for own in tables if own.startswith("file of ")]
    found = [_from_format_1(con, database, own, tables) for own in earlier]
    if "catalogue" in tables:
        sql = (
            f"SELECT model_schema, name, installation, script, {', '.join(_FACTS)} FROM {CATALOGUE}"
        )
        for schema, name, installation, script, *facts in con.execute(sql).fetchall():
            place, named = Place(database, schema, name), dict(zip(_FACTS, facts, strict=True))
            found.append(Entry(place, installation, named, script and json.loads(script)))
    return sorted(found, key=lambda entry: entry.place)


def _from_format_1(con: Connection, database: str, table: str, tables: list[str]) -> Entry:
    """0.2.0 named its tables `file of "schema"."name"` and `trees of "schema"."name"`."""
    name = table.removeprefix("file of ")
    entry = Entry(Place(database, *split_name(name)), None, {})
    if "bigquery_facts" in tables:
        sql = f"SELECT digest, facts FROM {SCHEMA}.bigquery_facts WHERE name = lower(?)"
        for digest, script in con.execute(sql, [name.removeprefix('"main".')]).fetchall():
            if digest == entry.load(con).digest:
                return entry._replace(facts={"digest": digest}, script=json.loads(script))
    return entry


def record(con: Connection, entry: Entry, model: ModelRecord) -> None:
    """Store the model file, and the entry's row."""
    content = to_bytes(model)
    con.execute(f"CREATE TABLE IF NOT EXISTS {CATALOGUE} ({_COLUMNS})")
    con.execute(f"CREATE TABLE {entry.file_table} (part INTEGER, file BLOB)")
    con.executemany(
        f"INSERT INTO {entry.file_table} VALUES (?, ?)",
        [
            (part, bytes(content[start : start + _PART_BYTES]))
            for part, start in enumerate(range(0, len(content), _PART_BYTES))
        ],
    )
    con.execute(
        f"INSERT INTO {CATALOGUE} VALUES (?, ?, ?, ?, ?, ?, ?, ?, now(), ?, ?)",
        [
            *entry.place[1:],
            *entry.facts.values(),
            entry.installation,
            entry.script and json.dumps(entry.script),
        ],
    )


def erase(con: Connection, entry: Entry) -> None:
    """Drop an entry's tables and its row, and the catalogue itself once it is empty."""
    for table in (entry.file_table, entry.nodes_table):
        con.execute(f"DROP TABLE IF EXISTS {table}")
    if entry.installation:
        con.execute(f"DELETE FROM {CATALOGUE} WHERE installation = ?", [entry.installation])
        if not con.execute(f"SELECT 1 FROM {CATALOGUE} LIMIT 1").fetchall():
            con.execute(f"DROP TABLE {CATALOGUE}")
    elif not any(name.startswith("file of ") for name in _tables(con)):
        con.execute(f"DROP TABLE IF EXISTS {SCHEMA}.bigquery_facts")
