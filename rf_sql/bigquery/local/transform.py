"""From the columns of a training query to features: TRANSFORM, then nested values laid flat."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlglot import exp

from rf_sql.bigquery.googlesql.expressions import name_of
from rf_sql.bigquery.googlesql.parsing import called, written
from rf_sql.bigquery.googlesql.queries import select_items
from rf_sql.bigquery.googlesql.rewrites import AGGREGATES
from rf_sql.bigquery.googlesql.scope import Context, Named, Rows, Scope
from rf_sql.bigquery.googlesql.values import BOOL, FLOAT64, INT64, NUMBERS, STRING, Value
from rf_sql.bigquery.local.models import INPUT_ALIAS
from rf_sql.data.connections import Connection
from rf_sql.dialects import DUCKDB
from rf_sql.errors import RfSqlError

AS_CATEGORIES = ("DATE", "DATETIME", "TIME")
_MOST_OF_AN_ARRAY = 500


class Feature(NamedTuple):
    name: str
    title: str  # an array's features share one
    value: Value


class TrainingRows:
    """The rows of a training query, held in a table so that every step sees the same ones."""

    def __init__(self, con: Connection, table: str, rows: Rows) -> None:
        self._con, self.source = con, f"{table} AS {INPUT_ALIAS}"
        self.columns = [
            (
                name,
                Value(
                    f"CAST({INPUT_ALIAS}.{own.sql} AS {own.type.sql})",
                    own.type,
                    None,
                    own.is_zoneless,
                ),
            )
            for name, own in rows.columns
        ]

    def origins(self, value: Value) -> list[str]:
        return [name for name, column in self.columns if column.sql in value.sql]

    def transformed(self, context: Context, items: list[Any]) -> Named:
        """The outputs of TRANSFORM, with the statistics of these rows written into them."""
        for item in items:
            if not (item.is_star or name_of(item)):
                raise RfSqlError(f"TRANSFORM needs a name for {written(item)}. Add AS name.")
            for node in item.find_all(exp.Query, exp.Anonymous):
                if isinstance(node, exp.Query) or called(node) in AGGREGATES:
                    raise RfSqlError("TRANSFORM cannot hold aggregates, windows or subqueries.")
        return select_items(items, Scope(context, columns=self.columns, learn=self._learnt))

    def _learnt(self, statistic: str) -> str:
        sql = (
            f"SELECT x::VARCHAR, typeof(x) FROM (SELECT {statistic} AS x FROM "
            f"{self.source} LIMIT 1)"
        )
        ((text, kind),) = self._con.execute(sql).fetchall()
        return f"CAST({Value.of(text).sql} AS {kind})"

    def features(self, name: str, value: Value) -> Iterator[Feature]:
        kind = value.type.name
        if kind == "STRUCT":
            for field, own in value.fields:
                yield from self.features(f"{name}_{field}", own)
        elif kind == "ARRAY":
            for i, own in enumerate(self._elements(name, value)):
                yield Feature(f"{name}_{i}", name, own)
        elif kind in (*AS_CATEGORIES, "BYTES"):
            yield Feature(name, name, Value(f"CAST({value.sql} AS VARCHAR)", STRING))
        elif kind in ("GEOGRAPHY", "JSON", "INTERVAL"):
            raise RfSqlError(f"The column {name} is {kind}, which cannot be a feature.")
        else:
            yield Feature(name, name, value)

    def _elements(self, name: str, array: Value) -> list[Value]:
        """Numbers are a vector, pairs of index and number a sparse one, and the rest a set."""
        sql, element = array.sql, array.type.element
        if element in NUMBERS:
            keys, read, kind = f"range(len({sql}))", f"{sql}[{{}}::BIGINT + 1]", element
        elif not element.fields:
            keys, read, kind = sql, f"list_contains({sql}::VARCHAR[], {{}})", BOOL
        elif [own in NUMBERS for _, own in element.fields] == [
            True,
            True,
        ] and element.element == INT64:
            index, number = (own.sql for _, own in Value("rf_pair", element).fields)
            keys, kind = f"list_transform({sql}, lambda rf_pair: {index})", FLOAT64
            numbers = f"list_transform({sql}, lambda rf_pair: {number})"
            read = f"coalesce({numbers}[list_position({keys}, {{}}::BIGINT)], 0)"
        else:
            raise RfSqlError(f"The column {name} is {array.type}, which cannot be a feature.")
        found = self._con.execute(
            f"SELECT key::VARCHAR FROM (SELECT unnest({keys}) AS key FROM {self.source}) WHERE "
            f"key IS NOT NULL "
            f"GROUP BY key ORDER BY count(*) DESC, key ASC LIMIT {_MOST_OF_AN_ARRAY}"
        ).fetchall()
        before, _, after = read.rpartition("{}")
        return [Value(f"({before}{DUCKDB.string(key)}{after})", kind) for (key,) in found]
