"""Puts predictions that were made in memory beside the rows that they are for."""

import numpy as np
import pyarrow as pa

from rf_sql.data.connections import Relation
from rf_sql.data.source import Source
from rf_sql.decision import Prediction
from rf_sql.dialects import DUCKDB
from rf_sql.features.label import Label


def as_outputs(label: Label, prediction: Prediction) -> pa.Table:
    """The classes are still text here. `with_outputs` gives them the label's type."""
    predicted, chances = prediction
    found = [pa.array(label.classes).take(predicted) if label.classes else predicted]
    found += [] if chances is None else list(np.ascontiguousarray(chances.T))
    return pa.table(found, names=label.output_names)


def with_outputs(source: Source, cells: pa.Table, outputs: pa.Table, label: Label) -> Relation:
    """`cells` came from `source`. An output replaces any column of its name."""
    replaced = set(map(source.find, outputs.column_names))
    cells = cells.select([name for name in cells.column_names if name not in replaced])
    for name, column in zip(outputs.column_names, outputs.columns, strict=True):
        cells = cells.append_column(name, column)
    relation = source.over(cells, as_it_is=outputs.column_names).relation
    if label.predicted_name not in outputs.column_names:
        return relation
    name = DUCKDB.identifier(label.predicted_name)
    return relation.project(f"* REPLACE ({name}::{label.sql_type} AS {name})")
