"""The names that an expression can see."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NamedTuple, Protocol

from rf_sql.bigquery.googlesql.values import DATETIME, Type, Value
from rf_sql.dialects import BIGQUERY, DUCKDB
from rf_sql.dialects.text import distinct_names
from rf_sql.errors import RfSqlError, suggestion

Named = list[tuple[str, Value]]


class Rows(NamedTuple):
    """A translated query or a table."""

    sql: str  # what can stand after FROM
    columns: Named  # each value's SQL follows the alias and a dot; it may end in a cast
    is_value: bool = False  # each row is one value, as after SELECT AS STRUCT
    hidden: int = 0  # how many of the last columns `*` leaves out

    @classmethod
    def of_relation(cls, sql: str, relation: Any, hidden: int = 0) -> Rows:
        """Columns of DuckDB's narrower types are read in BigQuery's."""
        columns = []
        for name, found in zip(relation.columns, relation.types, strict=True):
            kind = Type.of_duckdb(found)
            read = DUCKDB.identifier(name) + f"::{kind.sql}" * (str(found) != kind.sql)
            columns.append((name, Value(read, kind, is_zoneless=kind == DATETIME)))
        return cls(sql, columns, hidden=hidden)

    @classmethod
    def selecting(cls, items: Named, rest: str, start: str = "SELECT") -> Rows:
        """The query of these items. `rest` is all that follows them."""
        numbers = count()
        names = distinct_names([name or f"f{next(numbers)}_" for name, _ in items])
        quoted = list(map(DUCKDB.identifier, names))
        listed = ", ".join(
            f"{own.typed} AS {as_}" for (_, own), as_ in zip(items, quoted, strict=True)
        )
        columns = [
            (name, own._replace(sql=as_)) for (name, own), as_ in zip(items, quoted, strict=True)
        ]
        return cls(f"({start} {listed} {rest})", columns)

    def read(self, alias: str) -> Named:
        return [
            (name, Value(f"({alias}.{own.sql})", own.type.settled, is_zoneless=own.is_zoneless))
            for name, own in self.columns
        ]


class Context(Protocol):
    """What a script provides."""

    aliases: Iterator[int]
    variables: dict[str, Value]

    def parameter(self, name: str) -> Value: ...
    def table(self, node: Any, scope: Scope) -> Rows: ...
    def function(self, name: str) -> Any: ...


class Range(NamedTuple):
    """What a table's alias stands for."""

    columns: Named
    whole: Value | None = None  # if not the struct of the columns
    hidden: Named | None = None


@dataclass
class Scope:
    context: Context
    outer: Scope | None = None
    columns: Named = field(default_factory=list)  # in the order of `*`
    hidden: Named = field(default_factory=list)
    ranges: dict[str, Range] = field(default_factory=dict)
    outputs: Named = field(default_factory=list)  # which come first in GROUP BY and later clauses
    windows: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, Rows] = field(default_factory=dict)  # that WITH has named
    definitions: tuple[str, ...] = ()  # of all that WITH has named so far
    aggregated_where: str = ""  # the rows that aggregates see, under PIVOT
    learn: Callable[[str], str] = str

    def inner(self) -> Scope:
        return Scope(self.context, self, tables=dict(self.tables), definitions=self.definitions)

    def apart(self) -> Scope:
        """For a table in FROM, which cannot see the tables beside it."""
        return replace(self, columns=[], hidden=[], ranges={})

    def filtered(self, condition: str) -> Scope:
        return replace(self, aggregated_where=condition)

    def with_outputs(self, outputs: Named) -> Scope:
        return replace(self, outputs=outputs)

    def new_alias(self) -> str:
        return f"rf_{next(self.context.aliases)}"

    def add(self, name: str, rows: Rows) -> str:
        """Make the rows' columns visible, and return the SQL for FROM."""
        alias = self.new_alias()
        columns = rows.read(alias)
        shown, hidden = columns[: len(columns) - rows.hidden], columns[len(columns) - rows.hidden :]
        whole = None
        if rows.is_value:
            whole = shown[0][1]
            shown[:1] = whole.fields if whole.type.name == "STRUCT" else [(name, whole)]
        if name.lower() in self.ranges:
            raise RfSqlError(f"The alias {name} stands twice in one FROM clause.")
        if name:
            self.ranges[name.lower()] = Range(shown, whole, hidden)
        self.columns += shown
        self.hidden += hidden
        return f"{rows.sql} AS {alias}"

    def standalone(self, sql: str) -> str:
        """A query with every WITH entry that it might use before it."""
        return f"WITH RECURSIVE {', '.join(self.definitions)} {sql}" if self.definitions else sql

    def find(self, name: str) -> Value | Range:
        scope: Scope | None = self
        while scope:
            found = only(name, scope.outputs) or scope.ranges.get(name.lower())
            if found := found or only(name, scope.columns + scope.hidden):
                return found
            scope = scope.outer
        if name.lower() in self.context.variables:
            return self.context.variables[name.lower()]
        known = [own for own, _ in self.columns if own]
        raise RfSqlError(
            f"Unrecognized name: {name}. {suggestion(name, known) if known else ''}".strip()
        )


def only(name: str, named: Named) -> Value | None:
    """A local column `Sepal.Length` also answers to `Sepal_Length`, its name in BigQuery."""
    found = {own.sql: own for title, own in named if title.lower() == name.lower()} or {
        own.sql: own for title, own in named if BIGQUERY.legal_name(title).lower() == name.lower()
    }
    if len(found) > 1:
        raise RfSqlError(f"The column name {name} is ambiguous.")
    return next(iter(found.values()), None)


def as_value(found: Value | Range) -> Value:
    return found if isinstance(found, Value) else found.whole or Value.struct(found.columns)


def member(found: Value | Range, name: str) -> Value:
    """A table's column, or a struct's field."""
    if isinstance(found, Value) and found.type.name == "ARRAY":  # each element's field
        own = member(Value("rf_each", found.type.element), name)
        sql = f"list_transform({found.sql}, lambda rf_each: {own.sql})"
        return (
            Value(f"flatten({sql})", own.type)
            if own.type.name == "ARRAY"
            else Value(sql, Type.array(own.type))
        )
    named = found.fields if isinstance(found, Value) else found.columns + (found.hidden or [])
    if (value := only(name, named)) is None:
        raise RfSqlError(f"There is no field {name}. {suggestion(name, [own for own, _ in named])}")
    return value
