"""Brings columns into memory, and reads them as numbers."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rf_sql.data.connections import explained, row_by_row
from rf_sql.data.source import Source
from rf_sql.dialects import DUCKDB
from rf_sql.dialects.duckdb import family_of
from rf_sql.features.inputs import (
    InputColumn,
)
from rf_sql.forest.arrays import Array

_BATCH_CELLS = 5_000_000  # DuckDB allocates a whole batch, however few rows there are
# The types in which columns cross into Arrow, where their own would not come back the same.
_CARRIED_AS = {"text": "VARCHAR", "clock": "TIME"}


class Column(NamedTuple):
    name: str
    sql_type: str  # as DuckDB names it in the source
    cells: pa.ChunkedArray

    @property
    def family(self) -> str | None:
        return family_of(self.sql_type)

    def where(self, kept: Array) -> "Column":
        return self._replace(cells=self.cells.filter(kept))


def fetch(source: Source, names: Sequence[str]) -> dict[str, Column]:
    """Read columns in one pass. Each is copied out of its batch, so it can be freed by itself."""
    selected = ", ".join(_carried(name, source.types[name]) for name in names)
    chunks: list[list[pa.Array]] = [[] for _ in names]
    with explained(f"Cannot read {source.title}: "):
        reader = source.batches(selected, max(_BATCH_CELLS // len(names), 2048))
        for batch in reader:
            for own, array in zip(chunks, batch.columns, strict=True):
                own.append(pa.concat_arrays([array]))
    return {
        name: Column(name, source.types[name], pa.chunked_array(own, type_))
        for name, own, type_ in zip(names, chunks, reader.schema.types, strict=True)
    }


def _carried(name: str, sql_type: str) -> str:
    is_wide = sql_type.startswith("DECIMAL") or sql_type.endswith("HUGEINT")
    carried = "DOUBLE" if is_wide else _CARRIED_AS.get(family_of(sql_type) or "")
    return DUCKDB.identifier(name) + (f"::{carried}" if carried else "")


def read_values(inputs: Sequence[InputColumn], columns: Iterable[Column]) -> list[Array]:
    """Each input's values, with NaN for missing. Plain numbers are passed on unconverted."""
    values: dict[int, Array] = {}
    in_sql: dict[int, str] = {}
    cells = {}
    for i, (own, column) in enumerate(zip(inputs, columns, strict=True)):
        if column.cells.null_count == len(column.cells):
            values[i] = np.full(len(column.cells), np.nan)
        elif own.is_plain_number and column.family == "number":
            values[i] = _as_array(column.cells)
        else:
            own.check_type(column.sql_type)
            in_sql[i] = own.read_sql(f"c{i}", DUCKDB, column.family)
            cells[f"c{i}"] = column.cells
    if in_sql:
        selected = ", ".join(f"{sql} AS v{i}" for i, sql in in_sql.items())
        with explained():
            values.update(zip(in_sql, row_by_row(cells, selected), strict=True))
    return [values[i] for i in range(len(inputs))]


def _as_array(cells: pa.ChunkedArray) -> Array:
    if cells.num_chunks == 1:
        return cells.to_numpy()
    release_memory()
    return np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in cells.chunks])


def release_memory() -> None:
    """Arrow keeps freed memory for itself, which could be a second copy of a whole table."""
    pa.default_memory_pool().release_unused()
