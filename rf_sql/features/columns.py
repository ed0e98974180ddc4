"""Brings columns into memory, and reads them as numbers."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rf_sql.data.connections import explained, row_by_row
from rf_sql.data.source import Source
from rf_sql.dialects import DUCKDB
from rf_sql.dialects.duckdb import family_of
from rf_sql.errors import RfSqlError
from rf_sql.features.inputs import (
    InputColumn,
)
from rf_sql.forest.arrays import Array
from rf_sql.parallel import slices

_BATCH_CELLS = 5_000_000  # DuckDB allocates a whole batch, however few rows there are
_COLUMNS_A_QUERY = 200
# The types in which columns cross into Arrow, where their own would not come back the same.
_CARRIED_AS = {"text": "VARCHAR", "clock": "TIME"}


class Column(NamedTuple):
    name: str
    sql_type: str  # as DuckDB names it in the source
    cells: pa.ChunkedArray

    @property
    def family(self) -> str | None:
        return family_of(self.sql_type)

    def where(self, kept: Array) -> Column:
        return self._replace(cells=self.cells.filter(kept))


def fetch(source: Source, names: Sequence[str]) -> dict[str, Column]:
    """Read columns in one pass. Each is copied out of its batch, so it can be freed by itself."""
    if source.sheet and all(source.types[name] == "VARCHAR" for name in names):
        cells = dict(zip(source.types, source.sheet.table.columns, strict=True))
        return {name: Column(name, "VARCHAR", cells[name]) for name in names}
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
    alike: dict[tuple[InputColumn, str], dict[int, Column]] = {}
    for i, (own, column) in enumerate(zip(inputs, columns, strict=True)):
        if column.cells.null_count == len(column.cells):
            values[i] = np.full(len(column.cells), np.nan)
        elif own.is_plain_number and column.family == "number":
            values[i] = _as_array(column.cells)
        else:
            is_wide = len(inputs) > max(_COLUMNS_A_QUERY, len(column.cells) // 100)
            reading = replace(own, name="" if is_wide else own.name, bounds=None)
            alike.setdefault((reading, column.sql_type), {})[i] = column
    # Planning a column costs as much as reading thousands of its values. So in a wide table, the
    # columns that are read alike go through DuckDB end to end, as one.
    singles: dict[int, Column] = {}
    for (reading, _), group in alike.items():
        if len(group) > _COLUMNS_A_QUERY // 10:
            with suppress(RfSqlError):  # one by one, the error will name its column
                values |= zip(group, _end_to_end(reading, list(group.values())), strict=True)
                continue
        singles |= group
    for places in (list(singles)[part] for part in slices(len(singles), _COLUMNS_A_QUERY)):
        found = _in_sql([inputs[i] for i in places], [singles[i] for i in places])
        values |= zip(places, found, strict=True)
    return [values[i] for i in range(len(inputs))]


def _in_sql(inputs: Sequence[InputColumn], columns: Sequence[Column]) -> list[Array]:
    selected = []
    for i, (own, column) in enumerate(zip(inputs, columns, strict=True)):
        own.check_type(column.sql_type)
        selected.append(f"{own.read_sql(f'c{i}', DUCKDB, column.family)} AS v{i}")
    with explained():
        return row_by_row(
            {f"c{i}": own.cells for i, own in enumerate(columns)}, ", ".join(selected)
        )


def _end_to_end(reading: InputColumn, columns: Sequence[Column]) -> list[Array]:
    found = []
    for part in slices(len(columns), _BATCH_CELLS // len(columns[0].cells) + 1):
        cells = pa.concat_arrays([chunk for own in columns[part] for chunk in own.cells.chunks])
        (values,) = _in_sql([reading], [columns[0]._replace(cells=pa.chunked_array([cells]))])
        found += list(values.reshape(-1, len(columns[0].cells)))
    return found


def _as_array(cells: pa.ChunkedArray) -> Array:
    if cells.num_chunks == 1:
        return cells.to_numpy()
    release_memory()
    return np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in cells.chunks])


def release_memory() -> None:
    """Arrow keeps freed memory for itself, which could be a second copy of a whole table."""
    pa.default_memory_pool().release_unused()
