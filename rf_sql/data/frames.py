"""Brings data frames and arrays of objects into Arrow, where every value keeps its own type."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import pyarrow as pa

from rf_sql.data.connections import Connection, Relation, explained
from rf_sql.data.source import check_names
from rf_sql.dialects import DUCKDB
from rf_sql.dialects.text import doubled
from rf_sql.errors import RfSqlError


def frame_relation(frame: Any, con: Connection) -> Relation:
    kind = type(frame)
    if kind.__name__ == "LazyFrame":
        frame = frame.collect()
    if not hasattr(frame, "__arrow_c_stream__") or kind.__name__ == "Series":
        raise RfSqlError(
            f"Cannot read a {kind.__name__}. Give a path, a DuckDB relation, or a pandas, Polars "
            "or Arrow table. Arrays go to the estimators, such as rf_sql.RandomForestClassifier."
        )
    is_pandas = hasattr(frame, "iloc")
    table = _from_pandas(frame) if is_pandas else pa.table(frame)
    check_names(table.column_names, "the data")
    with explained("Cannot read the data: "):
        relation = con.from_arrow(table)
        enums = _enums(table) if is_pandas else []
        return relation.project(f"* REPLACE ({', '.join(enums)})") if enums else relation


def _from_pandas(frame: Any) -> pa.Table:
    """DuckDB's own reader is not used: it guesses a column's type from a sample of its values."""
    columns = [as_arrow(str(name), values) for name, values in frame.items()]
    return pa.table(columns, names=list(map(str, frame.columns)))


def as_arrow(name: str, values: Any) -> pa.Array:
    """A pandas or NumPy column. Objects that no one type holds exactly become text."""
    try:
        if values.dtype != object:
            return pa.array(values, from_pandas=True)
        objects = [None if _is_missing(value) else value for value in values.tolist()]
        return _of_one_type(objects) or pa.array(
            [None if value is None else str(value) for value in objects], pa.string()
        )
    except (pa.ArrowException, TypeError) as error:
        raise RfSqlError(f"Column {name!r} ({values.dtype}) cannot be read: {error}") from error


def _is_missing(value: object) -> bool:
    is_nan = isinstance(value, float) and value != value
    return is_nan or type(value).__name__ in ("NAType", "NaTType")


def _of_one_type(objects: Sequence[Any]) -> pa.Array | None:
    kinds = set(map(type, objects)) - {type(None)}
    if len(kinds) > 1 and not all(issubclass(kind, Real) for kind in kinds):
        return None  # Arrow would cut a datetime down to the date before it
    try:
        return pa.array(objects)
    except (pa.ArrowException, OverflowError):
        return None


def _enums(table: pa.Table) -> list[str]:
    """A pandas category of text stays a category, even if its levels look like numbers."""
    found = []
    for name, column in zip(map(DUCKDB.identifier, table.column_names), table.columns, strict=True):
        if pa.types.is_dictionary(column.type) and column.num_chunks:
            levels = column.chunk(0).dictionary.to_pylist()
            if levels and all(isinstance(level, str) and "\0" not in level for level in levels):
                members = ", ".join(doubled(level, "'") for level in levels)
                found.append(f"{name}::ENUM({members}) AS {name}")
    return found
