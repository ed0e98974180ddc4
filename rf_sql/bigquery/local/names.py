"""Where `project.dataset.table` is kept in DuckDB.

A dataset is a schema. The first project to use `d.t` owns that name, so a script finds the tables
that were loaded without a project. Another project's `d.t` goes to the schema `"project.d"`.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlglot import exp

from rf_sql.bigquery.local.facts import read_facts, write_fact
from rf_sql.data.connections import Connection
from rf_sql.dialects import DUCKDB
from rf_sql.errors import RfSqlError
from rf_sql.scoring import catalogue


class Name(NamedTuple):
    project: str
    dataset: str
    table: str

    @classmethod
    def of(cls, node: Any) -> Name:
        table = node.find(exp.Table)
        return cls(table.catalog, table.db, table.name)

    @classmethod
    def parse(cls, text: str) -> Name:
        return cls(*["", "", *text.replace("`", "").rsplit(".", 2)][-3:])

    @property
    def key(self) -> str:
        return f"{self.dataset}.{self.table}".lower()

    def __str__(self) -> str:
        return ".".join(filter(None, self))


class Names:
    def __init__(self, con: Connection, default_project: str | None, may_write: bool) -> None:
        self._con, self._default, self._may_write = con, default_project or "", may_write
        self._owners = read_facts(con, "owner")
        self._database = con.execute("SELECT current_database()").fetchall()[0][0]

    def claim(self, statements: Iterable[Any]) -> None:
        """What a script reads without having created it comes before what it creates."""
        created: dict[Name, None] = {}
        for statement in statements:
            target = statement.this.find(exp.Table) if isinstance(statement, exp.Create) else None
            tables = [
                own for own in statement.find_all(exp.Table) if own is not target and own.this
            ]
            read = [name for name in map(Name.of, tables) if name not in created]
            if isinstance(statement, exp.DML):  # whose own table comes first
                read.reverse()
            for name in read:
                self.schema_of(name, claims=True)
            if target and target.this:
                self._check_apart(Name.of(target), read)
                created[Name.of(target)] = None
        for name in created:
            self.schema_of(name, claims=True)

    def _check_apart(self, target: Name, read: list[Name]) -> None:
        for name in read:
            if (
                name.key == target.key
                and bool(name.project) != bool(target.project)
                and not self._default
            ):
                raise RfSqlError(
                    f"The script makes {target} from {name}, which may be the same table or "
                    "another. Say which project it runs in, with default_project "
                    "(--default-project)."
                )

    def schema_of(self, name: Name, claims: bool = False) -> str:
        project = name.project or self._default
        if claims and project and name.dataset and name.key not in self._owners:
            self._owners[name.key] = project
            if self._may_write:
                write_fact(self._con, "owner", name.key, project)
        is_own = not project or self._owners.get(name.key, project) == project
        return name.dataset if is_own else f"{project}.{name.dataset}"

    def schema_sql(self, schema: str) -> str:
        """With the database only where a dataset shares its name, so that views can be moved."""
        clashes = schema.lower() == self._database.lower()
        return ".".join(map(DUCKDB.identifier, [self._database] * clashes + [schema]))

    def sql(self, name: Name) -> str:
        schema = f"{self.schema_sql(self.schema_of(name))}." if name.dataset else ""
        return schema + DUCKDB.identifier(name.table)

    def made_room_for(self, name: Name) -> str:
        """The SQL for a name whose dataset is created if it is new."""
        if schema := self.schema_of(name, claims=True):
            self._con.execute(f"CREATE SCHEMA IF NOT EXISTS {self.schema_sql(schema)}")
        return self.sql(name)

    def model(self, name: Name) -> str:
        """As `install` takes it, without DuckDB's default schema."""
        schema = self.schema_of(name)
        return ".".join(
            map(DUCKDB.identifier, [schema] * (schema.lower() not in ("", "main")) + [name.table])
        )

    def existing(self, like: Name) -> dict[str, str | None]:
        """The tables and views of a name's dataset, each with its comment if it is a view."""
        found = self._con.execute(
            "SELECT schema_name, name, comment FROM ("
            "SELECT database_name, schema_name, table_name AS name, NULL AS comment FROM "
            "duckdb_tables() "
            "UNION ALL SELECT database_name, schema_name, view_name, coalesce(comment, '') "
            "FROM duckdb_views() WHERE NOT internal) WHERE database_name = "
            "current_database() ORDER BY 2"
        ).fetchall()
        return {
            table: comment
            for schema, table, comment in found
            if schema.lower() == (self.schema_of(like._replace(table=table)) or "main").lower()
        }

    def models(self, like: Name) -> list[str]:
        """The models of a name's dataset."""
        places = (entry.place for entry in catalogue.entries(self._con))
        named = ((own.schema, like._replace(table=own.name)) for own in places)
        return [self.model(name) for schema, name in named if schema == self.schema_of(name)]
