"""Reads a model's inputs from new data. Nothing about a column is guessed again."""

from collections.abc import Sequence

from rf_sql.data.source import Source
from rf_sql.errors import RfSqlError, listed, suggestion
from rf_sql.features.columns import Column, fetch, read_values
from rf_sql.features.inputs import InputColumn
from rf_sql.forest.arrays import Array


def column_names(inputs: Sequence[InputColumn], source: Source) -> list[str]:
    """The source's own name for each input."""
    if absent := [own.name for own in inputs if source.find(own.name) is None]:
        hint = suggestion(absent[0], source.types)
        raise RfSqlError(f"The model needs {listed(absent)}, which {source.title} lacks. {hint}")
    return [source.column(own.name, "a feature") for own in inputs]


def read_inputs(inputs: Sequence[InputColumn], source: Source) -> tuple[list[Column], list[Array]]:
    """Each input's column as it stands, and its values."""
    columns = list(fetch(source, column_names(inputs, source)).values())
    return columns, read_values([own.with_options(source.options) for own in inputs], columns)
