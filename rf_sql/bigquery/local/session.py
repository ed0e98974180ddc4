"""The state of one run of a script, and the tables that its queries can name."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from typing import Any

import duckdb
from farmhash import Fingerprint64
from sqlglot import exp

from rf_sql.bigquery.googlesql.calls import stored
from rf_sql.bigquery.googlesql.expressions import translate
from rf_sql.bigquery.googlesql.parsing import parse_text, written
from rf_sql.bigquery.googlesql.queries import translate_query
from rf_sql.bigquery.googlesql.rewrites import FINGERPRINT
from rf_sql.bigquery.googlesql.scope import Rows, Scope
from rf_sql.bigquery.googlesql.values import BOOL, FLOAT64, INT64, STRING, Type, Value, unavailable
from rf_sql.bigquery.local.facts import read_facts
from rf_sql.bigquery.local.functions import ml_table
from rf_sql.bigquery.local.names import Name, Names
from rf_sql.data.connections import Connection
from rf_sql.data.source import INPUT, Source
from rf_sql.dialects import DUCKDB
from rf_sql.errors import RfSqlError, suggestion

VIEW_MARK = "GoogleSQL: "  # starts the comment that holds a view's statement
_LITERALS = {STRING: str, INT64: int, FLOAT64: float, BOOL: "true".__eq__}


class Session:
    def __init__(
        self, con: Connection, names: Names, parameters: Mapping[str, Any], stand_in: bool
    ) -> None:
        self.con, self.names, self.stand_in = con, names, stand_in
        self.aliases: Iterator[int] = count()
        self.variables: dict[str, Value] = {}
        self.functions = read_facts(con, "function")  # the statement that created each
        self.at_end, self.in_transaction = ExitStack(), False
        self._parameters = {name.lower(): own for name, own in parameters.items()}

    @contextmanager
    def running(self) -> Iterator[None]:
        """BigQuery works in UTC. The connection is left as it was found."""
        zone = self.con.execute("SELECT current_setting('TimeZone')").fetchall()[0][0]
        with self.at_end:
            self.con.execute("SET SESSION TimeZone = 'UTC'")
            self.finally_run(f"SET SESSION TimeZone = {DUCKDB.string(zone)}")
            with suppress(duckdb.Error):  # an earlier run on this database has registered it
                self.con.create_function(FINGERPRINT, _fingerprint, ["BLOB"], "UBIGINT")
            try:
                yield
            finally:
                if self.in_transaction:  # which the script began and did not end
                    self.con.rollback()

    def finally_run(self, sql: str) -> None:
        def run() -> None:
            with suppress(duckdb.Error):  # in a failed transaction, the first error matters more
                self.con.execute(sql)

        self.at_end.callback(run)

    def scope(self) -> Scope:
        return Scope(self)

    def query(self, node: Any, *, in_table: bool = False) -> Rows:
        """A whole query, with its columns as BigQuery would write them."""
        scope = self.scope()
        source = scope.add("", translate_query(node, scope))
        items = [(name, stored(own, name, in_table=in_table)) for name, own in scope.columns]
        return Rows.selecting(items, f"FROM {source}")

    def held(self, relation: Any) -> str:
        """The name of a copy of the rows, which lasts as long as the script."""
        name = f"rf_sql_{uuid.uuid4().hex}"
        Source(relation, self.con).query(f"CREATE TEMP TABLE {name} AS FROM {INPUT}")
        self.finally_run(f"DROP TABLE IF EXISTS {name}")
        return name

    def computed(self, value: Value) -> Value:
        """The value as it is now, as a constant."""
        ((text,),) = self.con.execute(f"SELECT CAST({value.sql} AS VARCHAR)").fetchall()
        return _constant(text, value.type.settled)

    def python_value(self, node: Any) -> Any:
        sql = translate(node, self.scope()).sql
        return self.con.sql(f"SELECT {sql}").to_arrow_table()[0][0].as_py()

    def parameter(self, name: str) -> Value:
        if name.lower() not in self._parameters:
            raise RfSqlError(
                f"The parameter @{name} has no value. Give it in parameters (--parameter)."
            )
        if (given := self._parameters[name.lower()]) is None:
            return Value.of(None)
        found = self.con.sql("SELECT $1, CAST($1 AS VARCHAR)", params=[given])
        return _constant(found.to_arrow_table()[1][0].as_py(), Type.of_duckdb(found.types[0]))

    def function(self, name: str) -> Any:
        text = self.functions.get(self.names.sql(Name.parse(name)).lower())
        return text and parse_text(text)

    def table(self, node: Any, scope: Scope) -> Rows:
        if isinstance(node.this, exp.Anonymous):
            return ml_table(self, node.this, scope)
        if (
            not isinstance(node.this, exp.Identifier)
            or "INFORMATION_SCHEMA" in written(node).upper()
        ):
            raise unavailable(f"FROM {written(node)}")
        name = Name.of(node)
        if name.table.endswith("*"):
            return self._wildcard(name)
        existing = self.names.existing(name)
        if (text := existing.get(name.table) or "").startswith(VIEW_MARK):
            return self.view(parse_text(text.removeprefix(VIEW_MARK)))
        try:
            return self.stored_table(name)
        except duckdb.CatalogException as error:
            if name.table in existing:
                raise
            hint = suggestion(name.table, existing) if existing else "Check its dataset."
            raise RfSqlError(f"Not found: table {name}. {hint}") from error

    def stored_table(self, name: Name) -> Rows:
        sql = self.names.sql(name)
        return Rows.of_relation(sql, self.con.sql(f"FROM {sql}"))

    def view(self, statement: Any) -> Rows:
        """A view is translated anew each time, so that its ML functions see today's model."""
        scope = self.scope()
        source = scope.add("", translate_query(statement.expression, scope))
        names = [own.name for own in statement.this.expressions] or [
            own for own, _ in scope.columns
        ]
        if len(names) != len(scope.columns):
            raise RfSqlError("The view names another number of columns than its query has.")
        items = [(name, own) for name, (_, own) in zip(names, scope.columns, strict=True)]
        return Rows.selecting(items, f"FROM {source}")

    def _wildcard(self, name: Name) -> Rows:
        start = name.table[:-1]
        tables = [own for own in self.names.existing(name) if own.startswith(start)]
        if not tables:
            raise RfSqlError(f"{name} does not match any table.")
        parts = " UNION ALL BY NAME ".join(
            f"SELECT *, {DUCKDB.string(own.removeprefix(start))} AS _TABLE_SUFFIX "
            f"FROM {self.names.sql(name._replace(table=own))}"
            for own in tables
        )
        sql = f"(SELECT * EXCLUDE (_TABLE_SUFFIX), _TABLE_SUFFIX FROM ({parts}))"
        return Rows.of_relation(sql, self.con.sql(f"FROM {sql}"), hidden=1)


def _constant(text: str | None, kind: Type) -> Value:
    if text is not None and kind in _LITERALS:
        return Value.of(_LITERALS[kind](text))  # type: ignore[operator]
    return Value(f"CAST({Value.of(text).sql} AS {kind.sql})", kind)


def _fingerprint(content: bytes) -> int:
    return int(Fingerprint64(content))
