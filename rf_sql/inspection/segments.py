"""Divides rows into segments by one column, so that each can be measured."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rf_sql.data.options import ReadOptions
from rf_sql.errors import RfSqlError
from rf_sql.features.columns import Column, read_values
from rf_sql.features.inference import Inference
from rf_sql.features.inputs import CATEGORY
from rf_sql.forest.arrays import Array

_MOST_SEGMENTS = 100
_MOST_NUMBERS, _RANGES = 24, 10  # more distinct numbers or times than this are put in ranges


def segments_of(column: Column) -> list[tuple[str | None, Array]]:
    """Each segment's name and rows. Rows with no value come last, with None for a name."""
    if column.family is None:
        raise RfSqlError(f"Cannot measure by {column.name!r}, which is {column.sql_type}.")
    is_interval = column.family == "duration"
    texts = (
        pa.array(map(str, column.cells.to_pylist()))
        if is_interval
        else column.cells.cast(pa.string())
    )
    names = pc.utf8_trim_whitespace(texts).fill_null("").to_numpy(zero_copy_only=False)
    if (read := Inference([column], ReadOptions()).input_of(column)).kind == CATEGORY:
        return _by_level(names)
    (values,) = read_values([read], [column])
    order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
    edges = np.unique(values[order])
    if len(edges) > _MOST_NUMBERS:
        edges = np.unique(values[order[np.arange(_RANGES) * len(order) // _RANGES]])
    found: list[tuple[str | None, Array]] = []
    for rows in np.split(order, np.searchsorted(values[order], edges))[1:]:
        low, high = names[rows[0]], names[rows[-1]]
        found.append((low if values[rows[0]] == values[rows[-1]] else f"{low} to {high}", rows))
    return found + [(None, np.flatnonzero(np.isnan(values)))] * (len(order) < len(values))


def _by_level(names: Array) -> list[tuple[str | None, Array]]:
    """The commonest levels first. The rest share one segment."""
    levels, place, counts = np.unique(names, return_inverse=True, return_counts=True)
    order = [k for k in np.argsort(-counts, kind="stable") if levels[k]]
    found = [(levels[k], np.flatnonzero(place == k)) for k in order[:_MOST_SEGMENTS]]
    if rest := order[_MOST_SEGMENTS:]:
        found.append((f"({len(rest):,} others)", np.flatnonzero(np.isin(place, rest))))
    return found + [(None, np.flatnonzero(place == 0))] * (not levels[0])
