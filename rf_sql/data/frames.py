"""Brings data frames and arrays of objects into Arrow, where every value keeps its own type."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from rf_sql.data.connections import Connection, Relation, explained
from rf_sql.data.source import check_names
from rf_sql.dialects import DUCKDB
from rf_sql.dialects.text import doubled
from rf_sql.errors import RfSqlError


def frame_relation(frame: Any, con: Connection, names: list[str] | None = None) -> Relation:
    kind = type(frame)
    if kind.__name__ == "LazyFrame":
        frame = frame.collect()
    if not hasattr(frame, "__arrow_c_stream__") or kind.__name__ == "Series":
        raise RfSqlError(
            f"Cannot read a {kind.__name__}. Give a path, a DuckDB relation, or a pandas, Polars "
            "or Arrow table. Arrays go to the estimators, such as rf_sql.RandomForestClassifier."
        )
    is_pandas, table = hasattr(frame, "iloc"), frame_table(frame)
    table = table.rename_columns(names) if names else table
    check_names(table.column_names, "the data")
    with explained("Cannot read the data: "):
        relation = con.from_arrow(table)
        enums = _enums(table) if is_pandas else []
        return relation.project(f"* REPLACE ({', '.join(enums)})") if enums else relation


def frame_table(frame: Any) -> pa.Table:
    """DuckDB's own reader is not used: it guesses a column's type from a sample of its values."""
    if hasattr(frame, "iloc"):
        names = list(map(str, frame.columns))
        columns = [as_arrow(str(name), values) for name, values in frame.items()]
    else:
        table = pa.table(_within_arrow(frame) if hasattr(frame, "with_columns") else frame)
        names, columns = table.column_names, table.columns
    return pa.table(list(map(_within_duckdb, columns)), names=names)


def _within_arrow(frame: Any) -> Any:
    """Polars has integers of 128 bits and Python objects, which Arrow lacks."""
    import polars as pl

    for name, kind in frame.schema.items():
        if kind == pl.Object:
            found = as_arrow(name, np.fromiter(frame[name], object))
            frame = frame.with_columns(pl.Series(name, found))
        elif "Int128" in str(kind):
            wider = frame[name].cast(pl.Decimal(38, 0), strict=False) if kind.is_integer() else None
            if wider is None or wider.null_count() > frame[name].null_count():
                raise RfSqlError(f"Column {name!r} ({kind}) cannot be read. Cast it, or drop it.")
            frame = frame.with_columns(wider)
    return frame


def _within_duckdb(column: Any) -> Any:
    """DuckDB has no floats of 16 bits or decimals of 256, and no dictionaries of nested values."""
    if pa.types.is_dictionary(column.type) and column.type.value_type.num_fields:
        return pa.array(column.to_pylist(), column.type.value_type)
    if pa.types.is_float16(column.type) or pa.types.is_decimal256(column.type):
        return column.cast(pa.float64())
    return column


def _plain(values: Any) -> Any:
    """A pandas or NumPy column in a dtype that Arrow takes, and that means the same in DuckDB."""
    kind = type(values.dtype).__name__
    if kind == "SparseDtype":
        return values.sparse.to_dense()
    if kind == "PeriodDtype":
        return values.dt.to_timestamp()
    if kind == "IntervalDtype":
        return _plain(values.astype("category"))
    if kind == "CategoricalDtype":
        levels = values.cat.categories
        if levels.inferred_type.startswith(("interval", "period", "mixed")):
            return values.cat.rename_categories(list(map(str, levels)))
    elif isinstance(values.dtype, np.dtype):
        native = np.float64 if values.dtype == np.longdouble else values.dtype.newbyteorder("=")
        return values if native == values.dtype else values.astype(native)
    return values


def as_arrow(name: str, values: Any) -> pa.Array:
    """A pandas or NumPy column. Objects that no one type holds exactly become text."""
    try:
        if (values := _plain(values)).dtype != object:
            return pa.array(values, from_pandas=True)
        objects = [None if _is_missing(value) else value for value in values.tolist()]
        return _of_one_type(objects) or pa.array(
            [None if value is None else str(value) for value in objects], pa.string()
        )
    except (pa.ArrowException, TypeError, ValueError) as error:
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
    except pa.ArrowException, OverflowError:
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
