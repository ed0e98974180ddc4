"""Reads a model's inputs from new data. Nothing about a column is guessed again."""

from collections.abc import Sequence

from rf_sql.data.source import Source
from rf_sql.errors import RfSqlError, listed, suggestion
from rf_sql.features.columns import Column, fetch, read_values
from rf_sql.features.inputs import InputColumn
from rf_sql.features.strays import find_strays, read_fitting, report_strays
from rf_sql.forest.arrays import Array
from rf_sql.parallel import slices

_CELLS_AT_ONCE = 5_000_000


def column_names(inputs: Sequence[InputColumn], source: Source) -> list[str]:
    """The source's own name for each input."""
    if absent := [own.name for own in inputs if source.find(own.name) is None]:
        hint = suggestion(absent[0], source.types)
        raise RfSqlError(f"The model needs {listed(absent)}, which {source.title} lacks. {hint}")
    return [source.column(own.name, "a feature") for own in inputs]


def read_inputs(
    inputs: Sequence[InputColumn], source: Source, *, is_checked: bool = False
) -> tuple[list[Column], list[Array]]:
    """Each input's column as it stands, and its values. Strays are reported unless `is_checked`."""
    columns = list(fetch(source, column_names(inputs, source)).values())
    inputs = [own.for_source(source) for own in inputs]
    if is_checked:
        return columns, read_values(inputs, columns)
    return columns, read_fitting(inputs, columns, source)[1]


def check_fit(inputs: Sequence[InputColumn], source: Source) -> None:
    """Report the strays of a whole file, reading only a few of its columns at a time."""
    columns = list(fetch(source, column_names(inputs, source)).values())
    inputs = [own.for_source(source) for own in inputs]
    parts = slices(len(inputs), _CELLS_AT_ONCE // (len(columns[0].cells) + 1) + 1)
    found = [own for part in parts for own in find_strays(inputs[part], columns[part])]
    report_strays(found, source)
