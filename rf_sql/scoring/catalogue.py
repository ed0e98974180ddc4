"""The record of the models that a database holds, kept in ordinary tables so that backups keep it.

The schema `rf_sql_models` has the table `catalogue`, with a row for each installed model and each
retired one that `rollback` can bring back. A row's `installation` names further tables: `file_...`
holds the model file, and in the table layout `nodes_...` holds the trees. Both are cut into rows
short enough for IMPORT DATABASE.
"""

import json
import uuid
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
    layout VARCHAR, digest VARCHAR, installed_at TIMESTAMPTZ, replaces VARCHAR,
    retired_at TIMESTAMPTZ, version INTEGER, installation VARCHAR, options VARCHAR, script VARCHAR
"""
_FACTS = ("label", "task", "trees", "nodes", "layout", "digest")
_MOST_RETIRED = 5
# A macro looks for its tables in the caller's database, and DuckDB's error quotes this name.
_IF_ATTACHED = " (if the model is in an attached database, first run: USE that_database)"
_PART_BYTES = 256 * 1024  # a CSV file can take four characters for a byte


class Place(NamedTuple):
    """Where a model's macro is."""

    database: str
    schema: str
    name: str

    @classmethod
    def of(cls, con: Connection, name: str) -> Place:
        *schema, last = split_name(name)
        if len(schema) > 1:
            raise RfSqlError(f"Name the model as NAME or SCHEMA.NAME, not {name!r}.")
        database, current = con.execute("SELECT current_database(), current_schema()").fetchall()[0]
        return cls(database, schema[0] if schema else current, last)

    @property
    def macro(self) -> str:
        return ".".join(map(DUCKDB.identifier, self))

    @property
    def drift(self) -> Place:
        return self._replace(name=f"{self.name}_drift")

    @property
    def title(self) -> str:
        return self.name if self.schema == "main" else f"{self.schema}.{self.name}"

    def is_same(self, other: Place) -> bool:
        return list(map(folded, self)) == list(map(folded, other))


class Entry(NamedTuple):
    """An installed model. Tables are named without their database, which can be renamed."""

    place: Place
    installation: str | None  # None for a model from 0.2.0, which has no row in the catalogue
    facts: dict[str, Any]
    script: dict[str, Any] | None = None  # what a BigQuery CREATE MODEL keeps beside the model
    options: dict[str, Any] | None = None  # the columns that it was asked to give

    @property
    def file_table(self) -> str:
        return self._table("file", "file")

    @property
    def nodes_table(self) -> str:
        return self._table("nodes", "trees", _IF_ATTACHED)

    def _table(self, part: str, in_format_1: str, advice: str = "") -> str:
        if self.installation:
            return _table(f"{part}_{self.installation}{advice}")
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
    return sorted(found + _rows(con, "retired_at IS NULL"), key=lambda entry: entry.place)


def retired(con: Connection, place: Place) -> list[Entry]:
    """The models that were installed there before, the latest first."""
    return [own for own in _rows(con, "retired_at IS NOT NULL") if own.place.is_same(place)]


def _rows(con: Connection, condition: str) -> list[Entry]:
    if "catalogue" not in _tables(con):
        return []
    sql = (
        "SELECT [current_database(), model_schema, name], installation, script, options, "
        f"{', '.join(_FACTS)} FROM {CATALOGUE} WHERE {condition} ORDER BY version DESC"
    )
    return [
        Entry(
            Place(*place),
            installation,
            dict(zip(_FACTS, facts, strict=True)),
            *(own and json.loads(own) for own in (script, options)),
        )
        for place, installation, script, options, *facts in con.execute(sql).fetchall()
    ]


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
    earlier = retired(con, entry.place)
    version = f"SELECT coalesce(max(version), 0) + 1 FROM {CATALOGUE}"
    con.execute(
        f"INSERT INTO {CATALOGUE} "
        f"VALUES (?, ?, ?, ?, ?, ?, ?, ?, now(), ?, NULL, ({version}), ?, ?, ?)",
        [
            *entry.place[1:],
            *entry.facts.values(),
            earlier[0].facts["digest"] if earlier else None,
            entry.installation,
            *(own and json.dumps(own, default=int) for own in (entry.options, entry.script)),
        ],
    )


def retire(con: Connection, entry: Entry) -> None:
    """Keep a replaced model's file for `rollback`, and forget the oldest ones."""
    if not entry.installation:
        model, layout = entry.load(con), entry.describe(con)["layout"]
        erase(con, entry)
        entry = entry._replace(installation=new_installation(), facts=facts_of(model, layout))
        record(con, entry, model)
    con.execute(f"DROP TABLE IF EXISTS {entry.nodes_table}")
    con.execute(
        f"UPDATE {CATALOGUE} SET retired_at = now() WHERE installation = ?", [entry.installation]
    )
    for old in retired(con, entry.place)[_MOST_RETIRED:]:
        erase(con, old)


def revive(con: Connection, entry: Entry) -> None:
    sql = f"UPDATE {CATALOGUE} SET retired_at = NULL, installed_at = now() WHERE installation = ?"
    con.execute(sql, [entry.installation])


def new_installation() -> str:
    return uuid.uuid4().hex[:16]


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
